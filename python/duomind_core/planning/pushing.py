"""Pushing with closed fingers, to free an object that no hand can take."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, UP, SceneState
from duomind_core.planning.actions import Follow, Move
from duomind_core.planning.grasps import frame_from, load_clearance, poses, surface_clearance
from duomind_core.planning.gripper import hands
from duomind_core.planning.grips import can_take
from duomind_core.planning.hand_room import HandRoom
from duomind_core.planning.instructions import Perform
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.resting import COMPASS, own_yaw, shifted
from duomind_core.planning.task_plan import Words
from duomind_core.planning.tasks import Way

_DISTANCES = (0.03, 0.06, 0.1)  # m
_SPEED = 0.05  # m/s
_ABOVE = 0.03  # the object's top, from where the fingers come down [m]
_MAX_PUSHED = 4
_MAX_HEIGHT = 2.5  # of its least width; a taller object would fall over


def pushes(state: PlanState, name: str, movable: Sequence[str]) -> Iterator[Way]:
    """Of the object or of one of its neighbours, with all that is in front, after which an arm can take the object."""
    scene = state.scene
    for distance, pushed in product(_DISTANCES, (name, *movable)):
        yaw = own_yaw(scene, pushed)
        axes = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
        for direction in np.pad(COMPASS[:: 4 if scene.solids[pushed].box else 2] @ axes, ((0, 0), (0, 1))):
            if not (moved := _shoved(scene, pushed, direction, distance, (name, *movable))):
                continue
            ways = (
                _way(state, arm, pushed, direction, distance, moved)
                for arm in state.nearest_free_arms(scene.centre(name))
            )
            way, after = next(filter(None, ways), None), scene.having(moved)
            if way and any(can_take(after, arm, name) for arm in state.free_arms):
                yield way


def _shoved(
    scene: SceneState, pushed: str, direction: Array, distance: float, movable: Sequence[str]
) -> dict[str, Array]:
    """Where it and those in front of it end. Empty if one would jam, topple, drop or carry something along."""
    travels, ahead = {pushed: distance}, [pushed]
    while ahead:
        name = ahead.pop()
        is_steady = scene.is_flat(name) and scene.height(name) < 2 * _MAX_HEIGHT * scene.inner_radius(name)
        if name not in movable or not is_steady or scene.lying_on(name) or len(travels) > _MAX_PUSHED:
            return {}
        gaps = scene.cast(name, direction, pose=shifted(scene.pose(name), CONTACT / 2 * UP))
        for other in scene.select((gaps < travels[name] + CONTACT) & (gaps > -CONTACT), without=travels):
            travels[other] = max(travels[name] - max(gaps[scene.index[other]], 0.0), 0.0)
            ahead.append(other)
    moved = {name: shifted(scene.pose(name), travel * direction) for name, travel in travels.items()}
    after = scene.having(moved)
    supports = {name: scene.support(name) for name in moved}
    stay = (
        under and after.distances_to(under, after.xy(name)) < -after.radius(name) for name, under in supports.items()
    )
    return moved if all(stay) else {}


def _way(
    state: PlanState, arm: str, pushed: str, direction: Array, distance: float, moved: dict[str, Array]
) -> Way | None:
    scene, hand = state.scene, hands(state.cell)[arm]
    if hand.fingers is None:
        return None
    # The fingers push with their narrow side, so that the hand lies across the way.
    gap, touching = load_clearance(state.cell), -scene.reach(pushed, -direction) - hand.fingers.pad_width / 2
    centre = scene.centre(pushed)
    start = centre + (touching - gap - centre @ direction) * direction
    start[2] = max(centre[2], scene.bottom(pushed) + surface_clearance(state.cell) + hand.length + CONTACT / 4)
    rise = (scene.top(pushed) - start[2] + hand.length + _ABOVE) * UP
    room, beyond = HandRoom(scene, arm), HandRoom(scene, arm, ignoring=moved)
    # To pass a neighbour they may be off the middle, as long as one fingertip still lies across it.
    turns, aside = np.array([frame_from(side * direction, -UP) for side in (1, -1)]), np.cross(direction, UP)
    starts = (start + share * hand.fingers.thickness * aside for share in (0.0, 0.75, -0.75))
    for X_world_tcp in (X_world for xyz in starts for X_world in poses(turns, xyz)):
        if room.has(X_world_tcp, 0.0, rise) and beyond.has(X_world_tcp, 0.0, (gap + distance) * direction):
            X_world_tool = X_world_tcp @ hand.X_tcp_tool
            return partial(_push, arm=arm, start=X_world_tool, rise=rise, way=(gap + distance) * direction, moved=moved)
    return None


def _push(state: PlanState, *, arm: str, start: Array, rise: Array, way: Array, moved: dict[str, Array]) -> None:
    name = next(iter(moved))
    words, end = Words(f"push {name} aside", f"{name} is pushed aside"), shifted(start, way)
    told, back = Perform(words.sentence), -load_clearance(state.cell) * way / np.linalg.norm(way)
    state.do(arm, told, Move(shifted(start, rise)[None], width=0.0), name, words)
    state.do(arm, told, Follow(start[None]), name, words)
    state.do(
        arm, told, Follow(end[None], touches=dict.fromkeys(moved, "fingers"), speed=_SPEED), name, words, poses=moved
    )
    leaving = np.array([shifted(end, back), shifted(end, back + rise)])
    for X_world in leaving:
        state.do(arm, told, Follow(X_world[None], touches=dict.fromkeys(moved, "fingers")), name, words)
