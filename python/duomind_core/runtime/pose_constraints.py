"""What contact says of an object's pose: one that lies touches its support, and one that is held touches the pads."""

from collections.abc import Iterable

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import UP, SceneState
from duomind_core.cell.solids import Solid
from duomind_core.poses import about_axis, has_moved, relative


def on_support(scene: SceneState, name: str, X_world: Array, *, shift: float, turn: float) -> Array | None:
    """The nearby pose at which the object lies on what is under it, or that its joint allows.

    It is None if there is none within `shift` [m]. A tilt of more than `turn` [rad] is kept.
    """
    item = scene.cell.spec.objects[name]
    if item.joint:
        X_world_closed = scene.closed_pose(name)
        X_allowed = X_world_closed @ item.joint.motion(item.joint.position(relative(X_world_closed, X_world)))
        return None if has_moved(X_allowed, X_world, item.centre, shift=shift, turn=turn) else X_allowed
    X_level = _levelled(item, X_world, turn)
    bottom = item.lowest(X_level)
    falls = scene.cast(name, -UP, _lower_than(scene, item.centre_at(X_level)[2]), pose=X_level)
    falls = np.append(falls, bottom - scene.cell.floor.height)
    # What it would have to rise further to clear is a neighbour, into which noise has pushed it.
    fall = falls[falls > -shift].min(initial=np.inf)
    if fall > shift:
        return None
    X_level[2, 3] -= fall
    return X_level


def in_grip(item: Solid, X_tool_seen: Array, X_tool_grasped: Array, axis: Array, *, shift: float, turn: float) -> Array:
    """A gripper that presses along `axis`, in the tool's frame, lets its load only slide across that and turn about it.

    The seen pose is corrected by that, unless it would take more than `shift` [m] or `turn` [rad].
    """
    change = X_tool_seen[:3, :3] @ X_tool_grasped[:3, :3].T
    sine = axis @ (change[[2, 0, 1], [1, 2, 0]] - change[[1, 2, 0], [2, 0, 1]])
    rotation = about_axis(axis, np.arctan2(sine, np.trace(change) - axis @ change @ axis)) @ X_tool_grasped[:3, :3]
    centre = item.centre_at(X_tool_seen)
    X_tool_object = _posed(item, rotation, centre - axis * (axis @ (centre - item.centre_at(X_tool_grasped))))
    return X_tool_seen if has_moved(X_tool_object, X_tool_seen, item.centre, shift=shift, turn=turn) else X_tool_object


def _lower_than(scene: SceneState, height: float) -> Iterable[str]:
    return [scene.names[row] for row in np.flatnonzero(scene.bottoms < height)]


def _levelled(item: Solid, X_world: Array, turn: float) -> Array:
    """With its lowest flat face level, or the axis of a cylinder that lies on its side."""
    rotation = X_world[:3, :3]
    downs = [*item.flats @ rotation.T]
    if item.kind == "cylinder" and abs(rotation[2, 2]) < turn:
        downs.append(rotation[2, 2] * rotation[:, 2] - UP)
    if downs:
        x, y, z = min(downs, key=lambda down: down[2])
        if 0 < (tilt := np.arctan2(aside := np.hypot(x, y), -z)) < turn:
            rotation = about_axis(np.array([-y, x, 0.0]) / aside, tilt) @ rotation
    return _posed(item, rotation, item.centre_at(X_world))


def _posed(item: Solid, rotation: Array, centre: Array) -> Array:
    X_parent_object = np.eye(4)
    X_parent_object[:3, :3], X_parent_object[:3, 3] = rotation, centre - rotation @ item.centre
    return X_parent_object
