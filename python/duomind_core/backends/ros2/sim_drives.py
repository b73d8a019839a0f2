"""How `duomind sim` turns ROS 2 commands into motion, as a position drive or a trajectory controller would."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from duomind_core._core import Compliance, Payload
from duomind_core.arrays import Array
from duomind_core.backends.protocol import TICK
from duomind_core.backends.ros2.joint_names import Indices, JointLayout, JointTopic
from duomind_core.errors import InputError
from duomind_core.transport.cdr import JOINT_STATE, JOINT_TRAJECTORY
from duomind_core.transport.cdr_decoder import JointState, JointTrajectory, decode_joint_state, decode_joint_trajectory

Stamps = NDArray[np.int64]

MAX_LEAD = 1_000_000_000  # ns; a trajectory that starts later is taken to be on another clock
_AT_REST = 1e-6  # rad/s
# From the values and derivatives at both ends of a segment to its polynomial's coefficients, by how many are given.
_HERMITE = {
    orders: np.linalg.inv(
        [
            [np.polynomial.Polynomial.basis(power).deriv(order)(end) for power in range(2 * orders)]
            for end in (0, 1)
            for order in range(orders)
        ]
    )
    for orders in (1, 2, 3)
}


def _within_limits(positions: Array, places: Indices, layout: JointLayout) -> Array:
    if not len(places):
        raise InputError("it names no joint that is on this topic")
    if not np.isfinite(positions).all():
        raise InputError("a position is not finite")
    return positions.clip(layout.lower.take(places), layout.upper.take(places))


class PositionDrives:
    """Each joint goes to its last commanded position, and stays there. Velocities and efforts are not obeyed."""

    message_type = JOINT_STATE
    decode = staticmethod(decode_joint_state)

    def __init__(self, layout: JointLayout, positions: Array) -> None:
        self._layout = layout
        self._before, self._last, self._target = np.tile(positions, (3, 1))

    def accept(self, joint_topic: JointTopic, command: JointState, now: int) -> None:
        if not len(command.positions):
            raise InputError("it has no positions")
        indices, places = joint_topic.find(command.names)
        self._target[places] = _within_limits(command.positions[indices], places, self._layout)

    def step(self, stamps: Stamps) -> Array:
        """(3 orders, stamps, joints) over one tick. A quadratic B-spline smooths the targets, and lags by 10 ms."""
        period = TICK * 1e-9
        share = ((stamps - stamps[0]) / TICK)[:, None]
        slope, bend = self._last - self._before, self._target - 2 * self._last + self._before
        positions = self._before + slope * (0.5 + share) + bend * share**2 / 2
        motion = np.stack(np.broadcast_arrays(positions, (slope + bend * share) / period, bend / period**2))
        self._before, self._last = self._last, self._target.copy()
        return motion


@dataclass(frozen=True, slots=True)
class _Spline:
    knots: Stamps
    points: Array  # (knots, orders, joints)

    def sample(self, stamps: Stamps) -> Array:
        segment = (np.searchsorted(self.knots, stamps, side="right") - 1).clip(0, len(self.knots) - 2)
        span = (self.knots[segment + 1] - self.knots[segment])[:, None]
        share = ((stamps - self.knots[segment])[:, None] / span).clip(0, 1)
        orders = self.points.shape[1]
        scale = ((span * 1e-9) ** np.arange(orders))[:, :, None]
        ends = np.concatenate((self.points[segment] * scale, self.points[segment + 1] * scale), axis=1)
        coefficients = _HERMITE[orders] @ ends
        motion = np.zeros((3, len(stamps), self.points.shape[2]))
        for order in range(3):
            powers = np.arange(coefficients.shape[1])
            motion[order] = (coefficients * (share**powers)[:, :, None]).sum(axis=1)
            coefficients = coefficients[:, 1:] * (powers[1:] / (span * 1e-9))[:, :, None]
        motion[1:, stamps >= self.knots[-1]] = 0.0
        return motion


class TrajectoryDrives:
    """A trajectory replaces the one before, from the state that was commanded at that moment, and ends at rest."""

    message_type = JOINT_TRAJECTORY
    decode = staticmethod(decode_joint_trajectory)

    def __init__(self, layout: JointLayout, positions: Array) -> None:
        self._layout = layout
        self._commanded = np.stack((positions, np.zeros_like(positions), np.zeros_like(positions)))
        self._splines: dict[str, tuple[Indices, _Spline]] = {}

    def accept(self, joint_topic: JointTopic, command: JointTrajectory, now: int) -> None:
        indices, places = joint_topic.find(command.names)
        if len(set(places.tolist())) != len(joint_topic.places):
            raise InputError(f"it must name every joint on this topic: {', '.join(joint_topic.names)}")
        knots, points = (command.stamp or now) + command.times, command.points[:, :, indices]
        if command.stamp > now + MAX_LEAD:
            raise InputError(f"it starts {(command.stamp - now) * 1e-9:.0f} s from now")
        if not len(knots) or knots[-1] <= now:
            raise InputError("it has no point in the future")
        if (np.diff(knots) <= 0).any():
            raise InputError("the times of its points do not rise")
        if not np.isfinite(points).all():
            raise InputError("it must be finite")
        if np.abs(points[-1, 1:2]).max(initial=0) > _AT_REST:
            raise InputError("it must end at rest")
        points[:, 0] = _within_limits(points[:, 0], places, self._layout)
        start = self._commanded[None, : points.shape[1], places]
        spline = _Spline(np.append(now, knots[knots > now]), np.concatenate((start, points[knots > now])))
        self._splines[joint_topic.topic] = places, spline

    def step(self, stamps: Stamps) -> Array:
        """(3 orders, stamps, joints) over one tick, whose end is the last stamp."""
        motion = np.repeat(self._commanded[:, None], len(stamps), axis=1)
        for places, spline in self._splines.values():
            motion[:, :, places] = spline.sample(stamps)
        self._commanded = motion[:, -1]
        return motion


@dataclass(frozen=True, slots=True)
class SampledArm:
    """One arm's part of a `step`, as the trajectory that the simulator asks for at those same stamps."""

    stamps: Stamps
    motion: Array  # (3, stamps, columns)
    layout: JointLayout
    row: int
    squeezing: bool  # only for a cup: fingers press because they are sent past what they hold
    compliance, payload = Compliance(), Payload()  # No message carries them.

    def sample(self, stamps: Stamps) -> tuple[Array, Array, Array]:
        joints = slice(self.layout.counts[self.row])
        positions, velocities, accelerations = self.motion[:, self.stamps.searchsorted(stamps), joints]
        return positions, velocities, accelerations

    def widths(self, stamps: Stamps) -> Array:
        """A drive moves too little in one tick for a linkage's curve to show between the ends."""
        ends = [self.layout.width(self.row, positions) for positions in self.motion[0, [0, -1]]]
        return np.asarray(np.interp(stamps - self.stamps[0], self.stamps[[0, -1]] - self.stamps[0], ends))
