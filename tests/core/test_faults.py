"""Whatever goes wrong in mid-swing, each arm comes to rest inside what it had claimed."""

import threading

import numpy as np
import pytest

from validation.loop import READY, TICK, Loop, ring

FAR = READY + np.array([2.5, 0.3, 0, 0.3, 0, 0, 1])


@pytest.fixture
def loop():
    """Two arms far apart, both at full speed."""
    loop = Loop(ring(2, 1.2), stamp=100 * 10**9)
    loop.stream(0.4, A=FAR, B=FAR)
    assert loop.motion[1][-1, :, 0].min() > 2.5
    return loop


def resting_place(loop, arm):
    trajectory = loop.ctl.trajectory(arm)
    return trajectory.sample(trajectory.end)[0]


def assert_stopped_as_committed(loop, arm, committed):
    np.testing.assert_array_equal(loop.Q[loop.cell.index(arm)], committed)
    assert not loop.breaches()


def test_a_silent_source_lapses_after_300_ms(loop):
    loop.stream(0.28)
    assert loop.motion[1][-1, 0, 0] > 2.5
    committed = resting_place(loop, "A")
    loop.stream(0.4)
    assert_stopped_as_committed(loop, "A", committed)
    assert loop.state("A") == "idle"


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e9])
def test_an_invalid_state_stops_that_arm_alone(loop, bad):
    committed = resting_place(loop, "A")
    for _ in range(60):
        loop.ctl.set_joint_target("A", FAR)
        loop.ctl.set_joint_target("B", FAR)
        assert np.isfinite(loop.tick(np.array([[bad] * 7, loop.Q[1]]))).all()
    assert_stopped_as_committed(loop, "A", committed)
    assert loop.ctl.status("A").fault.kind == "invalid_state"
    np.testing.assert_allclose(loop.Q[1], FAR)


@pytest.mark.parametrize("age", [0.12, 100, -3600])
def test_a_state_stamped_too_old_or_in_the_future_is_stale(loop, age):
    committed = resting_place(loop, "A")
    loop.tick(measured_at=[loop.stamp - round(age * 1e9), loop.stamp])
    loop.stream(0.5, A=FAR)
    assert_stopped_as_committed(loop, "A", committed)
    assert str(loop.ctl.status("A")) == f"fault: the measured state of A is stale: its age is {age:.3g} s"


def test_a_frozen_state_stops_the_cell_and_the_fault_holds_its_lead_up(loop):
    frozen = loop.Q[0].copy()
    for tick in range(40):
        loop.ctl.set_joint_target("A", FAR)
        loop.ctl.set_joint_target("B", FAR)
        loop.tick(np.array([frozen, loop.Q[1]]))
        assert loop.ctl.faulted == (tick > 5)
    fault = loop.ctl.status("B").fault
    assert (fault.kind, fault.arm) == ("tracking", "A")
    assert fault.stamps[-1] == fault.stamp
    assert len(fault.stamps) == len(fault.measured) == len(fault.commanded) == 28
    np.testing.assert_array_equal(fault.measured[-7:], [frozen] * 7)
    assert fault.commanded[-1, 0] > frozen[0] + 0.25
    assert np.abs(loop.motion[1][-1]).max() == 0
    assert not loop.breaches()


def test_tracking_is_judged_at_the_given_stamp(loop):
    old = loop.Q
    loop.stream(0.06, A=FAR, B=FAR)
    loop.tick(old, measured_at=loop.stamp - 3 * TICK)
    assert not loop.ctl.faulted
    loop.tick(old, measured_at=loop.stamp)
    assert loop.ctl.status("A").fault.kind == "tracking"


def test_the_tracking_bound_shrinks_at_rest(loop):
    bump = np.array([[0, 0.008, 0, 0, 0, 0, 0], [0] * 7])
    loop.tick(loop.Q + bump)
    assert not loop.ctl.faulted
    loop.stream(1)
    loop.tick(loop.Q + bump)
    assert "tracking error: A is 4.9 mm" in str(loop.ctl.status("A"))


@pytest.mark.parametrize("missed", [1, 5, 40])
def test_a_late_tick_finds_the_arm_on_its_brake(loop, missed):
    committed = loop.ctl.trajectory("A")
    loop.skip(missed)
    np.testing.assert_array_equal(loop.Q[0], committed.sample(loop.stamp)[0])
    assert loop.reach(3, A=FAR, B=FAR)
    assert not loop.breaches()


def test_jitter_and_repeated_stamps_change_nothing(loop):
    twin = Loop(ring(2, 1.2), stamp=100 * 10**9)
    twin.stream(0.4, A=FAR, B=FAR)
    Q = twin.Q
    for jitter in np.random.default_rng(0).integers(-9_000_000, 9_000_000, 30).tolist():
        twin.ctl.set_joint_target("A", FAR)
        before, Q = Q, twin.ctl.tick(loop.stamp + jitter, Q)
        np.testing.assert_array_equal(twin.ctl.tick(loop.stamp + jitter, before), Q)
        loop.stream(0.02, A=FAR)
        np.testing.assert_array_equal(loop.Q, Q)


@pytest.mark.parametrize("stamp", [0, 3700 * 10**9, -(2**63), 2**62])
def test_a_clock_jump_brakes_every_arm_and_drops_its_commands(loop, stamp):
    committed = resting_place(loop, "A")
    loop.stamp = stamp
    loop.stream(0.5, A=FAR)
    assert_stopped_as_committed(loop, "A", committed)
    assert loop.ctl.status("B").fault.kind == "clock_jump"
    loop.ctl.recover()
    loop.stream(0.5)
    assert_stopped_as_committed(loop, "A", committed)
    assert loop.reach(2, A=FAR)


def test_stop_and_recover_work_from_another_thread(loop):
    committed = resting_place(loop, "A")
    for call, state in ((loop.ctl.stop, "fault"), (loop.ctl.recover, "idle")):
        thread = threading.Thread(target=call)
        thread.start()
        thread.join()
        loop.stream(0.6, **({"A": FAR} if state == "fault" else {}))
        assert loop.state("A") == state
        assert_stopped_as_committed(loop, "A", committed)


def test_a_stop_outranks_an_earlier_recover(loop):
    loop.ctl.recover()
    loop.ctl.stop()
    loop.stream(1, A=FAR)
    assert str(loop.ctl.status("A")) == "fault: stop() was called"


def test_recovery_holds_the_measured_pose_and_drops_what_was_queued(loop):
    loop.ctl.set_joint_chunk("A", np.linspace(loop.Q[0], FAR, 100), period=0.05)
    loop.ctl.set_gripper("A", 0.0)
    displaced = loop.Q + np.array([[0, 0.1, 0, 0, 0, 0, 0], [0] * 7])
    for _ in range(30):
        loop.tick(displaced)
    loop.ctl.recover()
    loop.tick(displaced)
    loop.stream(1)
    np.testing.assert_array_equal(loop.Q, displaced)
    assert loop.ctl.commanded_widths[0] == 0.08
    assert loop.reach(2, A=READY)


def test_recovery_waits_for_a_usable_state(loop):
    for _ in range(40):
        loop.ctl.recover()
        loop.tick(np.array([[np.nan] * 7, loop.Q[1]]))
    assert loop.state("A") == "fault"


@pytest.mark.parametrize("width", [80, -1, np.inf])
def test_an_impossible_width_is_an_invalid_state(loop, width):
    committed = resting_place(loop, "A")
    loop.ctl.set_gripper("A", 0)
    for _ in range(30):
        loop.tick(widths=[width, 0.08])
    assert loop.ctl.status("A").fault.kind == "invalid_state"
    assert_stopped_as_committed(loop, "A", committed)


def test_a_recovery_asked_for_too_early_does_not_clear_a_later_fault(loop):
    loop.ctl.recover()
    loop.tick(np.array([[np.nan] * 7, loop.Q[1]]))
    loop.stream(1, A=FAR)
    assert loop.state("A") == "fault"
