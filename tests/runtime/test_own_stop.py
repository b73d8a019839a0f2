"""The robot's own stop: what it costs a planned move, and how it is kept from an arm's own meshes."""

from dataclasses import replace

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from duomind_core.cell.loading import parse_spec
from validation.ideal_backend import IdealBackend
from validation.loop import TICK, down, ring, solve
from validation.urdf_vendors import VENDORS, content, vendor_arm

BENCH = {"bench": {"box": [3, 3, 0.1], "xyz": [0, 0, -0.05]}}
CELL = dm.Cell.load(ring(1, speed=1, fixtures=BENCH))
REAL = replace(FrankaBackend.traits, simulated=True, shows_everything=True)


def move(start, goal, *, covered=True):
    """The fastest joint's step on each tick of a planned move, and the ticks on which the guard held it up."""

    class Backend(IdealBackend):
        traits = REAL if covered else replace(REAL, stop_reaction=0, stop_braking=0)

    backend, held_up = Backend(CELL, start=[start]), 0
    with dm.Workcell(CELL, backend=backend) as team:
        action = team["A"].move_joints(goal)
        while not action.done:
            team.tick()
            held_up += team["A"].state.status.blocker is not None
        assert action.error is None
    steps = np.abs(np.diff(backend.history, axis=0)).max(axis=(1, 2))
    return steps[steps > 0], held_up


def test_a_swing_just_over_a_table_pays_nothing():
    start = solve(CELL, "A", down(-0.1, 0, 0.05))
    goal = start + np.array([2, 0, 0, 0, 0, 0, 0])
    steps, held_up = move(start, goal)
    assert (len(steps), held_up) == (len(move(start, goal, covered=False)[0]), 0)
    assert steps.max() > 0.05


def test_only_the_end_of_a_descent_is_slowed_and_the_guard_need_not_step_in():
    low = solve(CELL, "A", down(-0.1, 0, 0.03))
    high = low - np.array([0, 1.4, 0, 0, 0, 0, 0])
    steps, held_up = move(high, low)
    uncovered, _ = move(high, low, covered=False)
    assert held_up == 0
    assert len(uncovered) < len(steps) < 1.6 * len(uncovered)
    np.testing.assert_allclose(steps[:8], uncovered[:8], rtol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("covered", [True, False])
def test_a_urdf_arm_that_folds_stops_clear_of_its_own_meshes(covered, tmp_path):
    _, judge = vendor_arm("ur3e")
    reaction, braking = 0.04, 0.25
    spec = parse_spec(content(VENDORS["ur3e"], tmp_path))
    cell = dm.Cell(spec, stop_reaction=reaction * covered, stop_braking=braking * covered)
    controller = dm.Controller(cell)
    full_speeds = np.array([joint.max_speed for joint in cell.robots["a"].joints])
    random = np.random.default_rng(0)
    targets = [q for q in judge.postures(40, random) / 2 if judge.contacts(q)][:3]
    Q, travel, contacts = cell.start, 0.0, set()
    for tick, target in enumerate(np.repeat(targets, 100, axis=0)):
        controller.set_joint_target("a", target)
        Q = controller.tick(tick * TICK, Q)
        (q,), (v,), _ = controller.trajectory("a").sample([tick * TICK + random.integers(TICK)])
        seconds = reaction + braking * np.abs(v / full_speeds).max() * (random.random(len(q)) < 0.8)
        contacts |= judge.contacts(q + v * seconds)
        travel += np.abs(v).sum() / 50
    assert travel > 8
    assert bool(contacts) != covered
