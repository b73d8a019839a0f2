"""Finds what makes a cell impossible, before anything moves."""

from collections.abc import Collection
from math import dist

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.cell.cell import Cell
from duomind_core.cell.goals import Stack
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.level_areas import lowest_level
from duomind_core.planning.overlap import check_overlaps
from duomind_core.planning.payload import explain_payload, payload
from duomind_core.planning.placement_checks import is_round, stack_base
from duomind_core.planning.routines.grips import check_grasps
from duomind_core.planning.stages import only_transfers, plan_job
from duomind_core.planning.task_plan import ScheduleKind, TaskPlan
from duomind_core.runtime.controller import Controller


def check_start(cell: Cell) -> None:
    """Raises CellError if an arm starts in contact, solids overlap, or an object lies on a tilted fixture."""
    check_overlaps(cell)
    planning_scene = Controller(cell).planning_scene()
    spec = cell.spec
    for arm in cell.arms:
        # A bound that only the torques give is no reason to refuse a whole cell.
        if (tool := spec.arms[arm].tool) and cell.builds[arm].payload and tool.mass > payload(cell, arm):
            raise CellError(f"arms.{arm}.tool.mass", f"too heavy: {explain_payload(cell, arm, with_tool=False)}")
        # Arms may start inside each other's margin, since they can always back away.
        crowding = planning_scene.crowding(
            arm, slack=-min(spec.margins.fixtures, spec.margins.arms) - spec.tracking.at_rest
        )
        if crowding is None:
            continue
        kind, name, body = crowding[:3]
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
    scene = SceneState.of_file(cell)
    for name in (name for name, item in spec.objects.items() if not item.joint):
        under = ~scene.is_object & scene.flat & (scene.distances(scene.xy(name)) <= 0)
        for fixture in scene.select(under & (scene.tops > scene.bottom(name) + CONTACT)):
            if scene.top_at(fixture, scene.xy(name)) < scene.bottom(name) + CONTACT:
                _check_level(scene, fixture, scene.xy(name), f"where {name} lies")


def _check_level(scene: SceneState, fixture: str, xy: ArrayLike, where: str) -> None:
    """Grasps and goals take the top of a flat solid to be at one height, unless it is a mesh."""
    if scene.involves_mesh(fixture):
        return
    if (rise := scene.top(fixture) - scene.top_at(fixture, xy)) > CONTACT:
        cause = (
            f"{fixture} is tilted by {_tilt_deg(scene, fixture):.2g} degrees, so its top rises {rise * 1e3:.1f} mm "
            f"above {where}; a surface for objects must be level to within {CONTACT * 1e3:g} mm"
        )
        raise CellError(f"fixtures.{fixture}.xyzw", cause)


def _tilt_deg(scene: SceneState, name: str) -> float:
    return float(np.degrees(np.arccos(min(np.abs(scene.pose(name)[2, :3]).max(), 1.0))))


def check_cell(cell: Cell, *, schedule: ScheduleKind = "async") -> TaskPlan:
    """The task plan for the cell as its file has it. Raises CellError, naming the key and the cause."""
    check_start(cell)
    scene = SceneState.of_file(cell).settled()
    _check_goals(scene)
    return plan_job(scene, schedule=schedule)


def takes_only_picks(cell: Cell) -> bool:
    """Whether picks and places reach the cell's goals, with no routine. May raise as `check_cell` does."""
    return only_transfers(cell.spec) and not check_cell(cell).fixed


def _check_goals(scene: SceneState) -> None:
    """Finds goals that could not hold, whoever worked on them."""
    goals = scene.cell.spec.goal
    supports = {goal.put.onto: index for index, goal in enumerate(goals) if goal.put}
    for onto, index in supports.items():
        solid = scene.cell.solids[onto]
        if is_round(solid) or not (scene.is_flat(onto) or onto in scene.cell.spec.objects):
            raise CellError(f"goal.{index}.put.onto", f"nothing can rest on {onto}: it has no level top")
        if onto in scene.cell.spec.fixtures:
            _check_level(scene, onto, scene.xy(onto), "its middle")
    sites: dict[str, tuple[tuple[float, float], float]] = {}
    for index, goal in enumerate(goals):
        if goal.then:
            sites.clear()
        if goal.stack:
            key, radius = f"goal.{index}.stack", max(map(scene.inner_radius, goal.objects))
            _check_stack(scene, goal.stack, supports, key)
            for other, (xy, other_radius) in sites.items():
                if dist(xy, goal.stack.xy) < radius + other_radius:
                    raise CellError(f"{key}.xy", f"no room: it would overlap {other}")
            sites[key] = goal.stack.xy, radius


def _check_stack(scene: SceneState, stack: Stack, supports: Collection[str], key: str) -> None:
    base = stack_base(scene, stack)
    if base is None:
        raise CellError(f"{key}.xy", "no fixture lies under this point")
    if not scene.is_flat(base):
        raise CellError(f"{key}.xy", f"nothing can rest on {base}: it has no level top")
    _check_level(scene, base, stack.xy, "where the stack is to stand")
    level = scene.tops_at(stack.xy)[scene.index[base]]
    walls = ~scene.is_object & (scene.tops > level + CONTACT)
    walls &= scene.bottoms < level + sum(map(scene.height, stack.objects))
    # A mesh that the stack stands on is in its way only where it would not let an object down.
    rise = max(lowest_level(scene, base, name, stack.xy) for name in stack.objects) - level
    walls[scene.index[base]] = rise > CONTACT
    if others := scene.select(walls & (scene.distances(stack.xy) < min(map(scene.inner_radius, stack.objects)))):
        raise CellError(f"{key}.xy", f"no room: the stack would overlap {others[0]}")
    topmost = [name for name in stack.objects if name in supports or is_round(scene.cell.solids[name])]
    allowed = stack.objects[-1:] if stack.ordered else topmost[-1:]
    if name := next((name for name in topmost if name not in allowed), None):
        why = "another goal puts something onto it" if name in supports else "it is round"
        raise CellError(f"{key}.objects.{stack.objects.index(name)}", f"nothing can be stacked on {name}: {why}")
