"""The real franky client drives arms behind franky-sim's protocol servers, in lockstep."""

from dataclasses import dataclass

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.franka import motion
from duomind_core.backends.franka.arm import FrankaArm
from duomind_core.backends.protocol import MILLISECOND, TICK
from duomind_core.errors import BackendError
from support.franka_measure import STARTS, cross, swing
from support.franka_rig import Rig
from validation import fr3_limits
from validation.fr3_limits import READY


def assert_followed(record, share=0.25):
    """An ideal arm gets only a share of the declared bound, most of which is for a real one's servo."""
    assert record.violations() == []
    assert record.errors()[1].max() < share


@pytest.mark.parametrize("physics", [False, pytest.param("damping", marks=pytest.mark.slow)])
def test_two_arms_cross_within_the_limits_and_the_bound(physics):
    with Rig(STARTS, speed=0.45, physics=physics) as rig:
        assert cross(rig) > 0
        records = [rig.record(arm) for arm in range(2)]
        assert not rig.controller.faulted
    for record in records:
        assert_followed(record, 1.0 if physics else 0.25)
        assert record.commanded[1:].all()
        assert record.hand_commands
    assert rig.cell.clearance(np.stack([record.q for record in records], axis=1)).min() > 0.02


@pytest.mark.parametrize("count", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_arms_stop_inside_their_claims_while_python_stalls(count):
    with Rig([READY] * count) as rig:
        rig.run(0.4, **dict.fromkeys(rig.cell.arms, READY + [1, 0, 0, 0, 1, 1, 1]))
        assert (np.abs(rig.measured.velocities).max(axis=1) > 0.35).all()
        claimed = [rig.resting_pose(arm) for arm in range(count)]
        rig.stall(2)
        stalled_until = rig.clock.now()
        rig.run(0.6)  # The controller takes so long a gap for a jump of the clock, and hands over the same brake again.
        assert rig.backend.timing.missed_ticks == 0
        for arm in range(count):
            during, whole = rig.record(arm, before=stalled_until), rig.record(arm)
            assert during.commanded[1:].all()
            assert_followed(during)
            assert np.abs(whole.q[whole.stamps > stalled_until - 10**9] - claimed[arm]).max() < 1e-3


@pytest.mark.slow
def test_an_arm_under_joint_impedance_holds_its_place_through_a_stall():
    with Rig([READY], physics="impedance") as rig:
        swing(rig)
        claimed = rig.resting_pose()
        rig.stall(2)
        record = rig.record()
    assert_followed(record, 1.0)
    assert np.abs(record.q[-1] - claimed).max() < 3e-3  # It sags a little on its springs.
    assert np.ptp(record.q[-1000:], axis=0).max() < 1e-4


def test_a_late_tick_is_counted_and_the_motion_goes_on():
    with Rig([READY]) as rig:
        swing(rig)
        trajectories = rig.handed[-1]
        rig.stall(0.07)
        rig.backend.advance(trajectories)
        assert (rig.backend.timing.missed_ticks, rig.backend.timing.worst_lateness) == pytest.approx((4, 0.08))
        rig.reach(A=READY + [0.6, 0, 0, 0, 0, 0, 0])
        assert_followed(rig.record())


def test_a_thread_held_up_between_two_arms_measures_both_again(monkeypatch):
    with Rig([READY] * 2, speed=0.45) as rig:
        rig.run(0.1, A=READY + 0.5, B=READY + 0.5)
        refresh, delays = FrankaArm.refresh, [0.08, 0]

        def held_up(arm):
            rig.stall(delays.pop() if delays else 0)
            refresh(arm)

        monkeypatch.setattr(FrankaArm, "refresh", held_up)
        measured = rig.backend.measure()
    planned = [trajectory.sample(measured.stamp)[0] for trajectory in rig.handed[-1]]
    assert np.abs(measured.positions - planned).max() < 1e-3


def test_a_motion_that_reaches_the_robot_late_is_not_played(monkeypatch):
    with Rig([READY]) as rig:
        swing(rig)
        claimed, build = rig.resting_pose(), motion.motion

        def stall_unnoticed(*arguments, **options):
            rig.robots.ask(step=2000)
            return build(*arguments, **options)

        monkeypatch.setattr(motion, "motion", stall_unnoticed)
        rig.tick()
        rig.stall(0.5)
        assert np.abs(rig.record().q[-1] - claimed).max() < 1e-3


@pytest.mark.parametrize("rate", [15, *(pytest.param(rate, marks=pytest.mark.slow) for rate in (30, 50))])
def test_a_jittery_stream_is_smooth_at_1_khz(rate):
    random = np.random.default_rng(rate)
    with Rig([READY], speed=0.45) as rig:
        due = 0.0
        for seconds in np.arange(0, 2.4, 0.02):
            if seconds >= due:
                due += random.uniform(0.7, 1.3) / rate
                if random.random() > 0.1:
                    step = [0, 0, 0, 0, 0, 0, 0.5 * (seconds > 1.7)]
                    rig.controller.set_joint_target("A", READY + 0.3 * np.sin(seconds) + step)
            rig.tick()
        record = rig.record()
    assert_followed(record)
    assert (record.dq_command[300:1200, 0] > 0.01).all()


@pytest.mark.slow
def test_the_fr3s_range_is_used_and_its_speed_envelope_kept():
    with Rig([[2.4, 0, 0, -1.5, 0, 3.9, 2.4]], speed=0.45) as rig:
        with pytest.raises(dm.DuoMindError, match="joint"):
            rig.controller.set_joint_target("A", [*READY[:5], 0.2, READY[6]])
        ends = rig.measured.positions[0].copy()
        ends[[0, 5, 6]] = fr3_limits.UPPER[0] - 0.03, 4.25, fr3_limits.UPPER[6] - 0.03
        rig.reach(A=ends)
        record = rig.record()
    assert record.q[:, 5].max() > 4.2  # beyond the Panda's range
    assert_followed(record)


@pytest.mark.parametrize("count", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_reflex_stops_the_cell_and_recovery_holds_the_measured_pose(count):
    with Rig([READY] * count) as rig:
        chunk = READY + np.outer(np.arange(1, 41) * 0.02, [1, 0, 0, 0, 0, 0, 0])
        for arm in rig.cell.arms:
            rig.controller.set_joint_chunk(arm, chunk, period=0.05)
        rig.run(0.5)
        rig.robots.ask(interrupt="kReflex", arm=1)
        rig.until(lambda: "cartesian_reflex" in rig.measured.faults.get("B", ""))
        assert list(rig.measured.faults) == ["B"]
        assert rig.controller.faulted
        rig.run(0.3)
        pushed = rig.record(1).q[-1] + [-0.15, 0, 0, 0, 0, 0, 0]  # 5 cm at the hand
        rig.robots.ask(push=[-0.15, 0, 0, 0, 0, 0, 0], arm=1)
        rig.until(lambda: np.allclose(rig.measured.positions[1], pushed, atol=1e-5))
        stood, since = rig.measured.positions, rig.clock.now()
        rig.recover()
        rig.run(0.4)
        for arm in range(count):
            record = rig.record(arm)
            assert np.abs(record.q[record.stamps > since] - stood[arm]).max() < 1e-4
        rig.reach(B=pushed + 0.05)


@pytest.mark.slow
def test_recovery_fails_while_the_user_stop_is_pressed():
    with Rig([READY]) as rig:
        rig.robots.ask(interrupt="kUserStopped")
        rig.until(lambda: rig.measured.faults)
        with pytest.raises(BackendError, match="A: cannot take control"):
            rig.backend.recover()
        assert rig.backend.measure().faults
        rig.robots.ask(release=True)
        rig.recover()
        rig.reach(A=READY + 0.02)


def test_a_silent_robot_is_a_fault_within_100_ms():
    with Rig([READY]) as rig:
        rig.robots.set("arm", silent=True)
        rig.run(0.14)
        assert rig.measured.faults
        assert rig.controller.faulted
        rig.robots.set("arm", silent=False)
        rig.run(0.1)
        rig.recover()
        rig.reach(A=READY + 0.02)


@dataclass
class Restamped:
    trajectory: object
    by: int
    squeezing = False

    def sample(self, stamps):
        return self.trajectory.sample(stamps - self.by)

    def widths(self, stamps):
        return self.trajectory.widths(stamps - self.by)


@pytest.mark.parametrize("when", ["an hour ahead", pytest.param("at zero", marks=pytest.mark.slow)])
def test_a_last_command_with_a_wrong_stamp_ends_in_a_stop_inside_the_claim(when):
    with Rig([READY]) as rig:
        swing(rig)
        claimed, last = rig.resting_pose(), rig.handed[-1][0]
        rig.backend.advance([Restamped(last, -last.start if when == "at zero" else 3600 * 10**9)])
        rig.stall(0.6)
        record = rig.record()
    assert np.abs(record.dq_command[-1]).max() < 1e-9
    assert record.q[:, 0].max() < claimed[0] + 1e-3
    assert record.violations() == []


def test_closing_in_mid_motion_lets_the_arm_brake():
    with Rig([READY]) as rig:
        swing(rig)
        rig.backend.close()
        rig.clock.sleep_until(rig.clock.now() + TICK + MILLISECOND)
        record = rig.record()
        with pytest.raises(BackendError, match="closed"):
            rig.backend.measure()
    assert_followed(record)
    assert np.abs(record.q[-1] - rig.resting_pose()).max() < 1e-3
    assert not record.commanded[-1]
