"""The sides of an object: those that it can rest on, and so those from which a gripper may come."""

from functools import lru_cache

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.meshes import Mesh
from duomind_core.cell.solids import ObjectSpec

_MAX_FACES = 1000  # of a convex hull, the largest
_RESTING_SIDES = 8
_SAME_SIDE = 0.97  # a cosine


def approaches(item: ObjectSpec) -> Array:
    """Directions (N, 3) in its frame: down as in the cell file, down as it can rest, and along its own axes."""
    resting = resting_normals(item.geometry) if item.geometry else np.empty((0, 3))
    return _distinct([-item.pose[2, :3], *_distinct(list(resting))[:_RESTING_SIDES], *-np.eye(3), *np.eye(3)])


@lru_cache(maxsize=64)
def resting_normals(mesh: Mesh) -> Array:
    """The outward normals (N, 3) of the faces of its convex hull on which it stands by itself, the largest first."""
    from scipy.spatial import ConvexHull, QhullError  # slow to import

    try:
        hull = ConvexHull(mesh.surface.vertices - mesh.centroid)
    except QhullError:  # It is flat, and its pieces are not.
        hull = ConvexHull(mesh.hull - mesh.centroid)
    a, b, c = hull.points[hull.simplices].transpose(1, 0, 2)
    _, first, face = np.unique(hull.equations[:, :3].round(3) + 0.0, axis=0, return_index=True, return_inverse=True)
    areas = np.bincount(face.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1))
    planes = hull.equations[first[np.argsort(-areas.round(9), kind="stable")[:_MAX_FACES]]]
    # A face is stable if the centre of mass, dropped onto its plane, lands inside the hull.
    outside = ((-planes[:, 3:] * planes[:, :3]) @ planes[:, :3].T + planes[:, 3]).max(1)
    return np.asarray(planes[outside <= max(outside.min(), 0.0) + 1e-5, :3])


def centre_of_mass(item: ObjectSpec) -> Array:
    """In its own frame."""
    centres = [piece.pose[:3] @ (*piece.centroid, 1.0) for piece in item.pieces]
    return np.asarray(np.average(centres, 0, [piece.volume for piece in item.pieces]))


def frame_along(z: Array, y: Array | None = None) -> Array:
    """A rotation with this z axis, whose y axis is nearest to `y`, or to some axis of the parent frame."""
    x = np.cross(np.eye(3)[np.abs(z).round(6).argmin()] if y is None else y, z)
    x /= np.linalg.norm(x)
    return np.column_stack((x, np.cross(z, x), z))


def bounds(item: ObjectSpec, R_object_frame: Array) -> tuple[Array, Array]:
    """The lowest and the highest corner of its bounding box along that frame's axes."""
    low, high = (sign * np.array([item.reach(sign * axis) for axis in R_object_frame.T]) for sign in (-1, 1))
    return low, high


def steps(low: float, high: float, through: float, spacing: float) -> Array:
    """Evenly spaced values from `low` to `high`, on a grid that passes through a given one."""
    return through + spacing * np.arange(np.ceil((low - through) / spacing), (high - through) // spacing + 1)


def pose(rotation: Array, position: Array) -> Array:
    X_parent_frame = np.eye(4)
    X_parent_frame[:3, :3], X_parent_frame[:3, 3] = rotation, position
    return X_parent_frame


def _distinct(directions: list[Array]) -> Array:
    kept = np.empty((0, 3))
    for direction in directions:
        if (kept @ direction < _SAME_SIDE).all():
            kept = np.vstack((kept, direction))
    return kept
