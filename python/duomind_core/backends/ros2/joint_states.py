"""What the robots tell us over ROS 2: the time, and their joints."""

import time

import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.ros2.joint_names import JointLayout, JointTopic
from duomind_core.cell.ros2 import Ros2Spec
from duomind_core.errors import InputError
from duomind_core.transport.cdr import CLOCK, JOINT_STATE
from duomind_core.transport.cdr_decoder import decode_clock, decode_joint_state
from duomind_core.transport.dds import Participant

MAX_AGE = 100_000_000  # ns
_MAX_HAND_AGE = 500_000_000  # A Franka Hand reports about ten times a second.
_DEPTH = 16  # enough for several publishers that share a topic
_NEVER = np.iinfo(np.int64).min // 2


class RosClock:
    """The cell's time: /clock, or this machine's. One thread at a time."""

    def __init__(self, participant: Participant, settings: Ros2Spec) -> None:
        self._participant = participant
        self._reader = None
        self._now: int | None = None
        if settings.clock == "sim":
            self._reader = participant.ros_reader(settings.clock_topic, CLOCK, reliable=False, depth=1)

    @property
    def sources(self) -> int:
        return self._reader.matches if self._reader else 1

    def read(self) -> int | None:
        """None until the first message."""
        if self._reader is None:
            return time.time_ns()
        for message in self._reader.take():
            self._now = decode_clock(message)
        return self._now

    def sleep(self, until: int, longest: float) -> None:
        """Returns at that stamp or sooner, and after `longest` seconds at most."""
        if self._reader is None:
            time.sleep(min(max(until - time.time_ns(), 0) * 1e-9, longest))
        else:
            self._participant.wait(self._reader, timeout=longest)


class JointStates:
    """The newest value of every joint, from however many messages and topics."""

    def __init__(self, participant: Participant, layout: JointLayout) -> None:
        self._layout, self._arms = layout, list(layout.settings.arms)
        self._joint_topics = layout.topics("state")
        # Best effort hears every kind of publisher.
        self._readers = [
            participant.ros_reader(joint_topic.topic, JOINT_STATE, reliable=False, depth=_DEPTH)
            for joint_topic in self._joint_topics
        ]
        self._positions, self._velocities = np.zeros((2, len(self._arms), layout.columns))
        self._stamps = np.full(len(self._arms) * layout.columns, _NEVER)
        self._max_ages = np.full((len(self._arms), layout.columns), MAX_AGE)
        slow_hands = [arm.gripper_node is not None for arm in layout.settings.arms.values()]
        self._max_ages[slow_hands, layout.joints :] = _MAX_HAND_AGE
        self._last_heard: dict[str, str] = {}  # by topic, for error messages

    @property
    def positions(self) -> Array:
        return self._positions[:, : self._layout.joints].copy()

    @property
    def velocities(self) -> Array:
        """Zero where the messages have none."""
        return self._velocities[:, : self._layout.joints].copy()

    @property
    def widths(self) -> Array:
        return np.array([self._layout.width(row, positions) for row, positions in enumerate(self._positions)])

    @property
    def are_published(self) -> bool:
        return all(reader.matches for reader in self._readers)

    def update(self, now: int) -> None:
        for joint_topic, reader in zip(self._joint_topics, self._readers, strict=True):
            messages, unheard = reader.take(), set(joint_topic.places.tolist())
            while messages and unheard:  # newest first, since one message usually has every joint
                self._take_in(joint_topic, messages.pop(), unheard, now)

    def forget(self) -> None:
        self._stamps[:] = _NEVER

    def problems(self, now: int) -> dict[str, str]:
        """By arm, why its state cannot be used."""
        found: dict[str, str] = {}
        stale = np.abs(self._stamps - now) > self._max_ages.ravel()
        for joint_topic, reader in zip(self._joint_topics, self._readers, strict=True):
            for index in np.flatnonzero(stale[joint_topic.places]):
                place, topic = joint_topic.places[index], joint_topic.topic
                if self._stamps[place] != _NEVER:
                    age = (now - self._stamps[place]) * 1e-9
                    cause = f"{joint_topic.names[index]} on {topic} is stamped {abs(age):.2f} s "
                    cause += "ago" if age > 0 else "ahead of the cell's clock; check `ros2.clock`"
                elif topic in self._last_heard:
                    cause = f"{topic} gives no position for {joint_topic.names[index]}: {self._last_heard[topic]}"
                else:
                    cause = f"no message on {topic}" if reader.matches else f"nothing publishes {topic}"
                found.setdefault(self._arms[place // self._layout.columns], cause)
        return found

    def _take_in(self, joint_topic: JointTopic, message: bytes, unheard: set[int], now: int) -> None:
        try:
            state = decode_joint_state(message)
        except InputError as error:  # The joints go stale, which stops the cell.
            self._last_heard[joint_topic.topic] = str(error)
            return
        indices, places = joint_topic.find(state.names)
        if len(places) < len(joint_topic.places) or not len(state.positions):
            self._last_heard[joint_topic.topic] = (
                f"it has {len(state.positions)} positions, of {list(state.names[:20])}"
            )
        if not len(state.positions):
            return
        wanted = [place in unheard for place in places.tolist()]
        indices, places = indices[wanted], places[wanted]
        unheard.difference_update(places.tolist())
        self._positions.put(places, state.positions[indices])
        self._velocities.put(places, state.velocities[indices] if len(state.velocities) else 0.0)
        self._stamps[places] = state.stamp or now
