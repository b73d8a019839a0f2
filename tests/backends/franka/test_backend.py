"""The real driver drives arms behind franky-sim's protocol servers, in lockstep."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.protocol import MILLISECOND, TICK
from duomind_core.errors import BackendError
from support.franka_measure import STARTS, cross, swing
from support.franka_rig import Rig
from validation import fr3_limits
from validation.fr3_limits import READY


def assert_followed(record, share=0.05):
    """An ideal arm gets only a share of the declared bound, most of which is for a real one's servo."""
    assert record.violations() == []
    assert record.errors()[1].max() < share


@pytest.mark.parametrize("physics", [False, pytest.param("impedance", marks=pytest.mark.slow)])
def test_two_arms_cross_within_the_limits_and_the_bound(physics):
    # franky-sim's servo has no term for acceleration, so at full speed its arm needs a wider bound.
    with Rig(STARTS, speed=1, physics=physics, tracking={"at_rest": 0.008} if physics else {}) as rig:
        assert cross(rig) > 0
        records = [rig.record(arm) for arm in range(2)]
        assert not rig.controller.faulted
    for record in records:
        assert_followed(record, 1.0 if physics else 0.05)
        assert record.commanded[1:].all()
        assert record.hand_commands
    assert rig.cell.clearance(np.stack([record.q for record in records], axis=1)).min() > 0.02


@pytest.mark.parametrize("count", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_arms_stop_inside_their_claims_while_python_stalls(count):
    with Rig([READY] * count) as rig:
        rig.run(0.4, **dict.fromkeys(rig.cell.arms, READY + [1, 0, 0, 0, 1, 1, 1]))
        assert (np.abs(rig.measured.velocities).max(axis=1) > 0.35).all()
        claimed = [rig.resting_pose(arm) for arm in range(count)]
        rig.stall(1.4)
        stalled_until = rig.clock.now()
        rig.run(0.2)  # The controller takes so long a gap for a jump of the clock.
        assert rig.backend.timing.missed_ticks == 70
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
    with Rig([READY], speed=1) as rig:
        swing(rig)
        rig.stall(0.07)
        rig.reach(A=READY + [0.6, 0, 0, 0, 0, 0, 0])
        assert (rig.backend.timing.missed_ticks, rig.backend.timing.worst_lateness) == pytest.approx((3, 0.07))
        assert_followed(rig.record())


def test_trajectories_that_come_up_to_30_ms_late_are_played_exactly():
    random = np.random.default_rng(0)
    with Rig([READY], speed=1) as rig:
        for lateness in [0.029, *random.uniform(0, 0.029, 20)]:
            trajectories = rig.decide(A=READY + random.uniform(-0.6, 0.6, 7))
            rig.stall(lateness)
            rig.backend.advance(trajectories)
        assert not rig.backend.measure().faults
        assert_followed(rig.record())


@pytest.mark.parametrize("lateness", [0.032, pytest.param(2, marks=pytest.mark.slow)])
def test_no_arm_plays_a_tick_that_comes_later(lateness):
    """The guard checked B's new trajectory against A's new one, and not against the one that A keeps."""
    with Rig([READY] * 2, speed=1) as rig:
        swing(rig)
        claimed = [rig.resting_pose(arm) for arm in range(2)]
        late = rig.decide(A=READY + 0.5, B=READY + 0.5)
        rig.handed.pop()
        rig.stall(lateness)
        rig.backend.advance(late)
        rig.stall(0.3)
        for arm in range(2):
            assert_followed(record := rig.record(arm))
            assert np.abs(record.q[-1] - claimed[arm]).max() < 1e-5
        rig.tick()
        assert ["too late" in cause for cause in rig.measured.faults.values()] == [True, True]
        assert rig.backend.timing.skipped_motions == 2
        rig.recover()
        rig.reach(B=READY + 0.02)


def test_lost_commands_are_bridged_within_the_limits():
    with Rig([READY], speed=1) as rig:
        for tick in range(40):
            rig.robots.set("arm", losing=tick % 4)
            rig.tick(A=READY + [0.8, 0.3, 0, 0, 1, 0, -1])
        record = rig.record()
    assert (~record.commanded).sum() >= 50
    assert_followed(record, 0.5)


@pytest.mark.parametrize("rate", [15, *(pytest.param(rate, marks=pytest.mark.slow) for rate in (30, 50))])
def test_a_jittery_stream_is_smooth_at_1_khz(rate):
    random = np.random.default_rng(rate)
    with Rig([READY], speed=1) as rig:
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
    with Rig([[2.4, 0, 0, -1.5, 0, 3.9, 2.4]], speed=1) as rig:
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


@pytest.mark.slow
def test_recovery_reconnects_to_a_robot_that_was_cut_off_in_mid_swing():
    with Rig([READY]) as rig:
        swing(rig)
        rig.robots.ask(unplug=True)
        rig.run(0.6)
        assert rig.measured.faults
        rig.recover()
        rig.reach(A=READY + 0.02)


@pytest.mark.parametrize("shift", [3600 * 10**9, pytest.param(-3600 * 10**9, marks=pytest.mark.slow)])
def test_a_last_command_with_a_wrong_stamp_ends_in_a_stop_inside_the_claim(shift):
    with Rig([READY]) as rig:
        swing(rig)
        claimed, stranger = rig.resting_pose(), dm.Controller(rig.cell)
        stranger.set_joint_target("A", READY + 0.5)
        stranger.tick(rig.measured.stamp + shift, [claimed + 0.01])
        rig.backend.advance([stranger.trajectory("A")])
        rig.stall(0.4)
        record = rig.record()
        assert rig.backend.measure().faults
        with pytest.raises(dm.InputError, match="Controller"):
            rig.backend.advance([object()])
    assert not record.dq_command[-1].any()
    assert np.abs(record.q[-1] - claimed).max() < 1e-5
    assert_followed(record)


def test_a_heavy_load_is_told_to_the_robot_while_the_arm_stands():
    X_world_tool = dm.Robot.fr3().fk(READY)
    block = {"box": [0.04] * 3, "xyz": X_world_tool[:3, 3].tolist(), "mass": 1.5}
    with Rig([READY], objects={"block": block}) as rig:
        rig.robots.set("arm", restarting=True)
        rig.robots.set("robot", between_fingers=0.04)
        rig.robots.set("hand", dead_time=0)
        settings = rig.robots.ask(log=True)["settings"]
        assert (settings["stiffness"][0], settings["force"], settings["load"][0]) == (3000, [30] * 6, 0)
        rig.controller.hold("A", "block")
        rig.reach(A=READY + [0.05, 0, 0, 0, 0, 0, 0])
        log = rig.robots.ask(log=True)
        mass, centre, inertia = log["settings"]["load"]
        assert (mass, log["motions"]) == (1.5, 2)
        assert centre == pytest.approx([0, 0, 0.1034], abs=1e-4)
        assert inertia[::4] == pytest.approx([1.5 * 0.04**2 / 6] * 3, rel=0.1)
        assert not rig.controller.faulted
        assert_followed(rig.record())


def test_a_compliant_arm_yields_at_its_bound_and_reports_the_force():
    """B faces the other way, and its wall pushes along its own -y."""
    fk, touching, stiffness = dm.Robot.fr3().fk, READY + [0.03, 0, 0, 0, 0, 0, 0], 5000
    levers = (fk(touching + 1e-6 * np.eye(7))[:, 1, 3] - fk(touching)[1, 3]) / 1e-6
    with Rig([READY] * 2) as rig:
        rig.robots.set("robot", arm=1, wall=[touching.tolist(), levers.tolist(), [0, -1, 0], stiffness])
        rig.controller.allow_contact("B", max_force=10)
        rig.run(1.2, B=READY + [0.09, 0, 0, 0, 0, 0, 0])
        assert rig.measured.forces == pytest.approx(np.array([[0, 0, 0], [0, 10, 0]]), abs=0.5)
        rig.reach(B=READY)
        assert not rig.controller.faulted
        record = rig.record(1)
    assert record.violations() == []
    assert stiffness * ((record.q - touching) @ levers).max() < 30  # the reflex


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
