"""Trajectories written out in advance, and Pinocchio's view of the vendor's arm, to drive a back end on its own."""

import numpy as np
import pinocchio as pin
from scipy.interpolate import BSpline

from duomind_core._core import Compliance, Payload
from duomind_core.cell.fr3 import vendor_assets

TICK = 0.02
TOP_SPEED = 0.98 * np.array([2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26])
TOP_ACCELERATION = 0.98 * 10.0
DOWN = np.diag([1.0, -1.0, -1.0])


def swing(start, goal, share=1.0):
    """Control points, a tick apart, of a rest-to-rest move with bang-bang acceleration at `share` of the limits."""
    distance = np.abs(goal - start) + 1e-12
    speed, acceleration = share * (TOP_SPEED[: len(start)] / distance).min(), share * TOP_ACCELERATION / distance.max()
    ticks = 2
    while True:
        steps = np.minimum(np.minimum(np.arange(1, ticks), np.arange(ticks - 1, 0, -1)) * acceleration * TICK, speed)
        if steps.sum() * TICK >= 1:
            return start + np.outer(np.cumsum(steps) / steps.sum(), goal - start)
        ticks += 1


class Script:
    """One arm's trajectory: a cubic B-spline, with fingers that go to `width` as fast as the back end lets them."""

    compliance, payload = Compliance(), Payload()

    def __init__(self, q):
        self.width, self.squeezing = 0.08, False
        self.q = np.array(q)
        self.follow(0, [self.q])

    def follow(self, stamp, points):
        points = np.vstack([[self.q] * 3, points, [points[-1]] * 2])
        self._spline = BSpline((np.arange(len(points) + 4) - 3) * TICK, points, 3)
        self._start, self.ticks, self.q = stamp, len(points) - 3, points[-1]

    def sample(self, stamps):
        times = np.minimum((stamps - self._start) * 1e-9, self.ticks * TICK)
        return tuple(self._spline(times, order) for order in range(3))

    def widths(self, stamps):
        return np.full(len(stamps), self.width)


class Oracle:
    """Kinematics from the vendor's URDF, in the arm's base frame."""

    def __init__(self):
        self.model = pin.buildModelFromUrdf(str(vendor_assets() / "fr3.urdf"))
        self.data = self.model.createData()
        self.tcp = self.model.getFrameId("fr3_hand_tcp")

    def _padded(self, q):
        return np.concatenate([q, np.zeros(self.model.nq - 7)])

    def fk(self, q):
        pin.framesForwardKinematics(self.model, self.data, self._padded(q))
        return self.data.oMf[self.tcp].homogeneous

    def points(self, q):
        """Every joint's origin, and corners around the hand and fingers."""
        X = self.fk(q)
        corners = np.array([[x, y, z] for x in (-0.03, 0.03) for y in (-0.1, 0.1) for z in (-0.1, 0.01)])
        return np.vstack([[joint.translation for joint in self.data.oMi], corners @ X[:3, :3].T + X[:3, 3]])

    def ik(self, xyz, q, rotation=DOWN):
        for _ in range(200):
            X = self.fk(q)
            error = np.concatenate([xyz - X[:3, 3], pin.log3(rotation @ X[:3, :3].T)])
            if np.abs(error).max() < 1e-8:
                return q
            J = pin.computeFrameJacobian(self.model, self.data, self._padded(q), self.tcp, pin.LOCAL_WORLD_ALIGNED)
            step = np.linalg.pinv(J[:, :7]) @ error
            q = q + step * min(1, 0.2 / np.abs(step).max())
        raise AssertionError(f"{xyz} is out of reach")


class Driver:
    """Works the first arm of a back end, whose base is at the origin, and notes its worst tracking error."""

    def __init__(self, backend):
        self.backend, self.oracle = backend, Oracle()
        self.scripts = [Script(q) for q in backend.measure().positions]
        self.script = self.scripts[0]
        self.worst_error = self.error = 0.0
        self.on_tick = lambda: None

    def wait(self, ticks):
        for _ in range(ticks):
            self.backend.advance(self.scripts)
            measured = self.backend.measure()
            command = self.script.sample(np.array([measured.stamp]))[0][0]
            offsets = self.oracle.points(measured.positions[0]) - self.oracle.points(command)
            self.error = np.linalg.norm(offsets, axis=1).max()
            self.worst_error = max(self.worst_error, self.error)
            self.on_tick()

    def follow(self, points):
        self.script.follow(self.backend.measure().stamp, points)
        self.wait(self.script.ticks)

    def move_joints(self, q, share=1.0):
        self.follow(swing(self.script.q, np.array(q), share))

    def move_to(self, *xyz):
        self.move_joints(self.oracle.ik(np.array(xyz), self.script.q))

    def move_line(self, *xyz):
        """A straight move, at up to 0.5 m/s and 2 m/s²."""
        points = [self.script.q]
        for point in swing(self.oracle.fk(points[0])[:3, 3], np.array(xyz), share=0.2):
            points.append(self.oracle.ik(point, points[-1]))
        self.follow(points[1:])

    def grasp(self, width):
        """Closes on an object of that width, and waits 40 ms from the contact."""
        self.script.squeezing = True
        self.wait(int(np.ceil((self.backend.measure().widths[0] - width) / 0.1 / TICK - 1e-3)) + 2)

    def release(self, width=0.08):
        self.script.squeezing, self.script.width = False, width
        self.wait(int((width - self.backend.measure().widths[0]) / 0.1 / TICK) + 2)
