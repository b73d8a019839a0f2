"""The goal `stack`."""

from collections.abc import Collection, Iterator, Sequence
from math import dist
from typing import Self

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal, Stack
from duomind_core.cell.scene_state import CONTACT, UP, UPRIGHT, SceneState
from duomind_core.cell.solids import Solid
from duomind_core.errors import CellError
from duomind_core.planning.actions import Detach
from duomind_core.planning.assembly import Site
from duomind_core.planning.goals.condition import Condition, Holding
from duomind_core.planning.grasps import is_toppled
from duomind_core.planning.object_tasks import ObjectIn
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.regions import Poses
from duomind_core.planning.regrasp import RegraspSearch
from duomind_core.planning.resting import ALL_ROUND, lowered, own_yaw, shifted, sinks_to, standing_poses, turns_with
from duomind_core.planning.surfaces import check_level, open_column
from duomind_core.planning.task_plan import Words

STACK_TOLERANCE = 0.015  # of an object's centre from the column's axis [m]; less for a narrow one
_WIDER = 1.25  # In a stack of any order, an object this many times wider than another still goes under it.


class Stacked(Condition, kind="stack"):
    def __init__(self, goal: Goal, key: str) -> None:
        super().__init__(goal, key)
        assert goal.stack
        self._stack = goal.stack

    @property
    def words(self) -> str:
        x, y = self._stack.xy
        return f"stack {', '.join(self.objects)} at ({x + 0:.2f}, {y + 0:.2f}){', in that order' * self._stack.ordered}"

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        return name not in self.failing(scene, holding)

    def failing(self, scene: SceneState, holding: Holding) -> list[str]:
        done = stacked(scene, self._stack, holding.values())
        return [name for name in self.objects if name not in done]

    def parts(self) -> Sequence[Self]:
        return [self]

    def check(self, state: PlanState) -> None:
        scene, stack, key = state.scene, self._stack, f"{self.key}.xy"
        if (base := stack_base(scene, stack)) is None:
            raise CellError(key, "no fixture lies under this point")
        if not scene.is_flat(base):
            raise CellError(key, f"nothing can rest on {base}: it has no level top")
        check_level(scene, base, stack.xy, "where the stack is to stand")
        topmost = [name for name in stack.objects if self._goes_on_top(state, name)]
        allowed = stack.objects[-1:] if stack.ordered else topmost[-1:]
        if name := next((name for name in topmost if name not in allowed), None):
            why = "it is round" if is_round(scene.solids[name]) else "another goal puts something onto it"
            raise CellError(
                f"{self.key}.objects.{stack.objects.index(name)}", f"nothing can be stacked on {name}: {why}"
            )

    def choices(self, scene: SceneState) -> Iterator[str]:
        under = [name for name in open_column(scene, self._stack.xy) if name in scene.cell.spec.fixtures]
        lower = [name for name in under[:-1] if scene.top(name) < scene.bottom(under[-1]) - CONTACT]
        advice = f"; to put objects on {lower[-1]} under it, use `at`" if lower else ""
        yield f"{self.key} stands on {under[-1]}, at z = {self._floor(scene):z.3f}{advice}"

    def sites(self, state: PlanState) -> Iterator[Site]:
        scene, level = state.scene, None
        for _, name in self._layers(state):
            X_world = self._poses(state, name, level, np.zeros(1))[0]
            if level is None and scene.involves_mesh(base := str(stack_base(scene, self._stack))):
                poses = self._poses(state, name, scene.top(base), own_yaw(scene, base) + ALL_ROUND)
                sunk = lowered(scene, name, poses, CONTACT, scene.cell.objects)[0]
                if len(sunk) and sinks_to(scene.solids[name], sunk[0], self._floor(scene)):
                    X_world[2, 3] = sunk[0, 2, 3]
            yield Site(name, f"{self.key}.xy", X_world, np.array([*self._stack.xy, 0.0]), self.key)
            level = X_world[2, 3] + scene.solids[name].half_extent(X_world[2, :3])

    def circles(self, state: PlanState) -> list[tuple[float, float, float]]:
        return [(*self._stack.xy, max(map(state.scene.radius, self.objects)))]

    def todo(self, state: PlanState) -> Collection[str]:
        """Where the order is free, these are the sites of an `Assembly` that are still empty."""
        return [name for _, name in self._layers(state)][len(self._standing(state)) :]

    def tasks(self, state: PlanState) -> Iterator[ObjectIn]:
        scene, done, layers = state.scene, self._standing(state), self._layers(state)
        left = [(layer, name) for layer, name in layers if name not in done]
        if not left:
            return
        site, floor, (x, y) = layers[len(done)][1], self._floor(scene), self._stack.xy
        level = scene.top(done[-1]) if done else floor
        which = f" at ({x + 0:.2f}, {y + 0:.2f})" * (sum(goal.kind == self.kind for goal in state.given.stage) > 1)
        highest = sum(sorted(scene.height(name) for _, name in left)[1:])
        for layer, name in left:
            if layer != left[0][0]:
                break
            yaws = state.given.yaws.get(site, ALL_ROUND)
            poses = self._poses(state, name, level, yaws)
            if not done and scene.involves_mesh(base := str(stack_base(scene, self._stack))):
                poses = lowered(scene, name, poses, scene.top(base) - floor + CONTACT, scene.cell.objects)[0]
            region = _Column(f"{self.key}.xy", [Detach(poses, on_top=True)])
            region.height = level - floor
            words = Words(f"put {name} on the stack{which}", f"{name} is on the stack{which}")
            is_free = not self._stack.ordered and not state.given.before.get(site) and len(yaws) >= len(ALL_ROUND)
            any_order = (self.key, layer, np.array([floor - level, highest])) if is_free else None
            yield ObjectIn(region.key, name, region, words, state.given.before.get(site, ()), layer=any_order)

    def _standing(self, state: PlanState) -> list[str]:
        """Those that can stay as they stand."""
        done = stacked(state.scene, self._stack, state.holding.values())
        blocked = (
            done
            and len(done) < len(self.objects)
            and (not state.scene.is_flat(done[-1]) or self._goes_on_top(state, done[-1]))
        )
        return done[:-1] if blocked else done

    def _floor(self, scene: SceneState) -> float:
        index = scene.index[str(stack_base(scene, self._stack))]
        return float(scene.tops_at(self._stack.xy)[index])

    def _poses(self, state: PlanState, name: str, level: float | None, yaws: Array) -> Array:
        item, point = (
            state.cell.solids[name],
            np.array([*self._stack.xy, self._floor(state.scene) if level is None else level]),
        )
        return np.concatenate([standing_poses(item, turns_with(item, up, yaws), point) for up in state.sides_up(name)])

    def _goes_on_top(self, state: PlanState, name: str) -> bool:
        bears = any(goal.kind == "put" and goal.destination == name for goal in state.given.stage)
        return bears or is_round(state.cell.solids[name])

    def _layers(self, state: PlanState) -> list[tuple[int, str]]:
        """From the bottom up. Without an order, wide objects go under narrow ones, and like ones share a layer."""
        if self._stack.ordered:
            return list(enumerate(self.objects))
        ranks = {
            name: (self._goes_on_top(state, name), -min(state.cell.solids[name].half_extents[:2]))
            for name in self.objects
        }
        layers, layer, widest = [], 0, np.inf
        for name in sorted(self.objects, key=ranks.__getitem__):
            on_top, width = ranks[name][0], -ranks[name][1]
            if on_top or widest > _WIDER * width:
                layer, widest = layer + 1, width
            layers.append((layer, name))
        return layers


class _Column(Poses):
    height = 0.0  # of what stands there already [m]

    def refusal(self, state: PlanState, name: str, *, reached: bool) -> CellError | None:
        bare = state.having(state.scene.without(other for other in state.cell.objects if other != name))
        at_top, at_foot = (
            any(RegraspSearch(bare, name, Poses(self.key, [Detach(poses, back=CONTACT * UP)])).finishers())
            for poses in (self.moves[0].poses, shifted(self.moves[0].poses, -self.height * UP))
        )
        if at_foot and not at_top:
            cause = f"too tall: no arm reaches high enough to set {name} on the first {self.height:.2f} m of the stack"
            return CellError(self.key.replace(".xy", ".objects"), cause)
        return super().refusal(state, name, reached=reached)


def stack_base(scene: SceneState, stack: Stack) -> str | None:
    """The fixture that the column stands on."""
    return next((name for name in reversed(open_column(scene, stack.xy)) if name in scene.cell.spec.fixtures), None)


def stacked(scene: SceneState, stack: Stack, held: Collection[str | None] = ()) -> list[str]:
    """The objects that already stand as the stack wants them, from the bottom up."""
    done: list[str] = []
    below, filling = None, {other for name in stack.objects for other in scene.filling(name)}
    column = open_column(scene, stack.xy, without=filling.difference(stack.objects))
    # A concave part's centre may lie in its bay or its hole.
    if scene.involves_mesh(*stack.objects):
        around = scene.select(scene.distances(stack.xy, convex=True) <= 0)
        column += [name for name in around if name in stack.objects and name not in column]
        column = scene.select([name in column for name in scene.names], tops=scene.tops_at(stack.xy))
    for name in column:
        if name in scene.cell.spec.fixtures:
            below, done = name, []
            continue
        wanted = stack.objects[len(done) : len(done) + 1] if stack.ordered else stack.objects
        centred = dist(scene.xy(name), stack.xy) <= min(STACK_TOLERANCE, scene.inner_radius(name) / 2)
        if name not in wanted or name in held or not centred or is_toppled(scene, name) or _is_tilted(scene, name):
            break
        if below is None or not scene.is_flat(below) or not _stands_on(scene, name, below):
            break
        done.append(below := name)
    return done


def is_round(solid: Solid) -> bool:
    """Whether nothing can rest on it, as the cell file has it."""
    if solid.kind == "mesh":
        return not (solid.flats @ solid.pose[2, :3] > UPRIGHT).any()
    return solid.kind == "sphere" or (solid.kind == "cylinder" and abs(solid.pose[2, 2]) < 0.7)


def _stands_on(scene: SceneState, name: str, below: str) -> bool:
    level = (
        scene.level(below, name)
        if scene.involves_mesh(name, below)
        else scene.top(below) - scene.depths[scene.index[below]] * (below in scene.cell.spec.fixtures)
    )
    return abs(scene.bottom(name) - level) <= CONTACT


def _is_tilted(scene: SceneState, name: str) -> bool:
    return scene.cell.solids[name].kind == "box" and not scene.is_flat(name)
