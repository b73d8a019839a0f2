"""Where a cell's fixtures and objects are, and what rests on what."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_query import SceneQuery

# Two faces this near count as touching [m].
CONTACT = 0.004
# An axis is upright if its vertical part is larger than this.
UPRIGHT = 0.99
UP = np.array([0.0, 0.0, 1.0])
_FLUSH = 1e-5  # two fixtures whose tops are this near make one surface [m]
_AWAY = 100 * np.eye(4, k=3)  # added to a pose, it shifts that along x [m]

_Result = TypeVar("_Result")


def once_per_cell(compute: Callable[[Cell], _Result]) -> Callable[[Cell], _Result]:
    """Keeps the result for as long as the cell lives. It is kept on the cell, so it may refer to that."""

    @wraps(compute)
    def cached(cell: Cell) -> _Result:
        if compute not in cell._derived:
            cell._derived[compute] = compute(cell)
        result: _Result = cell._derived[compute]
        return result

    return cached


@once_per_cell
class _Constants:
    """What all scene states of a cell share."""

    def __init__(self, cell: Cell) -> None:
        solids = cell.solids.values()
        self.start = cell.query()
        self.is_object = np.arange(len(solids)) >= len(cell.spec.fixtures)
        self.is_mesh = np.array([solid.kind == "mesh" for solid in solids], dtype=bool)
        self.depths = np.array([2 * solid.half_extents[2] - solid.wall if solid.wall else 0.0 for solid in solids])
        self.openings = np.array([min(solid.opening) for solid in solids])
        self.plain = np.array([solid.is_plain for solid in solids], dtype=bool)
        self.flats = np.zeros((len(solids), max((len(solid.flats) for solid in solids), default=0), 3))
        for normals, solid in zip(self.flats, solids, strict=True):
            normals[: len(solid.flats)] = solid.flats
        self.jointed = {name for name, item in cell.spec.objects.items() if item.joint}


class SceneState(SceneQuery):
    """A cell's fixtures and objects under gravity: their heights, their outlines from above, and what rests on what.

    Arrays follow `names`: the fixtures, then the objects. Centres, heights and outlines are those of a solid's main
    shape, without its parts. A centre is the middle of its bounding box, wherever a mesh has its origin.
    """

    def __init__(self, cell: Cell, poses: Array) -> None:
        """`poses` are those of the last solids. The others are where they start."""
        self.cell = cell
        self._constants = constants = _Constants(cell)
        vars(self).update(vars(constants.start.copy()))
        self.is_object, self.is_mesh, self.plain = constants.is_object, constants.is_mesh, constants.plain
        self.depths = constants.depths  # of each container's floor under its rim; 0 for any other solid
        self._move(len(self.names) - len(poses), poses)

    @classmethod
    def of_file(cls, cell: Cell) -> Self:
        return cls(cell, np.empty((0, 4, 4)))

    @classmethod
    def of_objects(cls, cell: Cell, object_poses: Array) -> Self:
        return cls(cell, object_poses)

    @classmethod
    def of_obstacles(cls, cell: Cell, obstacle_poses: Array) -> Self:
        """From the core's list, in which the objects come last."""
        return cls(cell, obstacle_poses[len(obstacle_poses) - len(cell.objects) :])

    def _move(self, first: int, poses: Array) -> None:
        super()._move(first, poses)
        extents = self._shapes.extents()
        self.centres = extents[:, :3]
        # A radius is that of the smallest upright cylinder about the centre that holds a solid and its parts.
        self.tops, self.bottoms, self.radii, self._widths = extents[:, 3:].T
        # Whether it has a level face for things to stand on.
        self.flat = np.asarray((self._constants.flats @ self.poses[:, 2, :3, None] > UPRIGHT).any((1, 2)))

    def settled(self, *names: str) -> Self:
        """With each object that hovers, or each of these, let down onto what lies under it."""
        scene = self.copy()
        for name in names or self.select(self.is_object):
            if name not in self._constants.jointed and (support := scene.support(name)):
                lowered, fall = scene.pose(name).copy(), scene.bottom(name) - scene.level(support, name)
                if fall > CONTACT:  # A plank that bridges two things stays on them.
                    met = scene.cast(name, -UP).min()
                    fall = met if met < fall - _FLUSH else fall
                lowered[2, 3] -= max(fall, 0.0)
                scene.move(name, lowered)
        return scene

    def having(self, poses: Mapping[str, Array]) -> Self:
        """A copy with these objects at these poses."""
        scene = self.copy()
        for name, X_world in poses.items():
            scene.move(name, X_world)
        return scene

    def without(self, names: Iterable[str]) -> Self:
        """A copy in which these solids are out of everything's reach."""
        return self.having({name: self.pose(name) + _AWAY * (1 + self.index[name]) for name in names})

    def centre(self, name: str) -> Array:
        centre: Array = self.centres[self.index[name]]
        return centre

    def xy(self, name: str) -> Array:
        return self.centres[self.index[name], :2]

    def top(self, name: str) -> float:
        return float(self.tops[self.index[name]])

    def top_at(self, name: str, xy: ArrayLike) -> float:
        """The height of its top over a point. It is less than `top` in a mesh's pocket, and on a tilted flat solid."""
        if self.is_mesh[index := self.index[name]]:
            return float(self.surface(name, xy)[0][0])
        X_world, axis = self.poses[index], np.abs(self.poses[index, 2, :3]).argmax()
        normal = X_world[:3, axis] * np.sign(X_world[2, axis])
        aside = normal[:2] @ (xy - X_world[:2, 3])
        return float(X_world[2, 3] + (self.solids[name].half_extents[axis] - aside) / normal[2])

    def surface(self, name: str, xy: ArrayLike) -> tuple[Array, Array]:
        """The heights and normals of the solid as seen from above, at rows of points. Beside it, the height is -inf."""
        points, above = np.reshape(xy, (-1, 2)), self.reach(name, UP) + CONTACT
        distances, normals, _ = self.cast_rays(np.column_stack((points, np.full(len(points), above))), -UP, [name])
        return above - distances, normals

    def tops_at(self, xy: ArrayLike) -> Array:
        """As `tops`, but for each mesh and each upright container that lies at this point, its height there."""
        tops: Array = self.tops.copy()
        if len(hollow := np.flatnonzero(self.depths * (self.poses[:, 2, 2] > UPRIGHT))):
            walls = np.array([self.solids[self.names[index]].wall for index in hollow])
            tops[hollow] -= self.depths[hollow] * (-self.distances(xy, hollow.tolist()) > walls)
        for index in np.flatnonzero(self.is_mesh):
            if (height := self.top_at(self.names[index], xy)) > -np.inf:
                tops[index] = height
        return tops

    def bottom(self, name: str) -> float:
        return float(self.bottoms[self.index[name]])

    def bottom_at(self, name: str, xy: ArrayLike) -> float:
        """As `bottom`, but for a mesh that lies at this point, its underside there: a gantry's beam, not its feet."""
        if not self.is_mesh[self.index[name]]:
            return self.bottom(name)
        below = self.bottom(name) - CONTACT
        rise = float(self.cast_rays(np.append(xy, below)[None], UP, [name]).distances[0])
        return below + rise if rise < np.inf else self.bottom(name)

    def height(self, name: str) -> float:
        return self.top(name) - self.bottom(name)

    def radius(self, name: str) -> float:
        return float(self.radii[self.index[name]])

    def inner_radius(self, name: str) -> float:
        """Half the least width of its outline. For a box, a cylinder or a sphere, a circle that large fits in it."""
        return float(self._widths[self.index[name]]) / 2

    def is_flat(self, name: str) -> bool:
        return bool(self.flat[self.index[name]])

    def distances(self, xy: ArrayLike, rows: Sequence[int] | None = None, *, convex: bool = False) -> Array:
        """From a point, or rows of points, to each solid's outline as seen from above; negative inside it.

        `convex` fills the holes and bays of a mesh's outline.
        """
        points = np.asarray(xy)
        found = self._shapes.outline_distances(points.reshape(-1, 2), rows, convex)
        return found.reshape(*points.shape[:-1], found.shape[1])

    def distances_to(self, name: str, xy: ArrayLike) -> Array:
        """As `distances`, to one solid."""
        return self.distances(xy, [self.index[name]])[..., 0]

    def select(self, chosen: ArrayLike, *, without: Collection[str] = (), tops: Array | None = None) -> list[str]:
        """The names at which `chosen` is true, lowest top first."""
        indices = np.flatnonzero(chosen)
        order = (self.tops if tops is None else tops)[indices].argsort(kind="stable")
        return [name for name in map(self.names.__getitem__, indices[order].tolist()) if name not in without]

    def column(self, xy: ArrayLike, *, without: Collection[str] = ()) -> list[str]:
        """All that lies at this point of the plane, lowest first."""
        return self.select(self.distances(xy) <= 0, without=without, tops=self.tops_at(xy))

    def cover(self, xy: ArrayLike, height: float) -> float:
        """The lowest underside of a fixture over this point and height, such as a shelf's. It is infinite if none."""
        over = self.select(~self.is_object & (self.tops > height) & (self.distances(xy) <= 0))
        return min((bottom for name in over if (bottom := self.bottom_at(name, xy)) > height), default=np.inf)

    def support(self, name: str) -> str | None:
        """What lies next under the object's centre of mass, touching it or not. A mesh may hold it over a hole."""
        index, xy = self.index[name], (self.pose(name) @ (*self.solids[name].centroid, 1))[:2]
        levels, under = self._levels(name), self.distances(xy, convex=True) <= 0
        under[index] = False
        ranks = levels
        if len(rows := np.flatnonzero(under & (self.is_mesh | self.is_mesh[index]))):
            levels[rows] = self.bottoms[index] - self.cast(name, -UP, map(self.names.__getitem__, rows))
            # What only leans on the edge of a bay stands on whatever is under that.
            ranks = levels - CONTACT * (self.distances(xy) > 0)
        below = np.flatnonzero(under & (levels > -np.inf) & (levels <= self.bottoms[index] + CONTACT))
        return self.names[max(below[::-1], key=ranks.__getitem__)] if len(below) else None

    def floor_near(self, name: str, distance: float) -> list[str]:
        """The floor's name, for declaring contact, if it is guarded and the object comes this near to it."""
        floor = self.cell.floor
        return [floor.name] if floor.guarded and self.bottom(name) - floor.height < distance else []

    def is_down(self, name: str) -> bool:
        """Whether the object lies on the floor, or has fallen past where the file leaves that out."""
        lowest = self.cell.solids[name].lowest(self.pose(name))
        return lowest < self.cell.floor.height + CONTACT and not self.support(name)

    def level(self, support: str, name: str) -> float:
        """The height of the object's bottom if it rested on the support: on its top or, if it fits, on its floor.

        If either is a mesh and the object is over the support, it is where the object would first touch as it sinks.
        """
        if self.involves_mesh(name, support) and (fall := self.cast(name, -UP, [support])[0]) < np.inf:
            return self.bottom(name) - float(fall)
        return float(self._levels(name)[self.index[support]])

    def level_at(self, support: str, name: str, xy: ArrayLike, R_world_object: Array | None = None) -> float:
        """The height of the object's bottom, once it is lowered onto the support from above with its centre over `xy`.

        That is the support's top, unless it is a mesh. The object keeps its rotation, unless one is given.
        """
        if not self.is_mesh[self.index[support]]:
            return self.top(support)
        solid, X_world, above = self.solids[name], self.pose(name).copy(), self.reach(support, UP) + CONTACT
        if R_world_object is not None:
            X_world[:3, :3] = R_world_object
        X_world[:2, 3] = np.asarray(xy) - X_world[:2, :3] @ solid.centre
        X_world[2, 3] = above + solid.half_extent(-X_world[2, :3])
        fall = float(self.cast(name, -UP, [support], pose=X_world)[0])
        return above - fall if fall < np.inf else self.bottom(support)

    def involves_mesh(self, *names: str) -> bool:
        """Whether any of them is a mesh, of which tops and outlines tell too little."""
        return any(self.is_mesh[self.index[name]] for name in names)

    def _levels(self, name: str) -> Array:
        constants = self._constants
        fits = (constants.openings > self.inner_radius(name)) & (self.poses[:, 2, 2] > UPRIGHT)
        levels: Array = self.tops - constants.depths * fits
        return levels

    def rests_on(self, name: str, support: str) -> bool:
        level = self.level(support, name)
        if abs(self.bottom(name) - level) > CONTACT or (found := self.support(name)) is None:
            return False
        if found == support or self.is_object[[self.index[found], self.index[support]]].any():
            return found == support
        return abs(self.level(found, name) - level) < _FLUSH and bool(self.distances_to(support, self.xy(name)) <= 0)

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
        x, y, z, _ = np.linalg.solve(X_world, (*self.centre(name), 1)).tolist()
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
        """The objects above this one, short of any shelf, that would be disturbed if it were lifted, lowest first."""
        index = self.index[name]
        level = self.centres[index, 2]
        leaning = ~self.flat & (self.centres[:, 2] > level + CONTACT / 2)
        meshes = self.is_mesh | self.is_mesh[index]
        rows = np.flatnonzero(self.is_object & ~meshes & ((self.bottoms > level) | leaning))
        over = np.zeros(len(self.names), dtype=bool)
        over[rows] = self.distances(self.xy(name), rows.tolist()) < self.inner_radius(name) - CONTACT
        over[rows] |= self.distances_to(name, self.centres[rows, :2]) < 0
        near = np.linalg.norm(self.centres[:, :2] - self.xy(name), axis=1) < self.radii + self.radius(name)
        if len(rows := np.flatnonzero(self.is_object & near & (meshes | (self.bottoms > level) | leaning))):
            over[rows] |= self.cast(name, UP, map(self.names.__getitem__, rows)) < np.inf
        over[index] = False
        if over.any():
            over &= self.bottoms < self.cover(self.xy(name), self.top(name))
        return self.select(over)
