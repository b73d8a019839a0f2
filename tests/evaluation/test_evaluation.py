"""Statistics, the folder, operators and the count of interventions, all in this process."""

import io
import json
import sys

import pytest
from scipy.stats import binomtest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.cli.operator import TerminalOperator
from duomind_core.evaluation.episode import Episode, cause_of
from duomind_core.evaluation.statistics import Statistics, wilson_interval
from duomind_core.runtime.live_cell import LiveCell
from support.evaluated import QUICK, Idle, lines
from support.small_cells import TWO_ARMS, cube, small_cell, stack
from validation.ideal_backend import IdealBackend

BRIEF = {"workers": 0, "time_limit": 0.1}


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
def test_the_interval_agrees_with_scipy(confidence):
    for successes, trials in [(0, 1), (1, 1), (0, 100), (3, 7), (95, 100), (100, 100), (123_456, 10**6)]:
        expected = binomtest(successes, trials).proportion_ci(confidence, method="wilson")
        assert wilson_interval(successes, trials, confidence=confidence) == pytest.approx(tuple(expected), abs=1e-12)


def test_only_successes_count_toward_the_rate_and_the_makespan():
    episodes = [
        Episode(cell="a", seed=0, success=True, makespan_s=2, contacts=[], guard_interventions=2),
        Episode(cell="a", seed=1, success=True, makespan_s=4, contacts=[("left", "right")], guard_interventions=1),
        Episode(cell="a", seed=2, success=None, makespan_s=50),
        Episode.crash("a", 3, "lost 3 parts"),
        Episode.crash("a", 4, "lost 12 parts"),
    ]
    found = Statistics.of(episodes)
    assert (found.success_rate, found.unobserved, found.crashed, found.contacts) == (0.4, 1, 2, 1)
    assert (found.makespan_s.mean, found.makespan_s.deviation, found.guard_interventions) == (3, 1.414, 3)
    assert found.causes == {"lost N parts": 2}
    assert found == Statistics.of(episodes[::-1])


def test_causes_lose_names_and_numbers():
    names = {"arms": ["FR3_1"], "objects": ["B1", "B10", "a"]}
    assert cause_of("B1, B10 and a fell 0.25 m from FR3_1\nmore", **names) == "<object> fell N m from <arm>"


def test_doing_nothing_scores_zero_and_keeps_the_record(tmp_path):
    found = dm.evaluate(QUICK, episodes=2, seed=5, out=tmp_path, orchestrator=Idle, **BRIEF)
    assert found.overall.causes == {"the time limit of N s has passed": 2}
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["version"], summary["complete"], summary["cells"]["quick"]["success_rate"]) == (1, True, 0)
    record = json.loads((tmp_path / lines(tmp_path)[1]["record"] / "summary.json").read_text())
    assert (record["options"]["seed"], record["guard_interventions"]) == (6, 0)


@pytest.mark.parametrize("lost_bytes", [0, 1, 2, 150])
def test_a_torn_line_runs_again_and_more_episodes_extend(tmp_path, lost_bytes):
    dm.evaluate(QUICK, episodes=2, out=tmp_path, **BRIEF)
    path = tmp_path / "episodes.jsonl"
    path.write_bytes(path.read_bytes()[: -lost_bytes or None])
    ran = []
    found = dm.evaluate(QUICK, episodes=3, out=tmp_path, on_episode=ran.append, **BRIEF)
    assert [episode.seed for episode in ran] == ([1, 2] if lost_bytes > 1 else [2])
    assert [line["seed"] for line in lines(tmp_path)] == [0, 1, 2]
    assert found.overall.episodes == 3


def test_another_evaluation_or_a_damaged_one_is_refused(tmp_path):
    dm.evaluate(QUICK, episodes=1, out=tmp_path, **BRIEF)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.json*")}
    for cell, options, words in [
        (QUICK, {"minds": dm.Minds(messages=False)}, "minds.messages was null and is now false"),
        (QUICK, {"schedule": "turns"}, "schedule was"),
        (QUICK | {"randomize": {"xy": 0.02}}, {}, r"randomize.xy was \[0.03, 0.03\] and is now \[0.02, 0.02\]"),
    ]:
        with pytest.raises(dm.InputError, match=words):
            dm.evaluate(cell, episodes=2, out=tmp_path, **BRIEF, **options)
    assert before == {path: path.read_bytes() for path in before}
    line = before[tmp_path / "episodes.jsonl"]
    for damage, words in [
        (b"{\n" + line, "line 1: it is not JSON"),
        (line * 2, "twice"),
        (b"{}\n", "cell: Field"),
        (line.replace(b"\n", b"\r") * 2, "line feed"),
        (line.replace(b"quick", b"other"), "lacks"),
    ]:
        (tmp_path / "episodes.jsonl").write_bytes(damage)
        with pytest.raises(dm.InputError, match=words):
            dm.evaluate(QUICK, episodes=2, out=tmp_path, **BRIEF)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"episodes": 0}, "number of episodes"),
        ({"seed": -1}, "seed"),
        ({"timeout": float("nan")}, "timeout"),
        ({"shedule": "turns"}, "schedule"),
        ({"orchestrator": "nobody", "workers": 0}, "rules"),
        ({"orchestrator": lambda arm: Idle(arm)}, "workers=0"),
        ({"backend": "ros2"}, "operator"),
        ({"backend": "ros2", "simulated": True}, "real clock"),
        ({"cells": [QUICK, QUICK]}, "two cells"),
    ],
)
def test_bad_input_leaves_no_folder(tmp_path, options, words):
    with pytest.raises(dm.InputError, match=words):
        dm.evaluate(**{"cells": QUICK, "episodes": 1, "out": tmp_path / "out"} | options)
    assert not (tmp_path / "out").exists()


def test_the_operator_starts_each_episode_and_has_the_last_word(tmp_path, monkeypatch):
    answers, started = io.StringIO("\ngo\nperhaps\nyes\ngo\nno, it fell\nquit\n"), []
    monkeypatch.setattr(sys, "stdin", answers)

    def unknown_kind(spec, *, seed):
        started.append(answers.getvalue()[: answers.tell()].count("go"))
        return MujocoBackend(spec, seed=seed)

    options = {"backend": unknown_kind, "time_limit": 0.1, "operator": TerminalOperator()}
    found = dm.evaluate(QUICK, episodes=3, out=tmp_path, **options)
    assert started == [1, 2]
    verdicts = [(episode.success, episode.cause, episode.judge) for episode in found.episodes]
    assert verdicts == [(True, None, "operator"), (False, "it fell", "operator")]
    assert not found.complete


def test_pressing_on_the_bench_is_one_intervention_each_time():
    cell = small_cell({})
    live = LiveCell(cell, IdealBackend(cell))
    above = cell.tool_pose("left", cell.start[0])
    below = above.copy()
    below[2, 3] = -0.1
    counts = []
    for target in (below, above, below):
        for _ in range(150):
            live.controller.set_pose_target("left", target)
            live.tick()
        counts.append(live.interventions.count)
    assert counts == [1, 1, 2]
    assert 0 < live.interventions.ticks < 300


def test_waiting_for_a_turn_is_no_intervention():
    cell = small_cell({"a": cube(0.4, 0.25), "b": cube(0.7, -0.25)}, stack("a", "b", xy=(0.55, 0)), arms=TWO_ARMS)
    states = set()
    with dm.Workcell(cell) as team:
        left, right = team["left"], team["right"]
        team.wait(left.pick("a"), right.pick("b"))
        places = [left.place([0.55, 0]), right.place([0.55, 0])]
        team.run_until(lambda: states.add(team.live.controller.status("right").state) or places[1].done)
    assert "waiting" in states
    assert team.live.interventions.count == 0
