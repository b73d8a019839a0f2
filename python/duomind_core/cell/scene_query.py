"""Distances, rays, supports and overlaps among named solids. The core computes them."""

from collections.abc import Iterable, Mapping
from copy import copy
from math import inf
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.solids import Compound
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError


class Proximity(NamedTuple):
    """Where two solids come nearest, or overlap most. For a batch of poses, each field has a row for each."""

    distance: Array  # [m]; negative for an overlap
    point: Array  # on the first solid
    other_point: Array
    normal: Array  # the direction in which the first gets away soonest


class RayHits(NamedTuple):
    """A row for each ray. A miss has an infinite distance, a normal of zeros and the index -1."""

    distances: Array  # [m]
    normals: Array
    indices: NDArray[np.intp]  # into `SceneQuery.names`


class Overlap(NamedTuple):
    name: str
    other: str
    depth: float  # [m]


class SceneQuery:
    """Fixtures and objects at poses of your choice, to be asked about. `Cell.query` gives one.

    Points, directions and poses are in the world. A mesh counts as its convex pieces, as it does for the guard and the
    simulator. A depth is that in one piece, and so never more than the true one. An unknown name or a malformed array
    raises InputError.

    Args:
        solids: By name. `names` lists them in this order.
        poses: By name, the 4x4 poses of those that are not where they start.
    """

    def __init__(self, solids: Mapping[str, Compound], poses: Mapping[str, ArrayLike] | None = None) -> None:
        self.solids = solids
        self.names = tuple(solids)
        self.index = {name: index for index, name in enumerate(self.names)}
        self.poses = np.array([solid.start_pose for solid in solids.values()]).reshape(-1, 4, 4)
        shapes = zip(solids.values(), self.poses, strict=True)
        self._shapes = _core.ShapeSet([solid.shape.moved_to(X_world) for solid, X_world in shapes])
        for name, X_world in (poses or {}).items():
            self.move(name, X_world)

    def copy(self) -> Self:
        """A scene whose solids can be moved without moving these. It shares their geometry."""
        other = copy(self)
        other.poses, other._shapes = self.poses.copy(), self._shapes.copy()
        return other

    def move(self, name: str, X_world: ArrayLike) -> None:
        """Gives the solid `name` the 4x4 pose `X_world`, here only."""
        self._move(self._row(name), np.asarray(X_world)[None])

    def pose(self, name: str) -> Array:
        """The 4x4 pose of the solid `name`: of its centre, or of a mesh's own origin."""
        pose: Array = self.poses[self._row(name)]
        return pose

    @property
    def shapes(self) -> _core.ShapeSet:
        """All solids where they are, as the core takes them, in the order of `names`."""
        return self._shapes

    def shape(self, name: str) -> _core.Shape:
        """The solid `name` where it is, as the core takes it."""
        return self._shapes.shape(self._row(name))

    def distance(self, name: str, other: str, poses: ArrayLike | None = None, *, within: float = inf) -> Proximity:
        """The signed distance between the solids `name` and `other`, with their nearest points.

        Args:
            poses: One 4x4 pose or a batch, at which to try the first solid in place of its own.
            within: Distances above this [m] come back as infinite, which is quicker.
        """
        tried = self.pose(name) if poses is None else poses
        distances, vectors = self.shape(name).proximities(tried, self.shape(other), within)
        found = Proximity(distances, *vectors.swapaxes(0, 1))
        return found if np.ndim(tried) > 2 else Proximity(*(field[0] for field in found))

    def point_distances(self, points: ArrayLike, among: Iterable[str] | None = None) -> Array:
        """The signed distances (N, solids) from `points` (N, 3) to each solid, or to those named in `among`."""
        rows = range(len(self.names)) if among is None else map(self._row, among)
        columns = [self._shapes.shape(row).point_distances(points) for row in rows]
        return np.column_stack(columns) if columns else np.empty((np.size(points) // 3, 0))

    def cast_rays(self, origins: ArrayLike, directions: ArrayLike, among: Iterable[str] | None = None) -> RayHits:
        """What each ray meets first, of all solids or of those named in `among`.

        `origins` and `directions` are (N, 3), or one vector for all. A ray passes out of a solid that it starts in.
        """
        return RayHits(*self._shapes.cast_rays(origins, directions, self._rows(among)))

    def cast(
        self, name: str, direction: ArrayLike, among: Iterable[str] | None = None, *, pose: ArrayLike | None = None
    ) -> Array:
        """How far the solid `name` can move along `direction` before it runs into each solid, or each of `among` [m].

        It is infinite if it never does, as for itself and for what it only slides along, and negative if it has gone
        too far already. It starts from `pose`, or else from its own.
        """
        moving = self.shape(name) if pose is None else self.shape(name).moved_to(pose)
        rows = list(range(len(self.names))) if among is None else [self._row(other) for other in among]
        distances = self._shapes.cast_shape(moving, direction, rows)
        distances[np.equal(rows, self.index[name])] = inf
        return distances

    def support_points(self, name: str, directions: ArrayLike) -> Array:
        """The farthest points of the solid `name` along `directions`: one vector, or (N, 3)."""
        return self.shape(name).support_points(directions)

    def reach(self, name: str, direction: Array) -> float:
        """How far the solid `name` reaches along the unit vector `direction` [m]."""
        return float(self.support_points(name, direction) @ direction)

    def overlaps(self, depth: float = 1e-6) -> list[Overlap]:
        """The pairs of solids that are more than `depth` [m] in each other. The later of `names` comes first."""
        pairs = self._shapes.overlaps(self._shapes, depth)
        return [Overlap(self.names[first], self.names[second], deep) for first, second, deep, *_ in pairs]

    def _move(self, first: int, poses: Array) -> None:
        self._shapes.move(first, poses)
        self.poses[first : first + len(poses)] = poses

    def _row(self, name: str) -> int:
        if name not in self.index:
            raise InputError(unknown("fixture or object", str(name), self.names))
        return self.index[name]

    def _rows(self, among: Iterable[str] | None) -> list[int] | None:
        return None if among is None else [self._row(name) for name in among]
