"""Failures are done to the simulator behind the team's back, so it can know of them only from what it measures."""

import re

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.planning.instructions import Place
from duomind_core.planning.skills import Skills
from support.small_cells import can, cube, pose, slab, small_cell, stack
from validation.judge import run_and_judge

OBJECTS = {"a": cube(0.3, 0.4), "b": can(0.3, -0.4), "c": cube(0.1, 0.5)}


def run_with(when, then, *, names="ab", fixtures=None):
    """Does `then` to the simulator once, as soon as `when` holds. Returns the result and the reasons announced."""
    reasons, happened = [], []

    class Troubled(MujocoBackend):
        def advance(self, trajectories):
            super().advance(trajectories)
            if not happened and when(self):
                happened.append(True)
                then(self)

        def at(self, name):
            return self.data.body(f"object{list(OBJECTS).index(name)}").xpos

        def hand_from(self, name):
            return np.linalg.norm(self.data.body("arm0/tool").xpos - self.at(name))

    cell = small_cell(OBJECTS, stack(*names, ordered=True), fixtures=fixtures)
    result, wrong = run_and_judge(
        cell, backend=Troubled, on_event=lambda *event: reasons.append(event[2].get("reason"))
    )
    assert happened
    assert result.success == (not wrong)
    return result, " ".join(filter(None, reasons))


def at_once(sim):
    return sim.data.time > 0.2


def a_is_placed(sim):
    return np.hypot(*sim.at("a")[:2] - (0.5, 0)) < 0.005 and sim.hand_from("a") > 0.2


def moved(name, *xyz, **angles):
    return lambda sim: sim.move_object(name, pose(*xyz, **angles))


FAILURES = {
    "moved before its pick": (at_once, moved("a", 0.45, 0.3, 0.02, yaw=30), "a has moved"),
    "missed": (
        lambda sim: sim.hand_from("a") < 0.002 and sim.measure().widths[0] < 0.045,
        moved("a", 0.1, -0.5, 0.02),
        "missed a",
    ),
    "dropped": (lambda sim: sim.at("a")[2] > 0.05, moved("a", 0.55, 0.25, 0.06, roll=20), "a was dropped"),
    "taken away": (a_is_placed, moved("a", 0.6, 0.3, 0.02), "a has been knocked"),
    "toppled": (at_once, moved("b", 0.35, -0.35, 0.02, roll=90, yaw=25), ""),
    "covered": (at_once, moved("c", 0.3, -0.4, 0.07), "c lies on it|cannot pick up b"),
    "site taken": (at_once, moved("c", 0.51, 0, 0.02), ""),
}


@pytest.mark.parametrize("case", FAILURES)
def test_the_job_is_finished_after_a_failure(case):
    when, then, reason = FAILURES[case]
    result, reasons = run_with(when, then)
    assert result.success, result.failure
    assert re.search(reason, reasons)


def test_a_stack_that_is_knocked_over_is_built_again():
    result, reasons = run_with(
        lambda sim: np.hypot(*sim.at("b")[:2] - (0.5, 0)) < 0.005 and sim.hand_from("b") > 0.2,
        lambda sim: sim.push_object("b", (0.3, -0.5, 0)),
        names="abc",
    )
    assert result.success, result.failure
    assert "b has been knocked" in reasons


def test_a_cylinder_that_lies_along_a_wall_is_taken_by_its_ends_and_then_stood_up():
    wall = {"wall": slab(0.3, -0.6, 0.2, top=0.1)}
    result, _ = run_with(at_once, moved("b", 0.3, -0.478, 0.02, roll=90, yaw=90), fixtures=wall)
    assert result.success, result.failure


def test_an_object_that_leaves_the_arms_reach_fails_the_run_with_that_cause():
    result, _ = run_with(at_once, moved("b", 1.5, 0, 0.025))
    assert not result.success
    assert "objects.b.xyz: unreachable" in result.failure


@pytest.mark.parametrize("tilt", [0, 40, 50, 90, 150])
def test_a_load_stopped_at_any_tilt_is_set_down_with_the_hand_above_it(tilt):
    with dm.Workcell(small_cell(OBJECTS)) as team:
        team["left"].pick("a")
        team["left"].move_to(pose(0.4, 0, 0.5, roll=180 + tilt, yaw=20)).wait()
        request, *_ = Skills(team.cell, team.live.controller.planning_scene(), "left").requests(Place((0.5, 0.0)))
    assert request.poses[:, 2, 2].max() < -0.45


def test_the_disturbed_tower_is_finished():
    events = []
    result, wrong = run_and_judge(
        "tower", disturb=True, on_event=lambda topic, _, event: events.append((topic, *event))
    )
    assert [kind for topic, kind, *_ in events if topic == "disturbances"] == ["moved", "knocked"]
    assert (result.failure, wrong) == (None, [])
    assert result.plans > 1


def test_a_back_end_that_cannot_be_disturbed_is_refused():
    class Plain:
        def __init__(self, spec, seed):
            inner = MujocoBackend(spec, seed=seed)
            self.measure, self.advance, self.close = inner.measure, inner.advance, inner.close

    with pytest.raises(dm.InputError, match="`disturb` needs"):
        dm.run("tower", backend=Plain, disturb=True)
