"""Which arm can take an object where it is, and set it down somewhere else, and what is in its way."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from math import dist
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.cell import Cell
from duomind_core.cell.robots.fr3_shapes import spheres
from duomind_core.cell.scene_state import SceneState, once_per_cell
from duomind_core.planning.grasps import grasps, set_down_poses
from duomind_core.planning.gripper import FINGER_GAP

# An arm that reaches a place must also be able to rise this far from it [m].
_LIFT = 0.05
_ORIGINS = [joint.X_parent_joint[:, 3] for joint in fr3.JOINTS]
# From the shoulder to the wrist when outstretched, from there across to the hand's axis, and along that to the tips.
_ARM_LENGTH = np.linalg.norm((_ORIGINS[2] + _ORIGINS[3])[:3]) + np.linalg.norm(_ORIGINS[4][:3])
_WRIST_OFFSET = _ORIGINS[6][0]
_HAND_LENGTH = (fr3.X_LINK7_HAND @ fr3.X_HAND_TCP)[2, 3]
# Something that rises this far above the fingertips, and is within this distance, may be in the way [m].
_FINGER_SPACE, _HAND_SPACE, _ARM_SPACE = (-0.025, 0.09), (0.015, 0.22), (0.07, 1.1)
# The part of another arm that cannot get out of the way: its base, and a post up to its shoulder.
_POST_RADIUS, _POST_HEIGHT, _NEAR_BASE = 0.075, 0.39, 0.4


@dataclass(frozen=True, slots=True)
class TopGrasp:
    X_object_tcp: Array
    width: float
    rank: int

    def pointing(self, scene: SceneState, name: str) -> Array:
        """The hand's rotation in the world."""
        return scene.pose(name)[:3, :3] @ self.X_object_tcp[:3, :3]


def find_grasp(
    scene: SceneState, arm: str, name: str, *, ignoring: Collection[str] = (), askew: bool = True
) -> TopGrasp | None:
    """The best grasp for which the arm has reach and room, were the named solids and arms not there."""
    X_world_object = scene.pose(name)
    if not is_near(scene.cell, arm, X_world_object[:3, 3]):
        return None
    obstacles = _obstacles(scene, arm, name, X_world_object[:3, 3], ignoring)
    for option in grasps(scene, name, askew=askew):
        poses = option.X_world_tcp
        while (index := _first_reachable(scene.cell, arm, poses, option.span + 2 * FINGER_GAP, obstacles)) is not None:
            # Closing may bring a finger too near something else.
            if _first_reachable(scene.cell, arm, poses[index : index + 1], option.width, obstacles) is not None:
                return TopGrasp(np.linalg.solve(X_world_object, poses[index]), option.span, option.rank)
            poses = poses[index + 1 :]
    return None


def usual_grasp(scene: SceneState, name: str) -> TopGrasp:
    """The best grasp of an object that fits the fingers, wherever the arms are."""
    option = next(grasps(scene, name))
    return TopGrasp(np.linalg.solve(scene.pose(name), option.X_world_tcp[0]), option.width, option.rank)


def find_placement(
    scene: SceneState, arm: str, name: str, grasp: TopGrasp, xyz_surface: Array, *, ignoring: Collection[str] = ()
) -> Array | None:
    """A pose in which the arm can set the object down on the surface point."""
    if not is_near(scene.cell, arm, xyz_surface):
        return None
    targets = set_down_poses(scene, name, grasp.pointing(scene, name), xyz_surface)
    obstacles = _obstacles(scene, arm, name, targets[0, :3, 3], ignoring)
    index = _first_reachable(scene.cell, arm, targets @ grasp.X_object_tcp, grasp.width + 2 * FINGER_GAP, obstacles)
    return None if index is None else targets[index]


def can_pick(scene: SceneState, arm: str, name: str) -> bool:
    """Once other objects are out of the way."""
    return find_grasp(scene, arm, name, ignoring=scene.cell.spec.objects) is not None


def can_place(scene: SceneState, arm: str, name: str, xyz_surface: Array) -> bool:
    """Once other objects are out of the way."""
    grasp = usual_grasp(scene, name)
    return find_placement(scene, arm, name, grasp, xyz_surface, ignoring=scene.cell.spec.objects) is not None


def in_the_way(attempt: Callable[..., object], suspects: Sequence[str]) -> list[str] | None:
    """Suspects that must go for the attempt to succeed, sparing the earlier ones. None if all of them is not enough.

    The attempt is called with `ignoring=`, and returns None if it fails.
    """
    gone = set(suspects)
    if attempt(ignoring=gone) is None:
        return None
    for suspect in suspects:
        if attempt(ignoring=gone - {suspect}) is not None:
            gone.remove(suspect)
    return [suspect for suspect in suspects if suspect in gone]


def neighbours(scene: SceneState, xyz: Array) -> list[str]:
    """The fixtures and objects that an arm might meet with its fingertips at this point, lowest first."""
    rises, distances = scene.tops - xyz[2], scene.distances(xyz[:2])
    near = ~scene.is_object & (distances < _ARM_SPACE[1])
    for rise, distance in (_FINGER_SPACE, _HAND_SPACE, _ARM_SPACE):
        near |= (rises > rise) & (distances < distance)
    return scene.select(near)


def obstacles_for(scene: SceneState, arm: str, ignoring: Collection[str]) -> list[_core.Shape]:
    """Every fixture and object but those, the floor, and the other arms' bases."""
    shapes = [scene.cell.shapes[name].moved_to(scene.pose(name)) for name in scene.names if name not in ignoring]
    shapes += scene.cell.floor_shapes.values()
    return shapes + [shape for other, (whole, _) in _bases(scene.cell).items() if other != arm for shape in whole]


def first_reachable(
    scene: SceneState, arm: str, X_world_tcp: Array, width: float, back: Array, *, ignoring: Collection[str]
) -> int | None:
    """The first of these poses, at any slant, to which the hand can come from `back` [m] further off."""
    cell = scene.cell
    if not may_reach(cell, arm, X_world_tcp, back).any():
        return None
    obstacles = obstacles_for(scene, arm, ignoring)
    opening, poses = min(width, fr3.MAX_WIDTH), X_world_tcp @ cell.tools[arm]
    return cell._first_reachable(arm, poses, width=opening, lift=back.tolist(), obstacles=obstacles)


def _first_reachable(
    cell: Cell, arm: str, X_world_tcp: Array, width: float, obstacles: list[_core.Shape]
) -> int | None:
    if not may_reach(cell, arm, X_world_tcp, np.array([0, 0, _LIFT])).any():
        return None
    opening = min(width, fr3.MAX_WIDTH)
    return cell._first_reachable(
        arm, X_world_tcp @ cell.tools[arm], width=opening, lift=(0, 0, _LIFT), obstacles=obstacles
    )


def may_reach(cell: Cell, arm: str, X_world_tcp: Array, lift: Array) -> NDArray[np.bool_]:
    """False for each pose that the outstretched arm falls short of. The solver takes long to find that out."""
    axes = X_world_tcp[:, :3, 2]
    offsets = X_world_tcp[:, :3, 3] - _HAND_LENGTH * axes - _shoulder(cell, arm)
    offsets = np.stack((offsets, offsets + lift))
    along = (offsets * axes).sum(-1)
    across = np.sqrt(np.maximum((offsets**2).sum(-1) - along**2, 0))
    return np.asarray(np.hypot(along, across - _WRIST_OFFSET).max(0) < _ARM_LENGTH)


def _obstacles(scene: SceneState, arm: str, name: str, xyz: Array, ignoring: Collection[str]) -> list[_core.Shape]:
    cell = scene.cell
    found = [
        cell.shapes[other].moved_to(scene.pose(other))
        for other in neighbours(scene, xyz)
        if other != name and other not in ignoring
    ]
    found += cell.floor_shapes.values()
    for other, (whole, parts) in _bases(cell).items():
        if other != arm and other not in ignoring:
            found += parts if dist(cell.bases[other][:3, 3], xyz) < _NEAR_BASE else whole
    return found


@once_per_cell
def _bases(cell: Cell) -> dict[str, tuple[list[_core.Shape], list[_core.Shape]]]:
    """For each arm, roughly and closely. They are grown so that a fixture's margin from them is an arm's margin."""
    growth = max(cell.spec.margins.arms + cell.spec.tracking.at_rest - cell.spec.margins.fixtures, 0.0)
    foot = spheres("link0", np.eye(4))
    low, high = (foot[:, :3] - foot[:, 3:]).min(0), (foot[:, :3] + foot[:, 3:]).max(0)

    def solid(kind: Literal["box", "cylinder", "sphere"], half: ArrayLike, base: Array, xyz: ArrayLike) -> _core.Shape:
        X_world = base.copy()
        X_world[:3, 3] += base[:3, :3] @ np.asarray(xyz)
        return _core.Shape(_core.Solid(kind, (np.asarray(half) + growth).tolist(), X_world))

    found = {}
    for arm, base in cell.bases.items():
        post = solid("cylinder", (_POST_RADIUS, _POST_RADIUS, _POST_HEIGHT / 2), base, (0, 0, _POST_HEIGHT / 2))
        parts = [solid("sphere", row[[3, 3, 3]], base, row[:3]) for row in foot]
        found[arm] = [post, solid("box", (high - low) / 2, base, (low + high) / 2)], [post, *parts]
    return found


def is_near(cell: Cell, arm: str, xyz: Array, radius: float = 0.0) -> bool:
    """Whether the outstretched arm comes within `radius` of the point."""
    return bool(
        np.linalg.norm(_shoulder(cell, arm) - xyz) - radius < _ARM_LENGTH + np.hypot(_HAND_LENGTH, _WRIST_OFFSET)
    )


def _shoulder(cell: Cell, arm: str) -> Array:
    return cell.bases[arm][:3] @ _ORIGINS[0]
