"""Finds what makes a cell impossible, before anything moves."""

from collections.abc import Collection
from math import dist

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.cell.cell import Cell
from duomind_core.cell.goals import Stack
from duomind_core.cell.layout import CONTACT, Layout
from duomind_core.errors import CellError
from duomind_core.planning.blueprint import Blueprint, ScheduleKind
from duomind_core.planning.goals import is_round, stack_base
from duomind_core.planning.grasps import PAYLOAD
from duomind_core.planning.overlap import check_overlaps
from duomind_core.planning.routines.grips import check_grasps
from duomind_core.planning.stages import only_transfers, plan_job
from duomind_core.runtime.controller import Controller


def check_start(cell: Cell) -> None:
    """Raises CellError if an arm starts in contact, solids overlap, or an object lies on a tilted fixture."""
    check_overlaps(cell)
    forecast = Controller(cell).forecast()
    spec = cell.spec
    for arm in cell.arms:
        if (tool := spec.arms[arm].tool) and tool.mass > PAYLOAD and spec.arms[arm].robot == "fr3":
            cause = f"too heavy: the arm's 3 kg payload, less the hand, is {PAYLOAD:.2f} kg"
            raise CellError(f"arms.{arm}.tool.mass", cause)
        # Arms may start inside each other's margin, since they can always back away.
        crowding = forecast.crowding(arm, slack=-min(spec.margins.fixtures, spec.margins.arms) - spec.tracking.at_rest)
        if crowding is None:
            continue
        kind, name, body = crowding
        if kind == "arm" and cell.clearance(cell.start) > 0:
            continue
        what = {"zone": f"zone {name}, as does another arm", "itself": "its own body"}.get(kind, name)
        cause = f"at the start its {body} meets {what}; move it, or give it other `joints`"
        if kind == "itself" and (contact := cell.builds[arm].self_contact(cell.row(arm, cell.start))):
            cause = f"at the start {contact}"
        if name == cell.floor.name:
            cause += f", or write `floor: false` if there is no floor at z = {cell.floor.height:z.3f}"
        raise CellError(f"arms.{arm}", cause)

    check_grasps(cell)
    layout = Layout.of_file(cell)
    for name in (name for name, item in spec.objects.items() if not item.joint):
        under = ~layout.is_object & layout.flat & (layout.distances(layout.xy(name)) <= 0)
        for fixture in layout.select(under & (layout.tops > layout.bottom(name) + CONTACT)):
            if layout.top_at(fixture, layout.xy(name)) < layout.bottom(name) + CONTACT:
                _check_level(layout, fixture, layout.xy(name), f"where {name} lies")


def _check_level(layout: Layout, fixture: str, xy: ArrayLike, where: str) -> None:
    """Grasps and goals take the top of a flat solid to be at one height."""
    if (rise := layout.top(fixture) - layout.top_at(fixture, xy)) > CONTACT:
        cause = (
            f"{fixture} is tilted by {_tilt_deg(layout, fixture):.2g} degrees, so its top rises {rise * 1e3:.1f} mm "
            f"above {where}; a surface for objects must be level to within {CONTACT * 1e3:g} mm"
        )
        raise CellError(f"fixtures.{fixture}.xyzw", cause)


def _tilt_deg(layout: Layout, name: str) -> float:
    return float(np.degrees(np.arccos(min(np.abs(layout.pose(name)[2, :3]).max(), 1.0))))


def check_cell(cell: Cell, *, schedule: ScheduleKind = "async") -> Blueprint:
    """The blueprint for the cell as its file has it. Raises CellError, naming the key and the cause."""
    if cell.spec.goal:
        cell.spec.require_fr3("planning a `goal` with the built-in grasps")
    check_start(cell)
    layout = Layout.of_file(cell).settled()
    _check_goals(layout)
    return plan_job(layout, schedule=schedule)


def takes_only_picks(cell: Cell) -> bool:
    """Whether picks and places reach the cell's goals, with no routine. May raise as `check_cell` does."""
    return only_transfers(cell.spec) and not check_cell(cell).fixed


def _check_goals(layout: Layout) -> None:
    """Finds goals that could not hold, whoever worked on them."""
    goals = layout.cell.spec.goal
    supports = {goal.put.onto: index for index, goal in enumerate(goals) if goal.put}
    for onto, index in supports.items():
        solid = layout.cell.solids[onto]
        if is_round(solid) or not (layout.is_flat(onto) or onto in layout.cell.spec.objects):
            raise CellError(f"goal.{index}.put.onto", f"nothing can rest on {onto}: it has no level top")
        if onto in layout.cell.spec.fixtures:
            _check_level(layout, onto, layout.xy(onto), "its middle")
    sites: dict[str, tuple[tuple[float, float], float]] = {}
    for index, goal in enumerate(goals):
        if goal.then:
            sites.clear()
        if goal.stack:
            key, radius = f"goal.{index}.stack", max(map(layout.inner_radius, goal.objects))
            _check_stack(layout, goal.stack, supports, key)
            for other, (xy, other_radius) in sites.items():
                if dist(xy, goal.stack.xy) < radius + other_radius:
                    raise CellError(f"{key}.xy", f"no room: it would overlap {other}")
            sites[key] = goal.stack.xy, radius


def _check_stack(layout: Layout, stack: Stack, supports: Collection[str], key: str) -> None:
    base = stack_base(layout, stack)
    if base is None:
        raise CellError(f"{key}.xy", "no fixture lies under this point")
    if not layout.is_flat(base):
        raise CellError(f"{key}.xy", f"nothing can rest on {base}: it has no level top")
    _check_level(layout, base, stack.xy, "where the stack is to stand")
    walls = ~layout.is_object & (layout.tops > layout.top(base) + CONTACT)
    walls &= layout.bottoms < layout.top(base) + sum(map(layout.height, stack.objects))
    if others := layout.select(walls & (layout.distances(stack.xy) < min(map(layout.inner_radius, stack.objects)))):
        raise CellError(f"{key}.xy", f"no room: the stack would overlap {others[0]}")
    topmost = [name for name in stack.objects if name in supports or is_round(layout.cell.solids[name])]
    allowed = stack.objects[-1:] if stack.ordered else topmost[-1:]
    if name := next((name for name in topmost if name not in allowed), None):
        why = "another goal puts something onto it" if name in supports else "it is round"
        raise CellError(f"{key}.objects.{stack.objects.index(name)}", f"nothing can be stacked on {name}: {why}")
