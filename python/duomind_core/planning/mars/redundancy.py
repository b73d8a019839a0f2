"""Finds the actions that a valid plan does not need, and those that could run sooner."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from duomind_core.planning.mars.checker import Diagnostic, first_fault
from duomind_core.planning.mars.rules import World
from duomind_core.planning.mars.tasks import Plan, RobotAction, Step, TaskGoal, TaskScene
from duomind_core.planning.mars.vocabulary import spelled

MAX_ACTIONS = 120  # the work grows with the cube


@dataclass(frozen=True, slots=True)
class Review:
    redundancies: tuple[Diagnostic, ...]  # each "unneeded", "parallel" or "idle"
    tightened: Plan  # without them, and still valid


class _TimedAction(NamedTuple):
    slot: int  # its step, from 0
    robot: str
    action: RobotAction
    first: int  # the slot that it had


def review(plan: Plan, scene: TaskScene, goal: TaskGoal, *, robots: Collection[str] = ()) -> Review:
    """Of a valid plan. Each claim is proved by running the changed plan."""
    world = World(scene, robots or plan.robots)
    entries = [_TimedAction(at, *item, at) for at, step in enumerate(plan.steps) for item in step.items()]
    if len(entries) > MAX_ACTIONS:
        return Review((), plan)
    needed = _needed(world, goal, entries)
    redundancies = [
        Diagnostic(entry.slot + 1, "unneeded", f"the goal does not need {spelled(entry.robot)} to {entry.action}")
        for entry in entries
        if entry not in needed
    ]
    hastened = _hastened(world, goal, needed)
    steps = _steps(hastened)
    # An action with slack wastes nothing, unless the plan ends sooner without that slack.
    if len(steps) < len(_steps(needed)) + sum(not step for step in plan.steps):
        redundancies += [
            Diagnostic(first + 1, "parallel", f"{spelled(robot)} could {action} in step {slot + 1}")
            for slot, robot, action, first in hastened
            if slot < first
        ]
    acting = {robot for step in steps for robot in step}
    idle = [robot for robot in plan.robots if robot not in acting]
    redundancies += [Diagnostic(None, "idle", f"{spelled(robot)} is selected, but is not needed") for robot in idle]
    return Review(tuple(redundancies), Plan(tuple(robot for robot in plan.robots if robot in acting), tuple(steps)))


def _needed(world: World, goal: TaskGoal, entries: list[_TimedAction]) -> list[_TimedAction]:
    """Drops an action, together with those that then fail, if the goal is still met. Later ones are tried first."""
    for entry in entries[::-1]:
        if entry in entries:
            rest = _possible(world, [other for other in entries if other != entry])
            if first_fault(world, goal, _steps(rest)) is None:
                entries = rest
    return entries


def _possible(world: World, entries: list[_TimedAction]) -> list[_TimedAction]:
    state, kept = world.start, []
    for _, group in groupby(entries, key=lambda entry: entry.slot):
        possible = [entry for entry in group if world.refusal(state, entry.robot, entry.action) is None]
        state = world.after(state, {entry.robot: entry.action for entry in possible})
        kept += possible
    return kept


def _hastened(world: World, goal: TaskGoal, entries: list[_TimedAction]) -> list[_TimedAction]:
    """Each action in the first step that keeps the plan valid. A robot's own actions keep their order."""
    entries, free = list(entries), dict.fromkeys(world.kinds, 0)
    for at, entry in enumerate(entries):
        for slot in range(free[entry.robot], entry.slot):
            entries[at] = entry._replace(slot=slot)
            if first_fault(world, goal, _steps(entries)) is None:
                break
        else:
            entries[at] = entry
        free[entry.robot] = entries[at].slot + 1
    return entries


def _steps(entries: Sequence[_TimedAction]) -> list[Step]:
    steps: dict[int, dict[str, RobotAction]] = {}
    for entry in entries:
        steps.setdefault(entry.slot, {})[entry.robot] = entry.action
    return [steps[slot] for slot in sorted(steps)]
