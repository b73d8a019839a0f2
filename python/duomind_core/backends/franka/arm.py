"""One FR3 under control. `refresh` and `follow` never wait for the robot."""

import os
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.franka import motion as franka_motion
from duomind_core.backends.franka.clock import RobotClock
from duomind_core.backends.franka.preflight import CONNECT_SECONDS, FRANKY_ERRORS, RobotSettings, open_robot
from duomind_core.backends.protocol import MILLISECOND, TICK, Trajectory
from duomind_core.backends.threads import in_thread
from duomind_core.errors import BackendError

_STALE = 100 * MILLISECOND
_CLOCK_DRIFT = 2e-4  # the most by which a robot's clock is taken to run slow
# A motion that took longer to build is built again. One that reaches the 1 kHz thread later still is not played.
_FRESH, _EXPIRY = 3 * MILLISECOND, 20 * MILLISECOND
_SAME_POSE, _SETTING_OFF = 0.003, 0.05  # rad, rad/s
# Our motions are smooth already, so libfranka's filter would only delay them. Its rate limiter bridges lost packets.
_MOVE = {"asynchronous": True, "limit_rate": True, "cutoff_frequency": 1000.0}


class FrankaArm:
    """At rest, it stands still until it is given a trajectory that starts where it is."""

    def __init__(self, robot: Any, settings: RobotSettings, clock: RobotClock) -> None:
        self.fault: str | None = None
        self.following = False
        self.skipped_motions = 0
        self.least_success_rate = 1.0
        self._robot, self._address, self._settings, self._clock = robot, robot.fci_hostname, settings, clock
        self._max_speed = robot.joint_velocity_limit.get()
        self._state: Any = None
        self._state_stamp = self._read_at = self._started_at = 0
        self._offset: int | None = None  # our clock less the robot's
        self._control_began = 0  # on the robot's clock [ns]
        self._resting_from = 0
        self._watcher: Future[None] | None = None
        self._watching = False

    def start(self) -> None:
        """Clears a reflex, and takes control at the measured pose. It waits for the robot."""
        self.release()
        try:
            try:
                self._clear_errors()
            except FRANKY_ERRORS:
                self._robot = None  # The connection may be lost, and must be closed before another is opened.
            if self._robot is None:
                self._robot = in_thread(lambda: open_robot(self._address, self._settings)).result(CONNECT_SECONDS)
                self._clear_errors()
            self._take_control()
        except (*FRANKY_ERRORS, TimeoutError) as error:
            self._fail(f"cannot take control: {_first_line(error)}")
            raise BackendError(self.fault) from None

    def release(self) -> None:
        """Lets the arm come to rest, and ends control."""
        self.following = self._watching = False
        if self._watcher:
            wait([self._watcher], CONNECT_SECONDS)
            self._watcher = None
        if self._robot is None or not self._robot.is_in_control:
            return
        self._clock.sleep_until(self._resting_from)
        with suppress(*FRANKY_ERRORS, TimeoutError):
            self._robot.move(franka_motion.standstill(then_release=True), **_MOVE)
            deadline = time.monotonic() + CONNECT_SECONDS
            while not self._robot.poll_motion():
                self._pause(deadline)

    def close(self) -> None:
        self.release()
        self._robot = None

    def refresh(self) -> None:
        if self.fault:
            return
        try:
            if self._robot.poll_motion():
                raise RuntimeError("the robot has ended control")
            self._state = state = self._robot.state
        except FRANKY_ERRORS as error:
            self._fail(_first_line(error))
            return
        now, robot_time = self._clock.now(), state.time.to_msec() * MILLISECOND
        # No state is read before it was sent, so the least difference between the clocks is the best.
        allowed = now - robot_time if self._offset is None else self._offset + int((now - self._read_at) * _CLOCK_DRIFT)
        self._offset = min(allowed, now - robot_time)
        self._read_at, self._state_stamp = now, robot_time + self._offset
        if now - self._state_stamp > _STALE:
            self._fail(f"its state is {(now - self._state_stamp) * 1e-6:.0f} ms old")
        elif now - self._started_at > 10 * TICK:  # The rate is of the last 100 commands.
            self.least_success_rate = min(self.least_success_rate, state.control_command_success_rate)

    def read(self, stamp: int) -> tuple[Array, Array]:
        """Joints and their velocities, carried from the last state that `refresh` took to `stamp`."""
        q, dq = self._state.q, self._state.dq
        return (q if self.fault else q + dq * (stamp - self._state_stamp) * 1e-9), dq

    def follow(self, trajectory: Trajectory) -> None:
        for _ in range(3):
            self.refresh()
            if self.fault or self._hand_over(trajectory):
                return
        self.skipped_motions += 1  # The last motion plays on, to rest.

    def _hand_over(self, trajectory: Trajectory) -> bool:
        """False if too much time passed meanwhile."""
        assert self._offset is not None
        now, state = self._clock.now(), self._state
        # The 1 kHz thread has answered the newest state already, so a new motion continues from the next one.
        start = now - (now - self._offset) % MILLISECOND + MILLISECOND
        ahead = (start - self._state_stamp) * 1e-9
        dq = state.dq_d + state.ddq_d * ahead
        q = state.q_d + (state.dq_d + dq) * (ahead / 2)
        if now >= self._resting_from:
            dq = np.zeros_like(dq)
            self.following = self._leads_from_here(trajectory, start)
            if not self.following:
                return True
        velocities = franka_motion.velocities_to_rest(trajectory, start, q, dq)
        if velocities is None:
            self._fail("its trajectory does not lead from the robot's command to rest")
            return True
        if len(velocities) == 2 and now >= self._resting_from:
            return True
        targets = franka_motion.aims(velocities)
        if not (np.abs(targets) <= self._max_speed).all():
            self._fail("its trajectory is faster than franky can play: lower the cell's `speed`")
            return True
        motion = franka_motion.motion(targets, expires=(start + _EXPIRY - self._offset - self._control_began) * 1e-9)
        if self._clock.now() - now > _FRESH:
            return False
        try:
            self._robot.move(motion, **_MOVE)
        except FRANKY_ERRORS as error:
            self._fail(_first_line(error))
        self._resting_from = start + len(velocities) * TICK
        return True

    def _leads_from_here(self, trajectory: Trajectory, start: int) -> bool:
        """An arm at rest neither goes back to where it was pushed from, nor plays a brake that it has done already."""
        q, dq, _ = trajectory.sample(np.array([start], dtype=np.int64))
        near = min(np.abs(q - here).max() for here in (self._state.q, self._state.q_d)) < _SAME_POSE
        return bool(near and (self.following or np.abs(dq).max() < _SETTING_OFF))

    def _fail(self, cause: str) -> None:
        self.fault, self.following = cause, False
        if self._robot is not None and self._watcher is None:
            self._watching = True
            self._watcher = in_thread(self._watch)

    def _watch(self) -> None:
        """Keeps the pose of a stopped arm known, since someone may move it. Out of control, each read waits."""
        while self._watching:
            try:
                self._robot.poll_motion()
            except FRANKY_ERRORS as error:
                self.fault = _first_line(error)
            try:
                self._state = self._robot.state
            except FRANKY_ERRORS:
                return
            time.sleep(TICK * 1e-9 / 2)

    def _clear_errors(self) -> None:
        if self._robot is None:
            return
        with suppress(*FRANKY_ERRORS):
            self._robot.poll_motion()  # Takes the error that ended control, which the next `move` would raise.
        if self._robot.state.robot_mode.name != "Idle":
            self._robot.recover_from_errors()

    def _take_control(self) -> None:
        def begin() -> None:
            # franky's thread inherits the priority of the one that starts it.
            with suppress(PermissionError):
                os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(os.sched_get_priority_max(os.SCHED_FIFO)))
            self._robot.move(franka_motion.standstill(), **_MOVE)

        self._state = self._robot.state
        asked = last_idle = self._clock.now()
        in_thread(begin).result()
        deadline = time.monotonic() + CONNECT_SECONDS
        while not self._robot.poll_motion():
            before = self._clock.now()
            if self._robot.state.robot_mode.name == "Move":
                break
            last_idle = before
            self._pause(deadline)
        self._control_began = self._state.time.to_msec() * MILLISECOND + last_idle - asked
        self.fault, self._started_at = None, self._clock.now()
        self._offset, self._resting_from = None, 0

    def _pause(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError("the robot does not answer")
        self._clock.sleep_until(self._clock.now() + MILLISECOND)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].removeprefix("libfranka: ") or "the robot does not answer"
