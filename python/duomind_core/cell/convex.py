"""Convex hulls of points."""

import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection

from duomind_core.arrays import Array
from duomind_core.cell.mesh_files import TriangleMesh

THINNEST = 1e-4  # m; a flat hull is made this thick
_FEW_CORNERS = 48  # a hull with no more is kept as it is
_FEW_PLANES = 48  # up to this many are spent on a closer fit than was asked for
_CLOSE = 5e-5  # m
_LARGEST_FACES = 16
_CHUNK = 8192  # points


def thickened(points: Array) -> Array:
    """The points, moved both ways along each direction in which they are flat, so that their hull has a volume."""
    offsets = points - points.mean(0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1].T
    for axis in axes[np.ptp(axes @ offsets.T, axis=1) < THINNEST / 2]:
        points = np.concatenate((points - axis * THINNEST / 2, points + axis * THINNEST / 2))
    return points


def convex_hull(points: Array) -> ConvexHull:
    """Qhull's, of points that may be flat."""
    return ConvexHull(thickened(points), qhull_options="Q12")  # Q12 lets it merge nearly coplanar faces


def hull_mesh(points: Array) -> TriangleMesh:
    """The surface of their convex hull, with its faces turned outward."""
    hull = convex_hull(points)
    a, b, c = hull.points[hull.simplices.T]
    outward = np.einsum("ij,ij->i", np.cross(b - a, c - a), hull.equations[:, :3]) > 0
    return TriangleMesh(
        hull.points, np.where(outward[:, None], hull.simplices, hull.simplices[:, ::-1]).astype(np.intp)
    )


def enclosing_hull(points: Array, sample: Array, slack: float) -> tuple[Array, float]:
    """The corners of a convex solid around the points, and by about how much it stands off their hull [m].

    Its faces are those of the hull of `sample`, some or all of the points, that it needs to stay within `slack`. Each
    is pushed out until every point is behind it. The largest come first, so that flat faces stay where they are.
    """
    hull = convex_hull(sample)
    if len(sample) == len(points) and len(hull.vertices) <= _FEW_CORNERS:
        return hull.points[hull.vertices], 0.0
    _, first, face_of = np.unique(hull.equations.round(5), axis=0, return_index=True, return_inverse=True)
    faces, (a, b, c) = hull.equations[first], hull.points[hull.simplices.T]
    areas = np.bincount(face_of.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1))
    added = np.vstack((np.eye(3), -np.eye(3), faces[np.argsort(-areas, kind="stable")[:_LARGEST_FACES], :3]))
    planes, middle = np.empty((0, 4)), hull.points[hull.vertices].mean(0)
    points = np.concatenate((points, hull.points[hull.vertices]))
    while True:
        reach = np.max([(added @ points[at : at + _CHUNK].T).max(1) for at in range(0, len(points), _CHUNK)], axis=0)
        planes = np.vstack((planes, np.column_stack((added, -reach))))
        corners = HalfspaceIntersection(planes, middle, qhull_options="Q12").intersections
        outside = corners @ faces[:, :3].T + faces[:, 3]
        worst, limit = outside.max(1), slack if len(planes) >= _FEW_PLANES else min(slack, _CLOSE)
        wanted = np.unique(outside.argmax(1)[worst > limit])
        if not len(wanted):
            return corners[np.unique(corners.round(9), axis=0, return_index=True)[1]], max(float(worst.max()), 0.0)
        added, faces[wanted, 3] = faces[wanted, :3], -np.inf
