"""Whether a goal holds, judged from poses."""

from collections.abc import Collection
from math import dist

import numpy as np

from duomind_core.cell.goals import Goal, Stack
from duomind_core.cell.layout import CONTACT, Layout
from duomind_core.cell.solids import Solid
from duomind_core.planning.grasps import is_toppled

STACK_TOLERANCE = 0.015  # of an object's centre from the column's axis [m]; less for a narrow one
# In a stack of any order, an object this many times wider than another still goes under it.
_WIDER = 1.25


def stack_base(layout: Layout, stack: Stack) -> str | None:
    """The fixture that the column stands on."""
    return next((name for name in reversed(layout.column(stack.xy)) if name in layout.cell.spec.fixtures), None)


def stacked(layout: Layout, stack: Stack, held: Collection[str | None] = ()) -> list[str]:
    """The objects that already stand as the stack wants them, from the bottom up."""
    done: list[str] = []
    below, filling = None, {other for name in stack.objects for other in layout.filling(name)}
    for name in layout.column(stack.xy, without=filling.difference(stack.objects)):
        if name in layout.cell.spec.fixtures:
            below, done = name, []
            continue
        wanted = stack.objects[len(done) : len(done) + 1] if stack.ordered else stack.objects
        centred = dist(layout.xy(name), stack.xy) <= min(STACK_TOLERANCE, layout.inner_radius(name) / 2)
        if name not in wanted or name in held or not centred or is_toppled(layout, name) or _is_tilted(layout, name):
            break
        if below is None or not layout.is_flat(below) or abs(layout.bottom(name) - layout.top(below)) > CONTACT:
            break
        done.append(below := name)
    return done


def stacking_order(
    layout: Layout, stack: Stack, done: Collection[str], supports: Collection[str]
) -> list[tuple[int, str]]:
    """The stack's other objects from the bottom up, each with its layer. Within a layer, any order would do.

    If the file gives no order, wide objects go under narrow ones, and round ones and `supports` on top.
    """
    if stack.ordered:
        return [(layer, name) for layer, name in enumerate(stack.objects) if name not in done]
    solids = layout.cell.solids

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
    return sorted(order, key=lambda entry: (entry[0], -round(layout.top(entry[1]), 2)))


def is_round(solid: Solid) -> bool:
    """Whether nothing can rest on it, as the cell file has it."""
    return solid.kind == "sphere" or (solid.kind == "cylinder" and abs(solid.pose[2, 2]) < 0.7)


def in_place(layout: Layout, goal: Goal, held: Collection[str | None] = ()) -> list[str]:
    """The goal's objects that are where it wants them."""
    if goal.stack:
        return stacked(layout, goal.stack, held)
    assert goal.put
    return [name for name in goal.objects if name not in held and layout.rests_on(name, goal.put.onto)]


def cargo(layout: Layout, name: str, freed: Collection[str] = ()) -> list[str]:
    """What has to go along with the object: all in it, and what a goal wants on it, but for the `freed`."""
    puts = (goal for goal in layout.cell.spec.goal if goal.put and goal.put.onto == name)
    wanted = (other for goal in puts for other in goal.objects if other not in freed)
    return list(dict.fromkeys([*layout.filling(name), *(other for other in wanted if layout.rests_on(other, name))]))


def unmet(layout: Layout, held: Collection[str | None] = ()) -> list[str]:
    """The objects that are not yet where the cell's stacks and puts want them."""
    goals = [goal for goal in layout.cell.spec.goal if goal.stack or goal.put]
    done = {name for goal in goals for name in in_place(layout, goal, held)}
    return [name for goal in goals for name in goal.objects if name not in done]


def _is_tilted(layout: Layout, name: str) -> bool:
    return layout.cell.solids[name].kind == "box" and not layout.is_flat(name)
