"""Each provider's own ways: rate limits, room to think and strict schemas, on the scripted server."""

import json
from email.utils import formatdate
from types import SimpleNamespace
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

import duomind_core as dm
from duomind_core.models import Request, ask, exchange, make_model, openai_compatible
from support.small_cells import cube, small_cell, stack
from validation.model_server import ModelServer, Say, Status, in_turn
from validation.scripted_minds import first_option

REQUEST = Request("", "Well?", max_tokens=256)
CELL = small_cell({"a": cube(0.5, 0.2), "b": cube(0.5, -0.2)}, stack("a", "b"))


@pytest.fixture
def waits(monkeypatch):
    """Time passes only by these."""
    waits = []
    monkeypatch.setattr(exchange, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits)))
    return waits


@pytest.fixture
def _as_openai(monkeypatch):
    monkeypatch.setattr(openai_compatible, "_OPENAI_HOST", "127.0.0.1")


def refusal(message, code=400, **more):
    return Status(code, json.dumps({"error": {"message": message, **more}}))


def gemini_quota(period, delay):
    violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier", "quotaValue": "5"}
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    return refusal("Over the quota. " * 30, 429, status="RESOURCE_EXHAUSTED", details=details)


@pytest.mark.parametrize("name", ["local-model", "gemini-test"])
@pytest.mark.parametrize(
    ("busy", "wait"),
    [
        (gemini_quota("Minute", "5s"), 5),
        (gemini_quota("Minute", "34.07s"), 34.07),
        (Status(429, headers={"Retry-After": "1.5"}), 1.5),
        (Status(429, headers={"retry-after-ms": "2500", "Retry-After": "3"}), 2.5),
        (Status(503, headers={"Retry-After": "4"}), 4),
        (Status(429, "[", {"Retry-After": "nan", "retry-after-ms": "-1"}), 0.25),
    ],
)
def test_the_wait_is_the_one_that_the_server_names(waits, name, busy, wait):
    with ModelServer(in_turn(busy, "yes")) as server:
        assert ask(make_model(name, server.url), REQUEST, str, attempts=1) == "yes"
    assert waits == [wait]


def test_a_wait_may_be_named_by_its_end():
    in_2100 = formatdate(4_102_444_800, usegmt=True)
    with ModelServer(in_turn(Status(429, headers={"Retry-After": in_2100}))) as server:
        with pytest.raises(dm.ModelError) as caught:
            make_model("local-model", server.url).complete(REQUEST)
        assert 1e8 < caught.value.retry_after < 2.5e9


@pytest.mark.parametrize(("code", "kind"), [(429, "rate_limit"), (503, "server")])
def test_a_busy_server_is_tried_until_the_deadline(waits, code, kind):
    with ModelServer(in_turn(Status(code))) as server, pytest.raises(dm.ModelError, match="no time") as caught:
        ask(make_model("gemini-test", server.url), REQUEST, str, deadline=30)
    assert (caught.value.kind, waits) == (kind, [0.25, 0.5, 1, 2, 4, 8, 8])
    assert len(server.calls) == 8


@pytest.mark.parametrize(
    ("name", "spent", "cause"),
    [
        ("gemini-test", gemini_quota("Day", "5s"), "the daily quota is used up"),
        ("local-model", refusal("Pay first.", 429, type="insufficient_quota"), "credit is used up"),
    ],
)
def test_a_quota_that_no_wait_restores_ends_the_question_at_once(waits, name, spent, cause):
    with ModelServer(in_turn(spent)) as server, pytest.raises(dm.ModelError, match=cause):
        ask(make_model(name, server.url), REQUEST, str)
    assert (len(server.calls), waits) == (1, [])


def thinking(tokens, answer=lambda _: "yes"):
    """A model whose thoughts count against the limit, whatever it is told."""

    def script(call):
        if call.max_tokens is not None and call.max_tokens <= tokens:
            return Say(None, "length", thinking=call.max_tokens)
        return Say(answer(call), thinking=tokens)

    return script


def run(server, name):
    return dm.run(CELL, minds=dm.Minds(model=name, url=server.url, latency=0))


def test_a_run_outlasts_rate_limits_and_gives_a_model_room_to_think(waits):
    refusals = [gemini_quota("Minute", "5s")] * 4
    with ModelServer(lambda call: refusals.pop() if refusals else thinking(700, first_option)(call)) as server:
        result = run(server, "local-model")
    assert (result.success, result.usage.rejected, waits) == (True, 4, [5] * 4)


def test_a_model_that_cannot_stop_thinking_gets_room_at_the_second_attempt():
    with ModelServer(thinking(700)) as server:
        assert ask(make_model("local-model", server.url), Request("", "Well?", thinking_budget=0), str) == "yes"
    assert len(server.calls) == 2


def test_a_model_that_thinks_past_all_room_names_the_option():
    with ModelServer(thinking(10**6)) as server, pytest.raises(dm.ModelError, match="--thinking-budget"):
        ask(make_model("local-model", server.url), REQUEST, str)


@pytest.mark.parametrize(
    ("budget", "key", "value", "complaint"),
    [
        (None, "max_tokens", 8704, "This model's maximum context length is 8192 tokens."),
        (300, "thinking_token_budget", 300, "thinking_token_budget needs a reasoning parser"),
        (0, "reasoning_effort", "none", "('body', 'reasoning_effort'): expected low, medium or high"),
    ],
)
def test_what_vllm_refuses_is_left_out_from_then_on(budget, key, value, complaint):
    with ModelServer(lambda call: refusal(complaint) if key in call.body else "yes") as server:
        model, request = make_model("local-model", server.url), Request("", "Well?", thinking_budget=budget)
        assert [model.complete(request).text for _ in range(2)] == ["yes", "yes"]
    assert [call.body.get(key) for call in server.calls] == [value, None, None]


def test_a_prompt_that_is_too_long_is_rejected_and_costs_later_ones_no_limit():
    too_long = refusal("This model's maximum context length is 8192 tokens.")
    with ModelServer(in_turn(too_long, too_long, "yes")) as server:
        model = make_model("local-model", server.url)
        with pytest.raises(dm.ModelError, match=r"after 1 attempt: .*maximum context length"):
            ask(model, REQUEST, str)
        model.complete(REQUEST)
    assert [call.max_tokens for call in server.calls] == [8448, None, 8448]


@pytest.mark.usefixtures("_as_openai")
@pytest.mark.parametrize(
    ("budget", "known", "efforts"),
    [
        (None, ["low"], [None]),
        (0, ["none", "low"], ["none"]),
        (0, ["minimal", "low"], ["none", "minimal"]),
        (0, [], ["none", "minimal", "low", None]),
        (500, ["low"], ["low"]),
        (4000, ["medium"], ["medium"]),
        (20_000, ["high"], ["high"]),
    ],
)
def test_a_budget_becomes_an_effort_that_openais_model_knows(budget, known, efforts):
    def script(call):
        assert call.body.keys() <= {"model", "messages", "max_completion_tokens", "reasoning_effort"}
        if call.body.get("reasoning_effort") not in (None, *known):
            return refusal("Unsupported value.", param="reasoning_effort")
        return thinking(max(700, budget or 0))(call)

    with ModelServer(script) as server:
        assert make_model("gpt", server.url).complete(Request("", "Well?", thinking_budget=budget)).text == "yes"
    assert [call.body.get("reasoning_effort") for call in server.calls] == efforts


def assert_strict(schema):
    """OpenAI's rules: few keywords, a type for everything, and closed objects whose properties are all required."""
    assert not schema.keys() & {"default", "const", "oneOf", "allOf", "prefixItems", "maxLength", "uniqueItems"}
    assert schema.keys() & {"type", "anyOf"} or schema.keys() == {"$ref"}
    if schema.get("type") == "object":
        assert (schema["additionalProperties"], schema["required"]) == (False, list(schema["properties"]))
    named = [part for key in ("properties", "$defs") for part in schema.get(key, {}).values()]
    for part in [*named, *schema.get("anyOf", ()), *([schema["items"]] if schema.get("type") == "array" else ())]:
        assert_strict(part)


class Spot(BaseModel):
    kind: Literal["spot"]
    xy: tuple[float, float]
    height: float = 0.1


class Order(BaseModel):
    to: Spot = Field(description="where")
    note: str = Field("none", max_length=20)
    after: int | None = 3


@pytest.mark.usefixtures("_as_openai")
def test_openai_gets_a_strict_schema_and_the_parser_a_reply_to_its_own():
    said = {"to": {"kind": "spot", "xy": [1, 2], "height": None}, "note": None, "after": None}
    with ModelServer(in_turn(said)) as server:
        request = Request("", "Well?", schema=Order.model_json_schema())
        order = ask(make_model("gpt", server.url), request, Order.model_validate_json)
    (call,) = server.calls
    assert call.body["response_format"]["json_schema"]["strict"] is True
    assert_strict(call.schema)
    jsonschema.validate(said, call.schema)
    assert order == Order(to=Spot(kind="spot", xy=(1, 2)), after=None)
    assert request.schema == Order.model_json_schema()


@pytest.mark.usefixtures("_as_openai")
def test_the_agents_schema_is_strict_on_openai():
    def script(call):
        assert call.body["response_format"]["json_schema"]["strict"] is True
        assert_strict(call.schema)
        jsonschema.validate(said := first_option(call) | {"uncertainty": None}, call.schema)
        return said

    with ModelServer(script) as server:
        result = run(server, "gpt")
    assert (result.success, result.usage.rejected) == (True, 0)
    assert server.calls


@pytest.mark.usefixtures("_as_openai")
def test_a_schema_that_cannot_be_strict_is_sent_as_it_is():
    counts = {"type": "object", "additionalProperties": {"type": "integer"}}
    with ModelServer(in_turn(refusal("Invalid schema.", param="response_format"), {"a": 1})) as server:
        assert ask(make_model("gpt", server.url), Request("", "Well?", schema=counts), json.loads) == {"a": 1}
    assert server.calls[1].body["response_format"]["json_schema"] == {"name": "answer", "schema": counts}
