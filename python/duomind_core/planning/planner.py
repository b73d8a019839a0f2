"""One task plan for goals of all kinds, stage after stage."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from duomind_core.cell.values import unknown
from duomind_core.errors import CellError, InputError
from duomind_core.planning.assembly import Assembly
from duomind_core.planning.barriers import in_turns
from duomind_core.planning.goals.condition import Condition
from duomind_core.planning.goals.monitor import lasting
from duomind_core.planning.plan_state import Circumstances, PlanState
from duomind_core.planning.scheduler import Scheduler
from duomind_core.planning.spots import NoRoomError
from duomind_core.planning.task_plan import ScheduleKind, TaskPlan

Stages = Sequence[Sequence[Condition]]


def plan_job(start: PlanState, stages: Stages, *, reached: int = 0, schedule: ScheduleKind = "async") -> TaskPlan:
    """The steps of `start`, and then those that reach the goals. So many stages have been `reached` already.

    Raises CellError, naming the cause, if they cannot be reached from there.
    """
    if schedule not in get_args(ScheduleKind):
        raise InputError(unknown("schedule", str(schedule), get_args(ScheduleKind)))
    if schedule != "async" and not only_places(stages):
        raise InputError(f"the schedule {schedule!r} is for goals that only stack and put, with no `then`")
    try:
        picks_only = start.given.picks_only or schedule != "async"
        state, left_out = _search(start, stages, reached, replace(start.given, picks_only=picks_only))
    except CellError as error:
        if schedule == "async":
            raise
        _search(start, stages, reached, start.given)  # Or else the schedule is not to blame.
        cause = f"{error.cause} (the schedule {schedule!r} has only picks and places; 'async' can do it)"
        raise CellError(error.key, cause) from None
    if left_out and len(state.steps) == len(start.steps):
        raise left_out[0]
    choices = tuple(choice for stage in stages for goal in stage for choice in goal.choices(start.scene))
    return replace(in_turns(start.cell, state.steps, schedule), left_out=tuple(left_out), choices=choices)


def only_places(stages: Stages) -> bool:
    """Whether picks and places, in any order that works, may be all that the goals ask."""
    return len(stages) < 2 and all(goal.kind in ("stack", "put") for stage in stages for goal in stage)


def _search(start: PlanState, stages: Stages, reached: int, given: Circumstances) -> tuple[PlanState, list[CellError]]:
    """Tries again with closer packing, or with another arm for what stays held, where that is to blame."""
    first_error = None
    while True:
        state = start.copy()
        state.given = replace(given, refusals=[])
        schedulers: list[Scheduler] = []
        try:
            for index in range(reached, len(stages)):
                schedulers.append(_scheduler(state, stages, index))
                state = schedulers[-1].run()
                if schedulers[-1].left_out:
                    break
        except CellError as error:
            first_error = first_error or error
            holders = (
                schedulers[-1].state.hands.keys() - start.hands.keys() - set(given.barred_holders) if schedulers else ()
            )
            if isinstance(error, NoRoomError) and not given.tight:
                given = replace(given, tight=True)
            elif len(holders) == 1:
                given = replace(given, barred_holders=(*given.barred_holders, *holders))
            else:
                raise first_error from None
        else:
            return state, schedulers[-1].left_out if schedulers else []


def _scheduler(state: PlanState, stages: Stages, index: int) -> Scheduler:
    given, stage = state.given, stages[index]
    earlier = [goal for goals in stages[:index] for goal in goals]
    coming = [goal for goals in stages[index:] for goal in goals]
    latest = {name: goal for goal in (*earlier, *stage) for name in goal.objects}
    given.stage, given.coming, given.sides_up = stage, coming, {}
    given.destinations = {name: goal.destination for name, goal in latest.items()}
    given.loose = {*given.loose, *latest}
    given.shared = {name for goal in (*earlier, *coming) if goal.hands > 1 for name in goal.objects}
    given.reserved = {goal.destination for goal in coming if goal.destination}
    for goal in stage:
        goal.check(state)
    leaving = [
        name for goal in stage if goal.kind in ("put", "inside") for name in goal.failing(state.scene, state.holding)
    ]
    assembly = Assembly(state.scene, [site for goal in stage for site in goal.sites(state)], leaving)
    given.yaws, given.before = assembly.yaws, assembly.before
    given.keep_out = np.reshape([circle for goal in coming for circle in goal.circles(state)], (-1, 3))
    state.begin_stage(index, {name for goal in earlier for name in goal.involves})
    kept = [name for name, goal in latest.items() if goal.keeps_hold and (goal.lasts or goal in stage)]
    staying = [name for goal in lasting(stages, index) if goal.pins for name in goal.objects]
    return Scheduler(state, stage, kept, staying)
