"""What covering the robot's own stop costs a planned move."""

from dataclasses import replace

import numpy as np

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from validation.ideal_backend import IdealBackend
from validation.loop import down, ring, solve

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
