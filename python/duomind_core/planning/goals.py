"""Whether a goal holds, judged from poses."""

from collections.abc import Collection

import numpy as np

from duomind_core.cell.layout import Layout
from duomind_core.cell.schema import Goal, Stack
from duomind_core.planning.grasps import is_toppled

STACK_TOLERANCE = 0.015  # of an object's centre from the column's axis [m]


def stack_base(layout: Layout, stack: Stack) -> str | None:
    """The fixture that the column stands on."""
    return next((name for name in reversed(layout.column(stack.xy)) if name in layout.cell.spec.fixtures), None)


def stacked(layout: Layout, stack: Stack, held: Collection[str | None] = ()) -> list[str]:
    """The objects that already stand as the stack wants them, from the bottom up."""
    done: list[str] = []
    below = stack_base(layout, stack)
    for name in layout.column(stack.xy):
        if name not in layout.cell.spec.objects:
            continue
        wanted = stack.objects[len(done) : len(done) + 1] if stack.ordered else stack.objects
        centred = np.linalg.norm(layout.xy(name) - stack.xy) <= STACK_TOLERANCE
        if name not in wanted or name in held or not centred or is_toppled(layout, name):
            break
        if below is None or not layout.rests_on(name, below):
            break
        done.append(below := name)
    return done


def in_place(layout: Layout, goal: Goal, held: Collection[str | None] = ()) -> list[str]:
    """The goal's objects that are where it wants them."""
    if goal.stack:
        return stacked(layout, goal.stack, held)
    assert goal.put
    return [name for name in goal.objects if name not in held and layout.rests_on(name, goal.put.onto)]


def unmet(layout: Layout, held: Collection[str | None] = ()) -> list[str]:
    """The objects that are not yet where the cell's goals want them."""
    return [name for goal in layout.cell.spec.goal for name in _missing(goal, in_place(layout, goal, held))]


def _missing(goal: Goal, done: Collection[str]) -> list[str]:
    return [name for name in goal.objects if name not in done]
