"""Hybrid routing, instructions in plain words, and who may take which step. The models are scripts."""

import random
from contextlib import suppress

import pytest

import duomind_core as dm
from duomind_core.agents.agent_factory import AgentFactory
from duomind_core.agents.usage import cost_of
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.planning.check import check_cell
from duomind_core.planning.instructions import Pick
from duomind_core.planning.progress import PlanProgress
from support.small_cells import TWO_ARMS, ball, cube, pose, put, slab, small_cell, stack
from validation.judge import faults
from validation.model_server import Drop, ModelServer, Status, in_turn
from validation.scripted_minds import choose, first_option, offered, order, purpose, run_scripted

CUBES = {"a": cube(0.4, 0.2, color="red"), "b": cube(0.4, -0.2, color="blue"), "c": cube(0.25, 0.35)}
TOWER = small_cell(CUBES, stack(*CUBES))


def scheduling(*replies, steps=first_option):
    schedules = in_turn(*replies)
    return lambda call: schedules(call) if purpose(call) == "schedule" else steps(call)


@pytest.mark.parametrize("names", ["cba", "bac"])
def test_the_strong_schedule_is_followed_and_the_cheap_model_asked_only_at_a_real_choice(names):
    result, server, heard = run_scripted(TOWER, scheduling(order(*names)), strong_model="strong", thinking_budget=256)
    assert (result.success, heard.picks()) == (True, list(names))
    asked = [(call.model, purpose(call), call.thinking_budget) for call in server.calls]
    assert asked == [("strong", "schedule", 256), ("cheap", "step", 0)]
    assert offered(server.calls[1]) == [*(f"put {name} on the stack" for name in names[1:]), "wait"]
    assert (result.teamwork.unasked, result.teamwork.escalated) == (2, 0)


def test_a_schedule_that_cannot_work_is_sent_back_with_the_reason_and_never_used():
    cell = small_cell(CUBES, stack("a", "b", ordered=True))
    result, server, heard = run_scripted(cell, scheduling(order("a", "a"), order("b", "a")), strong_model="strong")
    assert "b did not" in server.calls[1].text
    assert "must come before" in server.calls[2].text
    assert "asking strong for the schedule" in result.failure
    assert heard.of("decisions") == []


def test_an_unusable_cheap_model_escalates():
    script = lambda call: choose("juggle") if call.model == "cheap" else first_option(call)  # noqa: E731
    result, server, heard = run_scripted(TOWER, script, strong_model="strong")
    assert [call.model for call in server.calls] == ["strong", "cheap", "cheap", "cheap", "strong"]
    assert (result.success, result.teamwork.escalated, result.models["cheap"].rejected) == (True, 1, 3)
    assert "one of those listed" in next(note for note in heard.of("agents") if note["kind"] == "escalated")["reason"]


@pytest.mark.parametrize(("failure", "known"), [(Status(429), True), (Status(503), True), (Drop(), False)])
def test_a_call_that_was_turned_away_is_free_and_a_lost_one_makes_the_cost_unknown(failure, known):
    cell = small_cell(CUBES, stack("a", "b"))
    result, server, _ = run_scripted(cell, scheduling(failure, order("a", "b")), model=None, strong_model="strong")
    assert (result.success, result.usage.calls, result.usage.rejected) == (True, 2, 1)
    cost = cost_of(result.models, {"strong": (1e6, 1e6)})
    assert cost == (pytest.approx(server.calls[1].tokens_in + server.calls[1].tokens_out) if known else None)


def test_a_refusal_by_the_verifier_escalates():
    cell = small_cell({"a": cube(0.55, 0.0), "b": cube(1.1, 0.5)}, stack("a", "b", xy=(0.55, 0.3)), arms=TWO_ARMS)
    greedy = lambda call: choose(next((one for one in offered(call) if "put a" in one), offered(call)[0]))  # noqa: E731
    script = scheduling(order("a", "b"), steps=greedy)
    result, server, _ = run_scripted(cell, script, strong_model="strong", ask="always", messages=False)
    assert (result.success, result.teamwork.refused, result.teamwork.escalated) == (True, 1, 1)
    assert server.calls[-1].model == "strong"
    assert "left has taken that step" in server.calls[-1].text


def test_a_fault_has_the_strong_model_schedule_again():
    class Knocking(MujocoBackend):
        knocked = False

        def advance(self, trajectories):
            super().advance(trajectories)
            a, hand = self.data.body("object0").xpos, self.data.body("arm0/tool").xpos
            if not self.knocked and abs(a[1]) < 0.005 and abs(hand[1]) > 0.15:
                self.knocked = True
                self.move_object("a", pose(0.4, 0.2, 0.02))

    cell = small_cell(CUBES, stack("a", "b", ordered=True))
    result, server, _ = run_scripted(cell, first_option, strong_model="strong", run={"backend": Knocking})
    assert (result.success, result.plans, result.teamwork.escalated) == (True, 2, 1)
    assert [call.model for call in server.calls] == ["strong", "strong"]
    assert "Fault: a has been knocked out of place" in server.calls[1].text


def test_no_mix_of_choices_and_schedules_jams_the_team():
    """Whatever the agents take, some arm's scheduled step remains, and no step comes before those that it needs."""
    objects = {"a": cube(0.0, 0.5), "b": cube(0.0, 0.5, 0.04), "c": cube(0.55, -0.3), "d": cube(1.1, 0.5)}
    objects |= {"e": cube(0.55, -0.1), "f": cube(0.1, -0.5)}
    goals = stack("a", "c", "d", "e", xy=(0.55, 0.3)), put("f", onto="tray")
    cell = small_cell(objects, *goals, arms=TWO_ARMS, fixtures={"tray": slab(1.2, -0.5, 0.2)})
    task_plan, dice, reordered, stolen = check_cell(cell), random.Random(0), 0, 0
    for _ in range(300):
        progress = PlanProgress(task_plan, lambda *_: True)
        with suppress(dm.StepRefusedError):
            progress.reorder(sorted(progress.places, key=lambda place: place + 9 * dice.random()))
            reordered += 1
        holding = dict.fromkeys(cell.arms)
        while len(progress.taken) < len(progress.steps):
            due = [(arm, index) for arm in cell.arms if (index := progress.scheduled(arm)) is not None]
            assert due
            picks = [
                (arm, index) for arm in cell.arms for index in progress.admissible(arm) if index in progress.place_of
            ]
            arm, index = dice.choice(due + picks)
            step = progress.steps[index]
            assert progress.taken >= set(step.after)
            assert holding[arm] == (None if isinstance(step.instruction, Pick) else step.object)
            holding[arm], stolen = None if holding[arm] else step.object, stolen + (step.arm != arm)
            progress.take(index, arm)
    assert 20 < reordered < 280
    assert stolen > 100


def goal(objects, onto, arrangement="side by side"):
    return {"goals": [{"objects": list(objects), "onto": onto, "arrangement": arrangement}], "problem": ""}


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        (goal("a", "b"), put("a", onto="b")),
        (goal("ba", "tray", "tower in this order"), stack("b", "a", xy=(0.55, 0.0), ordered=True)),
    ],
)
def test_an_instruction_becomes_the_goal(reply, wanted):
    fixtures, readings = {"tray": slab(0.55, 0.0, 0.12)}, in_turn(goal("a", "the blue one"), reply)
    cell = small_cell(CUBES, stack("c"), fixtures=fixtures)
    simulator = MujocoBackend(cell.spec)
    with ModelServer(lambda call: readings(call) if purpose(call) == "goal" else first_option(call)) as server:
        minds = dm.Minds(model="any", url=server.url, latency=0)
        result = dm.run(cell, backend=simulator, minds=minds, instruction="Put the red block on the blue one.")
    assert result.success
    assert faults(small_cell(CUBES, wanted, fixtures=fixtures).spec, simulator) == []
    assert "a: red box" in server.calls[0].text
    assert "unknown name 'the blue one'" in server.calls[1].text
    assert server.calls[2].text.startswith("Task: Put the red block on the blue one.")
    assert result.usage.tokens == server.tokens


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (goal("a", "ball"), "read as 'put a onto ball'.*no level top"),
        (goal(["far"], "a"), "unreachable"),
        ({"goals": [], "problem": "there is no green block"}, "there is no green block"),
    ],
)
def test_an_impossible_instruction_is_refused_with_the_reason(tmp_path, reply, reason):
    cell = small_cell(CUBES | {"ball": ball(0.5, 0.0), "far": cube(2.0, 0.0)})
    with ModelServer(lambda _: reply) as server, pytest.raises(dm.InputError, match=reason):
        dm.run(cell, minds=dm.Minds(model="any", url=server.url), instruction="Do it.", out=tmp_path / "out")
    assert len(server.calls) == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"strong_model": "gemini-any"}, "generativelanguage.googleapis.com needs a key"),
        ({"arm_models": {"left": "gemini-any"}}, "generativelanguage.googleapis.com needs a key"),
        ({"strong_model": "any", "arm_models": {"left": "rules"}, "arm_urls": {"left": "unused"}}, "no model is named"),
    ],
)
def test_a_url_serves_only_the_models_that_it_was_meant_for(monkeypatch, options, cause):
    for variable in ("GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    with ModelServer(first_option) as server, pytest.raises(dm.InputError, match=cause):
        AgentFactory(TOWER, dm.Minds(model="cheap", url=server.url, **options))
