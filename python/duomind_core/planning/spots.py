"""The region of all free spots on some surfaces: tops of fixtures and objects, floors of containers, and pockets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from math import dist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, UP, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.actions import RELEASE_HEIGHT, Attach, Detach
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.instructions import MAX_DROP
from duomind_core.planning.level_areas import level_points
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.regions import Region
from duomind_core.planning.resting import (
    ALL_ROUND,
    COMPASS,
    SQUARE,
    lowered,
    own_yaw,
    sides_to_keep,
    sinks_to,
    standing_poses,
    turns_with,
    would_tip,
)
from duomind_core.planning.surfaces import NEIGHBOUR_GAP


class _Room(NamedTuple):
    """What an object's outline keeps from other things [m]."""

    gap: float  # from other outlines
    edge: float  # from the edge of a top; at 0, its corners may overhang
    wall: float  # from a container's
    base: float  # from the axis of an arm
    site: float  # from where a goal wants something


_ROOMS = (
    _Room(gap=0.055, edge=0.014, wall=0.015, base=0.28, site=0.14),
    _Room(gap=NEIGHBOUR_GAP, edge=0.0, wall=0.008, base=0.17, site=0.04),
    _Room(gap=0.004, edge=0.0, wall=0.0004, base=0.15, site=0.025),
)
_ROOM_TO_TURN = _ROOMS[0]._replace(gap=0.12)  # for the hand, from any side
_APART = 0.024  # two spots that are offered [m]
_SLOT_GAPS = (0.055, 0.04, 0.03, NEIGHBOUR_GAP + 0.001)
_SPACINGS, _POINTS_A_SIDE = (0.005, 0.02), 50
_CHUNK, _MAX_SPOTS, _MAX_EXAMINED = 256, 24, 100
_DROP_STEP, _MAX_DROPS, _SPOTS_FOR_A_FALL = 0.01, 12, 4
_SMALL = 0.3  # a single object goes to the middle of a surface of this radius [m]
_HAND_RADIUS = 0.11  # m
# Each of these is as bad as a metre of awkwardness in reach.
_CHARGES = {
    "reserved": 1.0,
    "metre away": 0.3,
    "second of waiting": 0.3,
    "metre on another's side": 3.0,
    "metre off the middle": 10.0,
    "no slot": 10.0,
}


class NoRoomError(CellError):
    """A surface is full, which closer packing might cure."""


class _Points(NamedTuple):
    xyz: Array
    inside: Array  # how far each is from an edge or a wall [m]
    is_slot: NDArray[np.bool_]
    slot: Array  # half the sides of a slot, along the surface's own axes


class _Point(NamedTuple):
    surface: str
    xyz: Array
    gap: float  # to keep from other outlines [m]
    slot: Array | None


@dataclass(eq=False)
class Spots(Region):
    key: str
    surfaces: Sequence[str] = field()
    company: Sequence[str] = ()  # all the objects that are to share the one surface; none for setting aside
    within: float = np.inf  # of its centre [m]
    drop: float | None = None  # how far an object may fall into a container [m]
    under_rim: bool = False  # a lid is to close over it
    takers: Sequence[str] = ()  # further arms that must reach it
    to_turn: bool = False  # it is set down only to be taken in another grip
    keep_out: Array = field(default_factory=lambda: np.empty((0, 3)))  # further circles: x, y and radius
    _points: dict[tuple[str, str, bytes], _Points] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.where = f"on {self.surfaces[0]}" if self.company else "on a fixture"

    def sides_up(self, state: PlanState, name: str) -> Sequence[Array]:
        """What would keep a lid from closing is laid down, if it is a plain shape."""
        scene, item = state.scene, state.cell.solids[name]
        ups = state.sides_up(name)
        if self.under_rim and item.is_plain:
            depth = scene.depths[scene.index[self.surfaces[0]]]
            low = [up for up in (*ups, *np.eye(3), *-np.eye(3)) if 2 * item.reach(up) < depth]
            return ups if not low or low[0] is ups[0] else low
        return ups

    def point(self, state: PlanState, name: str, arm: str | None = None) -> Array:
        scene, surface = state.scene, self.surfaces[0]
        if not self.company:
            return scene.centre(name)
        if arm is None or not len(xyz := self._points_of(scene, surface, arm).xyz):
            return np.array([*scene.xy(surface), scene.top(surface)])
        reach, few = reaches(state.cell)[arm], xyz[:: 1 + len(xyz) // _CHUNK]
        middle = scene.radius(surface) < _SMALL and reach.distances(scene.xy(surface)) < reach.radius
        best: Array = few[(_lengths(few, scene.xy(surface)) if middle else reach.awkwardness(few)).round(6).argmin()]
        return best

    def sample(self, state: PlanState, name: str, arm: str, up: Array, *, thorough: bool = True) -> Iterator[Detach]:
        """Where the hand does not fit into a container, it lets go higher up."""
        found = []
        for spot in self._spots(state, name, arm, up, _MAX_SPOTS if thorough else _MAX_SPOTS // 4):
            found.append(spot)
            yield spot
        if self.company and state.cell.solids[self.surfaces[0]].wall:
            item, depth = state.cell.solids[name], state.scene.depths[state.scene.index[self.surfaces[0]]]
            # A tall object that falls further than this may not stay upright.
            most = min(MAX_DROP, *item.half_extents) if self.drop is None else self.drop
            drops = np.arange(min(most - RELEASE_HEIGHT, depth + 2 * _DROP_STEP), 0, -_DROP_STEP)
            for drop in drops[:: 1 + len(drops) // _MAX_DROPS][::-1].tolist():
                spots = found if drop < MAX_DROP else found[:_SPOTS_FOR_A_FALL]
                yield from (Detach(spot.poses, spot.anchor, drop=drop) for spot in spots)

    def strangers(self, state: PlanState) -> list[str]:
        scene, surface = state.scene, self.surfaces[0]
        lowest = scene.top(surface) - scene.depths[scene.index[surface]] - CONTACT
        lowest = scene.bottom(surface) + CONTACT / 4 if scene.involves_mesh(surface) else lowest
        on_it = (scene.distances_to(surface, scene.centres[:, :2]) < scene.radii) & (scene.bottoms > lowest)
        return scene.select(on_it & scene.is_object, without=[surface, *self.company]) if self.company else []

    def refusal(self, state: PlanState, name: str, *, reached: bool) -> CellError | None:
        if not self.company:
            return NoRoomError(self.key, "it is in the way, and there is no room within reach to set it aside")
        ups, surface = self.sides_up(state, name), self.surfaces[0]
        if not reached or any(next(self._spots(state, name, arm, up), None) for arm in state.cell.arms for up in ups):
            return None
        return NoRoomError(
            self.key, f"no room for {name} {'in' if state.cell.solids[surface].wall else 'on'} {surface}"
        )

    def _spots(self, state: PlanState, name: str, arm: str, up: Array, most: int = 1) -> Iterator[Detach]:
        """Up to `most` for each amount of room, from the roomiest down."""
        scene, item = state.scene, state.cell.solids[name]
        grids = {surface: self._points_of(scene, surface, arm) for surface in self.surfaces}
        if not (grids := {surface: grid for surface, grid in grids.items() if len(grid.xyz)}):
            return
        costs = np.concatenate([self._costs(state, name, arm, *pair) for pair in grids.items()])
        order = np.argsort(costs.round(6), kind="stable")[: np.isfinite(costs).sum()]
        trial = state.having(scene.having({name: standing_poses(item, turns_with(item, up, SQUARE[:1]), 0 * UP)[0]}))
        is_round, height = trial.scene.radius(name) < 1.01 * trial.scene.inner_radius(name), trial.scene.height(name)
        for room in (_ROOM_TO_TURN,) * self.to_turn + _ROOMS[state.given.tight :]:
            found = list[Array]()
            points = self._roomy_points(trial, name, grids, order, room)
            # The neighbours of a spot that would not do would fail for the same reason.
            apart = (one for one in points if all(np.abs(one.xyz - xyz).max() > _APART for xyz in found))
            for surface, xyz, gap, slot in islice(apart, _MAX_EXAMINED):
                any_yaw = is_round or scene.involves_mesh(surface) or (room.edge and slot is None)
                turns = turns_with(item, up, own_yaw(scene, surface) + (ALL_ROUND if any_yaw else SQUARE))
                poses = self._on_surface(scene, name, surface, standing_poses(item, turns, xyz), room, slot)
                if len(poses := _clear_of_others(state, name, surface, poses, xyz, gap, height)):
                    found.append(xyz)
                    yield Detach(poses, surface if surface in state.cell.spec.objects else None)
                if len(found) == most:
                    break

    def _roomy_points(
        self, state: PlanState, name: str, grids: Mapping[str, _Points], order: NDArray[np.intp], room: _Room
    ) -> Iterator[_Point]:
        """In that order, those at which the circle inside the object's outline has that room."""
        scene, surfaces = state.scene, list(grids)
        owners = np.repeat(np.arange(len(grids)), [len(grid.xyz) for grid in grids.values()])
        xyz, inside = (np.concatenate([grid[:2][part] for grid in grids.values()]) for part in range(2))
        is_slot = np.concatenate([grid.is_slot for grid in grids.values()])
        inner = scene.inner_radius(name)
        roomiest = max(float(inside.max()) - 1e-6, inner / 2 * (surfaces[0] in state.cell.spec.fixtures))
        for start in range(0, len(order), _CHUNK):
            rows = order[start : start + _CHUNK]
            gaps = np.where(is_slot[rows], min(room.gap, NEIGHBOUR_GAP), room.gap)
            clear = self._clearances(state, name, xyz[rows], surfaces, room)
            fitting = (clear >= inner + gaps) & (inside[rows] >= min(inner, roomiest))
            for row, gap in zip(rows[fitting].tolist(), gaps[fitting].tolist(), strict=True):
                surface = surfaces[owners[row]]
                yield _Point(surface, xyz[row], gap, grids[surface].slot if is_slot[row] else None)

    def _costs(self, state: PlanState, name: str, arm: str, surface: str, points: _Points) -> Array:
        scene, xyz, tight = state.scene, points.xyz, state.given.tight
        bounds = [reaches(state.cell)[each] for each in (arm, *self.takers)]
        costs: Array = np.max([reach.awkwardness(xyz) for reach in bounds], 0)
        if len(self.company) > 1 and (tight or not points.is_slot.any()):  # From one corner, in rows.
            local = (xyz[:, :2] - scene.xy(surface)) @ _axes(scene, surface)
            costs += _CHARGES["metre off the middle"] * (local[:, 0] * 4 + local[:, 1])
        elif len(self.company) == 1 and scene.radius(surface) < _SMALL:
            costs += _CHARGES["metre off the middle"] * _lengths(xyz, scene.xy(surface))
        else:
            costs += _CHARGES["metre away"] * _lengths(xyz, scene.xy(name)) * (not self.takers)
            costs += _CHARGES["reserved"] * (surface in state.given.reserved and not self.company)
            costs += _CHARGES["no slot"] * ~points.is_slot * points.is_slot.any()
            if scene.solids[surface].wall:
                costs += np.maximum(_HAND_RADIUS - points.inside, 0.0)
            if len(self.company) > 1 or self.takers:
                contested = points.is_slot if points.is_slot.any() else costs < costs.min() + 0.5
                costs[contested] += self._contest(state, name, arm, xyz[contested])
        costs[np.any([reach.distances(xyz) > reach.radius for reach in bounds], 0)] = np.inf
        return costs

    def _contest(self, state: PlanState, name: str, arm: str, xyz: Array) -> Array:
        """For space that another arm will want: at about that time, or at all since it brings things from that side."""
        arrival = state.clocks[arm] + (1.0 if arm in state.hands else 2.0) / state.cell.spec.speed**0.5
        charges: Array = _CHARGES["second of waiting"] * state.waits(arm, xyz, arrival)
        if self.takers:
            return charges
        middle = xyz[:, :2].mean(0)
        rivals = {
            each: reach for each, reach in reaches(state.cell).items() if reach.distances(xyz).min() < reach.radius
        }
        sources = {each: reach.shoulder(middle) for each, reach in rivals.items()}
        picks = (step for step in state.steps if step.arm in rivals and isinstance(step.action, Attach))
        sources |= {step.arm: step.outcome.sites[0, :2] for step in picks}
        sources[arm] = state.scene.xy(name)
        further = {each: _lengths(xyz, source) - dist(source, middle) for each, source in sources.items()}
        trespass = sum(np.maximum(further[arm] - theirs, 0.0) for theirs in further.values())
        return charges + _CHARGES["metre on another's side"] * trespass

    def _clearances(self, state: PlanState, name: str, xyz: Array, surfaces: list[str], room: _Room) -> Array:
        """From each point to the nearest plain outline; -inf too near a base, or a site that a goal needs."""
        scene, levels = state.scene, xyz[:, 2:]
        radius, height = scene.radius(name), scene.height(name)
        (low, high), shut = (xyz[:, :2].min(0), xyz[:, :2].max(0)), np.zeros(len(xyz), dtype=bool)
        near = scene.distances((low + high) / 2) < np.linalg.norm(high - low) / 2 + radius + room.gap
        near[[scene.index[other] for other in (name, *state.holding.values())]] = False
        rows = np.flatnonzero(near & scene.plain)
        blocking = (scene.tops[rows] > levels + CONTACT / 4) & (scene.bottoms[rows] < levels + height + room.gap)
        clear: Array = np.where(blocking, scene.distances(xyz[:, :2], rows.tolist()), np.inf).min(1, initial=np.inf)
        for other in scene.select(near & ~scene.plain, without=surfaces if self.company else ()):
            if scene.solids[other].wall and not scene.is_inside(surfaces[0], other):
                level = (scene.top(other) > levels[:, 0]) & (scene.bottom(other) < levels[:, 0] + height)
                clear = np.minimum(clear, np.where(level, scene.distances_to(other, xyz[:, :2]), np.inf))
            else:
                shut |= scene.point_distances(xyz + height / 2 * UP, [other])[:, 0] < min(height / 2, radius) / 2
        for arm, base in state.cell.bases.items():
            shut |= (_lengths(xyz, base[:2, 3]) < radius + room.base) & (not reaches(state.cell)[arm].hangs)
        if surfaces[0] in state.cell.spec.fixtures:
            circles = np.vstack((state.given.keep_out, self.keep_out))
            if self.company:  # A wider one is the sweep of its own lid.
                circles = circles[circles[:, 2] < scene.inner_radius(surfaces[0])]
            apart = np.linalg.norm(xyz[:, None, :2] - circles[:, :2], axis=2) - circles[:, 2]
            shut |= (apart < radius + room.site).any(1)
        return np.where(shut, -np.inf, clear)

    def _on_surface(
        self, scene: SceneState, name: str, surface: str, poses: Array, room: _Room, slot: Array | None
    ) -> Array:
        """Those of the poses at which the object keeps within the surface's edges or walls, and within its slot."""
        item, solid = scene.solids[name], scene.solids[surface]
        ways = np.pad(COMPASS @ _axes(scene, surface).T, ((0, 0), (0, 1)))
        own = item.shape.support_points((ways @ poses[:, :3, :3]).reshape(-1, 3)).reshape(len(poses), -1, 3)
        outlines = (own @ poses[:, :3, :3].swapaxes(1, 2) + poses[:, None, :3, 3])[..., :2]
        fits = np.ones(len(poses), dtype=bool)
        if slot is not None:
            offsets = (outlines - item.centre_at(poses[0])[:2]) @ _axes(scene, surface)
            fits &= (np.abs(offsets).max(1) <= slot + 1e-4).all(1)
        if solid.wall:
            fits &= _inside(scene, surface, outlines).min(1) >= min(
                room.wall, np.inf if slot is None else _ROOMS[1].wall
            )
        elif room.edge and not solid.mesh and slot is None:
            fits &= _inside(scene, surface, outlines).min(1) >= room.edge
        return poses[fits]

    def _points_of(self, scene: SceneState, surface: str, arm: str) -> _Points:
        """Those that the arm might reach, the surface's centre and its slots among them."""
        if (key := (surface, arm, scene.pose(surface).tobytes())) not in self._points:
            self._points[key] = self._lay_out(scene, surface, arm)
        return self._points[key]

    def _lay_out(self, scene: SceneState, surface: str, arm: str) -> _Points:
        reach, centre, radius = reaches(scene.cell)[arm], scene.xy(surface), scene.radius(surface)
        if not scene.is_flat(surface) or reach.distances(centre) > reach.radius + radius:
            return _Points(np.empty((0, 3)), np.empty(0), np.empty(0, dtype=bool), np.zeros(2))
        low, high = np.maximum(centre - radius, reach.footprint[0]), np.minimum(centre + radius, reach.footprint[1])
        spacing = float(np.clip((high - low).max() / _POINTS_A_SIDE, *_SPACINGS))
        slots, slot = np.empty((0, 2)), np.zeros(2)
        if scene.involves_mesh(surface):
            xyz, inside = level_points(scene, surface, low, high, spacing)
        else:
            if len(self.company) > 1:
                slots, slot = self._slots(scene, surface, low, high)
            xy = np.vstack((slots, _lattice(scene, surface, low, high, np.full(2, spacing), np.zeros(2))))
            level = scene.top(surface) - scene.depths[scene.index[surface]]
            xyz, inside = np.column_stack((xy, np.full(len(xy), level))), _inside(scene, surface, xy)
        usable = (inside > 0) & (reach.distances(xyz) < reach.radius) & (_lengths(xyz, centre) <= self._radius)
        return _Points(xyz[usable], inside[usable], (np.arange(len(xyz)) < len(slots))[usable], slot)

    @property
    def _radius(self) -> float:
        return max(self.within - _ROOMS[1].wall, 1e-6)

    def _slots(self, scene: SceneState, surface: str, low: Array, high: Array) -> tuple[Array, Array]:
        """Rows and columns with a place for each of the company, as far apart as they can be, and half a slot."""
        sizes = []
        for name in self.company:
            item = scene.solids[name]
            turn = turns_with(item, sides_to_keep(scene, name)[0], np.zeros(1))[0]
            sizes.append(sorted(item.reach(way) + item.reach(-way) for way in turn[:2]))
        size, centre, radius = np.max(sizes, 0), scene.xy(surface), scene.radius(surface)
        margin = _ROOMS[1].wall + 1e-4 if scene.solids[surface].wall else 0.002
        whole = (centre - radius, centre + radius) if radius < 1 else (low, high)
        for gap in _SLOT_GAPS:
            options: list[tuple[float, int, Array, Array]] = []
            for sides, phase in product((size[::-1], size), product((0.0, 0.5), repeat=2)):
                xy = _lattice(scene, surface, *whole, sides + gap, np.array(phase))
                corners = (np.array(list(product((-0.5, 0.5), repeat=2))) * sides) @ _axes(scene, surface).T
                xy = xy[(_inside(scene, surface, xy[:, None] + corners) >= margin).all(1)]
                if len(xy := xy[_lengths(xy, centre) <= self._radius]) >= len(self.company):
                    options.append(
                        (round(np.sort(_lengths(xy, centre))[: len(self.company)].sum(), 4), len(options), xy, sides)
                    )
            if options:
                _, _, xy, sides = min(options)
                return xy, (sides + gap - NEIGHBOUR_GAP) / 2
        return np.empty((0, 2)), np.zeros(2)


def _clear_of_others(
    state: PlanState, name: str, surface: str, poses: Array, xyz: Array, gap: float, height: float
) -> Array:
    """Those of the poses that keep the gap from other solids, let down onto the surface, if nothing tips then."""
    scene, item, carried = state.scene, state.cell.solids[name], set(state.holding.values()) - {surface}
    near = _lengths(scene.centres, xyz[:2]) < scene.radii + item.radius + gap
    near &= ~scene.plain | ((scene.tops > xyz[2] + CONTACT / 4) & (scene.bottoms < xyz[2] + height + gap))
    for other in scene.select(near, without={name, surface, *carried}):
        if len(poses) and scene.reach(other, UP) > xyz[2] + CONTACT / 4:
            poses = poses[scene.distance(name, other, poses, within=gap).distance >= gap - 1e-6]
    if len(poses) and (scene.involves_mesh(surface) or scene.solids[surface].parts):
        lift = scene.top(surface) - xyz[2] if scene.involves_mesh(surface) else 0.0
        poses = lowered(scene, name, poses, lift + CONTACT, carried)[0]
        poses = poses[[sinks_to(item, X_world, xyz[2]) for X_world in poses]]
    if len(poses) and surface in scene.cell.spec.objects and surface not in state.holding.values():
        return poses[:0] if would_tip(scene.having({name: poses[0]}), [surface]) else poses
    return poses


def _axes(scene: SceneState, surface: str) -> Array:
    """The surface's own level axes, as columns."""
    cosine, sine = np.cos(yaw := own_yaw(scene, surface)), np.sin(yaw)
    return np.array([[cosine, -sine], [sine, cosine]])


def _lattice(scene: SceneState, surface: str, low: Array, high: Array, pitch: Array, phase: Array) -> Array:
    """Points along the surface's own axes, that cover the rectangle between two corners."""
    axes, centre = _axes(scene, surface), scene.xy(surface)
    corners = (np.array(list(product(*zip(low, high, strict=True)))) - centre) @ axes / pitch - phase
    steps = np.meshgrid(*map(np.arange, np.floor(corners.min(0)), np.ceil(corners.max(0)) + 1))
    points: Array = centre + ((np.stack(steps, axis=-1).reshape(-1, 2) + phase) * pitch) @ axes.T
    return points


def _inside(scene: SceneState, surface: str, xy: Array) -> Array:
    """How far points are from the surface's edge or, in a container, from its wall."""
    solid = scene.solids[surface]
    return -scene.distances_to(surface, xy) - (solid.half_extents[0] - solid.opening[0] if solid.wall else 0.0)


def _lengths(points: Array, xy: Array) -> Array:
    lengths: Array = np.hypot(points[:, 0] - xy[0], points[:, 1] - xy[1])
    return lengths
