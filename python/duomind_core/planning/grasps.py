"""How the fingers can take an object, and how it can be set down."""

from dataclasses import dataclass
from math import cos, pi, sin

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.cell import Cell
from duomind_core.cell.layout import Layout
from duomind_core.cell.schema import Solid

FINGERTIP = 0.0125  # how far the fingers' shapes reach past the point between them [m]
MAX_GRASP_WIDTH = fr3.MAX_WIDTH - 0.006
LIFT = 0.04  # an arm that reaches a place must also be able to rise this far from it [m]
_MAX_DEPTH = 0.025  # below an object's top; any deeper and the palm would touch it
_MIN_OVERLAP = 0.004
_YAWS = np.arange(12) * (pi / 6)
_DOWN = np.diag([1.0, -1.0, -1.0])
# Taken at this slant and set down at the opposite one, a lying cylinder stands up.
_SLANT = pi / 4


@dataclass(frozen=True, slots=True)
class Grasps:
    """Poses for the point between the fingertips, all of which close on the object across the same width."""

    X_world_tcp: Array
    width: float


def about_z(angles: Array) -> Array:
    rotations = np.tile(np.eye(3), (len(angles), 1, 1))
    rotations[:, 0, 0] = rotations[:, 1, 1] = np.cos(angles)
    rotations[:, 1, 0] = np.sin(angles)
    rotations[:, 0, 1] = -rotations[:, 1, 0]
    return rotations


def poses(rotations: Array, position: Array) -> Array:
    result = np.tile(np.eye(4), (len(rotations), 1, 1))
    result[:, :3, :3] = rotations
    result[:, :3, 3] = position
    return result


def fingertip_clearance(cell: Cell) -> float:
    """The least height above a surface at which the point between the fingertips may be."""
    return FINGERTIP + cell.spec.margins.fixtures + cell.spec.tracking.at_rest + 0.0015


def why_ungraspable(layout: Layout, name: str) -> str | None:
    height = layout.top(name) - layout.bottom(name)
    least_height = fingertip_clearance(layout.cell) - FINGERTIP + 0.003 + _MIN_OVERLAP
    if height < least_height:
        return f"it is {height * 1e3:.0f} mm tall, and the fingers need {least_height * 1e3:.0f} mm"
    if not grasps(layout, name):
        return f"it is too wide every way: the fingers take at most {MAX_GRASP_WIDTH * 1e3:.0f} mm"
    return None


def is_toppled(layout: Layout, name: str) -> bool:
    """Whether it is a cylinder that stands in the cell file and lies on its side now."""
    solid = layout.cell.solids[name]
    return solid.kind == "cylinder" and abs(solid.pose[2, 2]) > 0.7 and abs(layout.pose(name)[2, 2]) < 0.7


def grasps(layout: Layout, name: str) -> list[Grasps]:
    """Grasps from above, narrowest first."""
    solid, X_world_object = layout.cell.solids[name], layout.pose(name)
    half = np.array(solid.half_extents)
    upright = _level_axes(solid, X_world_object[:3, :3])
    if solid.kind == "box":
        widths = 2 * np.abs(upright.T @ X_world_object[:3, :3]) @ half
        options = [(widths[1], about_z(np.array([0, pi]))), (widths[0], about_z(np.array([pi / 2, -pi / 2])))]
        if abs(widths[0] - widths[1]) < 1e-6:
            options = [(widths[0], np.concatenate([turns for _, turns in options]))]
    elif solid.kind == "cylinder" and abs(X_world_object[2, 2]) < 0.7:
        turns = about_z(np.array([0, pi]))
        if is_toppled(layout, name):
            turns = np.concatenate([_about_y(slant) @ turns for slant in (_SLANT, -_SLANT)])
        options = [(2 * half[0], turns)]
    else:
        options = [(2 * half[0], about_z(_YAWS))]

    centre = X_world_object[:3, 3]
    lowest = layout.bottom(name) + fingertip_clearance(layout.cell) + (0.005 if is_toppled(layout, name) else 0)
    position = centre + upright[:, 2] * (max(centre[2], layout.top(name) - _MAX_DEPTH, lowest) - centre[2])
    fitting = sorted((option for option in options if option[0] <= MAX_GRASP_WIDTH), key=lambda option: option[0])
    return [Grasps(poses(upright @ turns @ _DOWN, position), float(width)) for width, turns in fitting]


def resting_poses(solid: Solid, R_world_object: Array, xyz_surface: Array, yaws: Array = _YAWS) -> Array:
    """The object set level on a surface point, on the face that is now lowest, at each heading."""
    R_level_object = _level_axes(solid, R_world_object).T @ R_world_object
    half_height = solid.half_extents[0] if solid.kind == "sphere" else np.abs(R_level_object[2]) @ solid.half_extents
    if solid.kind == "cylinder" and abs(R_level_object[2, 2]) < 0.7:
        half_height = solid.half_extents[0]
    return poses(about_z(yaws) @ R_level_object, xyz_surface + np.array([0, 0, half_height]))


def stood_up(R_world_object: Array, R_world_tool: Array) -> Array:
    """A lying cylinder turned onto the end that leaves the hand above it."""
    axis = R_world_object[:, 2] * -np.sign(R_world_object[:, 2] @ R_world_tool[:, 2] or 1.0)
    return _frame(np.cross(axis, [0.0, 0.0, 1.0]), axis).T @ R_world_object


def _level_axes(solid: Solid, R_world_object: Array) -> Array:
    """A frame whose z axis is the object's most nearly upright one, and whose x axis is another of its own."""
    if solid.kind == "sphere":
        return np.eye(3)
    if solid.kind == "cylinder" and abs(R_world_object[2, 2]) < 0.7:
        axis = R_world_object[:, 2]
        return _frame(axis, np.array([0.0, 0.0, 1.0]) - axis * axis[2])
    up = 2 if solid.kind == "cylinder" else int(np.abs(R_world_object[2]).argmax())
    return _frame(R_world_object[:, (up + 1) % 3], R_world_object[:, up] * np.sign(R_world_object[2, up]))


def _frame(x: Array, z: Array) -> Array:
    x, z = x / np.linalg.norm(x), z / np.linalg.norm(z)
    return np.column_stack((x, np.cross(z, x), z))


def _about_y(angle: float) -> Array:
    return np.array([[cos(angle), 0, sin(angle)], [0, 1, 0], [-sin(angle), 0, cos(angle)]])
