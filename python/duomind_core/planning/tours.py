"""Plans many visits together: which arm makes each, in what posture and in what order."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.errors import MotionError
from duomind_core.planning.actions import Move
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.tasks import Task
from duomind_core.planning.tool_task import ToolAt

_VISITS_AN_ARM = 24  # that are planned at once, so that planning time grows no faster than the job


def is_visit(task: Task) -> bool:
    return isinstance(task, ToolAt) and isinstance(task.action, Move)


def next_visits(state: PlanState, points: Array) -> list[int]:
    """Those to plan now: all of them, or else the nearest to each hand."""
    if not state.free_arms or len(points) <= _VISITS_AN_ARM * len(state.free_arms):
        return list(range(len(points)))
    distances = [np.linalg.norm(points - state.tool(arm)[:3, 3], axis=1) for arm in state.free_arms]
    return sorted(set(np.argsort(distances, kind="stable")[:, :_VISITS_AN_ARM].ravel().tolist()))


def tour(state: PlanState, tasks: Sequence[Task], other_work: Array) -> Iterator[tuple[int, PlanState]]:
    """Each visit that can be rehearsed, by its index, with the state after it. `other_work` is by arm [s]."""
    bounds, free = reaches(state.cell), state.free_arms
    visits = [(task, task.action) for task in tasks if isinstance(task, ToolAt) and isinstance(task.action, Move)]
    starts = [(arm, state.clocks[arm], other_work[state.cell.index(arm)]) for arm in free]
    wishes = [
        (move.poses, move.dwell, [arm for arm in task.arms or free if bounds[arm].is_near(move.poses[0, :3, 3])])
        for task, move in visits
    ]
    numbers: dict[int, int] = {}  # of the tour's steps, in the task plan
    for step, (index, arm, pose, q, after) in enumerate(_core.plan_tours(state.motion, starts, wishes)):
        (task, move), there = visits[index], state.copy()
        with suppress(MotionError):
            chosen = replace(move, poses=move.poses[[pose]], postures=q[None])
            task.go(there, arm, chosen, [numbers[earlier] for earlier in after if earlier in numbers])
            numbers[step], state = len(state.steps), there
            yield index, state
