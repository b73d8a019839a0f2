"""Small operations on 4x4 poses."""

import numpy as np

from duomind_core._core import xyz_xyzw as xyz_xyzw
from duomind_core.arrays import Array

FORGIVEN_SHIFT, FORGIVEN_TURN = 0.004, 0.12  # by a grasp [m, rad]


def pose_keys(X_parent_frame: Array) -> dict[str, list[float]]:
    """A pose as a cell file spells it, to a micrometre."""
    (pose,) = xyz_xyzw(X_parent_frame[None])
    return {"xyz": (pose[:3].round(6) + 0.0).tolist(), "xyzw": (pose[3:].round(7) + 0.0).tolist()}  # without -0.0


def has_moved(
    X_world_object: Array,
    expected: Array,
    centre: Array | None = None,
    *,
    shift: float = FORGIVEN_SHIFT,
    turn: float = FORGIVEN_TURN,
) -> bool:
    """Whether it is further from the expected pose than that [m, and about rad]; by default, than a grasp forgives.

    The shift is that of `centre`, in its own frame. A slight turn would swing an origin that lies far from a mesh.
    """
    change = X_world_object[:3] - expected[:3]
    shifts = change[:, 3] if centre is None else change[:, :3] @ centre + change[:, 3]
    return bool(np.abs(shifts).max() > shift or np.abs(change[:, :3]).max() > turn)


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
