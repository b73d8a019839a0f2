"""Picks of an object on a belt."""

import pytest

import duomind_core as dm
from support.small_cells import cube, small_cell
from validation.noisy_backend import NoisyBackend
from validation.tagged import pose

CELL = small_cell({"a": cube(0.5, -0.3)})
(ARM,) = CELL.arms


def convey(team, speed, until):
    """The belt lets go of the cube once the fingers are on it."""
    while not until():
        if team.state.widths[ARM] > 0.042:
            team.backend.move_object("a", pose((0.5, -0.3 + speed * team.time, 0.02)))
        team.tick()


@pytest.mark.parametrize("speed", [0.002, 0.005])
def test_a_drifting_object_is_picked(speed):
    with dm.Workcell(CELL) as team:
        pick = team[ARM].pick("a")
        convey(team, speed, lambda: pick.done)
        pick.wait()
        assert team.state.centres["a"][2] > 0.08
        assert not team.backend.contacts


@pytest.mark.parametrize(
    ("speed", "backend"), [(0.007, "mujoco"), (0.01, "mujoco"), (0.05, "mujoco"), (0.015, NoisyBackend)]
)
def test_a_faster_one_is_given_up_within_two_seconds_with_the_hand_well_away(speed, backend):
    with dm.Workcell(CELL, backend=backend) as team:
        convey(team, speed, lambda: team.time > 4)
        pick, asked_at = team[ARM].pick("a"), team.time
        convey(team, speed, lambda: pick.done)
        assert team.time - asked_at < 2
        with pytest.raises(dm.MotionError, match=r"a keeps moving, at \d+ mm/s"):
            pick.wait()
        assert team.state.tools[ARM][2, 3] > 0.1
        assert not team.live.controller.faulted


def test_one_that_stops_in_time_is_picked_where_it_does():
    with dm.Workcell(CELL) as team:
        pick = team[ARM].pick("a")
        convey(team, 0.05, lambda: team.time > 1.2)
        pick.wait()
        assert team.state.centres["a"] == pytest.approx((0.5, -0.24, 0.1), abs=0.003)
