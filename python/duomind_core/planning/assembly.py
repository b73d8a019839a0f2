"""How objects that goals want at given places fit together: at which headings, and in what order."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from math import dist

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, UP, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.causes import beside
from duomind_core.planning.grasps import about_z, why_ungraspable
from duomind_core.planning.gripper import FINGER_SPACE, HAND_SPACE
from duomind_core.planning.grips import takeable, taking_grips
from duomind_core.planning.resting import ALL_ROUND, SQUARE, own_yaw, shifted, would_tip

_OVERLAP = 0.001  # m


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    """Where a goal wants an object."""

    name: str
    key: str
    X_world: Array
    pivot: Array | None  # the point about whose vertical it may be turned at will; None if its heading is given
    column: str | None = None  # the key of its stack
    within: float = np.inf  # of which it must come to rest [m]

    def turned(self, yaws: Array) -> Array:
        if self.pivot is None:
            return self.X_world[None]
        poses = np.tile(shifted(self.X_world, -self.pivot), (len(yaws), 1, 1))
        poses[:, :3] = about_z(yaws) @ poses[:, :3]
        return shifted(poses, self.pivot)


class Assembly:
    """Raises CellError for a site that overlaps another or a fixture, or at which its object would not stay."""

    def __init__(self, scene: SceneState, sites: Sequence[Site], leaving: Collection[str] = ()) -> None:
        """`leaving` are objects that other goals take away, so that nothing can rest on them."""
        self.yaws: dict[str, Array] = {}  # by which each site's object may be turned
        self.before: dict[str, set[str]] = {site.name: set() for site in sites}  # the sites to fill ahead of each
        self._sites = {site.name: site for site in sites}
        self._start = scene
        if not sites:
            return
        self._scene = final = scene.having({site.name: site.X_world for site in sites})
        rows = [final.index[name] for name in self._sites]
        offsets = final.centres[rows, None, :2] - final.centres[rows, :2]
        self._gaps = np.linalg.norm(offsets, axis=2) - final.radii[rows, None] - final.radii[rows]
        # Other objects can be set aside, but for those that a site rests on or in.
        bottoms, loose = final.bottoms[rows], final.select(final.is_object, without=self._sites)
        self._scene = final.without(
            n
            for n in loose
            if n in leaving or (final.solids[n].is_plain and np.abs(final.top(n) - bottoms).min() > CONTACT)
        )
        placed: list[str] = []
        for site in sorted(sites, key=lambda site: round(final.bottom(site.name), 3)):
            self.yaws[site.name] = yaws = self._headings(site, placed)
            self._scene.move(site.name, site.turned(yaws)[0])
            placed.append(site.name)
        if tipping := would_tip(self._scene, (site.name for site in sites if site.column is None)):
            key = self._sites.get(tipping, sites[0]).key
            raise CellError(key, f"{tipping} would tip over: its weight and load lie outside what holds it up")
        self._order()

    def _neighbours(self, site: Site, within: float) -> list[Site]:
        gaps = self._gaps[list(self._sites).index(site.name)]
        near = (other for other, gap in zip(self._sites.values(), gaps, strict=True) if gap < within)
        return [other for other in near if other is not site and not (site.column and other.column == site.column)]

    def _headings(self, site: Site, placed: list[str]) -> Array:
        """Those at which it rests there and, among close neighbours, leaves them the most room."""
        scene, name = self._scene, site.name
        level = [other.name for other in self._neighbours(site, FINGER_SPACE) if _are_level(scene, name, other.name)]
        apart = np.linalg.norm(scene.centres[:, :2] - scene.xy(name), axis=1)
        near = scene.select(
            apart < scene.radii + scene.radius(name) + CONTACT, without=[name, *self._sites.keys() - placed]
        )
        yaws = np.zeros(1)
        if site.pivot is not None:
            # Square to the world, to what is around it, or to the way to the nearest neighbours.
            toward = [
                scene.xy(other) - scene.xy(name)
                for other in sorted({*level, *near}, key=lambda n: (apart[scene.index[n]], n))[:3]
            ]
            bases = [0.0, *(own_yaw(scene, other) for other in near), *(np.arctan2(y, x) for x, y in toward)]
            yaws = np.concatenate([*(base + SQUARE for base in bases), ALL_ROUND]) % (2 * np.pi)
            yaws = yaws[np.sort(np.unique(yaws.round(4), return_index=True)[1])]
        objections = [self._objection(site, X_world, near) for X_world in site.turned(yaws)]
        if all(objections):
            raise CellError(site.key, str(objections[0]))
        yaws = yaws[[not objection for objection in objections]]
        if level and scene.radius(name) > 1.01 * scene.inner_radius(name):
            room = np.array([_room(scene.having({name: X_world}), name, level) for X_world in site.turned(yaws)])
            yaws = yaws[room > room.max() - 1e-4]
        return yaws

    def _objection(self, site: Site, X_world: Array, near: list[str]) -> str | None:
        scene, name = self._scene, site.name
        for other in near:
            stacked = other in self._sites and site.column and self._sites[other].column == site.column
            is_loose = (
                other in scene.cell.spec.objects and other not in self._sites and not why_ungraspable(scene, other)
            )
            if not (stacked or is_loose) and scene.distance(
                name, other, X_world, within=0
            ).distance < -_OVERLAP - _excess(scene, name, other):
                what = f"{other}, of {self._sites[other].key.rpartition('.')[0]}" if other in self._sites else other
                return f"no room: {'the stack' if site.column else name} would overlap {what}"
        if site.column:
            return None
        fall = scene.cast(name, -UP, near, pose=shifted(X_world, CONTACT * UP)).min(initial=np.inf) - CONTACT
        if fall > min(site.within, CONTACT):
            below = f"it would fall {fall * 1e3:.0f} mm" if fall < np.inf else "no fixture lies under it"
            return f"nothing would hold {name} up there: {below}; `xyz` is a shape's centre, or a mesh's own origin"
        trial = scene.having({name: X_world}).without(self._sites.keys() - {name, *near})
        riders = any(abs(scene.bottom(other) - scene.top(name)) < CONTACT for other in self._sites)
        return f"{name} would tip over there" if not riders and would_tip(trial, [name]) == name else None

    def _order(self) -> None:
        """An order in which all could be taken away, layer by layer, is one in which to bring them, reversed."""
        near = {
            name: {other.name for other in self._neighbours(site, HAND_SPACE)} for name, site in self._sites.items()
        }
        columns = {self._sites[name].column for name in near if near[name]} - {None}
        left = [name for name, site in self._sites.items() if near[name] or site.column in columns]
        scene, hemmed_in = self._scene, set[str]()
        while left:
            tops = [name for name in left if not set(scene.lying_on(name)).intersection(left)] or left
            hemmed_in |= {name for name in tops if name not in hemmed_in and not self._comes_off(scene, name)}
            gone = [name for name in tops if name not in hemmed_in] or self._despite_crowding(scene, tops)
            left = [name for name in left if name not in gone]
            for name in gone:
                self.before[name] = near[name].intersection(left)
                hemmed_in -= near[name]
            scene = scene.without(gone)

    def _despite_crowding(self, scene: SceneState, names: list[str]) -> list[str]:
        """Those that are in place already, or that fail for another reason. Raises CellError if there is none."""
        excused = [
            name
            for name in names
            if dist(self._start.centre(name), scene.centre(name)) < CONTACT
            or not self._comes_off(scene.without(self._sites.keys() - {name}), name)
        ]
        if not excused:
            name = names[0]
            words = beside(scene, partial(self._comes_off, name=name), scene.centre(name), [name])
            cause = f"in any order, a hand has no room to set one of {', '.join(names)} down: {name} would be {words}"
            raise CellError(self._sites[name].key, cause)
        return excused

    @staticmethod
    def _comes_off(scene: SceneState, name: str) -> bool:
        support = scene.support(name)
        if support in scene.cell.spec.objects and would_tip(scene.without([name]), [support]):
            return False
        return any(any(takeable(scene, arm, name, taking_grips(scene, arm, name))) for arm in scene.cell.arms)


def _are_level(scene: SceneState, name: str, other: str) -> bool:
    return max(scene.bottom(name), scene.bottom(other)) < min(scene.top(name), scene.top(other)) - CONTACT


def _room(scene: SceneState, name: str, others: list[str]) -> float:
    """The least gap to the others, if each stands square to the object and has its narrow way toward it."""
    yaw, item, R_world = own_yaw(scene, name), scene.solids[name], scene.pose(name)[:3, :3]
    axes = about_z(np.array([yaw]))[0].T[:2]
    extents = np.array([item.reach(axis @ R_world) - axis @ R_world @ item.centre for axis in axes])
    offsets = np.abs(np.array([scene.centre(other) - scene.centre(name) for other in others]) @ axes.T)
    return float(((offsets - extents).max(1) - [scene.inner_radius(other) for other in others]).min())


def _excess(scene: SceneState, *names: str) -> float:
    """A mesh may touch what its pieces overlap."""
    return sum(mesh.excess for name in names if (mesh := scene.solids[name].geometry))
