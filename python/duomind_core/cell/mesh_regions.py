"""The part of a mesh's volume that lies in a convex region, and its division by a plane."""

from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from duomind_core._core import TriangleTree
from duomind_core.arrays import Array
from duomind_core.cell.convex import convex_hull
from duomind_core.cell.mesh_files import TriangleMesh

ON_PLANE = 1e-6  # m; files round their coordinates, so a flat face is only this flat
_PADDING = 0.001  # m
_NUDGE = 1e-3  # of the way to a region's middle


class Region:
    """A convex region, given by its corners, with the mesh's triangles clipped to it.

    Every extreme point of the volume in there is a vertex of those triangles, or a corner that is inside the mesh. So
    the hull of `points` encloses that volume, and the hulls of regions that tile space enclose the whole mesh.
    """

    def __init__(self, tree: TriangleTree, mesh: TriangleMesh, corners: Array) -> None:
        self.tree, self.mesh, self.corners = tree, mesh, corners

    @classmethod
    def around(cls, mesh: TriangleMesh) -> Self:
        bounds = zip(mesh.vertices.min(0) - _PADDING, mesh.vertices.max(0) + _PADDING, strict=True)
        return cls(TriangleTree(mesh.triangles), mesh, np.array(list(product(*bounds))))

    @cached_property
    def points(self) -> Array:
        # A corner on the surface counts if the volume lies on the region's side of it.
        nudged = self.corners + _NUDGE * (self.corners.mean(0) - self.corners)
        at_corner, near_corner = self.tree.point_distances(np.concatenate((self.corners, nudged))).reshape(2, -1)
        inside = (at_corner < -ON_PLANE) | ((at_corner <= ON_PLANE) & (near_corner < -ON_PLANE / 10))
        return np.concatenate((self.mesh.vertices, self.corners[inside]))

    def coarse(self, cells: int) -> Self:
        """For estimates: with its triangles thinned in a grid of that many cells a side, if they are many."""
        if len(self.mesh.vertices) <= 2 * cells**2:
            return self
        return type(self)(self.tree, self.mesh.thinned(cells), self.corners)

    @cached_property
    def area_vectors(self) -> Array:
        return self.mesh.area_vectors()

    def split(self, normal: Array, offset: float) -> list[Self]:
        """The regions behind the plane and before it. It must have corners on both sides."""
        heights = self.corners @ normal - offset
        low, high = heights < 0, heights >= 0
        shares = (heights[low, None] / (heights[low, None] - heights[high]))[..., None]
        section = ((1 - shares) * self.corners[low, None] + shares * self.corners[high]).reshape(-1, 3)
        return [
            type(self)(self.tree, mesh, np.concatenate((self.corners[side], section)))
            for mesh, side in zip(self._clipped(normal, offset), (low, high), strict=True)
        ]

    def reduced(self) -> Self:
        """Without the corners that lie between others, of which `split` leaves many."""
        hull = convex_hull(self.corners)
        return type(self)(self.tree, self.mesh, hull.points[hull.vertices])

    def _clipped(self, normal: Array, offset: float) -> list[TriangleMesh]:
        vertices, faces, _ = self.mesh
        heights = vertices @ normal - offset
        heights[np.abs(heights) < ON_PLANE] = 0
        first, second, third = heights[faces.T]
        behind = np.minimum(np.minimum(first, second), third) < 0
        before = np.maximum(np.maximum(first, second), third) > 0
        # A triangle in the plane goes with the volume behind it.
        level, facing = ~(behind | before), self.area_vectors @ normal > 0
        sides = [[faces[(behind & ~before) | (level & facing)]], [faces[(before & ~behind) | (level & ~facing)]]]

        # Each triangle that is cut has a lone corner, `a`, on one side. The other two are beyond or on the plane.
        cut = faces[behind & before]
        lone_before = (heights[cut] > 0).sum(1) == 1
        lone = np.where(lone_before, heights[cut].argmax(1), heights[cut].argmin(1))
        a, b, c = np.take_along_axis(cut, (lone[:, None] + np.arange(3)) % 3, axis=1).T
        edges, which = np.unique(np.tile(a, 2) * len(vertices) + np.concatenate((b, c)), return_inverse=True)
        start, end = np.divmod(edges, len(vertices))
        shares = (heights[start] / (heights[start] - heights[end]))[:, None]
        ab, ac = (len(vertices) + which).reshape(2, -1)
        vertices = np.concatenate((vertices, (1 - shares) * vertices[start] + shares * vertices[end]))
        tips, *bases = (np.column_stack(corners) for corners in ((a, ab, ac), (ab, b, c), (ab, c, ac)))
        for side, has_tip in zip(sides, (~lone_before, lone_before), strict=True):
            side.append(tips[has_tip])
            side.extend(base[~has_tip & (heights[far] != 0)] for base, far in zip(bases, (b, c), strict=True))
        return [TriangleMesh(vertices, np.concatenate(side)).compact() for side in sides]
