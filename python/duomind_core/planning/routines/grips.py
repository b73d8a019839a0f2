"""Ways to hold an object from any side, and which two leave each other room."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.grippers.fingers import declared_pinch
from duomind_core.cell.scene_state import UP, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.grasps import HALF_TURN, grasps, load_clearance, pinches
from duomind_core.planning.gripper import EXCESS, FINGER_GAP, Hand, hands
from duomind_core.poses import relative

_LEVEL = -0.45  # a hand whose axis points down by less than this cannot leave upward
_NEARLY_LEVEL = 0.2
_SPARE = 0.003  # what planning keeps beyond the margins, and more [m]


@dataclass(frozen=True, slots=True, eq=False)
class Grip:
    hand: Hand
    X_object_tcp: Array
    width: float

    @property
    def opened(self) -> float:
        return self.hand.opening(self.width + 2 * FINGER_GAP)

    def hands(self, X_world_object: Array) -> Array:
        """The two poses of the hand that give this grip."""
        return X_world_object @ np.array([self.X_object_tcp, self.X_object_tcp @ HALF_TURN])


def way_out(scene: SceneState, hand: Hand, name: str, X_world_tcp: Array, *, shared: bool = False) -> Array:
    """Back along the hand's axis, until the fingertips clear the object and, if it is `shared`, the other hand."""
    back, spec = -X_world_tcp[:3, 2], scene.cell.spec
    clearance = spec.margins.fixtures + spec.tracking.at_rest + 2 * _SPARE
    if shared:
        clearance += spec.margins.arms + load_clearance(scene.cell)
    return back * (scene.reach(name, back) - float(X_world_tcp[:3, 3] @ back) + hand.length + clearance)


def backs_off_along_itself(scene: SceneState, name: str, X_world_tcp: Array) -> bool:
    """Whether a hand that lets go leaves along its own axis. From a plain shape it goes straight up if it can."""
    return not scene.cell.solids[name].is_plain or bool(X_world_tcp[2, 2] > _LEVEL)


def rise_to_clear(scene: SceneState, hand: Hand, name: str, X_world_tcp: Array) -> float:
    """How far the fingertips must rise from there to pass over the object."""
    spec, slant = scene.cell.spec, float(np.linalg.norm(X_world_tcp[:2, 2]))
    clearance = spec.margins.fixtures + spec.tracking.at_rest + _SPARE
    return scene.reach(name, UP) + hand.length * (1 + slant / 2) + clearance - float(X_world_tcp[2, 3])


def taking_grips(scene: SceneState, arm: str, name: str) -> Iterator[Grip]:
    """For the object where it lies, the plainest first."""
    hand, X_world_object = hands(scene.cell)[arm], scene.pose(name)
    if scene.cell.spec.objects[name].grasps:
        yield from all_grips(hand, name)
        return
    for option in grasps(scene, hand, name):
        yield from (Grip(hand, X_tcp, option.width) for X_tcp in np.linalg.solve(X_world_object, option.X_world_tcp))
    # With the hand level, as under a shelf.
    yield from (
        grip for grip in all_grips(hand, name) if abs(X_world_object[2] @ grip.X_object_tcp[:, 2]) < _NEARLY_LEVEL
    )


def pinching_grips(scene: SceneState, arm: str, name: str) -> Iterator[Grip]:
    """For an object that none of the others can take. They serve only to move it somewhere roomier."""
    item, hand = scene.cell.spec.objects[name], hands(scene.cell)[arm]
    for option in pinches(scene, hand, name) if item.is_plain and not item.grasps else ():
        yield from (Grip(hand, X_tcp, option.span) for X_tcp in np.linalg.solve(scene.pose(name), option.X_world_tcp))


def all_grips(hand: Hand, name: str) -> list[Grip]:
    """What the gripper offers from any side, where the object leaves the hand room."""
    return [Grip(hand, grasp.X_object_tcp, grasp.width) for grasp in hand.grasps(name) if hand.has_room(name, grasp)]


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
