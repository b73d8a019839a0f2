"""Agents that pick sentences for a policy. Both the models and the policy are scripts."""

from itertools import groupby
from threading import Event
from types import SimpleNamespace

import numpy as np
import pytest

import duomind_core as dm
from support.small_cells import TWO_ARMS, cube, small_cell, stack
from validation.model_server import Hang
from validation.scripted_minds import Heard, arm_of, choose, first_option, offered, run_scripted

PROFILE = {"action": "joint_positions", "rate_hz": 20, "gripper": {"open": 1, "closed": -1}, "state": {"q": ["joints"]}}
SENTENCES = ["turn left", "turn right"]
EMPTY = small_cell({})


class Turning:
    def __init__(self):
        self.prompts = []

    def infer(self, observation):
        self.prompts.append(observation["prompt"])
        actions = np.tile([*observation["q"], 1.0], (5, 1))
        actions[:, 0] += np.arange(1, 6) * (0.01 if "left" in observation["prompt"] else -0.01)
        return {"actions": actions}

    def followed(self):
        return [prompt for prompt, _ in groupby(self.prompts)]


def driven(**more):
    return {"policy": Turning(), "policy_profile": PROFILE, "policy_latency": 0} | more


def test_the_policy_gets_what_the_model_picks_until_it_says_done():
    run, picks = driven(), iter(["turn right", "turn left", "done"])
    options = {"instructions": SENTENCES, "interval": 0.5, "latency": 0.2}
    result, server, heard = run_scripted(EMPTY, lambda _: choose(next(picks)), run=run, **options)
    assert run["policy"].followed() == ["turn right", "turn left"]
    assert (result.success, result.failure, result.teamwork.forced) == (None, None, 0)
    assert offered(server.calls[1]) == ["turn right", "turn left", "done", "wait"]
    assert [message["intention"] for message in heard.of("messages")] == ["turn right", "turn left", "done"]
    # Each is asked for early enough to follow the last without a gap.
    first, second = (time for topic, time, _ in heard.events if topic == "decisions")
    assert 0.45 < second - first <= 0.5


def test_a_model_that_repeats_itself_is_forced_through_each_arms_own_instructions():
    arms = TWO_ARMS | {"right": TWO_ARMS["right"] | {"agent": {"instructions": ["lean left"]}}}
    script = lambda call: first_option(call) if arm_of(call) == "left" else choose("done")  # noqa: E731
    run = driven()
    options = {"instructions": SENTENCES, "interval": 0.2, "patience": 2}
    result, server, heard = run_scripted(small_cell({}, arms=arms), script, run=run, **options)
    assert offered(server.calls[1]) == ["lean left", "done", "wait"]
    assert run["policy"].followed() == SENTENCES
    assert [note["instruction"] for note in heard.of("agents") if note["kind"] == "forced"] == ["turn right", "done"]
    assert (result.success, result.teamwork.forced) == (None, 2)


def test_without_a_model_the_task_itself_is_followed_until_the_time_limit():
    run, heard = driven(), Heard()
    result = dm.run(EMPTY, instruction="turn left", time_limit=0.6, on_event=heard, **run)
    assert (result.success, result.failure, run["policy"].followed()) == (None, None, ["turn left"])
    assert heard.of("agents")[-1]["reason"] == "the time limit of 0.6 s has passed"
    assert 0.6 <= result.makespan_s < 1


def test_saying_done_does_not_make_a_goal_hold():
    cell = small_cell({"a": cube(0.4, 0.2)}, stack("a"))
    result, _, _ = run_scripted(cell, lambda _: choose("done"), run=driven(), instructions=SENTENCES)
    assert (result.success, result.failure) == (False, "every arm is done, but a did not end up in place")


@pytest.mark.parametrize(("time_limit", "cause"), [(None, "failed 3 times in a row"), (0.4, "gave it nothing to do")])
def test_a_policy_that_never_answers_fails_the_run(time_limit, cause):
    release, minds = Event(), dm.Minds(instructions=SENTENCES, interval=0.1, patience=1)
    silent, profile = SimpleNamespace(infer=lambda _: release.wait(10)), PROFILE | {"deadline": 0.2}
    result = dm.run(EMPTY, minds=minds, policy=silent, policy_profile=profile, time_limit=time_limit)
    release.set()
    assert (result.success, result.teamwork.forced) == (False, 0)
    assert cause in result.failure


def test_a_model_that_is_still_silent_at_the_time_limit_fails_the_run():
    result, _, _ = run_scripted(EMPTY, lambda _: Hang, run=driven(time_limit=0.3), instructions=SENTENCES, latency=None)
    assert "a model has not answered" in result.failure


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_reply_to_the_sentence_before_does_not_count_for_the_next(cancelled):
    with dm.Workcell(EMPTY, **driven(policy_latency=0.4)) as team:
        team["left"].act("turn left", seconds=5)
        team.sleep(0.1)
        if cancelled:
            team["left"].cancel()
        action, angles = team["left"].act("turn right", seconds=0.2), []
        while not action.done:
            team.tick()
            angles.append(team.live.measurement.positions[0][0])
    assert angles[-1] < max(angles) - 0.01
    assert (max(angles) < 0.001) == cancelled


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"minds": dm.Minds(instructions=SENTENCES)}, "no arm has one"),
        (driven(), "needs words to follow"),
        (driven(minds=dm.Minds(instructions=["done"])), "besides wait and done"),
        (driven(minds=dm.Minds(instructions=SENTENCES, strong_model=SimpleNamespace(complete=print))), "no schedule"),
        ({"instruction": "turn left"}, "it takes a model"),
    ],
)
def test_a_run_that_could_do_nothing_is_refused(options, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.run(EMPTY, **options)
