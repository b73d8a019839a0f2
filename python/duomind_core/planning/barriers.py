"""Counts a task plan's turns, and orders its steps for the published barrier protocols."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from duomind_core import _core
from duomind_core.cell.cell import Cell
from duomind_core.planning.instructions import GoHome, Pick, Place
from duomind_core.planning.task_plan import PlanStep, ScheduleKind, TaskPlan, Words

_NEAR_ZONE = 0.05  # m


def in_turns(cell: Cell, steps: Sequence[PlanStep], schedule: ScheduleKind) -> TaskPlan:
    """Under `async` the steps keep their order."""
    zones, order = _zones_at(cell, steps), range(len(steps))
    if (task_plan := TaskPlan(_in_order(steps, zones, order))).fixed:
        turns: list[int] = []
        latest: dict[str, int] = {}
        for step in steps:
            latest[step.arm] = 1 + max([latest.get(step.arm, 0), *(turns[earlier] for earlier in step.after)])
            turns.append(latest[step.arm])
        return replace(task_plan, turns=max(turns), lower_bound=None)
    fewest = _schedule(cell, steps, zones)
    if schedule != "async":
        turns = _waves(cell, steps, zones) if schedule == "waves" else [round(start) for start in fewest.starts]
        steps = [replace(step, turn=turn) for step, turn in zip(steps, turns, strict=True)]
        task_plan = TaskPlan(_in_order(steps, zones, sorted(order, key=turns.__getitem__)))
    return replace(task_plan, turns=round(fewest.makespan), lower_bound=round(fewest.lower_bound))


def _zones_at(cell: Cell, steps: Sequence[PlanStep]) -> list[list[object]]:
    """What the hand of each pick or place has to itself: the named zones around it, and the point."""
    zones: list[list[object]] = [[] for _ in steps]
    for own, step in zip(zones, steps, strict=True):
        if isinstance(step.instruction, Pick | Place):
            x, y, _, top = step.outcome.sites[0].tolist()
            own.append((round(x, 2), round(y, 2)))
            for name, zone in cell.spec.zones.items():
                local = (np.array([x, y, top]) - zone.xyz) @ zone.pose[:3, :3] - zone.centre
                own += [name] * bool((np.abs(local) < np.array(zone.half_extents) + _NEAR_ZONE).all())
    return zones


def _schedule(cell: Cell, steps: Sequence[PlanStep], zones: Sequence[list[object]]) -> _core.Schedule:
    users: dict[object, set[str]] = {}
    for step, own in zip(steps, zones, strict=True):
        for zone in own:
            users.setdefault(zone, set()).add(step.arm)
    shared = {zone: number for number, zone in enumerate(zone for zone, arms in users.items() if len(arms) > 1)}
    return _core.schedule(
        [
            _core.Step(
                cell.index(step.arm),
                1.0,
                zones=[shared[zone] for zone in zones[index] if zone in shared],
                after=step.after,
                follows=index - 1 if index and isinstance(steps[index - 1].instruction, Pick) else None,
            )
            for index, step in enumerate(steps)
        ]
    )


def _waves(cell: Cell, steps: Sequence[PlanStep], zones: Sequence[list[object]]) -> list[int]:
    """Turns in which the arms all pick at once, and then place one after another."""

    def whole_transfer(earlier: int, index: int) -> int:
        return earlier + 1 if isinstance(steps[earlier].instruction, Pick) and earlier + 1 != index else earlier

    steps = [
        replace(step, after=tuple(whole_transfer(earlier, index) for earlier in step.after))
        for index, step in enumerate(steps)
    ]
    order = _schedule(cell, steps, zones).order
    turns = [-1] * len(steps)
    picking_turn, last_turn = -1, -1
    busy: set[str] = set()
    for place in (index for index in order if isinstance(steps[index].instruction, Place)):
        pick = place - 1
        if place and isinstance(steps[pick].instruction, Pick):
            waits = any(turns[earlier] >= picking_turn for earlier in steps[pick].after)
            if picking_turn < 0 or waits or steps[pick].arm in busy:
                picking_turn = last_turn = last_turn + 1
                busy.clear()
            turns[pick] = picking_turn
        busy.add(steps[place].arm)
        turns[place] = last_turn = last_turn + 1
    return turns


def _in_order(steps: Sequence[PlanStep], zones: Sequence[list[object]], order: Sequence[int]) -> tuple[PlanStep, ...]:
    ordered: list[PlanStep] = []
    position: dict[int, int] = {}
    last_in: dict[object, int] = {}
    for index in order:
        step = steps[index]
        position[index] = len(ordered)
        behind = tuple(sorted({last_in[zone] for zone in zones[index] if zone in last_in}))
        after, awaits = (tuple(map(position.__getitem__, indices)) for indices in (step.after, step.awaits))
        ordered.append(replace(step, after=after, awaits=awaits, behind=behind))
        last_in |= dict.fromkeys(zones[index], position[index])
        if step.turn is not None and isinstance(step.instruction, Place):
            # In the published protocols, an arm keeps its turn until it is home again.
            words = Words("go home", "the arm is home")
            ordered.append(PlanStep(step.arm, GoHome(), step.object, words, after=(position[index],), turn=step.turn))
    return tuple(ordered)
