"""The back end for real FR3s, on franky. docs/hardware.md is the manual."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from duomind_core.backends.confirmation import Confirm, ask_at_terminal, describe_joints, require_confirmation
from duomind_core.backends.franka.arm import FrankaArm
from duomind_core.backends.franka.clock import RobotClock
from duomind_core.backends.franka.hand import FrankaHand
from duomind_core.backends.franka.preflight import RobotReport, RobotSettings, connect, refuse_problems
from duomind_core.backends.hand_driver import HandCommand, check_force
from duomind_core.backends.protocol import MILLISECOND, TICK, Measurement, Traits, Trajectory
from duomind_core.backends.tf_listener import TfListener
from duomind_core.cell import fr3
from duomind_core.cell.schema import CellSpec, Tracking
from duomind_core.errors import BackendError, CellError, InputError, require_between
from duomind_core.transport.network import Network

_MAX_SKEW = 50 * MILLISECOND
_CLASHING_DOMAINS = range(101, 215)  # Their ports, from 7400 + 250 x domain, meet 32768 to 60999.
_TOGETHER = 3 * MILLISECOND


@dataclass(frozen=True, slots=True)
class Timing:
    """How well the loop has kept time so far."""

    ticks: int
    missed_ticks: int
    worst_lateness: float  # of a tick [s]
    skipped_motions: int  # that were out of date before they could be handed over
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
        InputError: The cell or an option is unfit for real arms.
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
        settings = RobotSettings(realtime, reflex_torque, reflex_force)
        self._clock = clock or RobotClock()
        self._arms: dict[str, FrankaArm] = {}
        self._hands: dict[str, FrankaHand] = {}
        with ExitStack() as opened:
            self._listener = TfListener(network)
            opened.callback(self._listener.close)
            connections = {name: connect(address, settings) for name, address in addresses.items()}
            opened.callback(connections.clear)
            reports = {name: connection[0] for name, connection in connections.items()}
            refuse_problems(reports)
            require_confirmation(confirm, spec.name, speed, {name: _describe(one) for name, one in reports.items()})
            for name in addresses:
                self._arms[name] = FrankaArm(connections[name][1], settings, self._clock)
                opened.callback(self._arms[name].close)
                self._hands[name] = FrankaHand(connections[name][2], addresses[name], force=grip_force)
                opened.callback(self._hands[name].close)
            connections.clear()
            self._start(self._arms)
            self._opened = opened.pop_all()
        self._origin = self._stamp = self._clock.now()
        self._closed = self._heard_tf = False
        self._ticks = self._missed_ticks = self._worst_lateness = 0

    @property
    def timing(self) -> Timing:
        """How well the loop has kept time so far."""
        skipped = sum(arm.skipped_motions for arm in self._arms.values())
        success = min(arm.least_success_rate for arm in self._arms.values())
        return Timing(self._ticks, self._missed_ticks, self._worst_lateness * 1e-9, skipped, success)

    def measure(self) -> Measurement:
        """All arms' states, carried to one stamp, with their faults and what has arrived on /tf."""
        self._check_open()
        # If this thread is held up between two arms, their states are too far apart to be carried to one stamp.
        for _ in range(3):
            began = self._clock.now()
            for arm in self._arms.values():
                arm.refresh()
            if self._clock.now() - began < _TOGETHER:
                break
        self._stamp = stamp = self._slot(began)
        positions, velocities = zip(*(arm.read(stamp) for arm in self._arms.values()), strict=True)
        widths = np.array([hand.width for hand in self._hands.values()])
        faults = {name: cause for name, arm in self._arms.items() if (cause := arm.fault or self._hands[name].fault)}
        tf, tf_static = self._listener.take()
        self._heard_tf |= bool(tf)
        if self._heard_tf and abs(skew := self._clock.skew()) > _MAX_SKEW:
            cause = f"the wall clock was stepped by {skew * 1e-9:.2f} s, so the age of poses on /tf is unknown"
            tf, faults = [], dict.fromkeys(self._arms, cause) | faults
        return Measurement(stamp, np.array(positions), np.array(velocities), widths, tf, tf_static, faults)

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        """Hands `trajectories` to the robots, one each, and sleeps until the next 20 ms step."""
        self._check_open()
        if len(trajectories) != len(self._arms):
            raise InputError(f"expected one trajectory per arm, {len(self._arms)}, got {len(trajectories)}")
        for arm, trajectory in zip(self._arms.values(), trajectories, strict=True):
            arm.follow(trajectory)
        now = self._clock.now()
        for arm, hand, trajectory in zip(self._arms.values(), self._hands.values(), trajectories, strict=True):
            if arm.following:
                hand.follow(HandCommand.of(trajectory, now), now)
        due = self._stamp + TICK
        self._clock.sleep_until(max(due, self._slot(now) + TICK))
        lateness = self._clock.now() - due
        self._ticks += 1
        self._missed_ticks += lateness // TICK
        self._worst_lateness = max(self._worst_lateness, lateness)

    def publish_tf(self, message: bytes) -> None:
        """Sends `message`, a serialized tf2_msgs/TFMessage, on /tf."""
        self._listener.publish(message)

    def recover(self) -> None:
        """Clears reflexes and reconnects what was lost. Such an arm then holds its measured pose, with nothing queued.

        It waits for the robots, and raises if one is still stopped.
        """
        self._check_open()
        self._start({name: arm for name, arm in self._arms.items() if arm.fault or self._hands[name].fault})
        if abs(skew := self._clock.skew()) > _MAX_SKEW:
            for arm in self._arms.values():
                arm.release()
            self._clock.shift(skew // TICK * TICK)
            self._stamp = self._slot(self._clock.now())
            self._start(self._arms)

    def close(self) -> None:
        """Lets each arm come to rest along its last trajectory, and disconnects."""
        self._closed = True
        self._opened.close()

    def _start(self, arms: dict[str, FrankaArm]) -> None:
        for name, arm in arms.items():
            try:
                self._hands[name].start()
                arm.start()
            except BackendError as error:
                raise BackendError(f"{name}: {error}") from None

    def _slot(self, stamp: int) -> int:
        return stamp - (stamp - self._origin) % TICK

    def _check_open(self) -> None:
        if self._closed:
            raise BackendError("the back end is closed")


def check_cell(spec: CellSpec, network: Network) -> dict[str, str]:
    """Raises for what rules out real arms before any is contacted. Gives each arm's address."""
    spec.require_fr3("the Franka back end")
    addresses = _addresses(spec)
    FrankaBackend.traits.speed_for(spec)
    _check_domain(network)
    return addresses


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


def _describe(report: RobotReport) -> str:
    reflex = f"; its reflex ({', '.join(report.errors)}) will be cleared" if report.mode == "Reflex" else ""
    return f"at {report.address}: {describe_joints(report.joints)}, carrying {report.payload:.2f} kg{reflex}"
