"""The ROS 2 back end: arms behind joint topics, in Isaac Sim, ros2_control or `duomind sim`. It needs no ROS."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from math import ceil
from time import monotonic, sleep

from duomind_core.backends.confirmation import Confirm, ask_at_terminal, describe_joints, require_confirmation
from duomind_core.backends.hand_driver import HandCommand, check_force
from duomind_core.backends.protocol import TICK, Measurement, Traits, Trajectory
from duomind_core.backends.ros2.commands import Commands
from duomind_core.backends.ros2.hand import NodeHand
from duomind_core.backends.ros2.joint_names import CONTACTS_TOPIC, JointLayout
from duomind_core.backends.ros2.joint_states import JointStates, RosClock
from duomind_core.backends.ros2.suction import SuctionValves, VacuumSwitches
from duomind_core.backends.tf_listener import TfListener
from duomind_core.cell.schema import CellSpec, Tracking
from duomind_core.errors import BackendError, InputError
from duomind_core.transport.cdr import EMPTY, STRING, encode_empty
from duomind_core.transport.cdr_decoder import decode_string
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import UNSEEN_NODES, Network

_POLL = 0.01  # s, while waiting for discovery
_OBJECTS_WAIT = 2.0  # s; an object that /tf has not shown by then starts where the file puts it
_SETTLING = 1_000_000_000  # ns, after a reset
_REAL_SPEED = 0.25
_REAL_TRACKING = Tracking(at_rest=0.003, per_speed=0.01)  # an estimate, for an FR3 under its own joint impedance
_KEPT_TF = 1024
_TRIES = 3


class Ros2Backend:
    """Arms behind ROS 2 topics. It waits until the cell's topics are there, and raises BackendError if they are not.

    Args:
        spec: The cell, whose `ros2` section names the topics.
        seed: Unused, since the other side decides where objects lie.
        network: The DDS domain and peers.
        confirm: Must say yes before anything is sent to arms on the wall clock, which are taken to be real.
        grip_force: For hands that have a `gripper_node`, from 30 to 70 [N].
    """

    traits = Traits(ros_clock=True)  # The rest depends on the cell file.

    def __init__(
        self,
        spec: CellSpec,
        *,
        seed: int = 0,
        network: Network | None = None,
        confirm: Confirm = ask_at_terminal,
        grip_force: float = 40.0,
    ) -> None:
        check_force(grip_force)
        self._layout = layout = JointLayout(spec)
        self._settings = settings = layout.settings
        frames = {"world": settings.world_frame, **settings.frames}
        simulated_tracking = Tracking() if settings.command == "joint_trajectory" else Tracking(per_speed=0.005)
        self.traits = Traits(
            speed=1.0 if settings.clock == "sim" else _REAL_SPEED,
            tracking=simulated_tracking if settings.clock == "sim" else _REAL_TRACKING,
            stepwise_fingers=any(arm.gripper_node for arm in settings.arms.values()),
            ros_clock=True,
            frames={ours: theirs for ours, theirs in frames.items() if ours != theirs},
        )
        self._tf: deque[bytes] = deque(maxlen=_KEPT_TF)
        self._tf_static: list[bytes] = []
        self._contacts: dict[tuple[str, str], int] | None = None
        self._origin: int | None = None  # of the 20 ms steps
        self._now = 0
        self._stalled_since: float | None = None
        self._measurement: Measurement | None = None
        with ExitStack() as stack:
            self._participant = participant = stack.enter_context(Participant(network))
            self.network = participant.network
            self._listener = TfListener(participant.network, tf=settings.tf_topic, tf_static=settings.tf_static_topic)
            stack.callback(self._listener.close)
            self._contacts_reader = participant.ros_reader(CONTACTS_TOPIC, STRING, latched=True, depth=1)
            self._reset_writer = participant.ros_writer(settings.reset_topic, EMPTY)
            self._clock = RosClock(participant, settings)
            self._states = JointStates(participant, layout)
            self._commands = Commands(participant, layout)
            self._valves, self._switches = SuctionValves(participant, settings), VacuumSwitches(participant, settings)
            self._hands: dict[tuple[int, str], NodeHand] = {}  # by the arm's index and name
            for index, (name, arm) in enumerate(settings.arms.items()):
                if arm.gripper_node:
                    self._hands[index, name] = hand = NodeHand(participant, arm.gripper_node, force=grip_force)
                    stack.callback(hand.close)
            stack.callback(self._commands.close)
            self._await(self._missing)
            if settings.clock == "wall":
                require_confirmation(confirm, spec.name, self.traits.speed_for(spec), self._describe_arms())
                self._await(self._missing)  # The answer may have taken minutes.
            if settings.reset_on_start:
                self.reset()
            self._await_objects()
            self._cleanup = stack.pop_all()

    @property
    def contacts(self) -> dict[tuple[str, str], int] | None:
        """First contacts, as in `MujocoBackend`, if the other side reports them, as `duomind sim` does."""
        for message in self._contacts_reader.take():
            try:
                self._contacts = {(str(a), str(b)): int(at) for a, b, at in json.loads(decode_string(message))}
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                raise BackendError(f"cannot read {CONTACTS_TOPIC}: {error}") from None
        return self._contacts

    def measure(self) -> Measurement:
        """The newest joint states, with the arms' faults and what has arrived on /tf."""
        self._listen()
        if self._origin is None:
            self._origin = self._now
        states, tf, tf_static = self._states, list(self._tf), self._tf_static
        self._tf.clear()
        self._tf_static = []
        stamp = self._now - (self._now - self._origin) % TICK
        faults = {name: hand.fault for (_, name), hand in self._hands.items() if hand.fault} | states.problems(
            self._now
        )
        self._measurement = Measurement(
            stamp,
            states.positions,
            states.velocities,
            states.widths,
            tf,
            tf_static,
            faults,
            gripping=self._switches.read(),
        )
        return self._measurement

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        """Publishes `trajectories`, one for each arm, and waits for the next 20 ms step of the cell's clock."""
        if len(trajectories) != len(self._settings.arms):
            raise InputError(f"expected one trajectory per arm, {len(self._settings.arms)}, got {len(trajectories)}")
        measurement = self._measurement or self.measure()
        if (now := self._clock.read() or 0) >= measurement.stamp:  # else there has been a reset since
            self._valves.send(trajectories)
            self._commands.send(measurement, trajectories, now)
            for (index, name), hand in self._hands.items():
                hand.width = float(measurement.widths[index])
                command, has_cup = (
                    HandCommand.of(trajectories[index], now),
                    self._settings.arms[name].suction_command_topic,
                )
                hand.follow(command._replace(squeezing=False) if has_cup else command, now)
        self._wait_while(measurement.stamp, measurement.stamp + TICK)

    def publish_tf(self, message: bytes) -> None:
        """Sends `message`, a serialized tf2_msgs/TFMessage, on /tf."""
        self._listener.publish(message)

    def recover(self) -> None:
        """Clears the hands' faults."""
        for hand in self._hands.values():
            hand.recover()

    def reset(self) -> None:
        """Asks the simulator to start over, and returns once it has had a second to settle."""
        topic = self._settings.reset_topic
        self._await(lambda: None if self._reset_writer.matches else f"nothing subscribes to {topic}")
        self._listen()
        self._reset_writer.write(encode_empty())
        if not self._reset_writer.flush(self._settings.timeout):
            raise BackendError(f"the message on {topic} was not received")
        went_back = True
        while went_back:  # Some simulators turn their clock back, and others do not.
            self._listen()
            start = self._now
            self._wait_while(start, start + _SETTLING)
            went_back = (self._clock.read() or 0) < start
        self._start_over()

    def close(self) -> None:
        """Stops commanding the arms and hands, and leaves the DDS domain."""
        self._cleanup.close()

    def _describe_arms(self) -> dict[str, str]:
        risk = "; with `ros2.command: joint_state` it has no brake" if self._settings.command == "joint_state" else ""
        arms = zip(self._settings.arms.items(), self._states.positions, self._layout.counts, strict=True)
        return {name: f"on {arm.command_topic}: {describe_joints(q[:count])}{risk}" for (name, arm), q, count in arms}

    def _listen(self) -> None:
        if self._hear():
            self._start_over()

    def _hear(self) -> bool:
        """Takes in what has arrived, and says whether the clock went back. It is read first, so the rest is as new."""
        before = self._now
        for _ in range(_TRIES):
            self._now = self._clock.read() or 0
            self._states.update(self._now)
            tf, tf_static = self._listener.take()
            self._tf += tf
            self._tf_static += tf_static
            if abs((self._clock.read() or 0) - self._now) <= TICK:  # else we were held up, and the rest is far newer
                break
        return self._now < before

    def _start_over(self) -> None:
        """Drops all that may be from before a reset."""
        self._hear()
        self._states.forget()
        self._tf.clear()
        self._origin = self._measurement = None
        self._await(self._missing)
        self._commands.hold(self._states.positions)

    def _wait_while(self, start: int, end: int) -> None:
        """Sleeps while the clock is between those stamps. Its pauses are timed on our own monotonic clock."""
        last = self._now
        while start <= (now := self._clock.read() or 0) < end:
            if now != last or self._stalled_since is None:
                last, self._stalled_since = now, monotonic()
            elif not self._clock.sources:
                raise BackendError(f"the publisher of {self._settings.clock_topic} has gone")
            elif monotonic() - self._stalled_since > self._settings.timeout:
                cause = f"has stood at {now * 1e-9:.2f} s for {self._settings.timeout:g} s, which is `ros2.timeout`"
                raise BackendError(f"{self._settings.clock_topic} {cause}")
            self._clock.sleep(end, 0.1)
        self._stalled_since = None

    def _missing(self) -> str | None:
        self._hear()
        if self._clock.read() is None:
            return f"no message on {self._settings.clock_topic}: start the simulator, or set `ros2.clock` to wall"
        if self._clock.sources > 1:
            return f"{self._settings.clock_topic} has several publishers: give each cell a domain of its own"
        for arm, problem in self._states.problems(self._now).items():
            return f"{arm}: {problem}"
        for topic in self._commands.unheard_topics():
            return f"nothing subscribes to {topic} for a {self._settings.command}; see `ros2.command`"
        return next(filter(None, (hand.node.missing() for hand in self._hands.values())), self._valves.missing())

    def _await(self, missing: Callable[[], str | None]) -> None:
        """Counts its sleeps, so that a stall of this process is not held against the other side."""
        for _ in range(ceil(self._settings.timeout / _POLL)):
            if not (cause := missing()):
                return
            sleep(_POLL)
        advice = f". {UNSEEN_NODES}" if self._finds_too_few() else ""
        raise BackendError(f"after {self._settings.timeout:g} s in {self._participant.network}, {cause}{advice}")

    def _finds_too_few(self) -> bool:
        """Whether some node has not been found at all, as against one that sends the wrong thing."""
        found = self._clock.sources and self._states.are_published and not self._commands.unheard_topics()
        return not found or bool(self._valves.missing()) or any(hand.node.missing() for hand in self._hands.values())

    def _await_objects(self) -> None:
        # A CDR string ends in a zero byte, so a frame can be looked for without decoding anything.
        unseen = [frame.removeprefix("/").encode() + b"\0" for frame in self._settings.frames.values()]
        for _ in range(ceil(_OBJECTS_WAIT / _POLL)):
            self._listen()
            heard = b"".join([*self._tf, *self._tf_static])
            if not (unseen := [frame for frame in unseen if frame not in heard]):
                return
            sleep(_POLL)
