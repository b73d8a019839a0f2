"""Which arm can take an object where it is, and set it down somewhere else, and what is in its way."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.cell import MAX_DISTANCE, Cell
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.robots.link_hulls import frame_hulls
from duomind_core.cell.scene_state import UP, UPRIGHT, SceneState, once_per_cell
from duomind_core.cell.solids import Solid
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import grasps, set_down_poses, surface_clearance
from duomind_core.planning.gripper import EXCESS, FINGER_GAP, Hand, hands

# An arm that reaches a place must also be able to rise this far from it [m].
_LIFT = 0.05
# Something that rises this far above the fingertips, and is within this distance, may be in the way [m].
_FINGER_SPACE, _HAND_SPACE, _ARM_RISE = (-0.025, 0.09), (0.015, 0.22), 0.07
_FINGER_ROOM = 0.01  # beside the opening, within which a surface is under a fingertip [m]
_FLUSH = 0.0005  # m
_ARM_SPACE = 0.3  # beyond the longest arm's radius [m]
_AROUND = np.array([np.divide(way, np.linalg.norm(way)) for way in product((-1.0, 0.0, 1.0), repeat=3) if any(way)])
# Stands in for a fixture that is left out, far from any arm.
_ABSENT = Solid(sphere=0.001, xyz=(0.0, 0.0, 0.0)).shape.moved_to(np.eye(4) + 10 * MAX_DISTANCE * np.eye(4, k=3))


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
    cell, X_world_object, hand = scene.cell, scene.pose(name), hands(scene.cell)[arm]
    if not is_near(cell, arm, scene.centre(name)) or (hand.fingers and _is_too_thin(scene, hand.fingers, name)):
        return None
    obstacles = _obstacles(scene, arm, name, scene.centre(name), ignoring)
    reachable = partial(
        _first_reachable, cell, arm, obstacles=obstacles, level=cell.solids[name].lowest(X_world_object)
    )
    for option in grasps(scene, hand, name, askew=askew):
        poses = option.X_world_tcp
        while (index := reachable(poses, option.width, option.span + 2 * FINGER_GAP)) is not None:
            # Closing may bring a finger too near something else.
            if reachable(poses[index : index + 1], option.width, option.width) is not None:
                return TopGrasp(np.linalg.solve(X_world_object, poses[index]), option.span, option.rank)
            poses = poses[index + 1 :]
    return None


def _is_too_thin(scene: SceneState, fingers: Fingers, name: str) -> bool:
    return not scene.cell.spec.objects[name].grasps and fingers.too_thin(scene.height(name)) is not None


def usual_grasp(scene: SceneState, arm: str, name: str) -> TopGrasp | None:
    """The best grasp that the arm's gripper has for the object, wherever the arms are."""
    if (option := next(grasps(scene, hands(scene.cell)[arm], name), None)) is None:
        return None
    return TopGrasp(np.linalg.solve(scene.pose(name), option.X_world_tcp[0]), option.width, option.rank)


def find_placement(
    scene: SceneState, arm: str, name: str, grasp: TopGrasp, xyz_surface: Array, *, ignoring: Collection[str] = ()
) -> Array | None:
    """A pose in which the arm can set the object down on the surface point."""
    if not is_near(scene.cell, arm, xyz_surface):
        return None
    targets = set_down_poses(scene, name, grasp.pointing(scene, name), xyz_surface)
    obstacles = _obstacles(scene, arm, name, targets[0, :3] @ (*scene.cell.solids[name].centre, 1), ignoring)
    poses, opened = targets @ grasp.X_object_tcp, grasp.width + 2 * FINGER_GAP
    index = _first_reachable(scene.cell, arm, poses, grasp.width, opened, obstacles=obstacles, level=xyz_surface[2])
    return None if index is None else targets[index]


def can_pick(scene: SceneState, arm: str, name: str) -> bool:
    """Once other objects are out of the way."""
    return find_grasp(scene, arm, name, ignoring=scene.cell.spec.objects) is not None


def can_place(scene: SceneState, arm: str, name: str, xyz_surface: Array) -> bool:
    """Once other objects are out of the way."""
    grasp, objects = usual_grasp(scene, arm, name), scene.cell.spec.objects
    return grasp is not None and find_placement(scene, arm, name, grasp, xyz_surface, ignoring=objects) is not None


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
    longest = max(reach.radius for reach in reaches(scene.cell).values()) + _ARM_SPACE
    near = ~scene.is_object & (distances < longest)
    for rise, distance in (_FINGER_SPACE, _HAND_SPACE, (_ARM_RISE, longest)):
        near |= (rises > rise) & (distances < distance)
    return scene.select(near)


def obstacles_for(scene: SceneState, arm: str, ignoring: Collection[str]) -> list[_core.Shape]:
    """Every fixture and object but those, the floor, and the other arms' bases."""
    shapes = _shapes(scene, [name for name in scene.names if name not in ignoring])
    return shapes + [shape for other, base in _bases(scene.cell).items() if other != arm for shape in base]


def grazed(scene: SceneState, hand: Hand, X_world_tcp: Array, width: float, *, without: Collection[str]) -> list[str]:
    """The surfaces just under the gripper, within its margin, as when it holds a thin object. Skills may touch them."""
    x, y, z = X_world_tcp[:3] @ (0.0, 0.0, hand.reach(width), 1.0)
    tops, lowest = scene.tops_at((x, y)), z - EXCESS - surface_clearance(scene.cell) + _FLUSH
    near = (tops > lowest) & (tops < z + _FLUSH) & (scene.distances((x, y)) < width / 2 + _FINGER_ROOM)
    floor = scene.cell.floor
    return scene.select(near, without=without) + ([floor.name] if floor.guarded and floor.height > lowest else [])


def first_reachable(
    scene: SceneState, arm: str, X_world_tcp: Array, width: float, back: Array, *, ignoring: Collection[str]
) -> int | None:
    """The first of these poses, at any slant, to which the hand can come from `back` [m] further off.

    They share one position. If the hand points down and grazes a surface, it is tried where it just clears that.
    """
    cell = scene.cell
    if not may_reach(cell, arm, X_world_tcp, back).any():
        return None
    obstacles = obstacles_for(scene, arm, ignoring)
    hand = hands(cell)[arm]
    poses = X_world_tcp @ hand.X_tcp_tool
    if X_world_tcp[0, 2, 2] < -UPRIGHT and (under := grazed(scene, hand, X_world_tcp[0], width, without=ignoring)):
        tops = scene.tops_at(X_world_tcp[0, :2, 3])
        level = max(tops[scene.index[name]] if name in scene.index else cell.floor.height for name in under)
        poses[:, 2, 3] += _rise(cell, hand, X_world_tcp[0], width, level)
    return cell._first_reachable(arm, poses, width=hand.opening(width), lift=back.tolist(), obstacles=obstacles)


def _first_reachable(
    cell: Cell, arm: str, X_world_tcp: Array, held: float, width: float, *, obstacles: list[_core.Shape], level: float
) -> int | None:
    """A hand that holds a thin object may touch the surface at `level`, so it is tried where it just clears that."""
    if not may_reach(cell, arm, X_world_tcp, _LIFT * UP).any():
        return None
    hand = hands(cell)[arm]
    poses = X_world_tcp @ hand.X_tcp_tool
    if X_world_tcp[0, 2, 2] < -UPRIGHT:
        poses[:, 2, 3] += _rise(cell, hand, X_world_tcp[0], held, level)
    return cell._first_reachable(arm, poses, width=hand.opening(width), lift=(0, 0, _LIFT), obstacles=obstacles)


def _rise(cell: Cell, hand: Hand, X_world_tcp: Array, width: float, level: float) -> float:
    """What takes a hand that points down clear of a surface at that level."""
    return max(level + surface_clearance(cell) + hand.reach(width) + EXCESS - float(X_world_tcp[2, 3]), 0.0)


def may_reach(cell: Cell, arm: str, X_world_tcp: Array, lift: Array) -> NDArray[np.bool_]:
    """False for each pose that the outstretched arm falls short of. The solver takes long to find that out."""
    return reaches(cell)[arm].may_reach(X_world_tcp, lift)


def _obstacles(scene: SceneState, arm: str, name: str, xyz: Array, ignoring: Collection[str]) -> list[_core.Shape]:
    cell = scene.cell
    found = _shapes(scene, [other for other in neighbours(scene, xyz) if other != name and other not in ignoring])
    for other, base in _bases(cell).items():
        if other != arm and other not in ignoring:
            found += base
    return found


def _shapes(scene: SceneState, names: Sequence[str]) -> list[_core.Shape]:
    """Those solids and the floor. The core knows what a rail rides on by its index, so each fixture keeps its own."""
    cell = scene.cell
    shapes = {name: cell.shapes[name].moved_to(scene.pose(name)) for name in names}
    fixtures = [shapes.pop(name, _ABSENT) for name in cell.spec.fixtures]
    return [*fixtures, *cell.floor_shapes.values(), *shapes.values()]


@once_per_cell
def _bases(cell: Cell) -> dict[str, list[_core.Shape]]:
    """What cannot get out of the way: each arm's base, and a post as thick as the link that turns on it.

    They are grown so that a fixture's margin from them is an arm's margin.
    """
    growth = max(cell.spec.margins.arms + cell.spec.tracking.at_rest - cell.spec.margins.fixtures, 0.0)
    found = {}
    for arm, base in cell.bases.items():
        model, first = cell.builds[arm], cell.robots[arm].chain[0]
        if first.prismatic or model.mount:  # It rides on a rail, or shares its base.
            continue
        foot, turret = (frame_hulls(model.description, frame) for frame in (0, 1))
        solids = [_core.Solid.hull(hull[(_AROUND @ hull.T).argmax(1)] + growth * _AROUND, base) for hull in foot]
        if turret:
            points, X_world_post = np.vstack(turret), base @ first.X_parent_joint
            radius = (_AROUND[_AROUND[:, 2] == 0] @ points.T).max(1).mean() + growth
            X_world_post[:3, 3] += X_world_post[:3, 2] * (points[:, 2].min() + points[:, 2].max()) / 2
            solids.append(_core.Solid("cylinder", (radius, radius, np.ptp(points[:, 2]) / 2 + growth), X_world_post))
        found[arm] = list(map(_core.Shape, solids))
    return found


def is_near(cell: Cell, arm: str, xyz: Array, radius: float = 0.0) -> bool:
    """Whether the outstretched arm comes within `radius` of the point."""
    return reaches(cell)[arm].is_near(xyz, radius)
