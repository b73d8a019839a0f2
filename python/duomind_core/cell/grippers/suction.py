"""A suction cup: where it seals, and what the seal bears."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import hypot, pi

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.cell.grippers.protocol import Grasp
from duomind_core.cell.grippers.sides import approaches, bounds, centre_of_mass, frame_along, pose, steps
from duomind_core.cell.solids import ObjectSpec
from duomind_core.errors import InputError
from duomind_core.poses import about_axis

_LIP = 24
_RINGS = ((1.0, _LIP), (2 / 3, 8), (1 / 3, 6), (0.0, 1))  # as shares of the radius, and the points on each
_GRID, _FINEST = 48, 0.001  # the most spots that are tried along a side, and their least spacing [m]
_BATCH = 128
_SPOTS = 4  # that are kept of each side
_TURNS = [about_axis(np.array([0.0, 0.0, 1.0]), step * pi / 4) for step in range(4)]


@dataclass(frozen=True, eq=False, kw_only=True)
class SuctionCup:
    """A round cup whose lip lies in the xy plane of its frame."""

    X_tip_tcp: Array
    radius: float  # of the lip [m]
    vacuum: float  # [Pa]
    friction: float

    give: float = 0.002  # how far the lip flexes to meet a surface [m]
    flatness: float = 0.001  # of a spot that it chooses [m]
    edge_room: float = 0.001  # that it leaves round the lip [m]
    standoff: float = 0.0005  # from the surface, when the suction comes on [m]
    max_slope: float = 0.6  # of a spot against the side that it lies on [rad]

    stroke = length = 0.0

    @property
    def force(self) -> float:
        """With which the air presses an object against a sealed cup [N]."""
        return self.vacuum * pi * self.radius**2

    @cached_property
    def lip(self) -> Array:
        """Points (N, 3) all round the lip, and then within it, where a hole would leak too."""
        rings = [share * np.exp(2j * pi * np.arange(count) / count) for share, count in _RINGS]
        points = self.radius * np.concatenate(rings)
        return np.column_stack((points.real, points.imag, np.zeros(len(points))))

    def seals(self, gaps: Array) -> bool:
        """`gaps` run along z from each point of `lip` to one object's surface [m], and are infinite past its edge."""
        return bool((np.abs(gaps) <= self.give).all())

    def load(self, force: Array, moment: Array) -> float:
        """What a pull leaves of the cup's force presses on the lip, and has to stop the object tipping and sliding."""
        tipping = hypot(moment[0], moment[1]) / self.radius
        sliding = hypot(force[0], force[1], moment[2] / self.radius) / self.friction
        return max(float(force[2]) + max(tipping, sliding), 0.0) / self.force

    def holds(self, item: ObjectSpec, X_tcp_object: Array, width: float) -> bool:
        """Whether the whole lip lies on the object."""
        points = (self.lip - X_tcp_object[:3, 3]) @ X_tcp_object[:3, :3]
        return bool(np.abs(item.gaps(points)).max() <= self.give + self.flatness)

    def grasps(self, item: ObjectSpec) -> list[Grasp]:
        """Spots on which the whole lip seals, those whose axis passes nearest the centre of mass first."""
        if item.joint:
            raise InputError("a cup cannot work its joint")
        centre = centre_of_mass(item)
        spots = [spot for approach in approaches(item) for spot in self._spots(item, approach, centre)]
        if not spots:
            across = 2 * (self.radius + self.edge_room)
            raise InputError(f"the cup cannot seal: no side has a flat spot {across * 1e3:.0f} mm across")
        spots.sort(key=lambda X: round(float(np.linalg.norm(((centre - X[:3, 3]) @ X[:3, :3])[:2])), 4))
        return [Grasp(pose(X[:3, :3] @ turn, X[:3, 3])) for X in spots for turn in _TURNS]

    def _spots(self, item: ObjectSpec, approach: Array, centre: Array) -> Iterator[Array]:
        """Poses of the cup on one side, at least a radius apart."""
        side = frame_along(approach)
        low, high = bounds(item, side)
        spacing, middle = max(float((high - low)[:2].max()) / _GRID, _FINEST), centre @ side
        grid = np.meshgrid(*(steps(low[axis], high[axis], middle[axis], spacing) for axis in (0, 1)), [low[2] - 0.01])
        starts = np.stack(grid, axis=-1).reshape(-1, 3)
        starts = starts[np.argsort(np.linalg.norm((starts - middle)[:, :2], axis=1), kind="stable")] @ side.T
        distances, normals = item.cast_rays(starts, approach)
        facing = np.isfinite(distances) & (np.abs(normals @ approach) > np.cos(self.max_slope))
        points = starts[facing] + distances[facing, None] * approach
        axes = normals[facing] * np.sign(normals[facing] @ approach)[:, None]
        for _ in range(_SPOTS):
            if (found := self._first_sealing(item, points, axes, side[:, 1])) is None:
                return
            index, X_object_tcp = found
            yield X_object_tcp
            left = (np.arange(len(points)) > index) & (np.linalg.norm(points - points[index], axis=1) >= self.radius)
            points, axes = points[left], axes[left]

    def _first_sealing(self, item: ObjectSpec, points: Array, axes: Array, y: Array) -> tuple[int, Array] | None:
        """The rays come from outside the whole object, so the cup's way in is clear too."""
        probes, far = self.lip * (1 + self.edge_room / self.radius), 2 * item.radius
        xs = np.cross(y, axes)
        xs /= np.linalg.norm(xs, axis=1, keepdims=True)
        frames = np.stack((xs, np.cross(axes, xs), axes), axis=1)  # each as rows

        def gaps(rows: NDArray[np.intp], own: Array) -> Array:
            starts = own @ frames[rows] + (points - far * axes)[rows, None]
            distances, _ = item.cast_rays(starts.reshape(-1, 3), np.repeat(axes[rows], len(own), axis=0))
            return np.asarray(distances.reshape(len(rows), len(own)) - far)

        for start in range(0, len(points), _BATCH):
            rows = np.arange(start, min(start + _BATCH, len(points)))
            # Four points rule out most spots.
            for row in rows[np.abs(gaps(rows, probes[: _LIP : _LIP // 4])).max(1) <= self.flatness]:
                (found,) = gaps(np.array([row]), probes)
                if np.isfinite(found).all() and np.ptp(found) <= self.flatness:
                    return int(row), pose(frames[row].T, points[row] + (found.min() - self.standoff) * axes[row])
        return None
