"""`Controller.speed`: slower motion along the same way, and a pause that loses nothing."""

import numpy as np
import pytest

import duomind_core as dm
from support.hardware_like import HardwareLike
from support.small_cells import cube, small_cell
from support.watched import Watched
from validation.fr3_limits import READY, violations
from validation.ideal_backend import IdealBackend
from validation.loop import Loop, ring

FAR = READY + [2.0, 0.5, 0, 0.6, 0, 0.4, 1.0]


def planned_move(speed_at):
    """The commands of one planned move, under a speed that is given for each tick."""
    with dm.Workcell(ring(1), backend=IdealBackend) as team:
        action, ticks = team["A"].move_joints(FAR), 0
        while not action.done:
            team.live.controller.speed = speed_at(ticks)
            team.tick()
            ticks += 1
        assert action.error is None
        return np.array(team.backend.history)[:, 0]


def fastest(Q):
    return np.abs(np.diff(Q, axis=0)).max()


def test_a_planned_move_at_a_quarter_takes_four_times_as_long():
    full, slow = planned_move(lambda _: 1.0), planned_move(lambda _: 0.25)
    assert fastest(slow) == pytest.approx(fastest(full) / 4, rel=0.02)
    assert len(slow) == pytest.approx(4 * len(full), rel=0.1)


def test_a_pause_brakes_on_the_path_and_the_move_goes_on():
    full, paused = planned_move(lambda _: 1.0), planned_move(lambda tick: float(not 20 <= tick < 700))
    assert fastest(paused[18:21]) > 0.04
    assert fastest(paused[45:700]) == 0
    assert np.allclose(paused[-1], full[-1], atol=1e-4)
    assert np.abs([np.interp(paused[45, 0], full[:, 0], joint) for joint in full.T] - paused[45]).max() < 1e-3


@pytest.mark.parametrize("backend", [Watched, HardwareLike])
def test_a_transfer_survives_any_changes_of_speed(backend):
    random = np.random.default_rng(3)
    with dm.Workcell(small_cell({"a": cube(0.45, 0.1)}), backend=backend) as team:
        actions = team["left"].pick("a"), team["left"].place([0.45, -0.1])
        while not all(action.done for action in actions):
            team.live.controller.speed = random.choice([0, 0.1, 0.4, 0.7, 1])
            team.sleep(0.02 * random.integers(1, 12))
        assert [action.error for action in actions] == [None, None]
        assert np.allclose(team.state.centres["a"], [0.45, -0.1, 0.02], atol=0.003)
        assert team.live.interventions.count == 0 or backend is HardwareLike
        assert backend is HardwareLike or not violations(*team.backend.motion, 0.001)


def test_a_streamed_arm_keeps_to_its_share_of_the_limits_and_stands_at_zero():
    loop = Loop(ring(1))
    loop.ctl.speed = 0.2
    loop.stream(1.0, A=FAR)
    assert np.abs(loop.motion[1, :, 0, 0]).max() == pytest.approx(0.2 * 2.62, rel=0.02)
    loop.ctl.speed = 0
    loop.stream(0.2, A=FAR)
    stood = loop.Q.copy()
    loop.ctl.set_gripper("A", 0.0)
    loop.stream(0.5, A=FAR)
    assert np.array_equal(loop.Q, stood)
    assert (loop.state("A"), loop.widths[-1, 0]) == ("idle", pytest.approx(0.08))
    loop.ctl.speed = 1
    assert loop.reach(3, A=FAR)
    loop.assert_safe()


def test_a_chunk_plays_slower_and_outlasts_a_pause():
    loop, chunk = Loop(ring(1)), READY + np.outer(np.arange(1, 11) * 0.03, np.eye(7)[0])
    loop.ctl.set_joint_chunk("A", chunk, period=0.1)
    for speed, seconds, played in (0.5, 1.0, 5), (0, 2.0, 5), (1, 1.0, 10):
        loop.ctl.speed = speed
        loop.stream(seconds)
        assert loop.ctl.chunk_progress("A") == pytest.approx(played)
        assert loop.Q[0, 0] == pytest.approx(0.03 * played, abs=0.01)
    assert not loop.breaches()


@pytest.mark.parametrize("share", [1.01, -0.1, np.nan, np.inf])
def test_no_speed_is_above_the_cells_own(share):
    controller = dm.Controller(ring(1))
    with pytest.raises(dm.InputError, match="from 0 to 1"):
        controller.speed = share
    assert controller.speed == 1
