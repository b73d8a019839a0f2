"""Samples ways to hold an object, and tests whether an arm has the reach and the room for one."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product, takewhile
from math import sin

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.grippers.fingers import declared_pinch
from duomind_core.cell.scene_state import UP, UPRIGHT, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import (
    ASKEW_RANK,
    HALF_TURN,
    SIDE_RANK,
    Grasps,
    about_y,
    grasps,
    level_axes,
    load_clearance,
    pinches,
)
from duomind_core.planning.gripper import EXCESS, FINGER_GAP, Hand, hands
from duomind_core.planning.hand_room import HandRoom
from duomind_core.planning.resting import shifted
from duomind_core.poses import relative

STEEP = 0.45  # the least downward part of the axis of a hand that comes from above
_NEARLY_LEVEL = 0.2
_SPARE = 0.003  # what planning keeps beyond the margins [m]
_LEANS = np.radians([45, -45, 60, -60]).tolist()
_LEAST_PAD = 0.006  # from the middle of a leaning pad to the object's end [m]


@dataclass(frozen=True, slots=True, eq=False)
class Grip:
    hand: Hand
    X_object_tcp: Array
    width: float  # at which the fingers meet the object
    span: float  # that the open fingers must pass; more than the width if they are askew
    rank: int = 0  # a higher one is for when the lower have no room

    @property
    def opened(self) -> float:
        return self.hand.opening(self.span + 2 * FINGER_GAP)

    @property
    def is_square(self) -> bool:
        """Whether the object stays as it is taken. Any other grip serves only to move it somewhere roomier."""
        return self.rank < ASKEW_RANK

    @property
    def toward_hand(self) -> Array:
        """In the object's frame."""
        return -self.X_object_tcp[:3, 2]

    def hands(self, X_world_object: Array) -> Array:
        """The two poses of the hand that give this grip, for one pose of the object or for each of many."""
        both = np.array([self.X_object_tcp, self.X_object_tcp @ HALF_TURN])
        return (X_world_object.reshape(-1, 1, 4, 4) @ both).reshape(-1, 4, 4)

    def is_like(self, X_object_tcp: Array) -> bool:
        offset = relative(self.X_object_tcp, X_object_tcp)
        return bool(np.abs(offset[:3, 3]).max() < 0.003 and min(abs(offset[1, 1]), offset[2, 2]) > UPRIGHT)


Grips = tuple[Grip, ...]  # that differ only in the hand's heading


def taking_grips(scene: SceneState, arm: str, name: str, *, askew: bool = False) -> Iterator[Grips]:
    """For the object as it lies, the plainest first."""
    hand, item, X_world_object = hands(scene.cell)[arm], scene.cell.spec.objects[name], scene.pose(name)
    if item.grasps and hand.fingers:
        yield from ((grip,) for grip in offered_grips(hand, name))
        return
    thin = hand.fingers and hand.fingers.too_thin(scene.height(name))
    options = [] if thin else grasps(scene, hand, name, askew=askew)
    yield from (_grips(hand, X_world_object, option) for option in options)
    for grip in () if thin else offered_grips(hand, name, SIDE_RANK):
        if abs(X_world_object[2, :3] @ grip.toward_hand) < _NEARLY_LEVEL:  # as under a shelf
            yield (grip,)
    for option in pinches(scene, hand, name) if askew and item.is_plain else ():
        yield _grips(hand, X_world_object, option)


def end_grips(scene: SceneState, arm: str, name: str) -> Iterator[Grips]:
    """From above, at either end of a long plain shape. They are for two hands, as it would twist out of one."""
    item, fingers = scene.cell.spec.objects[name], hands(scene.cell)[arm].fingers
    if not (fingers and item.is_plain) or item.grasps:
        return
    for grips in takewhile(lambda grips: not grips[0].rank, from_above(scene, arm, name)):
        along = grips[0].X_object_tcp[:3, 0]
        if (offset := item.reach(along) - fingers.pad_width) > fingers.pad_width:
            for shift in (offset * along, -offset * along):
                yield (replace(grips[0], X_object_tcp=shifted(grips[0].X_object_tcp, shift)),)


def offered_grips(hand: Hand, name: str, rank: int = 0) -> list[Grip]:
    """What the gripper offers from any side, where the object leaves the hand room."""
    offers = (grasp for grasp in hand.grasps(name) if hand.has_room(name, grasp))
    return [Grip(hand, grasp.X_object_tcp, grasp.width, grasp.width, rank) for grasp in offers]


def leaning_grips(cell: Cell, hand: Hand, name: str, up: Array) -> Iterator[Grip]:
    """From above, at one end and leaning out over it. Two of these pass an object on with the same side up."""
    item = cell.spec.objects[name]
    if not (hand.fingers and item.box and item.is_plain) or item.grasps:
        return
    for across, lean in product(np.eye(3)[np.abs(up) < 0.5], _LEANS):
        along, span = np.cross(across, -up), 2 * item.reach(across)
        X_object_pads = np.eye(4)
        X_object_pads[:3, :3] = np.column_stack((along, across, -up)) @ about_y(lean)
        end, top = item.reach(along), item.reach(up)
        X_object_pads[:3, 3] = -np.sign(sin(lean)) * along * min(end - _LEAST_PAD, hand.fingers.shift)
        X_object_pads[:3, 3] += up * max(top - hand.fingers.shallow_depth, 0.0)
        width = span - hand.fingers.gap
        X_object_tcp = hand.fingers.tcp_poses(X_object_pads, width)
        if hand.fingers.fits(span) and not hand.runs_into(name, X_object_tcp, width):
            yield Grip(hand, X_object_tcp, width, width, SIDE_RANK)


def _grips(hand: Hand, X_world_object: Array, option: Grasps) -> Grips:
    found: list[Grip] = []
    for X_object_tcp in np.linalg.solve(X_world_object, option.X_world_tcp):
        # A half turn of the hand gives the same grip.
        if not any(np.abs(other.X_object_tcp @ HALF_TURN - X_object_tcp).max() < 1e-6 for other in found):
            found.append(Grip(hand, X_object_tcp, option.width, option.span, option.rank))
    return tuple(found)


def ways_out(
    cell: Cell, hand: Hand, name: str, X_world_object: Array, X_world_tcp: Array, *, shared: bool = False
) -> list[Array]:
    """The straight ways on which the fingertips clear the object, best first. They lead in as well.

    Fingers slide up off a plain shape. Otherwise the hand backs off along its axis, and further from a `shared` one.
    """
    item, spec, back = cell.solids[name], cell.spec, -X_world_tcp[:3, 2]
    clearance = spec.margins.fixtures + spec.tracking.at_rest + _SPARE

    def way(direction: Array, length: float) -> Array:
        extent = item.reach(direction @ X_world_object[:3, :3]) + (X_world_object - X_world_tcp)[:3, 3] @ direction
        return direction * max(float(extent) + length, _SPARE)

    along = way(back, hand.length + clearance + _SPARE + shared * (spec.margins.arms + load_clearance(cell)))
    if shared or not (hand.fingers and item.is_plain):
        return [along]
    if back[2] < STEEP:
        return [along, way(UP, hand.fingers.pad_width + clearance)][: 1 + (abs(X_world_tcp[2, 1]) < _NEARLY_LEVEL)]
    face = level_axes(item, X_world_object[:3, :3])[:, 2]
    length = hand.length * (1 + float(np.linalg.norm(back[:2])) / 2) + clearance
    ways = [way(up, length) for up in ([face, UP] if face[2] < UPRIGHT else [UP])]
    return ways + [along] * bool(back @ face < UPRIGHT)


def first_with_room(
    room: HandRoom, name: str, grip: Grip, X_world_object: Array, *, shared: bool = False
) -> int | None:
    """The first of the object's poses at which the arm can hold it so, and come and go with its fingers open."""
    cell, poses = room.cell, X_world_object.reshape(-1, 4, 4)
    X_world_tcp, level = grip.hands(poses), cell.solids[name].lowest(poses[0])
    rows = np.flatnonzero(room.may_reach(X_world_tcp))
    # Closing may bring a finger too near something else.
    while len(rows) and (found := room.first(X_world_tcp[rows], grip.width, np.zeros(3), level)) is not None:
        index, rows = int(rows[found]), rows[found + 1 :]
        ways = ways_out(cell, grip.hand, name, poses[index // 2], X_world_tcp[index], shared=shared)
        if any(room.has(X_world_tcp[index], grip.opened, way, level) for way in ways):
            return index // 2
    return None


def takeable(scene: SceneState, arm: str, name: str, groups: Iterable[Grips]) -> Iterator[Grips]:
    """The groups with which the arm can take it, each from its first grip that has room."""
    if not reaches(scene.cell)[arm].is_near(scene.centre(name), scene.cell.solids[name].radius):
        return
    room = HandRoom(scene, arm, ignoring=[name])
    for grips in groups:
        for index, grip in enumerate(grips):
            if first_with_room(room, name, grip, scene.pose(name)) is not None:
                yield grips[index:]


def can_take(scene: SceneState, arm: str, name: str, *, askew: bool = False) -> bool:
    return any(takeable(scene, arm, name, taking_grips(scene, arm, name, askew=askew)))


def can_pick(scene: SceneState, arm: str, name: str) -> bool:
    """From above, once other objects are out of the way."""
    alone = without_objects(scene, but=[name])
    return any(takeable(alone, arm, name, from_above(alone, arm, name)))


def from_above(scene: SceneState, arm: str, name: str) -> Iterator[Grips]:
    hand = hands(scene.cell)[arm]
    return (_grips(hand, scene.pose(name), option) for option in grasps(scene, hand, name, askew=True))


def without_objects(scene: SceneState, *, but: Collection[str] = ()) -> SceneState:
    return scene.without(name for name in scene.cell.objects if name not in but)


def leave_room(cell: Cell, one: Grip, other: Grip) -> bool:
    """Whether two hands can hold the object so. Only their palms keep the margin between arms."""
    spec, X_other_one = cell.spec, relative(other.X_object_tcp, one.X_object_tcp)[None]
    allowance = 2 * (spec.tracking.at_rest + EXCESS) + _SPARE
    for our_part, ours in enumerate(one.hand.shapes(one.width)):
        for their_part, theirs in enumerate(other.hand.shapes(other.width)):
            least = allowance + (spec.margins.arms if our_part and their_part else spec.margins.fixtures)
            if ours and theirs and ours.proximities(X_other_one, theirs, least)[0][0] < least:
                return False
    return True


def check_grasps(cell: Cell) -> None:
    """Raises CellError for a declared grasp that no arm's fingers can make."""
    kinds = [hand for hand in dict.fromkeys(hands(cell).values()) if hand.fingers]
    for name, item in cell.spec.objects.items():
        for index, declared in enumerate(item.grasps if kinds else ()):
            if all(causes := [_why_impossible(hand, name, *declared_pinch(item, declared)) for hand in kinds]):
                raise CellError(f"objects.{name}.grasps.{index}", str(causes[0]))


def _why_impossible(hand: Hand, name: str, X_object_pads: Array, span: float) -> str | None:
    assert hand.fingers
    if not hand.fingers.fits(span):
        return f"it is {span * 1e3:.0f} mm across, and the fingers take {hand.fingers.max_span * 1e3:.0f} mm"
    width = span - hand.fingers.gap
    body = hand.runs_into(name, hand.fingers.tcp_poses(X_object_pads, width), width)
    return body and f"{body} would run into another piece of {name}"
