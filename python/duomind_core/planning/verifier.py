"""Refuses an instruction that cannot or may not run, and says why."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np

from duomind_core.cell.grippers.choice import NoGripper
from duomind_core.cell.scene_state import UP, SceneState
from duomind_core.cell.values import unknown
from duomind_core.errors import MotionError, StepRefusedError
from duomind_core.planning.causes import beside
from duomind_core.planning.grasps import why_too_heavy, why_ungraspable
from duomind_core.planning.grips import can_pick, first_with_room, from_above, without_objects
from duomind_core.planning.hand_room import HandRoom
from duomind_core.planning.instructions import (
    Act,
    Carry,
    Grasp,
    Instruction,
    MoveTo,
    Open,
    Pick,
    Place,
    PlaceRelative,
    Relation,
    TakeHold,
    Trace,
)
from duomind_core.planning.resting import ALL_ROUND, side_up, standing_poses, turns_with
from duomind_core.planning.surfaces import destination


@dataclass(frozen=True, slots=True)
class Intentions:
    """What will be so once the instructions already accepted have run."""

    holding: Mapping[str, str | None]
    moving: Collection[str]  # objects whose present pose will not last, so that reach cannot be judged from it yet
    grasping: Collection[str] = ()  # arms that will have closed their fingers on whatever is there


def verify(
    scene: SceneState, intentions: Intentions, arm: str, instruction: Instruction, *, rehearsed: bool = False
) -> None:
    """Raises StepRefusedError with the reason. Reach and room are not judged again for what a plan has `rehearsed`."""
    if reason := _objection(scene, intentions, arm, instruction, rehearsed):
        raise StepRefusedError(f"{arm} cannot {instruction}: {reason}")


def _objection(
    scene: SceneState, intentions: Intentions, arm: str, instruction: Instruction, rehearsed: bool
) -> str | None:
    held = intentions.holding[arm]
    sharer = next((other for other, name in intentions.holding.items() if held and name == held and other != arm), None)
    match instruction:
        case Pick() | TakeHold() | Grasp() if isinstance(scene.cell.grippers[arm], NoGripper):
            return NoGripper.REASON
        case Carry(name):
            return None if held == name and sharer else "that takes two arms that hold it"
        case _ if sharer and not isinstance(instruction, Open):
            return f"it shares {held} with {sharer}, and can only carry it with that arm or let go"
        case Pick() | Grasp() | TakeHold() if held is not None:
            return f"it already holds {held}"
        case TakeHold(name, at):
            if name not in scene.cell.objects:
                return unknown("object", str(name), scene.cell.objects)
            if list(intentions.holding.values()).count(name) > 1:
                return "two arms hold it already"
            solid = scene.cell.solids[name]
            if (np.abs(at - solid.centre) > solid.half_extents).any():
                return f"the point {at} lies outside it"
        case Place(onto=str(anchor)) | PlaceRelative(anchor) if anchor not in scene.index:
            return unknown("fixture or object", str(anchor), scene.names)
        case Place() | PlaceRelative() if arm in intentions.grasping:
            return None  # What it will have in hand is not known yet, so only planning can tell.
        case Pick(name):
            return _pick_objection(scene, intentions, arm, name, rehearsed)
        case Place() | PlaceRelative() if held is None:
            return "it holds nothing"
        case PlaceRelative(relation=relation) if relation not in get_args(Relation):
            return unknown("relation", str(relation), get_args(Relation))
        case Place() if rehearsed:
            return None
        case Place(onto=str(anchor)) | PlaceRelative(anchor) if holder := _holder(intentions, anchor):
            return f"{anchor} is held by {holder}"
        case Place(onto=str(anchor)) | PlaceRelative(anchor) if anchor in intentions.moving:
            return None
        case Place() | PlaceRelative() if held is not None:
            return _place_objection(scene, intentions, arm, held, instruction)
        case Act(touch=touch) | MoveTo(touch=touch) | Trace(touch=touch) if set(touch) - scene.index.keys():
            return unknown(
                "fixture or object", str(next(name for name in touch if name not in scene.index)), scene.names
            )
        case MoveTo(X_world, position_only=position_only):
            X_base_tool = np.linalg.solve(scene.cell.bases[arm], X_world)
            robot = scene.cell.robots[arm]
            if not robot.ik(X_base_tool[:3, 3] if position_only else X_base_tool).solved:
                if len(robot.joints) < 6 and robot.ik(X_base_tool[:3, 3]).solved:
                    return f"its {len(robot.joints)} joints reach the point, but not with that rotation; give 3 numbers"
                return f"the {'point' if position_only else 'pose'} is unreachable"
    return None


def _holder(intentions: Intentions, name: str) -> str | None:
    return next((arm for arm, held in intentions.holding.items() if held == name), None)


def _pick_objection(scene: SceneState, intentions: Intentions, arm: str, name: str, rehearsed: bool) -> str | None:
    if name not in scene.cell.objects:
        return unknown("object", str(name), scene.cell.objects)
    if holder := _holder(intentions, name):
        return f"it is held by {holder}"
    if name in intentions.moving:
        return None
    if above := [other for other in scene.lying_on(name) if other not in intentions.moving]:
        return f"out of order: {above[-1]} lies on it"
    if rehearsed:
        return None
    if reason := why_ungraspable(scene, name, arm) or why_too_heavy(scene, arm, name):
        return reason
    return None if can_pick(scene, arm, name) else "it is unreachable"


def _place_objection(
    scene: SceneState, intentions: Intentions, arm: str, held: str, place: Place | PlaceRelative
) -> str | None:
    try:
        xy, support = destination(scene, arm, held, place, intentions.moving)
    except MotionError as error:
        return str(error)
    if why_ungraspable(scene, held, arm) or not (grips := next(from_above(scene, arm, held), None)):
        return None  # It was taken by hand, so only planning can tell.
    item, bare = scene.solids[held], without_objects(scene)
    turns = turns_with(item, side_up(item, scene.pose(held)[:3, :3]), ALL_ROUND)
    point = np.array([*xy, scene.level_at(support, held, xy)])

    def can_place(among: SceneState, rise: float = 0.0) -> bool:
        return (
            first_with_room(HandRoom(among, arm), held, grips[0], standing_poses(item, turns, point + rise * UP))
            is not None
        )

    # Objects that are on their way may yet raise the surface there.
    rises = np.linspace(0, sum(scene.height(name) for name in intentions.moving if name != held), 4)
    if any(can_place(bare, rise) for rise in np.unique(rises)):
        return None
    words = beside(bare, can_place, point, [support])
    reason = f"no room on {support} there, {words}" if words else f"the point is unreachable on {support}"
    lower = (name for name in scene.column(xy, without=intentions.moving) if name in scene.cell.spec.fixtures)
    under = [name for name in lower if scene.top(name) + scene.height(held) < scene.bottom_at(support, xy)]
    if under and isinstance(place, Place) and place.onto is None and support in scene.cell.spec.fixtures:
        reason += f"; to set it under {support}, give onto={under[-1]!r}"
    return reason
