"""Offers a task plan's steps to the agents, until a cell's goals hold."""

from collections.abc import Callable
from math import dist

import numpy as np

from duomind_core.agents.agent_group import AgentGroup
from duomind_core.agents.messages import operator_line
from duomind_core.agents.observation import Choice, Finish, Observation, Option
from duomind_core.errors import MotionError, StepRefusedError
from duomind_core.execution.control_loop import ControlLoop
from duomind_core.execution.executive import MAX_PENDING, STILL_SECONDS, Executive
from duomind_core.execution.verdict import JUDGING_DELAY, confirm
from duomind_core.planning.goals import word_task
from duomind_core.planning.goals.monitor import GoalMonitor
from duomind_core.planning.progress import PlanProgress
from duomind_core.planning.task_plan import ScheduleKind

_MAX_IDLE_SECONDS, _MAX_FALLING_SECONDS = 30.0, 10.0

# Given the task, the steps and the failure that led to this plan, it may reorder the steps.
Scheduler = Callable[[str, PlanProgress, str | None], None]


class PlanWork:
    def __init__(
        self, loop: ControlLoop, agent_group: AgentGroup, schedule: ScheduleKind, scheduler: Scheduler | None
    ) -> None:
        self._loop, self._agent_group, self._scheduler = loop, agent_group, scheduler
        self._executive = Executive(loop, schedule)
        self._executive.on_plan = self._reschedule
        self._task = word_task(loop.cell.spec)

    @property
    def plan(self) -> int:
        return self._executive.plans

    @property
    def turns(self) -> int:
        return self._executive.turns

    def run(self) -> bool | None:
        """True once the goals hold, or None if there are none or their objects were not seen at the end.

        Raises a DuoMindError that says why they do not hold.
        """
        loop, live, executive, agent_group = self._loop, self._loop.live, self._executive, self._agent_group
        loop.find()
        scene, began = loop.state.scene(), loop.time
        if np.abs(scene.settled().poses - scene.poses).max(initial=0) > 1e-3:
            loop.run_until(
                lambda: min(live.objects_still_for, loop.time - began) >= STILL_SECONDS, _MAX_FALLING_SECONDS
            )
        executive.shares_transfers = not agent_group.follows_rules  # The rules keep to the schedule.
        order, judge = (
            executive.achieve(loop.cell.spec.goal, settling=JUDGING_DELAY),
            GoalMonitor(loop.cell.spec.success),
        )
        seen, changed_at = (-1, -1), loop.time
        while not order.done:
            changed = seen != (loop.dispatcher.changes, executive.plans)
            if executive.has_steps and (changed or not (loop.dispatcher.jobs and agent_group.follows_rules)):
                agent_group.step()
            if seen != (loop.dispatcher.changes, executive.plans) or not executive.has_steps:
                seen, changed_at = (loop.dispatcher.changes, executive.plans), loop.time
            if loop.time - max(changed_at, live.last_motion, agent_group.busy_until) > _MAX_IDLE_SECONDS:
                raise MotionError(f"no arm has moved for {_MAX_IDLE_SECONDS:g} s, and the job is not done")
            (agent_group if executive.has_steps else loop).tick()
            judge.follow(loop.state, loop.time, at_once=seen[0] != loop.dispatcher.changes)
            executive.update()
        if order.error:
            raise order.error
        if missing := judge.missing(loop.state.scene(), loop.state.held):
            raise MotionError(f"the goal holds, but the test of `success` fails for {', '.join(missing)}")
        verdicts = [confirm(live, monitor) for monitor in (order.monitor, judge) if monitor.stages]
        return True if verdicts and all(verdicts) else None

    def observe(self, arm: str) -> Observation | None:
        progress, loop = self._executive.progress, self._loop
        if len(loop.dispatcher.jobs.of(arm)) >= MAX_PENDING or not (admissible := progress.admissible(arm)):
            return None
        scheduled = progress.scheduled(arm)
        awaited = (progress.steps[index] for index in progress.under_way_before(scheduled))
        return Observation(
            arm=arm,
            time=loop.time,
            task=self._task,
            objects=loop.state.centres,
            holding=loop.dispatcher.intentions().holding[arm],
            options=tuple(self._option(arm, index) for index in admissible),
            scheduled=None if scheduled is None else progress.steps[scheduled].instruction,
            status=f"{len(progress.done)} of {len(progress.steps)} steps are done.",
            plan=self.plan,
            failure=self._executive.failure,
            awaited=tuple((step.arm, step.words.sentence) for step in awaited),
        )

    def submit(self, arm: str, choice: Choice) -> str | None:
        if isinstance(choice, Finish):
            return f"{arm} is not done until the goal holds"
        try:
            self._executive.take(self._executive.progress.match(arm, choice), arm)
        except StepRefusedError as refusal:
            return str(refusal)
        return None

    def _option(self, arm: str, index: int) -> Option:
        progress, cell = self._executive.progress, self._loop.cell
        step = progress.steps[index]
        if not (step.object and any(progress.could_take(other, index) for other in cell.arms if other != step.arm)):
            earlier = (other.words for other in reversed(progress.steps[:index]) if other.arm == step.arm)
            return Option(step.instruction, *step.words, continues=progress.fixed and next(earlier, None) == step.words)
        distance = dist(cell.bases[arm][:3, 3], self._loop.state.centres[step.object])
        return Option(step.instruction, *step.words, own=step.arm == arm, claim=step.object, distance=distance)

    def _reschedule(self) -> None:
        if self._scheduler and not self._executive.progress.fixed:
            task = "\n".join([self._task, *map(operator_line, self._agent_group.operator_messages)])
            self._scheduler(task, self._executive.progress, self._executive.failure)
