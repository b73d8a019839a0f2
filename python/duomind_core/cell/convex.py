"""Convex hulls of points."""

import numpy as np
from scipy.spatial import ConvexHull

from duomind_core.arrays import Array
from duomind_core.cell.mesh_files import TriangleMesh

THINNEST = 1e-4  # m; a flat hull is made this thick


def thickened(points: Array) -> Array:
    """The points, moved both ways along each direction in which they are flat, so that their hull has a volume."""
    offsets = points - points.mean(0)
    for axis in np.linalg.eigh(offsets.T @ offsets)[1].T:
        if np.ptp(offsets @ axis) < THINNEST / 2:
            points = np.concatenate((points - axis * THINNEST / 2, points + axis * THINNEST / 2))
    return points


def hull_mesh(points: Array) -> TriangleMesh:
    """The surface of their convex hull, with its faces turned outward. The vertices are the points as given."""
    hull = ConvexHull(points)
    a, b, c = points[hull.simplices.T]
    outward = np.einsum("ij,ij->i", np.cross(b - a, c - a), hull.equations[:, :3]) > 0
    return TriangleMesh(points, np.where(outward[:, None], hull.simplices, hull.simplices[:, ::-1]).astype(np.intp))
