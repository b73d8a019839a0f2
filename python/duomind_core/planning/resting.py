"""How an object rests: on which side, at what height, and whether it stays there."""

from collections.abc import Collection, Iterable
from math import atan2

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.grippers.sides import centre_of_mass, resting_normals
from duomind_core.cell.scene_state import CONTACT, UP, UPRIGHT, SceneState
from duomind_core.cell.solids import Compound
from duomind_core.planning.grasps import about_z, frame_from, is_toppled, level_axes, poses

ALL_ROUND, SQUARE = np.radians(np.arange(0, 360, 30)), np.radians(np.arange(0, 360, 90))
_AXES = np.vstack((np.eye(3), -np.eye(3)))
_MESH_SIDES = 8
_HOLLOW = 0.1  # of its radius, by which an object may stand above a mesh under its centre, as in a bowl
_SUPPORT_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 41)] * 2), axis=-1).reshape(-1, 2)
COMPASS = about_z(np.arange(16) * np.pi / 8)[:, :2, 0]


def side_up(item: Compound, R_world_object: Array) -> Array:
    """The outward normal, in its own frame, of the side that is up once it has come to rest from that rotation."""
    return level_axes(item, R_world_object)[:, 2] @ R_world_object


def is_same_side(item: Compound, up: Array, other: Array) -> bool:
    """A ball has no sides, and a lying cylinder's are all one."""
    rolls = item.is_plain and (item.sphere or (item.cylinder and max(abs(up[2]), abs(other[2])) < 0.7))
    return bool(rolls or up @ other > UPRIGHT)


def sides_to_keep(scene: SceneState, name: str) -> list[Array]:
    """The side that is up now, unless it has fallen over: a can either way, and a compound as the file has it."""
    item = scene.cell.solids[name]
    as_filed = side_up(item, item.pose[:3, :3])
    if item.wall or item.parts:
        return [as_filed]
    return [as_filed, -as_filed] if is_toppled(scene, name) else [side_up(item, scene.pose(name)[:3, :3])]


def sides(item: Compound, toward_hand: Array) -> Array:
    """All that may be up while it rests. Of a round side, it is the line nearest to the hand."""
    if item.geometry:
        return -resting_normals(item.geometry)[:_MESH_SIDES]
    if item.parts:
        return side_up(item, item.pose[:3, :3])[None]
    if item.box:
        return _AXES
    across = toward_hand * (1, 1, bool(item.sphere))
    round_side = [across / length] if (length := np.linalg.norm(across)) > 0.1 else []
    return np.array([*_AXES[2::3], *round_side])


def turns_with(item: Compound, up: Array, yaws: Array) -> Array:
    """Rotations with that side up. A yaw is the heading of its x axis or, if that is upright, of the next."""
    own = np.eye(3)[2 if item.cylinder and abs(up[2]) < 0.7 else (int(np.abs(up).argmax()) + 1) % 3]
    turns: Array = about_z(yaws) @ frame_from(own - up * (own @ up), up).T
    return turns


def own_yaw(scene: SceneState, name: str) -> float:
    """The heading of a solid's most nearly level axis [rad]. Its edges and pockets likely run along that or across."""
    R_world = scene.pose(name)[:3, :3]
    x, y, _ = R_world[:, np.abs(R_world[2]).round(3).argmin()]
    return atan2(y, x)


def standing_poses(item: Compound, turns: Array, xyz_surface: Array) -> Array:
    """The object on a surface point, with its centre over it, at rotations that differ only in their heading."""
    return poses(turns, xyz_surface + item.reach(-turns[0, 2]) * UP - turns @ item.centre * (1.0, 1.0, 0.0))


def lowered(
    scene: SceneState, name: str, X_world: Array, lift: float, without: Collection[str] = ()
) -> tuple[Array, str | None]:
    """Lets the object down from `lift` above each pose. Gives those that sink furthest, and what they rest on.

    If something is in the way even up there, it gives no poses, and that.
    """
    item, raised = scene.cell.solids[name], shifted(X_world, lift * UP)
    near = np.linalg.norm(scene.centres[:, :2] - item.centre_at(X_world[0])[:2], axis=1) < scene.radii + item.radius
    if not (others := scene.select(near, without={name, *without})):
        return X_world[:0], None
    falls = np.array([scene.cast(name, -UP, others, pose=X_raised) for X_raised in raised])
    free = falls.min(1)
    best = int(free.argmax())
    raised[:, 2, 3] -= np.where(np.isfinite(free), free, 0.0)
    kept = (free > free[best] - CONTACT / 4) & (0 <= free[best] < np.inf)
    return raised[kept], others[falls[best].argmin()] if free[best] < np.inf else None


def sinks_to(item: Compound, X_world: Array, level: float) -> bool:
    """Its corners may catch on the rim of a pocket that its sides would fit."""
    return item.lowest(X_world) <= level + CONTACT + _HOLLOW * item.radius


def would_tip(scene: SceneState, names: Iterable[str]) -> str | None:
    """The first of these objects, or of those under them, whose weight and load lie outside what holds it up."""
    for name in names:
        below: str | None = name
        while below is not None and below in scene.cell.spec.objects and not scene.cell.spec.objects[below].joint:
            if not _is_balanced(scene, below):
                return below
            below = scene.support(below)
    return None


def _is_balanced(scene: SceneState, name: str) -> bool:
    objects, bottom, support = scene.cell.spec.objects, scene.bottom(name), scene.support(name)
    if scene.involves_mesh(name) or not scene.is_flat(name):
        return True  # Its outline says too little of where it touches.
    xy = scene.xy(name) + scene.radius(name) * _SUPPORT_GRID
    if support and scene.rests_on(name, support) and scene.distances_to(support, xy[[0, 40, -41, -1]]).max() < 0:
        return True
    xy = xy[scene.distances_to(name, xy) <= 0]
    near = np.linalg.norm(scene.centres[:, :2] - scene.xy(name), axis=1) < scene.radii + scene.radius(name)
    origins = np.column_stack((xy, np.full(len(xy), bottom + CONTACT)))
    feet = xy[scene.cast_rays(origins, -UP, scene.select(near, without=[name])).distances < 2 * CONTACT]
    load = [name, *(other for other in scene.lying_on(name) if _bears(scene, name, other))]
    centres = [scene.pose(each)[:2] @ (*centre_of_mass(objects[each]), 1) for each in load]
    centre = np.average(centres, 0, [objects[each].mass for each in load])
    # Feet are found on a grid, so a narrow one may lie a step further out.
    return bool(len(feet)) and bool(((feet - centre) @ COMPASS.T).max(0).min() > -scene.radius(name) / 40)


def _bears(scene: SceneState, name: str, other: str | None) -> bool:
    """Whether the other's centre of mass rests on it, directly or not."""
    while other in scene.cell.spec.objects and other != name and (support := scene.support(other)):
        other = support if scene.rests_on(other, support) else None
    return other == name


def first_met(scene: SceneState, name: str, path: Array, others: Iterable[str], *, gap: float) -> str | None:
    """The first of the others that comes within `gap` [m] of the object at any of these poses."""
    met = (other for other in others if (scene.distance(name, other, path, within=gap).distance < gap).any())
    return next(met, None)


def shifted(X_world: Array, by: Array) -> Array:
    """One pose or many."""
    moved = X_world.copy()
    moved[..., :3, 3] += by
    return moved
