"""Free places to set an object down."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.planning.arm_reach import ArmReach, reaches
from duomind_core.planning.level_areas import level_points, lowest_level
from duomind_core.planning.surfaces import NEIGHBOUR_GAP


class _Room(NamedTuple):
    """What an object's outline keeps from other things [m]."""

    gap: float  # from other outlines
    edge: float  # from the edge of the surface
    base: float  # from the axis of an arm
    column: float  # from where a stack will stand


_ROOMY = _Room(gap=0.055, edge=0.014, base=0.28, column=0.14)
_TIGHT = _Room(gap=NEIGHBOUR_GAP, edge=0.0, base=0.17, column=0.04)
_HEADROOM = 0.3  # for a hand that comes from above [m]
_SPACING = 0.02
_MAX_GRID = 100
_HOLLOW = 0.1  # of its radius, by which an object may stand above the surface under its centre, as in a bowl
_MAX_TRIED = 40
# As bad as this much awkwardness in reach [m].
_RESERVED_CHARGE = 1.0


class Spots:
    """Follows a layout as its objects move. With `tight`, it never leaves more room than the fingers need."""

    def __init__(
        self,
        scene: SceneState,
        *,
        columns: Mapping[tuple[float, float], float],
        reserved: Collection[str],
        tight: bool,
        headroom: float = _HEADROOM,
    ) -> None:
        """`columns` has the radius of each stack that will stand; `reserved` are surfaces that goals need."""
        self._scene, self._columns, self._reserved = scene, columns, reserved
        self._headroom = headroom
        self._rooms = (_TIGHT,) if tight else (_ROOMY, _TIGHT)
        self._first_poses = scene.poses.copy()
        self._grids: dict[tuple[str, str], _Grid] = {}

    def free(
        self, name: str, surfaces: Iterable[str], arms: Sequence[str], near: Array | None, *, packed: bool = False
    ) -> Iterator[Array]:
        """Points on the surfaces with room for the object, likeliest to suit all the arms first.

        With `packed`, being close to `near` counts for more than being easy to reach. Whether the arms do reach a
        point is left to the caller.
        """
        scene = self._scene
        grids = [grid for surface in surfaces if (grid := self._grid(surface, arms[0])) is not None]
        for room in self._rooms if grids else ():
            found = [grid.points[grid.fits(scene.radius(name), scene.inner_radius(name), room)] for grid in grids]
            points = np.concatenate(found)
            owners = np.repeat(np.arange(len(grids)), [len(part) for part in found])
            charges = [_RESERVED_CHARGE * (grid.surface in self._reserved) for grid in grids]
            bounds = [reaches(scene.cell)[arm] for arm in arms]
            awkwardness = np.max([reach.awkwardness(points) for reach in bounds], 0) + np.take(charges, owners)
            if near is not None and packed:
                # Measured along the surface's own sides, which fills it in rows.
                awkwardness += 10 * np.abs((points[:, :2] - near) @ scene.pose(grids[0].surface)[:2, :3]).sum(1)
            elif near is not None:
                awkwardness += 0.3 * _lengths(points, near)
            awkwardness[np.any([reach.distances(points) > reach.radius for reach in bounds], 0)] = np.inf
            for _ in range(_MAX_TRIED):
                if not np.isfinite(awkwardness).any():
                    break
                index = awkwardness.argmin()
                best, surface = points[index], grids[owners[index]].surface
                # On a mesh, its corners may catch on the rim of a pocket that its sides would fit.
                level = lowest_level(scene, surface, name, best[:2])
                if level <= best[2] + CONTACT + _HOLLOW * scene.radius(name):
                    yield np.array([*best[:2], level])
                # Its neighbours would fail for the same reason, unlike the points of a shelf above or below.
                alike = (owners == owners[index]) | (np.abs(points[:, 2] - best[2]) < CONTACT)
                awkwardness[alike & (_lengths(points, best) < 1.5 * _SPACING)] = np.inf

    def _grid(self, surface: str, arm: str) -> "_Grid | None":
        scene = self._scene
        reach = reaches(scene.cell)[arm]
        if not scene.is_flat(surface) or reach.distances(scene.xy(surface)) > reach.radius + scene.radius(surface):
            return None
        grid = self._grids.get((surface, arm))
        if grid is None or grid.is_stale():
            columns = {} if surface in scene.cell.spec.objects else self._columns
            grid = self._grids[surface, arm] = _Grid(scene, surface, reach, columns, self._first_poses, self._headroom)
        grid.update()
        return grid


class _Grid:
    """Points of a surface that an arm might reach, its centre among them, and the room around each."""

    def __init__(
        self,
        scene: SceneState,
        surface: str,
        reach: ArmReach,
        columns: Mapping[tuple[float, float], float],
        first_poses: Array,
        headroom: float,
    ) -> None:
        self.surface = surface
        self._scene, self._first_poses, self._headroom = scene, first_poses, headroom
        centre, radius = scene.xy(surface), scene.radius(surface)
        low, high = np.maximum(centre - radius, reach.footprint[0]), np.minimum(centre + radius, reach.footprint[1])
        spacing = min(_SPACING, max(_SPACING / 4, float((high - low).max()) / _MAX_GRID))
        first, last = np.ceil((low - centre) / spacing), np.floor((high - centre) / spacing)
        steps = np.meshgrid(np.arange(first[0], last[0] + 1), np.arange(first[1], last[1] + 1))
        xy = centre + spacing * np.stack(steps, axis=-1).reshape(-1, 2)
        if scene.involves_mesh(surface):
            points, inside = level_points(scene, surface, low, high, spacing)
        else:
            points = np.column_stack((xy, np.full(len(xy), scene.top(surface))))
            inside = -scene.distances_to(surface, xy)
        self._roomiest = float(inside.max(initial=0.0))  # On a concave mesh, far less than its outline suggests.
        usable = (inside > 0) & (reach.distances(points[:, :2]) < reach.radius)
        self.points, self._inside = points[usable], inside[usable]
        xy = self.points[:, :2]
        standing = (base for arm, base in scene.cell.bases.items() if not reaches(scene.cell)[arm].hangs)
        self._from_bases = np.min([np.full(len(xy), np.inf), *(_lengths(xy, base[:2, 3]) for base in standing)], axis=0)
        self._from_columns = np.full(len(xy), np.inf)
        for axis, size in columns.items():
            self._from_columns = np.minimum(self._from_columns, _lengths(xy, np.array(axis)) - size)
        # No object needs more room than this, so what stands further off does not matter.
        self._horizon = max(solid.radius for solid in scene.cell.spec.objects.values()) + _ROOMY.gap
        self._seen = scene.poses.copy()
        self._clearances = self._measure(np.arange(len(xy)))

    def is_stale(self) -> bool:
        return bool((self._seen[self._scene.index[self.surface]] != self._scene.pose(self.surface)).any())

    def update(self) -> None:
        poses = self._scene.poses
        for index in np.flatnonzero((poses != self._seen).any(axis=(1, 2))):
            solid = self._scene.solids[self._scene.names[index]]
            for X_world in (self._seen[index], poses[index]):
                near = np.flatnonzero(_lengths(self.points, solid.centre_at(X_world)) < 2 * self._horizon)
                self._clearances[near] = self._measure(near)
        self._seen = poses.copy()

    def fits(self, radius: float, inner_radius: float, room: _Room) -> np.ndarray:
        needed = radius + room.edge
        if room is _TIGHT:
            # Corners may overhang. On a smaller surface an object goes in the middle, but never on a mere ridge.
            least = 0.0 if self.surface in self._scene.cell.spec.objects else inner_radius / 2
            needed = max(min(inner_radius, self._roomiest - 1e-6), least)
        fitting: np.ndarray = (self._inside >= needed) & (self._clearances >= radius + room.gap)
        fitting &= (self._from_bases > radius + room.base) & (self._from_columns > radius + room.column)
        return fitting

    def _measure(self, chosen: np.ndarray) -> Array:
        scene, xy, levels = self._scene, self.points[chosen, :2], self.points[chosen, 2]
        clearances = np.full(len(xy), np.inf)
        if not len(xy):
            return clearances
        low, high = xy.min(0), xy.max(0)
        near = scene.distances((low + high) / 2) < (high - low).max() + self._horizon
        near &= (scene.tops > levels.min() + CONTACT / 4) & (scene.bottoms < levels.max() + self._headroom)
        near[scene.index[self.surface]] = False
        for index in np.flatnonzero(near):
            around = _lengths(xy, scene.centres[index]) - scene.radii[index]
            # An object that the plan has moved may end up at any heading.
            if (scene.poses[index] == self._first_poses[index]).all():
                close = around < self._horizon
                around[close] = scene.distances_to(scene.names[index], xy[close])
            np.minimum(clearances, around, out=clearances)
        return clearances


def _lengths(points: Array, xy: Array) -> Array:
    lengths: Array = np.sqrt((points[:, 0] - xy[0]) ** 2 + (points[:, 1] - xy[1]) ** 2)
    return lengths
