"""Serves the MuJoCo cell on the topics of its `ros2` section, for `--backend ros2` or any ROS 2 program."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from math import inf
from time import monotonic, time_ns
from typing import Any, Self

import numpy as np

from duomind_core.backends.mjcf.settings import STEP_NS
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.protocol import TICK
from duomind_core.backends.ros2.joint_names import CONTACTS_TOPIC, JointLayout
from duomind_core.backends.ros2.sim_drives import PositionDrives, SampledArm, TrajectoryDrives
from duomind_core.cell.ros2 import Ros2Spec
from duomind_core.cell.schema import CellSpec
from duomind_core.errors import CellError, InputError
from duomind_core.transport import cdr
from duomind_core.transport.cdr_decoder import decode_bool
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import Network

_REPEAT = 0.05  # s; while time stands still, the state is sent again for those who have missed it
_SAME_CLOCK = 1_000_000_000  # ns; a command whose stamp is no older than this follows our clock
_CATCH_UP = 0.1  # s; a longer delay is not made up for
_MAX_REFUSALS = 100  # different ones that are reported


class _Physics(MujocoBackend):
    """With the frames' ROS names, from any stamp."""

    def __init__(self, spec: CellSpec, settings: Ros2Spec, seed: int, stamp: int) -> None:
        super().__init__(spec, seed=seed)
        frames = [settings.frames.get(frame, frame) for frame in self._scene.frames]
        self._encoder = cdr.TfEncoder([(settings.world_frame, frame) for frame in frames])
        self._stamp = stamp


class SimServer:
    """Simulated time waits for a commander that stamps its commands with /clock, for `patience` seconds at most.

    It runs at up to `rate` times real time while it has such a commander, and otherwise in real time. `report` hears of
    contacts, resets, refused commands, and commanders that come and go. `physics` is the cell, a `MujocoBackend`.
    """

    def __init__(
        self,
        spec: CellSpec,
        *,
        seed: int = 0,
        network: Network | None = None,
        rate: float = 1.0,
        patience: float = 5.0,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._layout = JointLayout(spec)
        self._settings = settings = self._layout.settings
        for name, arm in settings.arms.items():
            if arm.gripper_node:
                raise CellError(f"ros2.arms.{name}.gripper_node", "the simulation serves topics, and no actions")
        if not rate > 0 or not patience >= 0:
            raise InputError(f"the rate must be above 0 and the patience 0 or more, got {rate:g} and {patience:g}")
        if settings.clock == "wall" and rate != 1:
            raise InputError("the rate must be 1 where `ros2.clock` is wall")
        self._spec, self._seed, self._rate, self._report = spec, seed, rate, report
        self.patience = patience if settings.clock == "sim" else 0.0
        self._refusals: set[str] = set()
        self._before_reset = 0  # the stamp at which the last reset came
        self._due = 0.0
        self._start()
        with ExitStack() as stack:
            self.participant = stack.enter_context(Participant(network))
            self._open_topics(self.participant)
            stack.pop_all()
        self._publish_contacts()
        self._publish()

    @property
    def commanded(self) -> bool:
        """Whether anything that could send a command is there."""
        return any(reader.matches for reader in self._command_readers)

    def step(self) -> None:
        """Takes commands until the next 20 ms are due, simulates them, and publishes the state."""
        self._collect()
        stamps = self.stamp + np.arange(0, TICK + 1, STEP_NS)
        motion = self._drives.step(stamps).reshape(3, len(stamps), -1, self._layout.columns)
        arms = [SampledArm(stamps, motion[:, :, row], self._layout, row, on) for row, on in enumerate(self._suction)]
        known = len(self.physics.contacts)
        self.physics.advance(arms)
        self.stamp += TICK
        self._measure()
        if len(self.physics.contacts) > known:
            self._publish_contacts()
            for (first, second), stamp in list(self.physics.contacts.items())[known:]:
                self._report(f"contact between {first} and {second} at {(stamp - self._first_stamp) * 1e-9:.2f} s")
        self._publish()

    def close(self) -> None:
        self.participant.close()
        self.physics.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        # A stamp of zero means "unstamped" in ROS, so simulated time starts one tick later.
        first = TICK if self._settings.clock == "sim" else time_ns()
        self.physics = _Physics(self._spec, self._settings, self._seed, first)
        self.stamp = self._first_stamp = first
        kind = TrajectoryDrives if self._settings.command == "joint_trajectory" else PositionDrives
        self._joints = np.zeros((2, len(self._spec.arms), self._layout.columns))  # positions and velocities
        self._measure()
        self._joints[1] = 0.0
        self._drives: Any = kind(self._layout, self._joints[0].flatten())
        self._suction = [False] * len(self._spec.arms)
        self._latest: dict[int, int] = {}  # for each topic whose commander follows our clock, its newest stamp

    def _measure(self) -> None:
        self._measured = measured = self.physics.measure()
        self._joints[:, :, : self._layout.joints] = measured.positions, measured.velocities
        for row, fingers in enumerate(self._layout.fingers):
            if fingers:
                columns, positions = self._layout.gripper_columns(row), fingers.joint_positions(measured.widths[row])
                self._joints[:, row, columns] = positions, (positions - self._joints[0, row, columns]) / (TICK * 1e-9)

    def _open_topics(self, participant: Participant) -> None:
        settings = self._settings
        self._tf = participant.ros_writer(settings.tf_topic, cdr.TF_MESSAGE)
        # A latched topic keeps only its last message, so every base goes into one.
        edges = [(settings.world_frame, f"{arm}/base") for arm in self._spec.arms]
        bases = cdr.TfEncoder(edges).encode(0, [[*arm.xyz, *arm.quaternion] for arm in self._spec.arms.values()])
        participant.ros_writer(settings.tf_static_topic, cdr.TF_MESSAGE, latched=True, depth=1).write(bases)
        self._contacts = participant.ros_writer(CONTACTS_TOPIC, cdr.STRING, latched=True, depth=1)
        self._states = [
            (joint_topic, participant.ros_writer(joint_topic.topic, cdr.JOINT_STATE), encoder)
            for joint_topic in self._layout.topics("state")
            for encoder in [cdr.JointStateEncoder(joint_topic.names, velocities=True)]
        ]
        self._joint_topics = self._layout.topics("command")
        kind = self._drives.message_type
        self._command_readers = [participant.ros_reader(joint_topic.topic, kind) for joint_topic in self._joint_topics]
        self._valves = {
            row: (arm.suction_command_topic, participant.ros_reader(arm.suction_command_topic, cdr.BOOL))
            for row, arm in enumerate(settings.arms.values())
            if arm.suction_command_topic
        }
        self._switches = {
            name: participant.ros_writer(arm.suction_state_topic, cdr.BOOL)
            for name, arm in settings.arms.items()
            if arm.suction_state_topic
        }
        self._resets = participant.ros_reader(settings.reset_topic, cdr.EMPTY)
        self._clock = participant.ros_writer(settings.clock_topic, cdr.CLOCK) if settings.clock == "sim" else None

    def _publish(self) -> None:
        """The clock goes last, so whoever it wakes already has the state."""
        self._tf.write(self._measured.tf[0])
        for arm, switch in self._switches.items():
            switch.write(cdr.encode_bool(self._measured.gripping[arm]))
        joints = self._joints.reshape(2, -1)
        for joint_topic, writer, encoder in self._states:
            writer.write(encoder.encode(self.stamp, joints[:, joint_topic.places])[0])
        if self._clock:
            self._clock.write(cdr.encode_clock(self.stamp))

    def _publish_contacts(self) -> None:
        contacts = [[*pair, stamp] for pair, stamp in self.physics.contacts.items()]
        self._contacts.write(cdr.encode_string(json.dumps(contacts)))

    def _collect(self) -> None:
        """All waiting is timed on our own monotonic clock, so no stamp can make a dead commander look alive."""
        started = repeated = monotonic()
        if self._clock:
            self._due = max(self._due, started - _CATCH_UP) + TICK * 1e-9 / (self._rate if self._latest else 1.0)
        else:
            self._due = started + (self.stamp + TICK - time_ns()) * 1e-9
        while True:
            self._take_commands()
            now = monotonic()
            behind = [index for index, stamp in self._latest.items() if stamp < self.stamp]
            for index in behind:
                if now - started >= self.patience or not self._command_readers[index].matches:
                    del self._latest[index]
                    if not self._latest:
                        self._report("the commander has gone silent; the arms come to rest")
            waiting = any(index in self._latest for index in behind)
            if not waiting and now >= self._due:
                return
            if now - repeated >= _REPEAT:
                repeated = now
                self._publish()
            pause = min(_REPEAT, inf if waiting else self._due - now)
            self.participant.wait(*self._command_readers, self._resets, timeout=pause)

    def _take_commands(self) -> None:
        if self._resets.take():
            self._reset()
        for index, (joint_topic, reader) in enumerate(zip(self._joint_topics, self._command_readers, strict=True)):
            for message in reader.take():
                try:
                    command = self._drives.decode(message)
                    if self.stamp < command.stamp <= self._before_reset:
                        continue  # It was on its way when the reset came.
                    if self.patience and command.stamp and 0 <= self.stamp - command.stamp <= _SAME_CLOCK:
                        if not self._latest:
                            self._report("a commander has joined, and time now waits for it")
                        self._latest[index] = command.stamp
                    self._drives.accept(joint_topic, command, self.stamp)
                except InputError as error:
                    self._refuse(f"refused a command on {joint_topic.topic}: {error}")
        for row, (topic, reader) in self._valves.items():
            for message in reader.take():
                try:
                    self._suction[row] = decode_bool(message)
                except InputError as error:
                    self._refuse(f"refused a command on {topic}: {error}")

    def _refuse(self, text: str) -> None:
        if text not in self._refusals and len(self._refusals) < _MAX_REFUSALS:
            self._refusals.add(text)
            self._report(text)

    def _reset(self) -> None:
        self._before_reset, self._seed = self.stamp, self._seed + 1
        self.physics.close()
        self._start()
        self._report(f"reset, with seed {self._seed}")
        self._publish_contacts()
        self._publish()
