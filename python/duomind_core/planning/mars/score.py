"""The challenge's composite score: how like the reference a plan is, whether or not it works."""

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from duomind_core.errors import InputError
from duomind_core.planning.mars.tasks import Plan, Step, Task


class Score(NamedTuple):
    selection: float = 0.0
    step: float = 0.0
    prefix: float = 0.0
    type: float = 0.0
    length: float = 0.0

    @property
    def total(self) -> float:
        planning = 0.4 * self.step + 0.3 * self.prefix + 0.2 * self.type + 0.1 * self.length
        return round(0.1 * self.selection + 0.9 * planning, 12)


def score(plan: Plan, reference: Plan) -> Score:
    """docs/mars.md states the three details that the published scores leave open."""
    selection = float(set(plan.robots) == set(reference.robots))
    given, expected = len(plan.steps), len(reference.steps)
    if not given or not expected:
        return Score(selection, *[float(given == expected)] * 4)
    pairs = list(zip(plan.steps, reference.steps, strict=False))
    equal = [ours == theirs for ours, theirs in pairs]
    return Score(
        selection,
        step=sum(equal) / max(given, expected),
        prefix=sum(takewhile(bool, equal)) / expected,
        type=sum(_share_a_verb(*pair) for pair in pairs) / expected,
        length=min(given, expected) / max(given, expected),
    )


def score_all(submission: Iterable[Task], references: Iterable[Task]) -> dict[str, Score]:
    """A score for each reference task, which is zero if the submission has no plan for it that can be read."""
    return {
        task.id: Score() if plan is None else score(plan, plan_of(task))
        for task, plan in paired(submission, references)
    }


def paired(submission: Iterable[Task], tasks: Iterable[Task]) -> list[tuple[Task, Plan | None]]:
    """Each task, with the plan that was submitted for it."""
    plans = {entry.id.lower(): entry.plan for entry in submission}
    pairs = [(task, plans.get(task.id.lower())) for task in tasks]
    return [(task, plan and plan.renamed(task.aliases)) for task, plan in pairs]


def plan_of(task: Task) -> Plan:
    if task.plan is None:
        raise InputError(f"task {task.id}: {why_no_plan(task)}")
    return task.plan


def why_no_plan(task: Task) -> str:
    return task.malformed or "answer: missing; expected selected_robots and action_plan"


def _share_a_verb(ours: Step, theirs: Step) -> bool:
    return any(robot in theirs and action.verb == theirs[robot].verb for robot, action in ours.items())
