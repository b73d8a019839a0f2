from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.arrays import Array

from .scene import Shape

_Among = Sequence[int] | None  # None is all

class ShapeSet:
    """Shapes at their poses. A copy shares all that has not moved."""

    def __init__(self, shapes: Sequence[Shape]) -> None: ...
    def copy(self) -> ShapeSet: ...
    def shape(self, index: int) -> Shape: ...
    def move(self, first: int, poses: ArrayLike) -> None:
        """Moves one shape, or a run of them."""

    def extents(self) -> Array:
        """For each shape: its centre (3), its top and bottom, its radius as seen from above, and its least width."""

    def outline_distances(self, xy: ArrayLike, among: _Among = None, convex: bool = False) -> Array:
        """(points, shapes), as seen from above; negative inside."""

    def cast_rays(
        self, origins: ArrayLike, directions: ArrayLike, among: _Among = None
    ) -> tuple[Array, Array, NDArray[np.intp]]:
        """The distances, normals and shapes of the first hits. A miss has inf, zeros and -1."""

    def cast_shape(self, moving: Shape, direction: ArrayLike, among: _Among = None) -> Array:
        """For each shape, how far `moving` can go before it runs into that one."""

    def overlaps(self, others: ShapeSet, depth: float) -> list[tuple[int, int, float, int, int]]:
        """For each pair that is deeper in each other: the two shapes, the depth, and the two pieces."""

class TriangleTree:
    """A mesh's own triangles, (N, 3, 3). A hole in the mesh counts as capped."""

    def __init__(self, triangles: ArrayLike) -> None: ...
    def point_distances(self, points: ArrayLike) -> Array:
        """Negative inside."""

    def cast_rays(self, origins: ArrayLike, directions: ArrayLike) -> tuple[Array, Array]:
        """The distances and normals of the first hits. A miss has inf and zeros."""

    def farthest(self, triangles: ArrayLike, resolution: float) -> tuple[float, Array, Array, int]:
        """A bound on how far other triangles lie outside the mesh, at most `resolution` or a tenth too large.

        With it come the farthest point found, the mesh's nearest point to that, and the triangle that it lies in.
        """
