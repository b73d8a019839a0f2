"""Goals that were asked for together, and what has come of the plans for them."""

from collections.abc import Collection, Iterator, Sequence
from math import inf

import numpy as np

from duomind_core.cell.goals import Goal, stages
from duomind_core.cell.object_changes import goals_without
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.errors import DuoMindError, MotionError
from duomind_core.execution.jobs import Job
from duomind_core.planning.actions import Attach
from duomind_core.planning.goals import word_goal
from duomind_core.planning.goals.monitor import GoalMonitor
from duomind_core.planning.grips import Grip
from duomind_core.planning.task_plan import PlanStep
from duomind_core.poses import has_moved

MAX_FRUITLESS_PLANS = 8  # in a row, none of which is shorter than the shortest so far


class Order:
    def __init__(self, goals: Sequence[Goal], settling: float) -> None:
        self.goals, self.settling = goals, settling
        self.monitor = GoalMonitor(goals)
        self.done = False
        self.error: DuoMindError | None = None
        self.is_planned = False
        self.has_begun = False  # It has had a plan.
        self.has_let_settle = False  # an object that kept moving
        self.behind: Order | None = None  # an earlier one that must end before this is planned
        self.excused: set[str] = set()  # objects that a script has since given instructions for
        self.steps_left = 0
        self.jobs: list[Job] = []  # of its present plan
        self.judging: Iterator[None] | None = None
        self._plans: list[tuple[Sequence[PlanStep], SceneState]] = []  # the last few, with the layouts they began from
        self._failed: list[tuple[PlanStep, Grip]] = []
        self._failure: str | None = None
        self._shortest, self._fruitless = inf, 0

    @property
    def words(self) -> str:
        return "; ".join(map(word_goal, self.goals))

    @property
    def involves(self) -> set[str]:
        return {name for stage in self.monitor.stages for goal in stage for name in goal.involves}

    def is_like(self, other: "Order") -> bool:
        """Whether one motion of a tool could pass for a goal of each."""
        return any(goal in other.goals for goal in self.goals if not goal.objects)

    def begin(self, steps: Sequence[PlanStep], scene: SceneState) -> None:
        """Takes a new plan. Raises MotionError for one that has failed before, or if the plans get no further."""
        if self._failure:
            if self.has_tried(steps, scene):
                raise MotionError(f"{self._failure}, and there is no other plan")
            self._fruitless = 1 if len(steps) < self._shortest else self._fruitless + 1
            if self._fruitless > MAX_FRUITLESS_PLANS:
                raise MotionError(f"gave up after {MAX_FRUITLESS_PLANS} plans that got no further: {self._failure}")
        self._shortest, self._failure = min(self._shortest, len(steps)), None
        self._plans = [*self._plans[-MAX_FRUITLESS_PLANS:], (steps, scene)]
        self.is_planned = self.has_begun = True
        self.steps_left, self.jobs = len(steps), []

    def has_tried(self, steps: Sequence[PlanStep], scene: SceneState) -> bool:
        """Whether this plan has failed before, from this layout."""
        return self._failure is not None and any(_is_same(steps, scene, *earlier) for earlier in self._plans)

    def drop(self, removed: Collection[str]) -> None:
        """Those objects are gone. What has been reached of the other goals still counts."""
        before, self._plans = self.monitor, []
        reached = [goal.goal for stage in before.stages[: before.reached] for goal in stage]
        self.goals = goals_without(self.goals, removed)
        self.monitor = GoalMonitor(self.goals)
        self.monitor.go_on_from(before, reached=len(stages(goals_without(reached, removed))))
        self._failed = [(step, grip) for step, grip in self._failed if step.object not in removed]

    def last_step(self, name: str) -> PlanStep | None:
        return next((step for step in reversed(self._plans[-1][0]) if step.object == name), None)

    def note_failure(self, reason: str, step: PlanStep | None) -> None:
        self._failure = reason
        if step and (grip := _grip_at(self._plans[-1][0], step)):
            self._failed.append((step, grip))

    def suspect_grips(self) -> list[tuple[str, str, Grip]]:
        """All that have had a part in a failure, each with its arm and object."""
        return [(step.arm, str(step.object), grip) for step, grip in self._failed]

    def failed_grips(self, scene: SceneState) -> list[tuple[str, str, Grip]]:
        """Those that could not be had although the object lay as planned, and those that twice led to a failure."""
        found = []
        for step, grip in self._failed:
            name, (x, y, _, top) = str(step.object), step.outcome.sites[0]
            as_planned = np.abs(np.subtract((*scene.xy(name), scene.top(name)), (x, y, top))).max() < CONTACT
            alike = (
                other
                for other, held in self._failed
                if (other.arm, other.object) == (step.arm, name) and grip.is_like(held.X_object_tcp)
            )
            if (isinstance(step.action, Attach) and as_planned) or len(list(alike)) > 1:
                found.append((step.arm, name, grip))
        return found


def _grip_at(steps: Sequence[PlanStep], step: PlanStep) -> Grip | None:
    own = [
        other
        for other in steps
        if other.object == step.object and other.arm == step.arm and other.outcome.end <= step.outcome.end
    ]
    return next((other.outcome.hold[1] for other in reversed(own) if other.outcome.hold), None)


def _is_same(
    steps: Sequence[PlanStep], scene: SceneState, other_steps: Sequence[PlanStep], other_scene: SceneState
) -> bool:
    if list(map(str, steps)) != list(map(str, other_steps)) or scene.names != other_scene.names:
        return False
    holds = ((step.outcome.hold, other.outcome.hold) for step, other in zip(steps, other_steps, strict=True))
    same_grips = all(ours[1].is_like(theirs[1].X_object_tcp) for ours, theirs in holds if ours and theirs)
    return same_grips and not any(
        has_moved(scene.pose(name), other_scene.pose(name), scene.solids[name].centre) for name in scene.cell.objects
    )
