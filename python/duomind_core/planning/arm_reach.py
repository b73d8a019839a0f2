"""Bounds on where an arm can reach, from its kinematics. They spare the solver poses that are plainly too far."""

from functools import lru_cache
from math import floor, hypot, pi

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.robots.robot import Robot
from duomind_core.cell.scene_state import once_per_cell
from duomind_core.poses import relative

_EASY = 0.625  # an arm works best at this share of its radius
_MOUNTING = 0.01  # how far a base may reach into what it hangs from [m]
_SAMPLES, _ROUNDS = 256, 14
_SLACK = 0.0005  # for what the search misses [m]


class ArmReach:
    """The shoulder is the origin of the first joint after a rail, and the wrist that of the last joint but one."""

    def __init__(self, cell: Cell, arm: str) -> None:
        robot = cell.builds[arm].robot
        self.swing = int(robot.joints[0].prismatic and len(robot.joints) > 1)  # the joint at the shoulder
        self._track = _shoulders(robot) @ cell.bases[arm][:3, :3].T + cell.bases[arm][:3, 3]
        self._length = _arm_length(robot)
        X_last_tcp = robot.X_last_tool @ cell.grippers[arm].X_tip_tcp
        # As the last joint turns under a fixed tool, the wrist goes round a circle about its axis.
        x, y, z = _wrist(robot)
        self._offset, X_tcp_last = hypot(x, y), np.linalg.inv(X_last_tcp)
        self._axis, self._centre = X_tcp_last[:3, 2], X_tcp_last @ (0.0, 0.0, z, 1.0)
        self._span = self._length + hypot(X_last_tcp[2, 3] - z, self._offset + hypot(*X_last_tcp[:2, 3]))
        # Seen from above, with the hand pointing down [m].
        self.radius = floor(100 * (self._length + self._offset + hypot(*X_last_tcp[:2, 3]))) / 100
        self.easy = _EASY * self.radius
        base, (start, end) = cell.bases[arm], self._track[:, 2]
        # A URDF may turn its arm upside down by itself.
        self.hangs = bool(base[2, 2] < -0.5 or (base[2, 2] > 0.5 and start < base[2, 3] - _MOUNTING))
        # The height above which it sets nothing down unasked: that of its raised hand, pointing down, or of its mount.
        self.ceiling = float(max(start, end) + self._length + self._centre[2] + self._offset * hypot(*self._axis[:2]))
        if self.hangs:
            self.ceiling = float(min(self.ceiling, base[2, 3] + max(end - start, 0.0) - _MOUNTING))

    @property
    def footprint(self) -> tuple[Array, Array]:
        """The lowest and the highest corner of a rectangle around all within `radius`."""
        return self._track[:, :2].min(0) - self.radius, self._track[:, :2].max(0) + self.radius

    def shoulder(self, points: Array) -> Array:
        """Where it comes nearest to each point. Points may have two coordinates or three."""
        start, end = self._track[:, : points.shape[-1]]
        if not (square := (end - start) @ (end - start)):
            return np.asarray(start)
        return np.asarray(start + np.clip((points - start) @ (end - start) / square, 0, 1)[..., None] * (end - start))

    def distances(self, xy: ArrayLike) -> Array:
        """From the shoulder to one point or many, seen from above."""
        points = np.asarray(xy)[..., :2]
        offsets = points - self.shoulder(points)
        return np.asarray(np.hypot(offsets[..., 0], offsets[..., 1]))

    def awkwardness(self, xy: ArrayLike) -> Array:
        """How far each point is from an easy reach [m]."""
        return np.abs(self.distances(xy) - self.easy)

    def gap_to(self, other: "ArmReach") -> float:
        """Between what the two can reach with their hands down, seen from above; negative where that overlaps [m]."""
        return (
            float(self.distances(np.linspace(other._track[0], other._track[1], 32)).min()) - self.radius - other.radius
        )

    def is_near(self, xyz: Array, radius: float = 0.0) -> bool:
        """Whether the outstretched arm comes within `radius` of the point."""
        return bool(np.linalg.norm(self.shoulder(xyz) - xyz) - radius < self._span)

    def may_reach(self, X_world_tcp: Array, lift: Array) -> NDArray[np.bool_]:
        """False for each pose that the outstretched arm falls short of, as it is or shifted by `lift`."""
        axes, centres = X_world_tcp[:, :3, :3] @ self._axis, X_world_tcp[:, :3] @ self._centre
        centres = np.stack((centres, centres + lift))
        offsets = centres - self.shoulder(centres)
        squares = (offsets**2).sum(-1)
        # On a rail, some other place of the shoulder may be nearer to the circle.
        along = (offsets * axes).sum(-1) * (self.swing == 0)
        across = np.sqrt(np.maximum(squares - along**2, 0))
        return np.asarray(np.hypot(along, across - self._offset).max(0) < self._length)


@once_per_cell
def reaches(cell: Cell) -> dict[str, ArmReach]:
    """By arm."""
    return {arm: ArmReach(cell, arm) for arm in cell.arms}


def joint_ranges(robot: Robot) -> tuple[Array, Array]:
    """One turn for a joint without limits."""
    return np.nan_to_num(robot.lower, neginf=-pi), np.nan_to_num(robot.upper, posinf=pi)


def _shoulders(robot: Robot) -> Array:
    """At the two ends of its rail, in the base's frame."""
    if not robot.joints[0].prismatic or len(robot.joints) == 1:
        return np.tile(robot.chain[0].X_parent_joint[:3, 3], (2, 1))
    return np.array([robot.joint_poses([end[0], *robot.ready[1:]])[1, :3, 3] for end in joint_ranges(robot)])


def _turns_last(robot: Robot) -> bool:
    last = robot.chain[-1]
    return len(robot.chain) > 2 and not last.prismatic and last.name == robot.joints[-1].name


def _wrist(robot: Robot) -> Array:
    """In the last joint's frame, with that joint at zero. Unless it turns freely, its own origin stands in."""
    return relative(robot.chain[-1].X_parent_joint, np.eye(4))[:3, 3] if _turns_last(robot) else np.zeros(3)


@lru_cache(maxsize=64)
def _arm_length(robot: Robot) -> float:
    """The greatest distance from the shoulder to the wrist, by a search that narrows round its best posture."""
    lower, upper = joint_ranges(robot)
    if robot.joints[0].prismatic and len(robot.joints) > 1:
        upper[0] = lower[0]
    if _turns_last(robot):
        lower[-1] = upper[-1] = 0.0
    wrist, shoulder = np.linalg.solve(robot.X_last_tool, (*_wrist(robot), 1.0)), _shoulders(robot)[0]
    random = np.random.default_rng(0)
    postures = random.uniform(lower, upper, (4 * _SAMPLES, len(lower)))
    for step in range(_ROUNDS):
        lengths = np.linalg.norm(robot.fk(postures)[:, :3] @ wrist - shoulder, axis=1)
        best = postures[lengths.argmax()]
        nearby = random.normal(best, 0.25 * 0.7**step * (upper - lower), (_SAMPLES, len(lower)))
        postures = np.vstack((best, nearby.clip(lower, upper)))
    return float(lengths.max()) + _SLACK
