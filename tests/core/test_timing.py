"""How long a planned move takes, beside what the limits allow."""

import numpy as np
import pytest

from duomind_core.planning.move_request import MoveRequest
from support import clutter, lone_moves
from validation.fr3_limits import MAX_ACCELERATION, MAX_SPEED, READY, speed_bounds


@pytest.mark.parametrize("angle", [0, 1e-7, 0.002, 0.05, 0.3, 0.9, 1.8])
def test_one_joint_takes_the_time_of_its_bang_bang_profile(angle):
    played = lone_moves.play(clutter.one_arm_among({}), READY, MoveRequest(joints=READY + angle * np.eye(7)[0]))
    ramp = MAX_SPEED[0] / MAX_ACCELERATION
    least = angle / MAX_SPEED[0] + ramp if angle > MAX_SPEED[0] * ramp else 2 * np.sqrt(angle / MAX_ACCELERATION)
    assert played.seconds <= max(1.005 * least, 0.02)
    assert played.loop.Q[0, 0] == pytest.approx(angle, abs=1e-12)
    assert not played.loop.breaches()


@pytest.mark.parametrize("kind", lone_moves.KINDS)
def test_moves_keep_within_the_limits(kind):
    assert not any(played.loop.breaches() for played in lone_moves.played_moves(kind, 4, seed=1))


def test_some_joint_is_at_a_limit_all_through_a_rounded_move():
    for played in lone_moves.played_moves(lone_moves.pick_to_place, 6, seed=2):
        points = played.points
        speeds = np.diff(points, axis=0)[1:] * 50
        least, greatest = speed_bounds(points[1:-1])
        accelerations = np.diff(points, 2, axis=0) * 50**2
        shares = np.maximum(speeds / np.where(speeds > 0, greatest, least), np.abs(accelerations) / MAX_ACCELERATION)
        ticks = len(points) - 1
        # Rounding up to whole ticks may slow all of it by one.
        assert np.median(shares.max(axis=1)) > 0.98 * (1 - 1 / ticks) ** 2
        assert played.seconds == ticks / 50


def test_the_guard_seldom_holds_up_a_move_round_boxes():
    moves = lone_moves.played_moves(lone_moves.round_boxes, 12, seed=3)
    assert sum(played.seconds for played in moves) < 1.02 * sum(len(played.points) - 1 for played in moves) / 50
    for played in moves[:3]:
        played.loop.assert_safe()


def test_an_arm_does_not_stop_at_the_corners_of_a_way_round_boxes():
    stops = 0
    for played in lone_moves.played_moves(lone_moves.round_boxes, 12, seed=4):
        stops += (np.abs(np.diff(played.points, axis=0)).max(axis=1)[3:-3] < 0.004).any()
    assert stops <= 2


def test_a_shortcut_leaves_the_corridors_straight():
    for played in lone_moves.played_moves(lone_moves.pick_to_place, 6, seed=5):
        tool = played.loop.cell.robots[clutter.ARM].fk(played.loop.motion[0][:, 0])[:, :3, 3]
        for from_contact in (tool - tool[0], tool[::-1] - tool[-1]):
            inside = from_contact[: np.argmax(from_contact[:, 2] > lone_moves.CORRIDOR.length)]
            assert len(inside) > 10
            assert np.abs(inside[:, :2]).max() < 0.001
