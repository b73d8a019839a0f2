"""Sends committed trajectories over ROS 2: whole as JointTrajectory, or a point at a time as JointState."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.backends.protocol import TICK, Measurement, Trajectory
from duomind_core.backends.ros2.joint_names import JointLayout
from duomind_core.backends.ros2.joint_states import RosClock
from duomind_core.errors import BackendError
from duomind_core.transport.cdr import JOINT_STATE, JOINT_TRAJECTORY, JointStateEncoder, JointTrajectoryEncoder
from duomind_core.transport.dds import Participant

_MIN_POINTS = 5  # ros2_control refuses a trajectory that has ended by the time it arrives
_MAX_POINTS = 4096
# An arm is not where we think if it is further from its command [rad] than the longest lag allowed could put it.
_ASTRAY, _LONGEST_LAG = 0.15, 0.1
_REJOINED = 0.005  # rad
_SAME = 1e-9  # rad
# In ticks. Real arms play a trajectory this late, so that the next one has come before the two part. Their messages
# also begin this early, in case the controller's clock is behind ours.
_DELAY, _EARLY = 2, 1


class Commands:
    """A JointState has no brake in it, so a thread goes on along the last trajectory for as long as a tick is late."""

    def __init__(self, participant: Participant, layout: JointLayout) -> None:
        self._layout, settings = layout, layout.settings
        self._has_cup = [arm.suction_command_topic is not None for arm in settings.arms.values()]
        self._whole = settings.command == "joint_trajectory"
        self._delay, self._early = (_DELAY, _EARLY) if self._whole and settings.clock == "wall" else (0, 0)
        self._stepwise = any(arm.gripper_node for arm in settings.arms.values())
        self._joint_topics = layout.topics("command")
        kind = JOINT_TRAJECTORY if self._whole else JOINT_STATE
        # An old command is never worth sending again once there is a newer one.
        self._writers = [participant.ros_writer(joint_topic.topic, kind, depth=1) for joint_topic in self._joint_topics]
        self._trajectories = [
            JointTrajectoryEncoder(joint_topic.names, period=TICK) for joint_topic in self._joint_topics
        ]
        self._states = [JointStateEncoder(joint_topic.names) for joint_topic in self._joint_topics]
        self._lock = threading.Lock()
        self._start = 0
        self._points = np.zeros((0, 3, 0))  # from one tick after `_start`: (points, 3 orders, all arms' rows)
        self._rows: dict[int, Array] = {}  # by arm, the points of its last whole trajectory
        self._sent = 0  # how many of them, as JointState
        self._grace = 0  # ns for which the thread leaves the next point to the tick
        self._widths: dict[int, float] = {}  # by arm, the last opening that its fingers were sent
        self._held: dict[int, Array] = {}  # by arm, the pose that is sent in place of its trajectory
        self._closing = threading.Event()
        self._thread = None
        if not self._whole:
            clock = RosClock(participant, settings)
            self._thread = threading.Thread(target=self._cover, args=(clock,), name="ros2 commands", daemon=True)
            self._thread.start()

    def unheard_topics(self) -> list[str]:
        return [
            joint_topic.topic
            for joint_topic, out in zip(self._joint_topics, self._writers, strict=True)
            if not out.matches
        ]

    def send(self, measurement: Measurement, trajectories: Sequence[Trajectory], now: int) -> None:
        rows = [self._plan(arm, measurement, trajectory) for arm, trajectory in enumerate(trajectories)]
        if self._whole:
            rows = [self._after_the_past(arm, row, measurement.stamp) for arm, row in enumerate(rows)]
        count = max(map(len, rows))
        points = np.concatenate([row.take(range(count), axis=0, mode="clip") for row in rows], axis=2)
        with self._lock:
            self._start, self._points = measurement.stamp, points[1:]
            if not self._whole:
                self._send_point(now)
                self._grace = TICK // 2
                return
        for joint_topic, writer, encoder in zip(self._joint_topics, self._writers, self._trajectories, strict=True):
            arms = set(joint_topic.places // self._layout.columns)
            own = points[: max(len(rows[arm]) for arm in arms), :, joint_topic.places]
            writer.write(encoder.encode(measurement.stamp - self._early * TICK, own))

    def hold(self, positions: Array) -> None:
        """After a reset, keeps the arms where it has put them, until their trajectories start there."""
        with self._lock:
            self._sent = len(self._points)
        self._held = {arm: positions[arm, :count] for arm, count in enumerate(self._layout.counts)}
        self._widths, self._rows = {}, {}

    def close(self) -> None:
        """Plays out a brake that is still to be sent, unless the clock stands still."""
        self._closing.set()
        if self._thread:
            self._thread.join()
        for writer in self._writers:
            writer.flush(0.1)

    def _after_the_past(self, arm: int, row: Array, stamp: int) -> Array:
        """Puts the points that were sent before in front. ros2_control joins a first point that is still ahead to its
        own last command, which it dates a cycle wrong, and that jolt is far past an arm's limits."""
        count = self._delay + self._early + 1
        past = self._rows.get(arm, row[:1]).take((stamp - self._start) // TICK + np.arange(count), axis=0, mode="clip")
        if np.abs(past[-1, 0] - row[0, 0])[: self._layout.joints].max() > _SAME:  # It has been adopted where it is.
            past[:] = row[0]
        self._rows[arm] = np.concatenate((past, row[1:]))
        return self._rows[arm]

    def _plan(self, arm: int, measurement: Measurement, trajectory: Trajectory) -> Array:
        """One arm's points, from now through to rest: (points, 3, columns)."""
        count, joints = 64, slice(self._layout.counts[arm])
        while True:
            stamps = measurement.stamp + TICK * np.arange(count + 1)
            points = np.zeros((count + 1, 3, self._layout.columns))
            points[:, :, joints] = np.stack(trajectory.sample(stamps), axis=1)
            if not np.isfinite(points).all() or count > _MAX_POINTS:
                raise BackendError(f"a trajectory at {measurement.stamp * 1e-9:.2f} s is not finite, or never rests")
            if not points[-1, 1:].any():
                break
            count *= 2
        self._keep_from_jumping(arm, measurement.positions[arm, joints], points[:, :, joints])
        self._plan_fingers(arm, trajectory, stamps, points[:, :, self._layout.gripper_columns(arm)])
        changing = np.flatnonzero((points != points[-1]).any(axis=(1, 2)))
        return points[: max(changing.max(initial=0) + 1, _MIN_POINTS) + 1]

    def _plan_fingers(self, arm: int, trajectory: Trajectory, stamps: NDArray[np.int64], points: Array) -> None:
        if (fingers := self._layout.fingers[arm]) is None:
            return
        period, widths = TICK * 1e-9, trajectory.widths(stamps)
        last, reach = self._widths.get(arm, widths[0]), 2 * fingers.speed * period * np.arange(len(stamps))
        if trajectory.squeezing and not self._has_cup[arm]:  # A position drive presses by aiming past what it holds.
            widths = last - reach
        elif self._stepwise:  # Beside a gripper node, all fingers are given a stroke as one step.
            widths = widths.clip(last - reach, last + reach)
        widths = widths.clip(0, fingers.stroke)
        self._widths[arm] = float(widths[1])
        points[:, 0] = fingers.joint_positions(widths)
        ahead = widths[2:].clip(widths[:-2] - reach[2], widths[:-2] + reach[2])
        points[1:-1, 1] = (fingers.joint_positions(ahead) - points[:-2, 0]) / (2 * period)

    def _keep_from_jumping(self, arm: int, measured: Array, points: Array) -> None:
        """A drive would take a displaced arm back at full torque, through space that nobody has checked."""
        error = np.abs(points[0, 0] - measured)
        if (error < _REJOINED).all() and not points[0, 1].any():
            self._held.pop(arm, None)
        elif np.isfinite(error).all() and (error > _ASTRAY + _LONGEST_LAG * np.abs(points[0, 1])).any():
            self._held.setdefault(arm, measured)
        if arm in self._held:
            points[:, 0], points[:, 1:] = self._held[arm], 0.0

    def _send_point(self, now: int) -> None:
        """Positions only: a drive would go on obeying the last velocity if we died."""
        index = (now - self._start) // TICK
        self._sent, self._grace = index + 1, 0
        positions = self._points[min(index, len(self._points) - 1), 0]
        for joint_topic, writer, encoder in zip(self._joint_topics, self._writers, self._states, strict=True):
            writer.write(encoder.encode(self._start + index * TICK, positions[joint_topic.places])[0])

    def _cover(self, clock: RosClock) -> None:
        last = None
        while True:
            now = clock.read()
            with self._lock:
                if now is not None and last is not None and now < min(last, self._start):
                    self._sent = len(self._points)
                unsent = self._sent < len(self._points)
                due = self._start + self._sent * TICK + self._grace
                if unsent and now is not None and now >= due:
                    self._send_point(now)
                    continue
                braking = unsent and (self._points[self._sent - 1 :, 0] != self._points[-1, 0]).any()
            if self._closing.is_set() and (not braking or now == last):
                return
            last = now
            clock.sleep(due if unsent else (now or 0) + TICK, 0.1)
