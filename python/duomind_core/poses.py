"""Small operations on 4x4 poses."""

import numpy as np

from duomind_core._core import xyz_xyzw as xyz_xyzw
from duomind_core.arrays import Array


def pose_keys(X_parent_frame: Array) -> dict[str, list[float]]:
    """A pose as a cell file spells it, to a micrometre."""
    (pose,) = xyz_xyzw(X_parent_frame[None])
    return {"xyz": (pose[:3].round(6) + 0.0).tolist(), "xyzw": (pose[3:].round(7) + 0.0).tolist()}  # without -0.0


def has_moved(X_world_object: Array, expected: Array) -> bool:
    """Whether it is further from the expected pose than a grasp forgives: 4 mm, or about 0.12 rad."""
    shift, turn = 0.004, 0.12
    difference = np.abs(X_world_object - expected)
    return bool(difference.max() > shift and (difference[:3, 3].max() > shift or difference.max() > turn))


def facing(eye: Array, target: Array, up: Array) -> Array:
    """The pose of an upright camera, whose x runs to the right of its image, y down and z ahead."""
    forward = target - eye
    right = np.cross(forward, up)
    if not right.any():
        right = np.array([0.0, 1.0, 0.0] if forward[0] else [1.0, 0.0, 0.0])
    axes = np.column_stack((right, np.cross(forward, right), forward))
    X_world_camera = np.eye(4)
    X_world_camera[:3, :3], X_world_camera[:3, 3] = axes / np.linalg.norm(axes, axis=0), eye
    return X_world_camera


def about_axis(axis: Array, angle: float) -> Array:
    """The rotation about a unit axis."""
    cross = np.cross(np.eye(3), axis)
    rotation: Array = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    return rotation


def relative(X_world_parent: Array, X_world_child: Array) -> Array:
    """The child's pose in the parent's frame."""
    return np.asarray(np.linalg.solve(X_world_parent, X_world_child), dtype=np.float64)
