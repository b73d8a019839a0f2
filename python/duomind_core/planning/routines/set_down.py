"""Setting a held object down, on a given point or out of the way."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from itertools import islice

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.planning.goal_checks import UP
from duomind_core.planning.grasps import about_z, level_axes, load_clearance, standing_poses
from duomind_core.planning.instructions import Bring, matrix
from duomind_core.planning.reach import is_near, may_reach
from duomind_core.planning.routines.delivery import Finish, deliver_in_hand
from duomind_core.planning.routines.grips import Grip
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.spots import Spots
from duomind_core.planning.surfaces import open_surfaces

DROP = 0.0005  # an object is let go this far above its support [m]
_MOST_SLANT = 0.45  # the least downward part of the hand's axis when it sets something down
_LEVEL = 0.01  # where the object cannot be turned over, a level hand will do
_HEADINGS = about_z(np.arange(8) * np.pi / 4)
_MAX_RELAY_SPOTS = 8


def set_aside(
    plan_state: PlanState,
    name: str,
    key: str,
    reserved: Collection[str] = (),
    *,
    away_from: Mapping[tuple[float, float], float] | None = None,
) -> None:
    """`reserved` are fixtures that later goals need, and `away_from` has circles to keep out of."""
    scene, surfaces = plan_state.scene, open_surfaces(plan_state.cell)
    spots = Spots(scene, columns=away_from or {}, reserved=reserved, tight=False)
    finish = setting_down(
        plan_state, name, f"set {name} aside", lambda arm: spots.free(name, surfaces, [arm], scene.xy(name))
    )
    deliver_in_hand(plan_state, name, finish, key, f"{name} is out of the way", pinching=True)


def leave_for(plan_state: PlanState, name: str, taker: str, key: str) -> None:
    """One arm sets the object on a fixture, where the taker can take it afresh. That may be the same arm."""
    scene, surfaces = plan_state.scene, open_surfaces(plan_state.cell)
    spots = Spots(scene, columns={}, reserved=(), tight=False)

    @cache
    def shared(arm: str) -> list[Array]:
        return list(islice(spots.free(name, surfaces, [arm, taker], None), _MAX_RELAY_SPOTS))

    def finish(arm: str, grip: Grip) -> Bring | None:
        words = f"set {name} aside" if arm == taker else f"set {name} down for {taker}"
        for point in shared(arm):
            last = setting_down(plan_state, name, words, lambda _, point=point: [point])(arm, grip)  # type: ignore[misc]
            if last and plan_state.could_take(taker, name, np.array(last.poses[0])):
                return last
        return None

    deliver_in_hand(plan_state, name, finish, key, f"{taker} can take {name}", alone=True, pinching=True)


def setting_down(
    plan_state: PlanState, name: str, words: str, points: Callable[[str], Iterable[Array]], *, upright: bool = False
) -> Finish:
    """On the first of an arm's surface points that will do. With `upright`, it is as tall there as in the file."""
    scene, item = plan_state.scene, plan_state.cell.solids[name]

    def finish(arm: str, grip: Grip) -> Bring | None:
        back = load_clearance(plan_state.cell) * UP
        turns = resting_turns(scene, name, -grip.X_object_tcp[:3, 2], _HEADINGS, upright=upright)
        # Later steps count on the turn that is rehearsed, so it gets one: the least.
        turns = turns[np.argsort(-(turns * scene.pose(name)[:3, :3]).sum((1, 2)))]
        if not len(turns):
            return None
        lever = float(np.linalg.norm(grip.X_object_tcp[:3, 3] - item.centre))
        for point in points(arm):
            level = standing_poses(item, turns, point + DROP * UP)
            if not is_near(scene.cell, arm, item.centre_at(level[0]), lever):
                continue
            level = level[may_reach(scene.cell, arm, level @ grip.X_object_tcp, back)]
            if not (len(level) and _is_roomy(scene, name, point)):
                continue
            reached = (X_world for X_world in level if plan_state.can_set(arm, name, grip, X_world, back))
            if targets := list(islice(reached, 1)):
                return bring(scene, name, words, targets, None, back, drop=DROP)
        return None

    return finish


def bring(
    scene: SceneState,
    name: str,
    words: str,
    targets: list[Array],
    anchor: str | None,
    back: Array,
    *,
    drop: float | None,
) -> Bring | None:
    """From poses and a way back in the world. The object is let go if it has a `drop`. None if there is no target."""
    X_anchor_world = np.linalg.inv(scene.pose(anchor)) if anchor else np.eye(4)
    x, y, z = (X_anchor_world[:3, :3] @ back).tolist()
    local = tuple(matrix(X_anchor_world @ X_world) for X_world in targets)
    return Bring(name, words, local, anchor, (x, y, z), drop is not None, drop or 0.0) if targets else None


def headroom(scene: SceneState, name: str) -> float:
    """What the object alone needs above a surface, to be brought in and let down."""
    return 2 * (scene.cell.solids[name].radius + load_clearance(scene.cell))


def _is_roomy(scene: SceneState, name: str, point: Array) -> bool:
    """For the load at any heading, and for its neighbours' parts."""
    around = np.linalg.norm(scene.centres[:, :2] - point[:2], axis=1) - scene.radii
    near = np.where(scene.plain, scene.distances(point[:2]), around) < scene.cell.solids[name].radius + load_clearance(
        scene.cell
    )
    near &= scene.bottoms < point[2] + headroom(scene, name)
    return not scene.select(near & (scene.tops > point[2] + CONTACT), without=[name])


def resting_turns(scene: SceneState, name: str, toward_hand: Array, headings: Array, *, upright: bool = False) -> Array:
    """The object level at each heading, with the hand above it. Empty if that side of it cannot be up.

    A plain shape may be turned over, with `upright` only onto a like face. Any other stays as the file has it.
    """
    item, least = scene.cell.spec.objects[name], -_LEVEL if upright else _MOST_SLANT
    if item.mesh:  # Its own axes need not be square to any of its faces.
        R_level_object = level_axes(item, item.pose[:3, :3]).T @ item.pose[:3, :3]
        return headings @ R_level_object if R_level_object[2] @ toward_hand >= least else np.empty((0, 3, 3))
    up = item.pose[2, :3]
    axis = int(np.abs(up).argmax())
    sign = np.sign(up[axis])
    if item.is_plain and not item.grasps:
        # It must not end up standing on a smaller face than it does in the file.
        low = [other for other in range(3) if item.half_extents[other] <= item.half_extents[axis] + 1e-9]
        if upright:
            alike = (other for other in low if item.half_extents[other] >= item.half_extents[axis] - 1e-9)
            low = [other for other in alike if not item.cylinder or (other == 2) == (axis == 2)]
        axis = max(low, key=lambda other: abs(toward_hand[other]))
        sign = np.sign(toward_hand[axis]) or 1.0
    if sign * toward_hand[axis] < least:
        return np.empty((0, 3, 3))
    z, x = sign * np.eye(3)[axis], np.eye(3)[(axis + 1) % 3]
    turns: Array = headings @ np.array([x, np.cross(z, x), z])
    return turns
