"""The straight stretches on which a hand or its load comes into contact and leaves it, and what they may touch."""

from collections.abc import Collection

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, UP, SceneState
from duomind_core.planning.grasps import load_clearance, surface_clearance
from duomind_core.planning.gripper import EXCESS, Hand
from duomind_core.planning.move_request import Corridor, Touches
from duomind_core.planning.resting import shifted

_LOW, _TALL = 0.12, 0.3  # a load rises over what is near it and this low, or close beside it and this tall [m]
_FINGER_ROOM = 0.01  # beside the opening, within which a surface is under a fingertip [m]
_FLUSH = 0.0005  # m
_YIELDED, _LIFT_OFF = 0.001, 0.02  # m


def corridor(back: Array, touches: Touches, width: float | None = None) -> Corridor:
    length = float(np.linalg.norm(back))
    x, y, z = (back / length).tolist() if length else (0.0, 0.0, 1.0)
    return Corridor(length, touches, width, (x, y, z))


def off_contact(X_world_commanded: Array, X_world_measured: Array, touches: Touches) -> Corridor:
    """Straight off what the tool presses on: the way that it has yielded, or else back along itself."""
    shift = X_world_measured[:3, 3] - X_world_commanded[:3, 3]
    depth = float(np.linalg.norm(shift))
    direction = shift / depth if depth > _YIELDED else -X_world_measured[:3, 2]
    return corridor(direction * (depth + _LIFT_OFF), touches)


def grazed(scene: SceneState, hand: Hand, X_world_tcp: Array, width: float, without: Collection[str]) -> Touches:
    """The surfaces just under the gripper, within its margin, as when it holds a thin object."""
    x, y, z = X_world_tcp[:3] @ (0.0, 0.0, hand.reach(width), 1.0)
    tops, lowest = scene.tops_at((x, y)), z - EXCESS - surface_clearance(scene.cell) + _FLUSH
    near = (tops > lowest) & (tops < z + _FLUSH) & (scene.distances((x, y)) < width / 2 + _FINGER_ROOM)
    floor = scene.cell.floor
    names = scene.select(near, without=without) + ([floor.name] if floor.guarded and floor.height > lowest else [])
    return dict.fromkeys(names, "fingers" if hand.gripper.stroke else "gripper")


def lifting(scene: SceneState, name: str, without: Collection[str]) -> Corridor:
    """Straight up, until the load is clear of all that it stands on or beside. It touches nothing if it hangs free."""
    clearance, bottom = load_clearance(scene.cell), scene.bottom(name)
    near = scene.distances(scene.xy(name)) < scene.radius(name) + clearance
    near &= (scene.tops > bottom - clearance) & (scene.bottoms < scene.top(name) - CONTACT)
    touched = scene.select(near, without=without)
    rises = [rise for other in touched if (rise := scene.top(other) + clearance - bottom) < _LOW]
    rises += _rises_beside(scene, name, scene.pose(name)[None], touched).values()
    return Corridor(max(rises, default=clearance), dict.fromkeys(touched + scene.floor_near(name, clearance), "load"))


def landing(scene: SceneState, name: str, X_world_object: Array, without: Collection[str]) -> Corridor:
    """Straight down to any of the poses, past what will be close beside the load and onto what will be under it."""
    scene = scene.having({name: X_world_object[0]})
    clearance, bottom = load_clearance(scene.cell), scene.bottom(name)
    near = (scene.distances(scene.xy(name)) < scene.radius(name) + clearance) & (scene.tops > bottom - clearance)
    under = near & (scene.tops < bottom + CONTACT / 2)
    rises = _rises_beside(scene, name, X_world_object, scene.select(near & ~under, without={name, *without}))
    touched = [*scene.select(under, without=without), *rises, *scene.floor_near(name, clearance)]
    if (support := scene.support(name)) and support not in without and bottom - scene.level(support, name) < clearance:
        touched.append(support)  # also the floor of a container or a pocket
        if (rise := scene.top(support) + clearance - bottom) < _LOW:
            rises[support] = rise
    return Corridor(max([clearance, *rises.values()]), dict.fromkeys(touched, "load"))


def _rises_beside(scene: SceneState, name: str, X_world_object: Array, others: list[str]) -> dict[str, float]:
    """What takes the load over each of the others that is within the margin of its sides, and not in its way."""
    clearance, rises = load_clearance(scene.cell), {}
    raised = shifted(X_world_object, 1.1 * clearance * UP)
    for other in others:
        if clearance < (rise := scene.top(other) + clearance - scene.bottom(name)) < _TALL:
            gaps = scene.distance(name, other, raised, within=clearance).distance
            if -_FLUSH < gaps.min() < clearance:
                rises[other] = rise
    return rises
