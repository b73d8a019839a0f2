"""Where a cell's fixtures and objects are, and what rests on what."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell

# Two faces this near count as touching [m].
CONTACT = 0.004
# An axis is upright if its vertical part is larger than this.
UPRIGHT = 0.99
# A fixture that starts this far above the highest base is a ceiling, not a surface [m].
_OVERHEAD = 0.85

_Result = TypeVar("_Result")
Rows = slice | NDArray[np.intp]
_ALL = slice(None)
_HEADINGS = np.array([(np.cos(angle), np.sin(angle), 0.0) for angle in np.arange(16) * np.pi / 8])


def once_per_cell(compute: Callable[[Cell], _Result]) -> Callable[[Cell], _Result]:
    """Keeps the result for as long as the cell lives."""
    results: WeakKeyDictionary[Cell, _Result] = WeakKeyDictionary()

    @wraps(compute)
    def cached(cell: Cell) -> _Result:
        if cell not in results:
            results[cell] = compute(cell)
        return results[cell]

    return cached


@once_per_cell
class _Shapes:
    """What all scene states of a cell share."""

    def __init__(self, cell: Cell) -> None:
        solids = cell.solids.values()
        self.names = tuple(cell.solids)
        self.index = {name: index for index, name in enumerate(self.names)}
        self.is_object = np.arange(len(solids)) >= len(cell.spec.fixtures)
        self.half = np.array([solid.half_extents for solid in solids]).reshape(-1, 3)
        self.cylinder = np.array([solid.kind == "cylinder" for solid in solids], dtype=bool)
        self.sphere = np.array([solid.kind == "sphere" for solid in solids], dtype=bool)
        self.poses = np.array([solid.start_pose for solid in solids]).reshape(-1, 4, 4)
        self.depths = np.array([2 * solid.half_extents[2] - solid.wall if solid.wall else 0.0 for solid in solids])
        self.openings = np.array([min(solid.opening) for solid in solids])
        self.plain = np.array([solid.is_plain for solid in solids], dtype=bool)
        self.with_parts = {index: solid for index, solid in enumerate(solids) if solid.parts}
        self.jointed = {name for name, item in cell.spec.objects.items() if item.joint}
        self.ceiling = max(base[2, 3] for base in cell.bases.values()) + _OVERHEAD


class SceneState:
    """One pose for each fixture and object. Arrays follow `names`: the fixtures, then the objects."""

    def __init__(self, cell: Cell, poses: Array) -> None:
        self.cell = cell
        self.poses = poses
        self._shapes = shapes = _Shapes(cell)
        self.names, self.index, self.is_object, self.plain = shapes.names, shapes.index, shapes.is_object, shapes.plain
        # A radius is that of the smallest upright cylinder around a solid.
        self.tops, self.bottoms, self.radii = np.empty((3, len(poses)))
        self.flat = np.empty(len(poses), dtype=bool)  # whether its top is a level face
        self._outlines = np.empty((len(poses), 3))
        self._measure(_ALL)

    @classmethod
    def of_file(cls, cell: Cell) -> Self:
        return cls(cell, _Shapes(cell).poses.copy())

    @classmethod
    def of_objects(cls, cell: Cell, object_poses: Array) -> Self:
        return cls(cell, np.concatenate((_Shapes(cell).poses[: len(cell.spec.fixtures)], object_poses)))

    @classmethod
    def of_obstacles(cls, cell: Cell, obstacle_poses: Array) -> Self:
        """From the core's list, in which the objects come last."""
        return cls.of_objects(cell, obstacle_poses[len(obstacle_poses) - len(cell.objects) :])

    def copy(self) -> Self:
        return type(self)(self.cell, self.poses.copy())

    def _measure(self, rows: slice) -> None:
        up, centre = np.abs(self.poses[rows, 2, :3]), self.poses[rows, 2, 3]
        half, cylinder, sphere = self._shapes.half[rows], self._shapes.cylinder[rows], self._shapes.sphere[rows]
        round_height = half[:, 0] * np.hypot(up[:, 0], up[:, 1]) + half[:, 2] * up[:, 2]
        half_height = np.where(sphere, half[:, 0], np.where(cylinder, round_height, (up * half).sum(1)))
        self.tops[rows], self.bottoms[rows] = centre + half_height, centre - half_height
        upright = up > UPRIGHT
        upright[cylinder, :2] = False
        self.flat[rows] = upright.any(1) & ~sphere
        across = np.sqrt((half**2 * (1 - np.minimum(up, 1) ** 2)).sum(1))
        self.radii[rows] = np.where(sphere | (cylinder & upright[:, 2]), half[:, 0], across)
        self._outlines[rows] = np.where(upright, np.inf, half)
        for index, solid in self._shapes.with_parts.items():
            if index in range(len(self.poses))[rows]:
                R = self.poses[index, :3, :3]
                self.radii[index] = max(solid.reach(heading @ R) for heading in _HEADINGS)

    def move(self, name: str, X_world: Array) -> None:
        index = self.index[name]
        self.poses[index] = X_world
        self._measure(slice(index, index + 1))

    def settled(self) -> Self:
        """With each object that hovers let down onto what lies under it."""
        scene = self.copy()
        for name in self.select(self.is_object):
            if name not in self._shapes.jointed and (support := scene.support(name)):
                lowered = scene.pose(name).copy()
                lowered[2, 3] -= max(scene.bottom(name) - scene.level(support, name), 0.0)
                scene.move(name, lowered)
        return scene

    def pose(self, name: str) -> Array:
        pose: Array = self.poses[self.index[name]]
        return pose

    def xy(self, name: str) -> Array:
        return self.pose(name)[:2, 3]

    def top(self, name: str) -> float:
        return float(self.tops[self.index[name]])

    def top_at(self, name: str, xy: ArrayLike) -> float:
        """The height of a flat solid's top face over a point. It is less than `top` if the solid is tilted."""
        index = self.index[name]
        X_world, axis = self.poses[index], np.abs(self.poses[index, 2, :3]).argmax()
        normal = X_world[:3, axis] * np.sign(X_world[2, axis])
        aside = normal[:2] @ (xy - X_world[:2, 3])
        return float(X_world[2, 3] + (self._shapes.half[index, axis] - aside) / normal[2])

    def bottom(self, name: str) -> float:
        return float(self.bottoms[self.index[name]])

    def height(self, name: str) -> float:
        return self.top(name) - self.bottom(name)

    def radius(self, name: str) -> float:
        return float(self.radii[self.index[name]])

    def inner_radius(self, name: str) -> float:
        """Of the largest circle inside its outline."""
        index = self.index[name]
        return float(min(self._outlines[index].min(), self.radii[index]))

    def is_flat(self, name: str) -> bool:
        return bool(self.flat[self.index[name]])

    def distances(self, xy: ArrayLike, rows: Rows = _ALL) -> Array:
        """From a point, or rows of points, to each solid's outline as seen from above; negative inside it."""
        poses, radius, cylinder = self.poses[rows], self._shapes.half[rows, 0], self._shapes.cylinder[rows]
        offsets = np.asarray(xy)[..., None, :] - poses[:, :2, 3]
        dx, dy = offsets[..., 0], offsets[..., 1]
        local = [np.abs(dx * poses[:, 0, axis] + dy * poses[:, 1, axis]) for axis in range(3)]
        x, y, z = (along - half for along, half in zip(local, self._outlines[rows].T, strict=True))
        x, y = np.where(cylinder, np.hypot(local[0], local[1]) - radius, x), np.where(cylinder, -np.inf, y)
        outside = np.sqrt(np.maximum(x, 0) ** 2 + np.maximum(y, 0) ** 2 + np.maximum(z, 0) ** 2)
        outline = outside + np.minimum(np.maximum(np.maximum(x, y), z), 0)
        found: Array = np.where(self._shapes.sphere[rows], np.hypot(dx, dy) - radius, outline)
        return found

    def distances_to(self, name: str, xy: ArrayLike) -> Array:
        """As `distances`, to one solid."""
        index = self.index[name]
        return self.distances(xy, slice(index, index + 1))[..., 0]

    def select(self, chosen: ArrayLike, *, without: Collection[str] = ()) -> list[str]:
        """The names at which `chosen` is true, lowest top first."""
        indices = np.flatnonzero(chosen)
        names = (self.names[index] for index in indices[self.tops[indices].argsort(kind="stable")].tolist())
        return [name for name in names if name not in without]

    def column(self, xy: ArrayLike, *, without: Collection[str] = ()) -> list[str]:
        """All that lies at this point of the plane, lowest first."""
        low = self.is_object | (self.bottoms < self._shapes.ceiling)
        return self.select((self.distances(xy) <= 0) & low, without=without)

    def support(self, name: str) -> str | None:
        """What lies next under the object's centre, touching it or not."""
        levels = self._levels(name)
        below = (self.distances(self.xy(name)) <= 0) & (levels <= self.bottom(name) + CONTACT)
        below[self.index[name]] = False
        return self.names[max(np.flatnonzero(below)[::-1], key=levels.__getitem__)] if below.any() else None

    def floor_near(self, name: str, distance: float) -> list[str]:
        """The floor's name, for declaring contact, if it is guarded and the object comes this near to it."""
        floor = self.cell.floor
        return [floor.name] if floor.guarded and self.bottom(name) - floor.height < distance else []

    def is_down(self, name: str) -> bool:
        """Whether the object lies on the floor, or has fallen past where the file leaves that out."""
        lowest = self.cell.solids[name].lowest(self.pose(name))
        return lowest < self.cell.floor.height + CONTACT and not self.support(name)

    def level(self, support: str, name: str) -> float:
        """The height at which the object would rest on the support: its top or, if it fits inside, its floor."""
        return float(self._levels(name)[self.index[support]])

    def _levels(self, name: str) -> Array:
        shapes = self._shapes
        fits = (shapes.openings > self.inner_radius(name)) & (self.poses[:, 2, 2] > UPRIGHT)
        levels: Array = self.tops - shapes.depths * fits
        return levels

    def rests_on(self, name: str, support: str) -> bool:
        return abs(self.bottom(name) - self.level(support, name)) <= CONTACT and self.support(name) == support

    def reach(self, name: str, direction: Array) -> float:
        """How far along a unit direction of the world the solid and its parts reach."""
        X_world = self.pose(name)
        return float(X_world[:3, 3] @ direction) + self.cell.solids[name].reach(direction @ X_world[:3, :3])

    def point(self, name: str, point: str) -> Array:
        """The pose of one of its named points."""
        return self.pose(name) @ self.cell.solids[name].points[point].pose

    def closed_pose(self, name: str) -> Array:
        """Where a jointed object is when it is closed."""
        item = self.cell.spec.objects[name]
        if item.joint is None or (parent := item.joint.to) is None:
            return item.pose
        return self.pose(parent) @ np.linalg.solve(self.cell.solids[parent].pose, item.pose)

    def is_inside(self, name: str, container: str) -> bool:
        """Whether it is between the walls, and either stands on the floor or has its centre below the rim."""
        shape, X_world = self.cell.solids[container], self.pose(container)
        x, y, z, _ = np.linalg.solve(X_world, self.pose(name)[:, 3]).tolist()
        (room_x, room_y), rim = shape.opening, shape.half_extents[2]
        between = abs(x) < room_x and abs(y) < room_y if shape.box else np.hypot(x, y) < room_x
        lowest = -self.reach(name, -X_world[:3, 2]) - X_world[:3, 3] @ X_world[:3, 2]
        return bool(between and z > -rim and (z < rim or lowest < -rim + (shape.wall or 0) + CONTACT))

    def filling(self, name: str) -> list[str]:
        """The objects in a container."""
        others = self.cell.objects if self.cell.solids[name].wall else ()
        return [other for other in others if other != name and self.is_inside(other, name)]

    def contents(self, name: str) -> list[str]:
        """The objects that go where this one goes: in it, on it or joined to it."""
        objects = self.cell.spec.objects
        joined = [other for other, item in objects.items() if item.joint and item.joint.to == name]
        resting = [] if objects[name].joint else self.lying_on(name)
        return list(dict.fromkeys([*self.filling(name), *joined, *resting]))

    def lying_on(self, name: str) -> list[str]:
        """The objects anywhere above this one that would be disturbed if it were lifted, lowest first."""
        level = self.pose(name)[2, 3]
        leaning = ~self.flat & (self.poses[:, 2, 3] > level + CONTACT / 2)
        rows = np.flatnonzero(self.is_object & ((self.bottoms > level) | leaning))
        over = np.zeros(len(self.names), dtype=bool)
        over[rows] = self.distances(self.xy(name), rows) < self.inner_radius(name) - CONTACT
        over[rows] |= self.distances_to(name, self.poses[rows, :2, 3]) < 0
        return self.select(over, without=[name])
