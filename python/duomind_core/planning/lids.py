"""Whether drawers, doors and lids are open or closed, and which container each shuts."""

from math import dist

import numpy as np

from duomind_core.cell.scene_state import CONTACT, UPRIGHT, SceneState
from duomind_core.poses import relative

_SHUT = {"slide": 0.005, "hinge": 0.01}  # m and rad
_OPEN_SHARE = 0.8  # of a joint's travel
_LID_OFF_CENTRE = 0.015  # m
_CORNERS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])


def joint_position(scene: SceneState, name: str) -> float:
    joint = scene.cell.spec.objects[name].joint
    assert joint is not None
    return joint.position(relative(scene.closed_pose(name), scene.pose(name)))


def is_closed(scene: SceneState, name: str) -> bool:
    item = scene.cell.spec.objects[name]
    if item.joint:
        return joint_position(scene, name) < _SHUT["slide" if item.joint.slide else "hinge"]
    assert item.covers
    on_rim = abs(scene.bottom(name) - scene.top(item.covers)) <= CONTACT and scene.pose(name)[2, 2] > UPRIGHT
    centred = dist(scene.xy(name), scene.xy(item.covers)) <= _LID_OFF_CENTRE
    return bool(on_rim and centred and _spans(scene, name, item.covers))


def _spans(scene: SceneState, lid: str, container: str) -> bool:
    """Whether it reaches all round the opening, as an oblong lid that lies crosswise does not."""
    shape = scene.cell.solids[container]
    corners = _CORNERS * shape.opening / (1 if shape.box else np.sqrt(2))
    outline = scene.xy(container) + corners @ scene.pose(container)[:2, :2].T
    return bool(scene.distances_to(lid, outline).max() <= _LID_OFF_CENTRE)


def is_open(scene: SceneState, name: str) -> bool:
    item = scene.cell.spec.objects[name]
    if item.joint:
        return joint_position(scene, name) >= _OPEN_SHARE * item.joint.open
    assert item.covers
    return bool(scene.distances_to(item.covers, scene.xy(name)) > scene.inner_radius(name))


def not_open(lid: str) -> str:
    return f"{lid} is not open; put `open: {lid}` and `then` before this goal"


def lids_of(scene: SceneState, container: str) -> list[str]:
    return [lid for lid in scene.cell.objects if _shuts(scene, lid, container)]


def _shuts(scene: SceneState, lid: str, container: str) -> bool:
    item = scene.cell.spec.objects[lid]
    if not item.joint:
        return item.covers == container
    # The lid of a fixture is joined to the world, and is known by where it lies when it is closed.
    x, y, z = item.centre_at(scene.closed_pose(lid))
    on_top = 0 < z - scene.top(container) < min(item.half_extents) + 2 * CONTACT
    return container in (lid, item.joint.to) or bool(on_top and scene.distances_to(container, (x, y)) < 0)


def lid_over(scene: SceneState, name: str) -> tuple[str, str] | None:
    """The container that the object lies in, and its lid, if that is closed."""
    if (container := scene.support(name)) is None or name not in scene.filling(container):
        return None
    closed = (lid for lid in lids_of(scene, container) if lid != name and is_closed(scene, lid))
    return next(((container, lid) for lid in closed), None)
