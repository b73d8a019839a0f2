"""Whether the objects of a `stack` or a `put` are in place, judged from poses."""

from collections.abc import Collection
from math import dist

import numpy as np

from duomind_core.cell.goals import Goal, Stack
from duomind_core.cell.scene_state import CONTACT, UPRIGHT, SceneState
from duomind_core.cell.solids import Solid
from duomind_core.planning.grasps import is_toppled
from duomind_core.planning.surfaces import open_column

STACK_TOLERANCE = 0.015  # of an object's centre from the column's axis [m]; less for a narrow one
# In a stack of any order, an object this many times wider than another still goes under it.
_WIDER = 1.25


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


def stacking_order(
    scene: SceneState, stack: Stack, done: Collection[str], supports: Collection[str]
) -> list[tuple[int, str]]:
    """The stack's other objects from the bottom up, each with its layer. Within a layer, any order would do.

    If the file gives no order, wide objects go under narrow ones, and round ones and `supports` on top.
    """
    if stack.ordered:
        return [(layer, name) for layer, name in enumerate(stack.objects) if name not in done]
    solids = scene.cell.solids

    def rank(name: str) -> tuple[bool, float]:
        return name in supports or is_round(solids[name]), -min(solids[name].half_extents[:2])

    order: list[tuple[int, str]] = []
    layer, widest = 0, np.inf
    for name in sorted(stack.objects, key=rank):
        on_top, width = rank(name)[0], -rank(name)[1]
        if on_top or widest > _WIDER * width:
            layer, widest = layer + 1, width
        if name not in done:
            order.append((layer, name))
    # What lies highest is likeliest to be free.
    return sorted(order, key=lambda entry: (entry[0], -round(scene.top(entry[1]), 2)))


def is_round(solid: Solid) -> bool:
    """Whether nothing can rest on it, as the cell file has it."""
    if solid.kind == "mesh":
        return not (solid.flats @ solid.pose[2, :3] > UPRIGHT).any()
    return solid.kind == "sphere" or (solid.kind == "cylinder" and abs(solid.pose[2, 2]) < 0.7)


def in_place(scene: SceneState, goal: Goal, held: Collection[str | None] = ()) -> list[str]:
    """The goal's objects that are where it wants them."""
    if goal.stack:
        return stacked(scene, goal.stack, held)
    assert goal.put
    return [name for name in goal.objects if name not in held and scene.rests_on(name, goal.put.onto)]


def cargo(scene: SceneState, name: str, freed: Collection[str] = ()) -> list[str]:
    """What has to go along with the object: all in it, and what a goal wants on it, but for the `freed`."""
    puts = (goal for goal in scene.cell.spec.goal if goal.put and goal.put.onto == name)
    wanted = (other for goal in puts for other in goal.objects if other not in freed)
    return list(dict.fromkeys([*scene.filling(name), *(other for other in wanted if scene.rests_on(other, name))]))


def unmet(scene: SceneState, held: Collection[str | None] = ()) -> list[str]:
    """The objects that are not yet where the cell's stacks and puts want them."""
    goals = [goal for goal in scene.cell.spec.goal if goal.stack or goal.put]
    done = {name for goal in goals for name in in_place(scene, goal, held)}
    return [name for goal in goals for name in goal.objects if name not in done]


def _stands_on(scene: SceneState, name: str, below: str) -> bool:
    level = scene.level(below, name) if scene.involves_mesh(name, below) else scene.top(below)
    return abs(scene.bottom(name) - level) <= CONTACT


def _is_tilted(scene: SceneState, name: str) -> bool:
    return scene.cell.solids[name].kind == "box" and not scene.is_flat(name)
