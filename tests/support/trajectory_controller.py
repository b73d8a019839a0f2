"""A model of how ros2_control's joint trajectory controller samples messages, for each of three releases.

It follows `JointTrajectoryController::update` and `Trajectory::sample`, with `interpolate_from_desired_state` on.
Humble commands the sample at the cycle's time. Jazzy and Kilted, which agree in all that is modelled, count time from
a message's first cycle and command the sample one cycle ahead. Before a message's first point, all three spline from
their last command: Humble dates that to this cycle, and the others to the cycle before the one that it was meant for.
"""

import numpy as np

from support.ros_wire import SECOND, stamp_of

CYCLE = SECOND // 1000
RELEASES = ("humble", "jazzy", "kilted")
_POWERS = [np.polynomial.Polynomial.basis(power) for power in range(6)]
_QUINTIC = np.linalg.inv([[power.deriv(order)(end) for power in _POWERS] for end in (0, 1) for order in range(3)])


class TrajectoryController:
    def __init__(self, release, q):
        self.ahead = 0 if release == "humble" else CYCLE
        self.command = self.desired = np.array([q, np.zeros(len(q)), np.zeros(len(q))])
        self.commanded_at = self.knots = self.arrived = None

    def receive(self, message, now):
        """Raises for a message that the controller would refuse."""
        offsets = np.array([one.time_from_start.sec * SECOND + one.time_from_start.nanosec for one in message.points])
        points = np.array([[one.positions, one.velocities, one.accelerations] for one in message.points])
        assert (np.diff(offsets) > 0).all()
        assert stamp_of(message) + offsets[-1] >= now
        assert np.abs(points[-1, 1]).max() <= np.finfo(np.float32).eps
        self.arrived = stamp_of(message) + offsets, points[:, :, : self.command.shape[1]]

    def update(self, now):
        """Sets `desired`, which errors are measured from, and `command`. Each has three orders of each joint."""
        if self.arrived:
            (self.knots, self.points), self.arrived = self.arrived, None
            before = self.commanded_at if self.ahead and self.commanded_at else now
            if before < self.knots[0]:
                self.knots, self.points = np.append(before, self.knots), np.concatenate(([self.command], self.points))
        if self.knots is not None:
            self.desired = self._sample(now)
            self.command = self._sample(now + self.ahead) if self.ahead else self.desired
        self.commanded_at = now

    def _sample(self, stamp):
        index = self.knots.searchsorted(stamp, side="right") - 1
        if index == len(self.knots) - 1:
            return self.points[-1]
        span = self.knots[index + 1] - self.knots[index]
        x, scale = (stamp - self.knots[index]) / span, ((span / SECOND) ** np.arange(3))[:, None]
        basis = [
            [1, x, x**2, x**3, x**4, x**5],
            [0, 1, 2 * x, 3 * x**2, 4 * x**3, 5 * x**4],
            [0, 0, 2, 6 * x, 12 * x**2, 20 * x**3],
        ]
        return basis @ _QUINTIC @ np.concatenate(self.points[index : index + 2] * scale) / scale
