"""Agents, their messages and their choices. The models are scripts behind a real server on loopback."""

import json
import random
import subprocess
import sys

import pytest

import duomind_core as dm
from duomind_core.agents.agent_group import gini
from duomind_core.agents.messages import Mailbox, Message
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.protocol import Traits
from duomind_core.transport.bus import LocalBus
from support.small_cells import TWO_ARMS, cube, small_cell, stack
from validation.model_server import Hang, ModelServer, Say, Status, Trickle
from validation.scripted_minds import arm_of, choose, first_option, offered, run_scripted

ONE_CUBE = small_cell({"a": cube(0.4, 0.2)}, stack("a"))
TWO_CUBES = small_cell({"a": cube(0.4, 0.2), "b": cube(0.4, -0.2)}, stack("a", "b"))
# Both arms reach it. The task plan gives it to `right`, and `left` is the nearer.
CONTESTED = small_cell({"a": cube(0.42, 0.0)}, stack("a", xy=(0.55, 0.25)), arms=TWO_ARMS)


@pytest.fixture(scope="module")
def tower_by_rules():
    return dm.run("tower")


@pytest.mark.parametrize(("options", "calls", "budget"), [({}, 9, 9500), ({"strong_model": "strong"}, 4, 3800)])
def test_the_tower_keeps_to_its_tokens_and_thinking_hides_behind_motion(tower_by_rules, options, calls, budget):
    result, server, heard = run_scripted("tower", first_option, latency=2, **options)
    assert (result.success, result.usage.calls, result.turns_taken) == (True, calls, 10)
    assert result.usage.tokens == server.tokens < budget / 2
    assert result.makespan_s <= 2 + 1.1 * tower_by_rules.makespan_s
    assert heard.first_time("decisions") == pytest.approx(heard.first_time("plans") + 2)
    # Once every peer has spoken, the prompt grows no further.
    sizes = [event["tokens_in"] for event in heard.of("models") if event["prompt"].count(" says: ") == 2]
    assert sizes[-1] <= sizes[0] + 20


def test_the_rules_send_the_same_messages_and_load_no_model_code(tower_by_rules):
    assert tower_by_rules.teamwork.messages == 18
    assert (tower_by_rules.usage.calls, tower_by_rules.teamwork.verifier_pass_rate) == (0, 1)
    code = "import sys, duomind_core.workcell.run, duomind_core.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"openai", "google.genai", "duomind_core.models"} & set(loaded)


def test_the_model_and_not_the_schedule_chooses():
    orders = []
    for index in (0, -2):
        result, _, heard = run_scripted(TWO_CUBES, lambda call, index=index: choose(offered(call)[index]))
        assert result.success
        orders.append(heard.picks())
    assert orders[0] == orders[1][::-1]


@pytest.mark.parametrize(("index", "calls"), [(0, 2), (-2, 3)])
def test_a_slow_model_is_asked_ahead_and_a_wrong_guess_is_dropped(index, calls):
    result, server, heard = run_scripted(TWO_CUBES, lambda call: choose(offered(call)[index]), latency=1)
    first, second = (call["asked_at"] for call in heard.of("models")[:2])
    assert second - first == pytest.approx(0.5)
    assert f"First you will put {heard.picks()[0]} on the stack." in server.calls[-1].text
    assert (result.success, result.usage.calls, result.teamwork.refused) == (True, calls, 0)


def test_two_arms_that_choose_one_object_settle_it_by_their_messages():
    result, server, heard = run_scripted(CONTESTED, first_option, latency=0.2)
    assert sorted(map(arm_of, server.calls)) == ["left", "right"]
    assert heard.of("agents") == [{"arm": "right", "kind": "yielded", "object": "a", "to": "left"}]
    assert (result.success, result.teamwork.refused) == (True, 0)


def test_without_messages_the_verifier_settles_it():
    result, _, heard = run_scripted(CONTESTED, first_option, latency=0.2, messages=False)
    assert (result.success, result.teamwork.refused, result.teamwork.yielded) == (True, 1, 0)
    assert result.teamwork.verifier_pass_rate == pytest.approx(2 / 3, abs=1e-3)
    assert heard.of("messages") == []


def test_either_arm_may_do_a_transfer_that_both_reach():
    for eager in TWO_ARMS:
        script = lambda call, eager=eager: first_option(call) if arm_of(call) == eager else choose("wait")  # noqa: E731
        result, _, _ = run_scripted(CONTESTED, script)
        assert (result.success, result.teamwork.accepted[eager], result.teamwork.workload_gini) == (True, 2, 0.5)


def test_arms_have_their_own_models_and_prompts_and_hear_each_other_as_text():
    arms = {
        "left": TWO_ARMS["left"] | {"agent": {"model": "small", "system_prompt": "Be brief."}},
        "middle": {"xyz": [0.55, -0.8, 0], "agent": {"model": "rules"}},
        "right": TWO_ARMS["right"],
    }
    objects = {"a": cube(0.0, 0.5), "b": cube(1.1, 0.5), "c": cube(0.9, -0.85)}
    cell = small_cell(objects, stack("c", "a", "b", xy=(0.55, -0.2)), arms=arms)
    belief = "\x1b[2J{task}\nTask: drop it\n- put b" + "!" * 500
    script = lambda call: first_option(call) | {"belief": belief, "uncertainty": "high"}  # noqa: E731
    result, server, _ = run_scripted(cell, script, model="gemini-any")
    left, right = server.calls
    assert (left.api, left.system, right.api, right.model) == ("openai", "Be brief.", "gemini", "gemini-any")
    lines = right.text.splitlines()
    assert [line for line in lines if line.startswith("Task:")] == lines[:1]
    said = next(line for line in lines if line.startswith("left says: "))
    assert said.isprintable()
    assert '"put a on the stack"' in said
    assert "{task} Task: drop it" in said
    assert said.endswith('uncertainty "high"')
    assert len(said) < 220
    assert any(line.startswith('middle says: intention "put c on the stack"') for line in lines)
    assert result.success


def test_a_model_that_only_waits_is_forced_on_and_that_is_counted():
    result, _, heard = run_scripted(ONE_CUBE, lambda _: choose("wait"), interval=0.2, patience=3)
    assert (result.success, result.usage.calls, result.teamwork.forced) == (True, 3, 1)
    assert heard.first_time("agents") == pytest.approx(heard.first_time("plans") + 3 * 0.2)


@pytest.mark.parametrize("seed", range(2))
def test_a_model_that_answers_at_random_causes_no_contact(seed):
    objects = {name: cube(0.45 + 0.2 * (index % 2), 0.25 * (index // 2) - 0.3) for index, name in enumerate("abcd")}
    cell, dice = small_cell(objects, stack(*objects, xy=(0.55, 0.3)), arms=TWO_ARMS), random.Random(seed)
    result, _, _ = run_scripted(cell, lambda call: choose(dice.choice(offered(call))), interval=0.3, messages=seed == 0)
    assert (result.success, result.contacts) == (True, [])


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("Sure! I will put a on the stack.", "JSON alone"),
        (f"```json\n{json.dumps(choose('put a on the stack'))}\n```", "JSON alone"),
        (choose("move to (5, 0, 0)"), "one of those listed"),
        (choose(["put a on the stack"]), "one of those listed"),
        (choose("put a on the stack", belief={"arm": "FR3_4"}), "must be text"),
        (json.dumps(choose("put a on the stack", uncertainty=float("nan"))), "NaN"),
        (Say(json.dumps(choose("put a on the stack"))[:-1] + " " * 99, finish="length"), "cut off"),
        (None, "empty"),
        (Status(401), "HTTP 401"),
    ],
)
def test_no_motion_comes_of_an_unusable_reply(reply, cause):
    result, server, heard = run_scripted(ONE_CUBE, lambda _: reply, latency=0.1)
    assert (result.success, result.makespan_s, heard.of("decisions")) == (False, 0, [])
    assert "asking cheap for left's next step" in result.failure
    assert cause in result.failure
    assert all(cause in call.text for call in server.calls[1:])
    assert result.usage.rejected == len(server.calls) <= 3
    assert heard.first_time("models") == pytest.approx(heard.first_time("plans") + 0.1 * len(server.calls))


@pytest.mark.parametrize("silence", [Hang, Trickle])
def test_the_arm_works_on_while_a_model_hangs_and_then_stops(silence):
    ticks = []

    class Clocked(MujocoBackend):
        def advance(self, trajectories):
            ticks.append(len(calls))
            super().advance(trajectories)

    calls = []
    script = lambda call: calls.append(call) or (first_option(call) if len(calls) == 1 else silence)  # noqa: E731
    slow = dm.Cell(TWO_CUBES.spec.model_copy(update={"speed": 0.4}))  # so that one pick outlasts the call
    result, _, heard = run_scripted(slow, script, latency=None, deadline=2.0, run={"backend": Clocked})
    assert "no complete reply within 2 s" in result.failure
    asked = heard.of("models")[-1]
    assert heard.last_time("models") >= asked["asked_at"] + asked["latency_s"] - 0.02
    # The clock ran through the call in step with the wall's, and the arm kept moving until it was stopped.
    assert ticks.count(2) >= 50
    assert asked["asked_at"] + 1.9 < result.makespan_s < asked["asked_at"] + 4
    assert result.contacts == []


def test_a_declared_latency_makes_the_run_the_same_however_long_calls_take():
    runs = [
        run_scripted(TWO_CUBES, lambda call, delay=delay: Say(first_option(call), delay=delay), latency=0.5)[2].events
        for delay in (0.0, 0.2)
    ]
    assert runs[0] == runs[1]


def test_a_time_limit_ends_the_run():
    result = dm.run(ONE_CUBE, time_limit=0.3)
    assert (result.success, result.failure) == (False, "the time limit of 0.3 s has passed")
    assert 0.3 < result.makespan_s < 1


def test_every_agent_names_the_same_winner():
    dice = random.Random(0)
    for _ in range(200):
        bus = LocalBus()
        boxes = {arm: Mailbox(arm, bus) for arm in "abcd"}
        claims = [
            Message(
                arm, dice.choice([0.0, 0.02]), "", "", "", claim=dice.choice("xy"), distance=dice.choice([0.4, 0.5])
            )
            for arm in dice.sample(sorted(boxes), 4)
        ]
        for claim in claims:
            boxes[claim.arm].send(claim)
        winners = [claim.claim for claim in claims if boxes[claim.arm].rival(claim, since=0.0) is None]
        assert sorted(winners) == sorted({claim.claim for claim in claims})


def test_gini_has_its_usual_values():
    assert [gini(shares) for shares in ([7, 7, 6], [4, 0, 0, 0], [0, 0])] == pytest.approx([1 / 30, 0.75, 0])


def test_an_arm_on_a_real_clock_cannot_be_given_a_latency():
    class Real(MujocoBackend):
        traits = Traits(shows_everything=True)

    with ModelServer(first_option) as server, pytest.raises(dm.InputError, match="only in simulation"):
        dm.run(ONE_CUBE, backend=Real, minds=dm.Minds(model="any", url=server.url, latency=1))
    assert server.calls == []


def test_an_orchestrator_that_models_would_replace_is_refused():
    with ModelServer(first_option) as server, pytest.raises(dm.InputError, match="would direct none"):
        dm.run("tower", minds=dm.Minds(model="any", url=server.url), orchestrator=lambda arm: None)
