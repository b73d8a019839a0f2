"""The back end for real FR3s, on libfranka. docs/hardware.md is the manual."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from duomind_core._core import FRANKA_PLAYBACK_DELAY, FrankaArms, FrankaClient
from duomind_core.backends.confirmation import Confirm, ask_at_terminal, describe_joints, require_confirmation
from duomind_core.backends.franka.clock import RobotClock
from duomind_core.backends.franka.driver import CONNECT_SECONDS, Driver, DriverError
from duomind_core.backends.franka.hand import FrankaHand
from duomind_core.backends.franka.preflight import RobotReport, advice, connect, joints_out_of_range, refuse_problems
from duomind_core.backends.hand_driver import HandCommand, check_force
from duomind_core.backends.protocol import MILLISECOND, TICK, Measurement, Traits, Trajectory
from duomind_core.cell import fr3
from duomind_core.cell.schema import CellSpec, Tracking
from duomind_core.errors import BackendError, CellError, InputError, require_between
from duomind_core.transport.network import Network

if TYPE_CHECKING:
    from duomind_core.backends.tf_listener import TfListener

_MAX_SKEW = 50 * MILLISECOND
_CLASHING_DOMAINS = range(101, 215)  # Their ports, from 7400 + 250 x domain, meet 32768 to 60999.
_TOGETHER = 3 * MILLISECOND
# A bound on force stays under the reflexes: by this share at the tool, and over this lever at a joint [m].
_FORCE_SHARE, _LONGEST_LEVER = 2 / 3, 1.0


@dataclass(frozen=True, slots=True)
class Timing:
    """How well the loop has kept time so far."""

    ticks: int
    missed_ticks: int
    worst_lateness: float  # of a tick [s]
    skipped_motions: int  # the times that an arm refused a trajectory, as one that came too late
    least_success_rate: float  # the robots' own count: the share of 100 commands in a row that came in time


class FrankaBackend:
    """Real FR3s. It checks every arm at its `address`, asks before anything moves, and holds each where it stands.

    Args:
        spec: The cell.
        seed: Unused.
        confirm: Is shown what will move, and says yes or no.
        network: Where the user's perception publishes /tf.
        realtime: False allows a host without real-time scheduling, on which a late packet soon ends in a reflex.
        reflex_torque, reflex_force: The external torque [Nm] and force [N] at which an arm stops itself.
        grip_force: Of the fingers [N].
        clock: Replaces the machine's clock, for robots that are simulated.

    Raises:
        InputError: The cell or an option is unfit for real arms, or the driver is not installed.
        BackendError: An arm cannot be reached or started.
    """

    traits = Traits(
        speed=0.25,
        tracking=Tracking(at_rest=0.003, per_speed=0.01),
        # A robot keeps its acceleration for 20 missed commands. As long again is allowed before it brakes.
        stop_reaction=0.04,
        stop_extrapolation=0.02,
        stop_braking=max(joint.max_speed / (2 * joint.max_acceleration) for joint in fr3.JOINTS),
        stepwise_fingers=True,
        force_limit=20.0,  # under the default reflexes
    )

    def __init__(
        self,
        spec: CellSpec,
        *,
        seed: int = 0,
        confirm: Confirm = ask_at_terminal,
        network: Network | None = None,
        realtime: bool = True,
        reflex_torque: float = 20.0,
        reflex_force: float = 30.0,
        grip_force: float = 40.0,
        clock: RobotClock | None = None,
    ) -> None:
        self.network = network = network or Network()
        addresses = check_cell(spec, network)
        speed = self.traits.speed_for(spec)
        require_between("reflex_torque", reflex_torque, 1, max(fr3.MAX_TORQUE))
        require_between("reflex_force", reflex_force, 1, 100)
        check_force(grip_force)
        self._reflex_thresholds = reflex_torque, reflex_force
        force_limit = min(_FORCE_SHARE * reflex_force, reflex_torque / _LONGEST_LEVER)
        self.traits = replace(self.traits, force_limit=force_limit)
        self._clock = clock or RobotClock()
        self._names = list(addresses)
        with ExitStack() as opened:
            self._driver = opened.enter_context(closing(Driver()))
            bases = [arm.pose for arm in spec.arms.values()]
            self._client, self._arms = FrankaClient(bases, *self._driver.link), FrankaArms(bases, *self._driver.link)
            self._listener = opened.enter_context(closing(_listen_for_tf(network)))
            reports, grippers = {}, []
            for index, (name, address) in enumerate(addresses.items()):
                tool = spec.arms[name].tool
                reports[name], gripper = connect(self._driver, address, tool, opened, index=index, realtime=realtime)
                grippers.append(gripper)
            refuse_problems(reports)
            require_confirmation(confirm, spec.name, speed, {name: _describe(one) for name, one in reports.items()})
            self._hands = [FrankaHand(gripper, force=grip_force) for gripper in grippers if gripper]
            for hand in self._hands:
                opened.callback(hand.close)
            opened.callback(self._release_for_good)
            self._start(range(len(self._names)))
            self._opened = opened.pop_all()
        self._origin = self._stamp = self._clock.now()
        self._closed = self._heard_tf = False
        self._arms.set_epoch(self._clock.epoch)
        if clock is None:  # The tick's thread can sleep only on the machine's clock.
            self.real_time_arms = self._arms

    @property
    def timing(self) -> Timing:
        """How well the loop has kept time so far."""
        ticks, missed, lateness = zip(self._client.timing, self._arms.timing, strict=True)
        arms = range(len(self._names))
        skipped = sum(map(self._client.refused_count, arms))
        success = min(map(self._client.least_success_rate, arms))
        return Timing(sum(ticks), sum(missed), max(lateness) * 1e-9, skipped, success)

    def measure(self) -> Measurement:
        """All arms' states, carried to one stamp, with their faults and what has arrived on /tf."""
        self._check_open()
        # If this thread is held up here, the states may be far from the stamp.
        for _ in range(3):
            began = self._clock.now()
            self._client.refresh()
            if (now := self._clock.now()) - began < _TOGETHER:
                break
        self._stamp = stamp = self._slot(began)
        positions, velocities, forces, causes = self._client.read(stamp, now)
        if any(causes) and not self._driver.running:
            causes = ["its driver has ended: start again"] * len(causes)
        faults = {}
        for index, (name, hand) in enumerate(zip(self._names, self._hands, strict=True)):
            self._arms.set_width(index, hand.width)
            if cause := causes[index] or hand.fault:
                faults[name] = cause
        tf, tf_static = self._listener.take()
        self._heard_tf |= bool(tf)
        if self._heard_tf and abs(skew := self._clock.skew()) > _MAX_SKEW:
            cause = f"the wall clock was stepped by {skew * 1e-9:.2f} s, so the age of poses on /tf is unknown"
            tf, faults = [], dict.fromkeys(self._names, cause) | faults
        widths = np.array([hand.width for hand in self._hands])
        return Measurement(
            stamp, positions, velocities, widths, tf, tf_static, faults, forces, stamp - FRANKA_PLAYBACK_DELAY
        )

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        """Hands `trajectories` to the robots, one each, and sleeps until the next 20 ms step.

        They must come from a controller, within 30 ms of their stamp. Later ones are not played, which is a fault.
        """
        self._check_open()
        now = self._clock.now()
        self._client.follow(trajectories, now)
        self.advance_hands(trajectories)
        self._clock.sleep_until(max(self._stamp, self._slot(now)) + TICK)

    def advance_hands(self, trajectories: Sequence[Trajectory]) -> None:
        """Has the fingers follow `trajectories`, one for each arm, which the arms have already."""
        now = self._clock.now()
        for index, (hand, trajectory) in enumerate(zip(self._hands, trajectories, strict=True)):
            if self._client.following(index):
                hand.follow(HandCommand.of(trajectory, now), now)

    def publish_tf(self, message: bytes) -> None:
        """Sends `message`, a serialized tf2_msgs/TFMessage, on /tf."""
        self._listener.publish(message)

    def recover(self) -> None:
        """Clears reflexes and reconnects what was lost. Such an arm then holds its measured pose, with nothing queued.

        It waits for the robots, and raises if one is still stopped.
        """
        self._check_open()
        self._client.refresh()
        now = self._clock.now()
        positions, *_, causes = self._client.read(now, now)
        for name, joints in zip(self._names, positions, strict=True):
            for problem in joints_out_of_range(joints):
                raise BackendError(f"{name}: {problem}")
        arms = range(len(self._names))
        self._start([arm for arm in arms if causes[arm] or self._hands[arm].fault])
        if abs(skew := self._clock.skew()) > _MAX_SKEW:
            for arm in arms:
                self._await(self._driver.ask("release", arm))
            self._clock.shift(skew // TICK * TICK)
            self._arms.set_epoch(self._clock.epoch)
            self._stamp = self._slot(self._clock.now())
            self._start(arms)

    def close(self) -> None:
        """Lets each arm come to rest along its last trajectory, and disconnects."""
        self._closed = True
        self._opened.close()

    def _start(self, arms: Iterable[int]) -> None:
        for arm in arms:
            try:
                self._hands[arm].start()
                self._await(self._driver.ask("start", arm, *self._reflex_thresholds))
            except DriverError as error:
                fix = f": {text}" if (text := advice(str(error))) else ""
                raise BackendError(f"{self._names[arm]}: cannot take control ({error}){fix}") from None
            except BackendError as error:
                raise BackendError(f"{self._names[arm]}: {error}") from None

    def _release_for_good(self) -> None:
        self._driver.dismiss()
        while self._driver.running:
            self._pause()

    def _await(self, answer: Future[list[str]]) -> None:
        deadline = time.monotonic() + CONNECT_SECONDS
        while not answer.done():
            if time.monotonic() > deadline:
                raise DriverError("the robot does not answer")
            self._pause()
        answer.result()

    def _pause(self) -> None:
        """On our own clock, since that of simulated robots may pass only while we sleep on it."""
        self._clock.sleep_until(self._clock.now() + MILLISECOND)

    def _slot(self, stamp: int) -> int:
        return stamp - (stamp - self._origin) % TICK

    def _check_open(self) -> None:
        if self._closed:
            raise BackendError("the back end is closed")


def check_cell(spec: CellSpec, network: Network) -> dict[str, str]:
    """Raises for what rules out real arms before any is contacted. Gives each arm's address."""
    _require_fr3(spec)
    addresses = _addresses(spec)
    FrankaBackend.traits.speed_for(spec)
    _check_domain(network)
    return addresses


def _require_fr3(spec: CellSpec) -> None:
    for name, arm in spec.arms.items():
        if arm.robot != "fr3":
            cause = f"the Franka back end is for the FR3 only, and {name} comes from a URDF; use the ROS 2 back end"
            raise CellError(f"arms.{name}.robot", cause)
        if arm.rail:
            raise CellError(f"arms.{name}.rail", "the Franka back end cannot drive a rail; use the ROS 2 back end")
        if arm.tool and arm.tool.suction:
            cause = "the Franka back end cannot switch a cup; use the ROS 2 back end"
            raise CellError(f"arms.{name}.tool.suction", cause)


def _addresses(spec: CellSpec) -> dict[str, str]:
    addresses: dict[str, str] = {}
    for name, arm in spec.arms.items():
        if not arm.address:
            raise CellError(f"arms.{name}.address", "a real arm needs the address of its control unit; none is assumed")
        if arm.address in addresses.values():
            raise CellError(f"arms.{name}.address", f"another arm has the address {arm.address} too")
        addresses[name] = arm.address
    return addresses


def _check_domain(network: Network) -> None:
    if network.domain in _CLASHING_DOMAINS:
        raise InputError(
            f"DDS domain {network.domain} sends to ports that Linux also gives libfranka, which takes any packet "
            f"for the robot's: choose a domain below {_CLASHING_DOMAINS.start}"
        )


def _listen_for_tf(network: Network) -> "TfListener":
    from duomind_core.backends.tf_listener import TfListener  # Rehearsals need our traits, but no DDS.

    return TfListener(network)


def _describe(report: RobotReport) -> str:
    reflex = f"; its reflex ({', '.join(report.errors)}) will be cleared" if report.mode == "Reflex" else ""
    return f"at {report.address}: {describe_joints(report.joints)}, carrying {report.payload:.2f} kg{reflex}"
