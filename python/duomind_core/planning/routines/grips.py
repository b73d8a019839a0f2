"""Ways to hold an object from any side, and which two leave each other room."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.cell import Cell
from duomind_core.cell.robots.robot_model import sphere_gaps
from duomind_core.cell.scene_state import SceneState
from duomind_core.cell.solids import ObjectSpec
from duomind_core.errors import CellError
from duomind_core.planning.goal_checks import UP
from duomind_core.planning.grasps import (
    FINGERTIP,
    HALF_TURN,
    MAX_GRASP_WIDTH,
    declared_grasps,
    grasps,
    load_clearance,
    pinches,
)
from duomind_core.planning.gripper import FINGER_GAP, gripper_spheres, runs_into_itself

_DEPTHS = (0.025, 0.012)  # of the point between the fingertips, behind the face that the hand comes to [m]
_SHIFT = 0.03  # along a long object, which leaves room for a second hand [m]
_LEVEL = -0.45  # a hand whose axis points down by less than this cannot leave upward
_NEARLY_LEVEL = 0.2
_SPARE = 0.003  # what planning keeps beyond the margins, and more [m]


@dataclass(frozen=True, slots=True, eq=False)
class Grip:
    X_object_tcp: Array
    width: float

    @property
    def opened(self) -> float:
        return min(self.width + 2 * FINGER_GAP, fr3.MAX_WIDTH)

    def hands(self, X_world_object: Array) -> Array:
        """The two poses of the hand that give this grip."""
        return X_world_object @ np.array([self.X_object_tcp, self.X_object_tcp @ HALF_TURN])


def way_out(scene: SceneState, name: str, X_world_tcp: Array, *, shared: bool = False) -> Array:
    """Back along the hand's axis, until the fingertips clear the object and, if it is `shared`, the other hand."""
    back, spec = -X_world_tcp[:3, 2], scene.cell.spec
    clearance = spec.margins.fixtures + spec.tracking.at_rest + 2 * _SPARE
    if shared:
        clearance += spec.margins.arms + load_clearance(scene.cell, name)
    return back * (scene.reach(name, back) - float(X_world_tcp[:3, 3] @ back) + FINGERTIP + clearance)


def backs_off_along_itself(scene: SceneState, name: str, X_world_tcp: Array) -> bool:
    """Whether a hand that lets go leaves along its own axis. From a plain shape it goes straight up if it can."""
    return not scene.cell.solids[name].is_plain or bool(X_world_tcp[2, 2] > _LEVEL)


def rise_to_clear(scene: SceneState, name: str, X_world_tcp: Array) -> float:
    """How far the fingertips must rise from there to pass over the object."""
    spec, slant = scene.cell.spec, float(np.linalg.norm(X_world_tcp[:2, 2]))
    clearance = spec.margins.fixtures + spec.tracking.at_rest + _SPARE
    return scene.reach(name, UP) + FINGERTIP * (1 + slant / 2) + clearance - float(X_world_tcp[2, 3])


def taking_grips(scene: SceneState, name: str) -> Iterator[Grip]:
    """For the object where it lies, the plainest first."""
    if (item := scene.cell.spec.objects[name]).grasps:
        yield from all_grips(item)
        return
    for option in grasps(scene, name):
        yield from (
            Grip(X_object_tcp, option.width) for X_object_tcp in np.linalg.solve(scene.pose(name), option.X_world_tcp)
        )
    # With the hand level, as under a shelf.
    yield from (
        grip for grip in all_grips(item) if abs(scene.pose(name)[2, :3] @ grip.X_object_tcp[:3, 2]) < _NEARLY_LEVEL
    )


def pinching_grips(scene: SceneState, name: str) -> Iterator[Grip]:
    """For an object that none of the others can take. They serve only to move it somewhere roomier."""
    item = scene.cell.spec.objects[name]
    for option in pinches(scene, name) if item.is_plain and not item.grasps else ():
        yield from (Grip(X_tcp, option.span) for X_tcp in np.linalg.solve(scene.pose(name), option.X_world_tcp))


def all_grips(item: ObjectSpec) -> list[Grip]:
    """Those that the file declares, or else square ones from every side."""
    if item.grasps:
        return [Grip(X_object_tcp, width) for X_object_tcp, width in declared_grasps(item)]
    grips: dict[bytes, Grip] = {}
    axes, half = np.eye(3), item.half_extents
    for depth, shift, along, sign, across in product(_DEPTHS, (0, 1, -1), range(3), (-1, 1), range(3)):
        third = 3 - along - across
        if along == across or 2 * half[across] > MAX_GRASP_WIDTH:
            continue
        if shift and (half[third] < _SHIFT + fr3.PAD_REACH or not (item.box or third == 2)):
            continue
        y, z = axes[across], sign * axes[along]
        X_object_tcp = np.eye(4)
        X_object_tcp[:3, :3] = np.column_stack((np.cross(y, z), y, z))
        # On a round side the pads must meet its widest part.
        round_side = item.sphere or (item.cylinder and 2 not in (along, across))
        X_object_tcp[:3, 3] = shift * _SHIFT * axes[third] - (0 if round_side else z * max(half[along] - depth, 0))
        grips.setdefault(X_object_tcp.tobytes(), Grip(X_object_tcp, 2 * half[across]))
    return [
        grip for grip in grips.values() if not (item.parts and runs_into_itself(item, grip.X_object_tcp, grip.width))
    ]


def check_grasps(cell: Cell) -> None:
    """Raises CellError for a declared grasp that is too wide, or for which the object itself leaves no room."""
    for name, item in cell.spec.objects.items():
        for index, (X_object_tcp, width) in enumerate(declared_grasps(item)):
            key = f"objects.{name}.grasps.{index}"
            if width > MAX_GRASP_WIDTH:
                raise CellError(
                    key, f"it is {width * 1e3:.0f} mm across, and the fingers take {MAX_GRASP_WIDTH * 1e3:.0f} mm"
                )
            if body := runs_into_itself(item, X_object_tcp, width):
                raise CellError(key, f"{body} would run into another piece of {name}")


def leave_room(cell: Cell, one: Grip, other: Grip) -> bool:
    """Whether two hands can hold the object so, each also with its fingers open."""
    spec = cell.spec
    allowance = 2 * spec.tracking.at_rest + _SPARE
    (our_fingers, our_hand), (their_fingers, their_hand) = _spheres(one), _spheres(other)
    close = (our_fingers, their_fingers), (our_fingers, their_hand), (our_hand, their_fingers)
    return bool(sphere_gaps(our_hand, their_hand).min() > spec.margins.arms + allowance) and all(
        sphere_gaps(*pair).min() > spec.margins.fixtures + allowance for pair in close
    )


@lru_cache(maxsize=256)
def _spheres(grip: Grip) -> tuple[Array, Array]:
    return gripper_spheres(grip.X_object_tcp, grip.width)
