"""From goals to transfers: which arm carries which object where, in one order that works."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal, Put, Stack
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.errors import CellError
from duomind_core.planning import causes
from duomind_core.planning.grasps import heading_deg, is_unwieldy
from duomind_core.planning.placement_checks import cargo, in_place, stack_base, stacked, stacking_order
from duomind_core.planning.reach import TopGrasp, find_grasp, find_placement, in_the_way, neighbours
from duomind_core.planning.routes import FailureCounts, Hop, Router, Transfer
from duomind_core.planning.spots import Spots
from duomind_core.planning.surfaces import open_surfaces, support_to_name

# Between outlines [m]: what a load needs on its way down, and within what a stack may shut a hand out.
_LOAD_GAP, _SHADOW = 0.022, 0.25
_MAX_MOVES_EACH = 12


class Impasse(NamedTuple):
    """Why picks and places get no further, and with which object."""

    error: CellError
    object: str
    is_due: bool  # its goal is ready for it


def plan_transfers(
    scene: SceneState,
    goals: Mapping[int, Goal],
    held: Mapping[str, str | None],
    busy: Collection[str],
    failure_counts: FailureCounts,
) -> tuple[list[Transfer], Impasse | None]:
    """All the transfers, or those up to the point at which they are stuck."""
    transfers, impasse = _PlanState(scene, goals, held, busy, failure_counts, tight=False).play()
    if impasse and (failure_counts or isinstance(impasse.error, causes.NoRoomError)):
        return _PlanState(scene, goals, held, busy, {}, tight=True).play()
    return transfers, impasse


class _PlanState:
    """Plays the job through, one transfer at a time, on a copy of the layout."""

    def __init__(
        self,
        scene: SceneState,
        goals: Mapping[int, Goal],
        held: Mapping[str, str | None],
        busy: Collection[str],
        failure_counts: FailureCounts,
        *,
        tight: bool,
    ) -> None:
        self._scene, self._cell = scene.copy(), scene.cell
        self._goals, self._tight = goals, tight
        self._goal_of = {name: index for index, goal in goals.items() for name in goal.objects}
        self._stacks = {index: goal.stack for index, goal in goals.items() if goal.stack}
        self._puts = {index: goal.put for index, goal in goals.items() if goal.put}
        self._supports = {put.onto for put in self._puts.values()}
        later = (goal for index, goal in enumerate(self._cell.spec.goal) if index > max(goals, default=0))
        self._carried_later = {name for goal in later if not goal.held for name in goal.objects} & self._supports
        self._held = {name: arm for arm, name in held.items() if name is not None}
        columns = {stack.xy: max(map(scene.radius, stack.objects)) for stack in self._stacks.values()}
        self._spots = Spots(self._scene, columns=columns, reserved=self._supports, tight=tight)
        self._router = Router(self._scene, self._spots, self._held, busy, failure_counts)
        self._transfers: list[Transfer] = []
        self._moves = dict.fromkeys(self._cell.objects, 0)
        self._waiting: set[str] = set()  # objects for whose sake others are being moved
        self._latest = self._due = ""  # the objects that were last asked for: for any reason, and for their goal

    def play(self) -> tuple[list[Transfer], Impasse | None]:
        try:
            self._play()
        except CellError as error:
            return self._transfers, Impasse(error, self._latest, self._latest == self._due != "")
        return self._transfers, None

    def _play(self) -> None:
        for name in list(self._held):
            self._set_aside(name)
        puts = sorted(self._puts, key=self._depth)
        # A later goal may have to move what an earlier one put in place, so go round until nothing changes.
        count = -1
        while count != len(self._transfers):
            count = len(self._transfers)
            for index in (index for index in puts if not self._depth(index)):
                self._put(index, self._puts[index])
            # Lowest first, so that a stack never towers over a neighbour that is still to be built.
            rising = dict.fromkeys(self._stacks, -np.inf)
            while rising:
                index = min(rising, key=rising.__getitem__)
                if (top := self._raise(index, self._stacks[index])) is None:
                    del rising[index]
                else:
                    rising[index] = top
            for index in filter(self._depth, puts):
                self._put(index, self._puts[index])

    def _depth(self, index: int) -> int:
        """How many objects lie under those of a `put`, not counting the lower ones of a stack."""
        depth = 0
        while index in self._puts and self._puts[index].onto in self._cell.spec.objects:
            depth, index = depth + 1, self._goal_of.get(self._puts[index].onto, -1)
        return depth

    def _raise(self, index: int, stack: Stack) -> float | None:
        """Adds one object to the stack, or clears the way for one. Returns its height, or None if it is complete."""
        scene, key, count = self._scene, f"goal.{index}.stack", len(self._transfers)
        done, self._due = stacked(scene, stack), ""
        todo = stacking_order(scene, stack, done, self._supports)
        if not todo:
            return None
        base = stack_base(scene, stack)
        if base is None:
            raise CellError(f"{key}.xy", "no fixture lies under this point")
        if self._cell.solids[base].wall:
            raise CellError(f"{key}.xy", f"{base} is hollow, and a stack cannot stand in it; write `inside`")
        floor = scene.tops_at(stack.xy)[scene.index[base]]
        point = np.array([*stack.xy, scene.top(done[-1]) if done else floor])
        layer, name = todo[0]
        site = scene.distances(stack.xy) < max(scene.radius(name) for _, name in todo) + _LOAD_GAP
        site &= scene.is_object & (scene.tops > point[2] + CONTACT) & (scene.bottoms < scene.cover(stack.xy, point[2]))
        neighbouring = {other for goal in self._stacks.values() for other in stacked(scene, goal)} if site.any() else ()
        if done and (not scene.is_flat(done[-1]) or done[-1] in self._supports):
            self._set_aside(done[-1])
            return float(point[2])
        if squatters := scene.select(site, without=neighbouring):
            self._set_aside(squatters[-1])
            return float(point[2])
        self._due = name
        takers = self._free(name)
        if len(self._transfers) > count:
            return float(point[2])

        route = partial(self._router.route, name, takers, lambda arm: [point], upright=True)
        if (hops := route()) is None:
            suspects = [other for other in self._movable_near(point) if other not in (*done, name)]
            if not (blockers := in_the_way(route, suspects)):
                raise causes.cannot_stack(scene, name, point, floor, self._router.holders, key)
            self._set_aside(blockers[-1])
        elif shut_in := self._shut_in_by(name, hops[-1].X_world_object, done):
            self._set_aside(shut_in)
        else:
            highest = point[2] + sum(sorted(scene.height(other) for _, other in todo)[1:])
            self._carry(name, hops)
            # An object may change places within its layer only if its arm reaches every height that it may get.
            place = partial(find_placement, scene, hops[-1].arm, name, hops[-1].grasp, ignoring=self._moves)
            reached = (place(np.array([*stack.xy, z])) is not None for z in {floor, highest} - {point[2]})
            if self._transfers[-1].onto is None and all(reached):
                self._transfers[-1] = replace(self._transfers[-1], layer=(index, layer))
        return float(point[2])

    def _shut_in_by(self, name: str, X_world_object: Array, below: Sequence[str]) -> str | None:
        """An object that is still needed, and that no hand could take once this one stands there."""
        scene, X_world_before = self._scene, self._scene.pose(name).copy()
        xy = scene.solids[name].centre_at(X_world_object)[:2]
        near = scene.select(scene.distances(xy) < _SHADOW, without=[name, *below])
        needed = [other for other in near if other in self._goal_of and not self._is_in_place(other)]
        scene.move(name, X_world_object)
        stuck = [other for other in needed if not self._router.takers(other)]
        scene.move(name, X_world_before)
        return next((other for other in stuck if self._router.takers(other)), None)

    def _put(self, index: int, put: Put) -> None:
        scene, onto = self._scene, put.onto
        done = set(in_place(scene, self._goals[index]))
        company = sum(len(other.objects) for other in self._puts.values() if other.onto == onto)
        packed = self._tight or scene.radius(onto) < 0.3

        def destination(name: str, arm: str) -> Iterator[Array]:
            # Starting from one corner leaves the most room for the rest.
            corner = scene.pose(onto)[:2, :3] @ self._cell.solids[onto].half_extents if company > 1 else 0.0
            near = scene.xy(onto) + corner if packed else scene.xy(name).copy()
            return self._spots.free(name, [onto], [arm], near, packed=packed)

        for name in sorted(set(put.objects) - done, key=lambda name: (-round(scene.top(name), 2), scene.index[name])):
            self._due = name
            while not (hops := self._router.route(name, self._free(name), partial(destination, name), upright=True)):
                error = causes.cannot_put(scene, name, onto, self._router.holders, f"goal.{index}.put.onto")
                on_it = (scene.distances_to(onto, scene.centres[:, :2]) < scene.radii) & scene.is_object
                lowest = scene.bottom(onto) + CONTACT / 4 if scene.involves_mesh(onto) else scene.top(onto) - CONTACT
                on_it &= scene.bottoms > lowest
                strangers = [other for other in scene.select(on_it) if not self._is_in_place(other)]
                if not strangers or not isinstance(error, causes.NoRoomError):
                    raise error
                self._set_aside(strangers[-1], off=onto)
            self._carry(name, hops)

    def _is_in_place(self, name: str) -> bool:
        if (index := self._goal_of.get(name)) is None:
            return False
        if index in self._puts:
            return self._scene.rests_on(name, self._puts[index].onto)
        return name in stacked(self._scene, self._stacks[index])

    def _free(self, name: str) -> list[tuple[str, TopGrasp]]:
        """Moves what lies on the object or hems it in. Returns the arms that can then take it."""
        scene, self._latest = self._scene, name
        if name not in self._held:
            causes.check_movable(scene, name)
        if load := cargo(scene, name, self._goal_of):
            raise causes.cannot_carry(name, load, f"objects.{name}")
        if is_unwieldy(scene, name):
            raise causes.unwieldy(name)
        if name in self._held:
            return self._router.takers(name)
        self._waiting.add(name)
        while True:
            self._latest = name
            if above := scene.lying_on(name):
                self._set_aside(above[-1])
            elif takers := self._router.takers(name):
                self._waiting.remove(name)
                return takers
            else:
                self._set_aside(self._hemming_in(name))

    def _hemming_in(self, name: str) -> str:
        scene = self._scene
        suspects = self._movable_near(scene.centre(name))
        for arm in self._router.arms_for(name):
            if blockers := in_the_way(partial(find_grasp, scene, arm, name), suspects):
                return blockers[-1]
        raise causes.cannot_take(scene, name)

    def _movable_near(self, xyz: Array) -> list[str]:
        """Those that are best left alone first: the ones in place, then the ones that are hard to take."""
        names = [name for name in neighbours(self._scene, xyz) if name in self._moves and name not in self._waiting]
        names = [name for name in names if not cargo(self._scene, name, self._goal_of)]
        names = [name for name in names if not self._cell.spec.objects[name].joint]
        return sorted(names, key=lambda name: (not self._is_in_place(name), bool(self._router.takers(name))))

    def _set_aside(self, name: str, *, off: str | None = None) -> None:
        if name in self._waiting:
            raise causes.cannot_take(self._scene, name)
        takers, near = self._free(name), self._scene.xy(name).copy()
        surfaces = [surface for surface in open_surfaces(self._cell) if surface != off]
        hops = self._router.route(
            name, takers, lambda arm: self._spots.free(name, surfaces, [arm], near), upright=False
        )
        if hops is None:
            cause = "it is in the way, and there is no room within reach to set it aside"
            raise causes.NoRoomError(f"objects.{name}", cause)
        self._carry(name, hops)

    def _carry(self, name: str, hops: Sequence[Hop]) -> None:
        scene = self._scene
        self._moves[name] += 1
        if self._moves[name] > _MAX_MOVES_EACH:
            key = f"goal.{self._goal_of[name]}" if name in self._goal_of else f"objects.{name}"
            raise causes.NoRoomError(key, f"no room: {name} is in the way of other goals wherever it may stand")
        for hop in hops:
            source = None if self._held.pop(name, None) else scene.centre(name).copy()
            scene.move(name, hop.X_world_object)
            # Spots on an object are where the plan has them only if it is set down at the plan's heading.
            # Likewise the room for a hand that is to carry an object off with its load.
            pinned = name in self._supports or (self._carried_later and scene.support(name) in self._carried_later)
            yaw_deg = heading_deg(scene, name) if pinned else None
            size = scene.radius(name), scene.height(name)
            onto = support_to_name(scene, name, self._held)
            self._transfers.append(
                Transfer(hop.arm, name, source, hop.target, hop.X_world_object, *size, yaw_deg=yaw_deg, onto=onto)
            )
            self._router.work[hop.arm] += 1
