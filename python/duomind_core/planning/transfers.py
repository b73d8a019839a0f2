"""From goals to transfers: which arm carries which object where, in one order that works."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.layout import CONTACT, Layout
from duomind_core.cell.schema import Put, Stack
from duomind_core.errors import CellError
from duomind_core.planning.goals import in_place, stack_base, stacked
from duomind_core.planning.grasps import grasps, why_ungraspable
from duomind_core.planning.reach import can_pick, can_place, set_down_poses
from duomind_core.planning.spots import free_spots

# In a stack of any order, an object this many times wider than another still goes under it.
_WIDER = 1.25
_FINGER_GAP = 0.03


@dataclass(frozen=True, slots=True)
class Transfer:
    arm: str
    object: str
    source: Array | None  # the object's centre, or None if the arm holds it already
    target: Array  # the surface point under it
    radius: float
    layer: tuple[int, int] | None = None  # transfers onto the same layer of a stack may come in any order


# For an arm, a surface point at which it can set the object down, if there is one.
Destination = Callable[[str], Array | None]


class TransferPlanner:
    """Plays the job through, one transfer at a time, on a copy of the layout. Raises CellError if it is impossible."""

    def __init__(self, layout: Layout, held: Mapping[str, str | None]) -> None:
        self._layout = Layout(layout.cell, layout.poses.copy())
        self._cell = layout.cell
        self._goals = layout.cell.spec.goal
        self._held = {name: arm for arm, name in held.items() if name is not None}
        self._columns = [goal.stack.xy for goal in self._goals if goal.stack]
        self._transfers: list[Transfer] = []
        self._work: Counter[str] = Counter()

    def plan(self) -> list[Transfer]:
        for name in list(self._held):
            self._set_aside(name)
        # A later goal may have to move what an earlier one put in place, so go round until nothing changes.
        for _ in range(len(self._goals) + 1):
            count = len(self._transfers)
            for index in self._goal_order():
                goal = self._goals[index]
                if goal.stack:
                    self._stack(index, goal.stack)
                elif goal.put:
                    self._put(index, goal.put, in_place(self._layout, goal))
            if len(self._transfers) == count:
                return self._transfers
        raise CellError("goal", "the goals undo each other, so they cannot all hold at once")

    def _goal_order(self) -> list[int]:
        """Supports first."""
        goal_of = {name: index for index, goal in enumerate(self._goals) for name in goal.objects}

        def depth(index: int) -> int:
            put = self._goals[index].put
            return 1 + depth(goal_of[put.onto]) if put and put.onto in goal_of else 0

        return sorted(range(len(self._goals)), key=depth)

    def _stack(self, index: int, stack: Stack) -> None:
        layout, key = self._layout, f"goal.{index}.stack"
        base = stack_base(layout, stack)
        if base is None:
            raise CellError(f"{key}.xy", "no fixture lies under this point")
        done = stacked(layout, stack)
        todo = [name for name in stack.objects if name not in done]
        if not todo:
            return
        room = max(map(layout.radius, todo)) + _FINGER_GAP
        nearby = layout.is_object & (layout.distances(stack.xy) < room) & (layout.tops > layout.top(base) + CONTACT)
        for name in reversed(layout.select(nearby, without=done)):
            self._set_aside(name)

        lowest = layout.top(done[-1] if done else base)
        highest = lowest + sum(sorted(layout.top(name) - layout.bottom(name) for name in todo)[1:])
        layer = 0
        for group in [[name] for name in todo] if stack.ordered else self._by_width(todo):
            for name in group:
                point = np.array([*stack.xy, layout.top(done[-1] if done else base)])
                self._uncover(name)
                arm = self._bring(name, self._point(name, point), key=f"{key}.xy", layer=(index, layer))
                # If its arm could not reach every height, the object keeps its own layer.
                if not all(can_place(layout, arm, name, np.array([*stack.xy, z])) for z in (lowest, highest)):
                    last = self._transfers.pop()
                    self._transfers.append(Transfer(arm, name, last.source, last.target, last.radius))
                    layer += 1
                done.append(name)
            layer += 1

    def _by_width(self, names: Sequence[str]) -> list[list[str]]:
        """Groups of like width, widest first, each with the objects that lie highest first."""
        width = {name: min(self._cell.solids[name].half_extents[:2]) for name in names}
        groups: list[list[str]] = []
        for name in sorted(names, key=lambda name: (self._cell.solids[name].kind == "sphere", -width[name])):
            if not groups or width[groups[-1][0]] > _WIDER * width[name] or self._cell.solids[name].kind == "sphere":
                groups.append([])
            groups[-1].append(name)
        return [sorted(group, key=lambda name: len(self._layout.lying_on(name))) for group in groups]

    def _put(self, index: int, put: Put, done: Sequence[str]) -> None:
        layout = self._layout
        todo = [name for name in put.objects if name not in done]
        if todo and put.onto in self._cell.spec.objects:
            for name in reversed(layout.lying_on(put.onto)):
                if name not in done and name not in self._finished():
                    self._set_aside(name)
        for name in sorted(todo, key=lambda name: len(layout.lying_on(name))):
            self._uncover(name)
            # Starting from one side leaves the most room for the rest.
            side = layout.xy(put.onto) - layout.radius(put.onto) if len(put.objects) > 1 else layout.xy(put.onto)
            spot = self._spot(name, [put.onto], near=side, packed=layout.radius(put.onto) < 0.3)
            self._bring(name, spot, key=f"goal.{index}.put.onto")

    def _finished(self) -> set[str]:
        return {name for goal in self._goals for name in in_place(self._layout, goal)}

    def _uncover(self, name: str) -> None:
        for above in reversed(self._layout.lying_on(name)):
            self._set_aside(above)

    def _set_aside(self, name: str) -> None:
        if name not in self._held:
            self._uncover(name)
        spot = self._spot(name, self._cell.spec.fixtures, near=self._layout.xy(name).copy())
        self._bring(name, spot, key=f"objects.{name}", purpose="a free place to set it aside")

    def _point(self, name: str, point: Array) -> Destination:
        return lambda arm: point if can_place(self._layout, arm, name, point) else None

    def _spot(self, name: str, surfaces: Iterable[str], *, near: Array, packed: bool = False) -> Destination:
        return lambda arm: self._shared_spot(name, surfaces, [arm], near, packed=packed)

    def _shared_spot(
        self, name: str, surfaces: Iterable[str], arms: Sequence[str], near: Array | None, *, packed: bool = False
    ) -> Array | None:
        surfaces = list(surfaces)
        columns = [] if surfaces and surfaces[0] in self._cell.spec.objects else self._columns
        spots = free_spots(self._layout, name, surfaces=surfaces, arms=arms, near=near, columns=columns, packed=packed)
        return next((spot for spot in spots if all(can_place(self._layout, arm, name, spot) for arm in arms)), None)

    def _bring(
        self,
        name: str,
        destination: Destination,
        *,
        key: str,
        layer: tuple[int, int] | None = None,
        purpose: str = "a free place there for {name}",
    ) -> str:
        """Adds the transfers of the shortest relay, and returns the arm that makes the last."""
        fixtures = self._cell.spec.fixtures
        routes = deque([arm] for arm in self._takers(name))
        seen = {route[0] for route in routes}
        while routes:
            route = routes.popleft()
            if (target := destination(route[-1])) is not None:
                for giver, taker in pairwise(route):
                    spot = self._shared_spot(name, fixtures, [giver, taker], None)
                    assert spot is not None
                    self._add(giver, name, spot)
                self._add(route[-1], name, target, layer)
                return route[-1]
            for arm in self._by_work(set(self._cell.arms) - seen, self._layout.xy(name)):
                if self._shared_spot(name, fixtures, [route[-1], arm], None) is not None:
                    seen.add(arm)
                    routes.append([*route, arm])
        arms = ", ".join(sorted(seen))
        raise CellError(key, f"no arm that can get {name} ({arms}) can reach {purpose.format(name=name)}")

    def _takers(self, name: str) -> list[str]:
        layout = self._layout
        if name in self._held:
            return [self._held[name]]
        if reason := why_ungraspable(layout, name):
            raise CellError(f"objects.{name}", f"cannot be grasped: {reason}")
        if layout.support(name) is None and not layout.select(layout.tops < layout.pose(name)[2, 3]):
            raise CellError(f"objects.{name}.xyz", "no fixture lies under it")
        arms = [arm for arm in self._by_work(self._cell.arms, layout.xy(name)) if can_pick(layout, arm, name)]
        if not arms:
            nearest = min(self._cell.arms, key=lambda arm: self._distance(arm, layout.xy(name)))
            distance = self._distance(nearest, layout.xy(name))
            cause = f"unreachable: no arm can grasp it from above; the nearest, {nearest}, is {distance:.2f} m away"
            raise CellError(f"objects.{name}.xyz", cause)
        return arms

    def _distance(self, arm: str, xy: Array) -> float:
        return float(np.linalg.norm(self._cell.bases[arm][:2, 3] - xy))

    def _by_work(self, arms: Iterable[str], xy: Array) -> list[str]:
        return sorted(arms, key=lambda arm: (self._work[arm] + 4 * abs(self._distance(arm, xy) - 0.5), arm))

    def _add(self, arm: str, name: str, target: Array, layer: tuple[int, int] | None = None) -> None:
        layout = self._layout
        source = None if self._held.pop(name, None) else layout.pose(name)[:3, 3].copy()
        R_world_tcp = grasps(layout, name)[0].X_world_tcp[0, :3, :3]
        layout.move(name, set_down_poses(layout, name, R_world_tcp, target)[0])
        self._transfers.append(Transfer(arm, name, source, target, layout.radius(name), layer))
        self._work[arm] += 1
