"""Both clients, through their real SDKs, against a scripted server."""

import asyncio
import json
import logging
import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field

import duomind_core as dm
from duomind_core.models import Reply, Request, ask, exchange, make_model
from duomind_core.models.protocol import THINKING_ROOM
from validation.model_server import Drop, Endless, Hang, ModelServer, Refuse, Say, Status, Trickle, in_turn

KEY = "k3y/that-must-stay-secret"
GOOD = {"arm": "left", "x": 0.5}


class Move(BaseModel):
    arm: Literal["left", "right"]
    x: float = Field(ge=-1, le=1)


REQUEST = Request("You move arms.", "Which arm?", schema=Move.model_json_schema(), max_tokens=40)


@pytest.fixture(params=["local-model", "gemini-test"])
def name(request):
    return request.param


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    monkeypatch.setattr(exchange, "_FIRST_BACKOFF", 0.001)
    for variable in ("DUOMIND_MODEL_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.delenv(variable, raising=False)


def failure(model, **options):
    with pytest.raises(dm.ModelError) as caught:
        ask(model, REQUEST, Move.model_validate_json, **options)
    return caught.value


def test_a_request_arrives_whole_and_the_counts_are_the_servers(name):
    rng = np.random.default_rng(0)
    images = (
        rng.integers(256, size=(6, 8, 3), dtype=np.uint8),
        rng.integers(256, size=(4, 4, 3), dtype=np.uint8)[::-1],
    )
    with ModelServer(in_turn(Say("grün", thinking=17))) as server:
        reply = make_model(name, server.url).complete(Request("Système", "Frage", images, REQUEST.schema, 100, 40))
    (call,) = server.calls
    assert call.api == ("gemini" if name == "gemini-test" else "openai")
    assert (call.model, call.system, call.text, call.schema) == (name, "Système", "Frage", REQUEST.schema)
    assert (call.thinking_budget, call.max_tokens) == (100, 140)
    assert [image.tolist() for image in call.images] == [image.tolist() for image in images]
    assert reply == Reply("grün", call.tokens_in, call.tokens_out, 17, reply.seconds, "stop")


def test_missing_counts_are_not_made_up(name):
    with ModelServer(in_turn(Say("yes", usage=False))) as server:
        reply = make_model(name, server.url).complete(REQUEST)
    assert (reply.tokens_in, reply.tokens_out, reply.tokens_thinking) == (None, None, None)


def test_thinking_is_turned_off_or_left_alone(name):
    with ModelServer(in_turn("yes")) as server:
        model = make_model(name, server.url)
        for budget in (0, None):
            model.complete(Request("", "Well?", thinking_budget=budget))
    assert [call.thinking_budget for call in server.calls] == [0, None]


@pytest.mark.parametrize(
    ("bad", "kind", "reason"),
    [
        ("I would use the left arm.", "not_json", "JSON alone"),
        (f"```json\n{json.dumps(GOOD)}\n```", "not_json", "JSON alone"),
        ('{"arm": "left", "x": NaN}', "not_json", "NaN"),
        ('{"arm": "left", "x": 0.5', "not_json", "JSON alone"),
        ({"arm": "middle", "x": 0}, "invalid", "'left' or 'right'"),
        ({"arm": "left", "x": 5}, "invalid", "x: Input should be less than or equal to 1"),
        (Say('{"arm": "left",      ', "length"), "truncated", "cut off"),
        (Say(GOOD, "length"), "truncated", "cut off"),
        (Say(GOOD, "OTHER"), "truncated", "OTHER"),
        (Refuse(), "refused", "refused"),
        (None, "empty", "empty"),
        (" \n", "empty", "empty"),
    ],
)
def test_a_bad_reply_is_retried_with_the_reason_and_then_fails(name, bad, kind, reason):
    exchanges = []
    with ModelServer(in_turn(bad, GOOD, bad)) as server:
        model = make_model(name, server.url)
        assert ask(model, REQUEST, Move.model_validate_json, on_exchange=exchanges.append) == Move(**GOOD)
        error = failure(model, attempts=3)
    assert (error.kind, len(server.calls)) == (kind, 5)
    assert reason in str(error)
    assert reason in server.calls[1].text
    assert server.calls[3].text == server.calls[4].text  # the prompt does not grow
    assert [(each.attempt, each.error and each.error.kind) for each in exchanges] == [(1, kind), (2, None)]
    assert [each.request.text for each in exchanges] == [call.text for call in server.calls[:2]]
    assert [each.reply.tokens_in for each in exchanges] == [call.tokens_in for call in server.calls[:2]]


def test_deep_nesting_and_broken_text_do_no_harm():
    with ModelServer(in_turn("half a pair \ud83d", "[" * 100_000)) as server:
        model = make_model("local-model", server.url)
        assert model.complete(REQUEST).text.encode() == b"half a pair ?"
        assert failure(model, attempts=1).kind == "not_json"


def test_a_long_reason_is_shortened():
    def parse(text):
        raise ValueError(text)

    with ModelServer(in_turn(["x" * 50_000], GOOD)) as server, pytest.raises(dm.ModelError):
        ask(make_model("local-model", server.url), REQUEST, parse, attempts=2)
    assert "xxx" in server.calls[1].text
    assert len(server.calls[1].text) < 500


def test_a_truncated_reply_gets_more_room_once():
    with ModelServer(in_turn(Say("{", "length"))) as server:
        failure(make_model("local-model", server.url))
    assert [call.max_tokens - THINKING_ROOM for call in server.calls] == [40, 80, 80]


@pytest.mark.parametrize(
    ("bad", "kind", "calls"),
    [
        (Status(500), "server", 2),
        (Status(401), "rejected", 1),
        (Drop, "unreachable", 2),
        (Status(200, "<html>It works</html>"), "malformed", 2),
        (Status(200, "{}", {"Content-Encoding": "gzip"}), "malformed", 2),
        (Status(429, headers={"Retry-After": "3600"}), "rate_limit", 1),
    ],
)
def test_server_failures_are_told_apart_and_the_sdk_adds_no_retries(name, bad, kind, calls):
    exchanges = []
    with ModelServer(in_turn(bad)) as server:
        error = failure(make_model(name, server.url), attempts=2, on_exchange=exchanges.append)
    assert error.kind == kind
    assert server.url in str(error)
    assert [call.text for call in server.calls] == [REQUEST.text] * calls
    assert [(each.reply, each.error.kind) for each in exchanges] == [(None, kind)] * calls


def test_waits_double_and_obey_the_server(monkeypatch):
    waits = []
    monkeypatch.setattr(exchange.time, "sleep", waits.append)
    with ModelServer(in_turn(Status(500), Status(503), Status(429, headers={"Retry-After": "7"}), GOOD)) as server:
        assert ask(make_model("local-model", server.url), REQUEST, json.loads, attempts=4) == GOOD
    assert waits == [0.001, 0.002, 7]


@pytest.mark.parametrize(
    "body",
    [
        {"choices": []},
        {"choices": [{"message": {"content": 7}, "finish_reason": "stop"}]},
        {"choices": [{"message": {"content": "{}"}, "finish_reason": "stop"}], "usage": {"prompt_tokens": "many"}},
    ],
)
def test_json_that_is_no_completion(body):
    with ModelServer(in_turn(Status(200, json.dumps(body)))) as server:
        assert failure(make_model("local-model", server.url), attempts=1).kind == "malformed"


def test_gemini_blocks_a_prompt():
    with ModelServer(in_turn(Status(200, '{"promptFeedback": {"blockReason": "SAFETY"}}'))) as server:
        assert failure(make_model("gemini-test", server.url), attempts=1).kind == "refused"


@pytest.mark.parametrize("bad", [Hang, Trickle, Trickle(in_headers=True), Endless])
def test_a_reply_that_never_ends_is_cut_off_and_its_connection_closed(name, bad):
    with ModelServer(in_turn(GOOD, bad)) as server:
        model = make_model(name, server.url)
        model.complete(REQUEST)  # the SDK loads its parts outside the short deadline
        error = failure(model, attempts=1) if bad is Endless else failure(model, deadline=0.4)
        assert error.kind == ("oversize" if bad is Endless else "deadline")
        assert len(server.calls) == 2
        assert server.calls[1].hung_up.wait(5)


def test_the_models_own_deadline_bounds_a_bare_call():
    with ModelServer(in_turn(Hang)) as server, pytest.raises(dm.ModelError, match=r"within 0\.05 s"):
        make_model("local-model", server.url, deadline=0.05).complete(REQUEST)


def test_no_server(name):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert failure(make_model(name, f"http://127.0.0.1:{unused.getsockname()[1]}/v1")).kind == "unreachable"


def test_threads_share_a_model_and_their_calls_overlap(name):
    together = Barrier(6, timeout=20)

    def echo(call):
        together.wait()
        return call.text

    with ModelServer(echo) as server, ThreadPoolExecutor(6) as pool:
        model = make_model(name, server.url)
        assert list(pool.map(lambda text: model.complete(Request("", text)).text, "abcdef")) == list("abcdef")


def test_it_works_inside_an_event_loop_as_in_a_notebook():
    async def cell(model):
        return model.complete(REQUEST).text

    with ModelServer(in_turn("yes")) as server:
        assert asyncio.run(cell(make_model("local-model", server.url))) == "yes"


def test_a_key_is_sent_but_never_shown_even_when_echoed(name, monkeypatch, caplog):
    monkeypatch.setenv("DUOMIND_MODEL_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    escaped = json.dumps({"error": KEY}).replace("/", "\\/")
    exchanges = []
    with ModelServer(in_turn(f"it is {KEY}", Status(200, KEY), Status(500, escaped), Status(401, KEY))) as server:
        model = make_model(name, server.url)
        error = failure(model, attempts=4, on_exchange=exchanges.append)
    headers = server.calls[0].headers
    assert headers.get("authorization") == f"Bearer {KEY}" or headers["x-goog-api-key"] == KEY
    assert exchanges[0].reply.text == "it is [key]"
    shown = [repr(model), repr(exchanges), caplog.text, *traceback.format_exception(error)]
    assert "must-stay-secret" not in "".join(shown + [call.text for call in server.calls])


def test_a_providers_key_and_account_go_to_no_other_host(name, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "GEMINI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gateway: {KEY}")
    with ModelServer(in_turn("yes")) as server:
        make_model(name, server.url).complete(REQUEST)
        make_model(name, server.url, key_variable="GEMINI_API_KEY").complete(REQUEST)
    assert [KEY in repr(call) for call in server.calls] == [False, True]


def test_proxies_redirects_and_the_sdks_variables_divert_nothing(name, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        other = f"http://127.0.0.1:{elsewhere.getsockname()[1]}"
        for variable in ("http_proxy", "HTTP_PROXY", "all_proxy", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(variable, other)
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        with ModelServer(in_turn(Status(307, headers={"Location": other}))) as server:
            assert "redirects" in str(failure(make_model(name, server.url), deadline=10))
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_model("some-cloud-model"), "needs its server's URL"),
        (lambda: make_model("gemini-test"), "GEMINI_API_KEY"),
        (lambda: make_model("m", "localhost:8000"), "must look like"),
        (lambda: make_model("m", "http://127.0.0.1:port"), "must look like"),
        (lambda: make_model("m", "http://me:secret@127.0.0.1/v1"), "no password"),
        (lambda: make_model("m", "http://127.0.0.1/v1?key=secret"), "no password or query"),
        (lambda: make_model("m", "http://127.0.0.1", key_variable="secret"), "needs a key"),
        (lambda: make_model("m", "http://127.0.0.1", api="other"), "openai, gemini"),
        (lambda: make_model("m", "http://127.0.0.1", deadline=float("nan")), "deadline"),
        (lambda: Request("", "", (np.zeros((4, 4, 3)),)), "uint8"),
        (lambda: Request("", "", thinking_budget=-1), "thinking_budget"),
        (lambda: ask(None, REQUEST, str, attempts=0), "attempts"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(dm.InputError, match=message) as caught:
        call()
    assert "secret" not in str(caught.value)


def test_the_package_imports_without_the_sdks_and_names_the_extra():
    script = "import sys; sys.modules.update(openai=None, httpx2=None); import duomind_core.models as m; "
    script += "m.make_model('m', 'http://127.0.0.1')"
    assert (
        "duomind-core[models]'\n"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
