"""One streamed arm in free space: smooth, inside its limits, and where it was told to be."""

import numpy as np
import pytest

import duomind_core as dm
from validation.fr3_limits import LOWER, UPPER, violations_of_positions
from validation.loop import READY, TICK, Loop, down, ring

SWING = np.array([1.0, 0.3, 0.2, 0.4, 0.3, 0.3, 1.0])


@pytest.fixture
def loop():
    return Loop(ring(1), samples=20)


def test_the_first_tick_adopts_the_measured_pose():
    start = READY + 0.2 * SWING
    loop = Loop(ring(1), [start])
    np.testing.assert_array_equal(loop.Q, [start])
    assert str(loop.ctl.status("A")) == "idle"


def test_a_step_is_a_straight_line_without_overshoot(loop):
    seconds = loop.reach(3, A=READY + SWING)
    shares = (loop.motion[0][:, 0] - READY) / SWING
    assert np.ptp(shares, axis=1).max() < 1e-6
    assert shares.max() < 1 + 1e-9
    # At the limits, a radian takes 1 / 2.62 + 2.62 / 10 seconds.
    assert seconds < 0.644 + 0.06
    assert not loop.breaches()


@pytest.mark.parametrize("rate", [5, 15, 30, 50, 100])
def test_a_jittery_stream_never_stops_between_samples(loop, rate):
    random = np.random.default_rng(rate)
    sent = np.cumsum(random.uniform(0.7, 1.3, 5 * rate)) / rate
    if rate > 5:
        sent = np.delete(sent, np.arange(7, len(sent), 11))
    for tick in range(200):
        for time in sent[(sent > (tick - 1) / 50) & (sent <= tick / 50)]:
            loop.ctl.set_joint_target("A", READY + [0.5 * time, 0, 0, 0, 0, 0, 0])
        loop.tick()
    speeds = loop.motion[1][1500:, 0, 0]
    assert speeds.min() > 0.25
    assert speeds.max() < 0.8
    assert not loop.breaches()


@pytest.mark.parametrize("rate", [15, 30, 50])
def test_a_sine_with_a_jump_stays_inside_the_limits_at_1_khz(loop, rate):
    random = np.random.default_rng(rate)
    for tick in range(250):
        if random.random() < rate / 50:
            loop.ctl.set_joint_target("A", READY + 0.5 * SWING * np.sin(tick / 15) + [0.5 * (tick > 120), *[0] * 6])
        loop.tick()
    assert not violations_of_positions(loop.motion[0], 0.001)
    assert np.ptp(loop.motion[0][:, 0, 0]) > 1.2


@pytest.mark.parametrize("end", [LOWER, UPPER])
@pytest.mark.parametrize("joint", range(7))
def test_every_joint_slows_inside_its_envelope(joint, end):
    upright = np.array([0, 0, 0, -0.6, 0, 2.2, 0.8])
    loop = Loop(ring(1, floor=False), [upright], samples=20)
    target = np.where(np.arange(7) == joint, end, upright)
    loop.stream(4, A=target)
    assert not loop.breaches()
    assert abs(loop.Q[0, joint] - end[joint]) < 0.01 or loop.ctl.status("A").blocker.kind == "itself"


def test_limits_are_the_fr3s_not_the_pandas(loop):
    with pytest.raises(dm.InputError, match=r"fr3_joint6 cannot go to 0\.2; its range is 0\.5445 to 4\.5169"):
        loop.ctl.set_joint_target("A", [*READY[:5], 0.2, READY[6]])
    assert loop.reach(3, A=[*READY[:5], 4.2, READY[6]])


def test_the_cells_speed_scales_the_limits():
    loop = Loop(ring(1, speed=0.25))
    assert loop.reach(5, A=READY + SWING)
    _, velocities, accelerations = np.abs(loop.motion)
    assert 0.6 < velocities[..., 0].max() <= 0.25 * 2.62
    assert accelerations.max() <= 2.5


def test_a_pose_target_is_reached_in_the_world_frame(loop):
    target = down(-0.2, 0.25, 0.3, yaw=0.7)
    loop.stream(2, A=target)
    np.testing.assert_allclose(loop.cell.tool_pose("A", loop.Q[0]), target, atol=1e-5)
    assert loop.state("A") == "idle"
    assert not loop.breaches()


def test_a_pose_out_of_reach_is_reported_and_then_left_behind(loop):
    loop.stream(10, A=down(1.4, 0, 0.4))
    status = loop.ctl.status("A")
    assert status.state == "stuck"
    assert 1.0 < status.residual < 1.5
    assert np.abs(loop.motion[1][-1000:]).max() < 0.01
    loop.stream(4, A=down(-0.2, 0, 0.3))
    np.testing.assert_allclose(loop.cell.tool_pose("A", loop.Q[0]), down(-0.2, 0, 0.3), atol=1e-4)
    assert not loop.breaches()


def test_an_arm_a_hair_past_a_limit_moves_only_inward_and_does_not_chatter():
    start = np.array([UPPER[0] + 1e-4, *READY[1:]])
    loop, random, history = Loop(ring(1), [start]), np.random.default_rng(0), [np.array([start])] * 3
    for _ in range(150):
        loop.ctl.set_joint_target("A", start)
        history.append(loop.tick(history[-3] + random.normal(0, 1e-4, 7)))
    positions = loop.motion[0][:, 0, 0]
    assert (np.diff(positions) <= 1e-12).all()
    assert np.ptp(positions[-400:]) == 0
    assert loop.state("A") == "idle"


@pytest.mark.parametrize("rate", [5, 15, 50, 100])
def test_a_chunk_is_played_on_time(loop, rate):
    times = np.arange(1, 2 * rate + 1) / rate
    curve = lambda times: READY + 0.3 * SWING * (1 - np.cos(np.pi * times[:, None]))  # noqa: E731
    loop.ctl.set_joint_chunk("A", curve(times), period=1 / rate, widths=np.full(len(times), 0.03))
    loop.stream(2.5)
    played = loop.motion[0][40:2000, 0]
    assert np.abs(played - curve(np.arange(len(played)) / 1000)).max() < (0.025 if rate == 5 else 0.005)
    np.testing.assert_allclose(loop.Q[0], READY, atol=1e-6)
    assert loop.ctl.status("A").actions_played == len(times)
    assert loop.widths[-1, 0] == pytest.approx(0.03)
    assert not loop.breaches()


def test_a_chunk_does_not_play_on_while_the_arm_is_blocked():
    loop = Loop(ring(1, fixtures={"wall": {"box": [0.6, 0.01, 1], "xyz": [-0.2, 0.28, 0.5]}}))
    loop.ctl.set_joint_chunk("A", READY + np.outer(np.arange(1, 61) / 30, [1, 0, 0, 0, 0, 0, 0]), period=1 / 30)
    loop.stream(3)
    assert abs(loop.ctl.status("A").actions_played / 30 - loop.Q[0, 0]) < 0.1
    status = loop.ctl.status("A")  # It has slid along the wall for as long as the chunk stayed near that.
    assert status.chunk == "cut_short"
    assert status.actions_played < 40
    loop.assert_safe()


def test_the_fingers_move_at_their_rated_speed(loop):
    loop.ctl.set_gripper("A", 0.0)
    loop.stream(1)
    assert np.abs(np.diff(loop.widths[:, 0])).max() / 0.001 == pytest.approx(0.1)
    assert loop.widths[-1, 0] == pytest.approx(0, abs=1e-9)


def test_fingers_that_meet_something_squeeze_and_are_claimed_where_they_are(loop):
    loop.ctl.set_gripper("A", 0.0)
    for _ in range(50):
        loop.tick(
            widths=np.maximum(loop.ctl.commanded_widths, 0.045) if not loop.ctl.trajectory("A").squeezing else [0.045]
        )
    assert loop.ctl.trajectory("A").squeezing
    assert loop.ctl.commanded_widths[0] == pytest.approx(0.045, abs=1e-3)
    loop.ctl.set_gripper("A", 0.08)
    loop.tick(widths=[0.045])
    assert not loop.ctl.trajectory("A").squeezing


def test_the_committed_trajectory_starts_at_the_command_and_ends_at_rest(loop):
    loop.stream(0.3, A=READY + SWING)
    trajectory = loop.ctl.trajectory("A")
    assert trajectory.start == loop.stamp - TICK
    np.testing.assert_allclose(trajectory.sample(loop.stamp)[0], loop.Q[0], atol=1e-12)
    assert np.abs(trajectory.sample(trajectory.end - TICK // 2)[1]).max() > 0
    assert not np.any(trajectory.sample([trajectory.end, 2**62])[1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ctl: ctl.set_joint_target("B", READY), "unknown arm 'B'; the cell has A"),
        (lambda ctl: ctl.set_joint_target("A", READY[:6]), "q"),
        (lambda ctl: ctl.set_joint_target("A", READY * np.nan), "q"),
        (lambda ctl: ctl.set_pose_target("A", 2 * np.eye(4)), "X_world"),
        (lambda ctl: ctl.set_gripper("A", 0.2), r"0 to 0\.08"),
        (lambda ctl: ctl.set_gripper("A", np.nan), "nan"),
        (lambda ctl: ctl.set_joint_chunk("A", [READY] * 513, period=0.1), "512"),
        (lambda ctl: ctl.set_joint_chunk("A", [READY], period=0), "period"),
        (lambda ctl: ctl.tick(0.5, [READY]), "whole number of nanoseconds"),
        (lambda ctl: ctl.tick(0, READY), "Q_measured"),
        (lambda ctl: ctl.tick(0, [READY * np.nan]), "first measured state of A"),
        (lambda ctl: ctl.tick(0, [READY + 9]), "first measured state of A"),
        (lambda ctl: ctl.hold("A", "rod"), "unknown object 'rod'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(dm.InputError, match=message):
        call(dm.Controller(ring(1)))
