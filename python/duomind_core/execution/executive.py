"""Works toward a cell's goals: makes the task plan, lets the agents take its steps, and plans again after a failure."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from math import dist, inf

import numpy as np

from duomind_core.agents.agent_group import AgentGroup
from duomind_core.agents.messages import operator_line
from duomind_core.agents.observation import Choice, Finish, Observation, Option
from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import CameraError, FaultError, MotionError, PolicyError, StepRefusedError
from duomind_core.execution.control_loop import ControlLoop
from duomind_core.execution.jobs import Job
from duomind_core.execution.verdict import JUDGING_DELAY, confirm
from duomind_core.planning.alternative_arms import AlternativeArms
from duomind_core.planning.descriptions import TransferDescriptions, word_steps, word_task
from duomind_core.planning.goal_monitor import GoalMonitor
from duomind_core.planning.instructions import Carry, Instruction, Pick, Place, Swing, TakeHold, Withdraw
from duomind_core.planning.placement_checks import STACK_TOLERANCE
from duomind_core.planning.progress import PlanProgress
from duomind_core.planning.stages import plan_job
from duomind_core.planning.task_plan import ScheduleKind, TaskPlan

MAX_FRUITLESS_PLANS = 8  # in a row, none of which is shorter than the shortest so far
# One instruction runs, the next is booked, and the third is ready to be.
_MAX_PENDING = 3
_STILL_SECONDS, _MAX_SETTLING_SECONDS = 0.2, 10.0
_MAX_IDLE_SECONDS = 30.0

# Given the task, the steps, their words and the failure that led to this plan, it may reorder the steps.
Scheduler = Callable[[str, PlanProgress, Sequence[TransferDescriptions], str | None], None]


class Executive:
    """Offers the agents a task plan's steps, follows their jobs, and plans again until the goals hold."""

    def __init__(
        self, loop: ControlLoop, agent_group: AgentGroup, schedule: ScheduleKind, scheduler: Scheduler | None
    ) -> None:
        self.plan = 0  # how many have been made
        self._loop, self._live, self._agent_group = loop, loop.live, agent_group
        self._schedule, self._scheduler = schedule, scheduler
        self._task = word_task(loop.cell.spec)
        self._wanted = [name for goal in loop.cell.spec.goal for name in goal.objects]
        self._goal_monitor, self._judge = GoalMonitor(loop.cell.spec.goal), GoalMonitor(loop.cell.spec.success)
        self._progress = PlanProgress(TaskPlan((), 0, 0))
        self._words: list[TransferDescriptions] = []
        self._earlier_failure: str | None = None
        self._earlier_turns = 0
        self._jobs: dict[int, Job] = {}
        self._placed: dict[str, Array] = {}  # the centres of objects that should stay where they are
        self._failure: str | None = None
        self._failure_counts: Counter[tuple[str, str]] = Counter()

    @property
    def turns(self) -> int:
        return self._earlier_turns + self._progress.turns

    def run(self) -> bool | None:
        """True once the goals hold, or None if there are none or their objects were not seen at the end.

        Raises a DuoMindError that says why they do not hold.
        """
        self._loop.find()
        if _hovering(self._loop.state.scene()):
            self._settle()
        shortest, fruitless = inf, 0
        while fruitless < MAX_FRUITLESS_PLANS:
            self._plan()
            fruitless = 1 if len(self._progress.steps) < shortest else fruitless + 1
            shortest = min(shortest, len(self._progress.steps))
            self._work()
            if self._failure is None:
                self._failure = self._verdict()
            if self._failure is None:
                return self._confirmed()
            self._live.event("plans", outcome="abandoned", reason=self._failure)
            self._loop.cancel_jobs(*self._loop.cell.arms)
            self._settle()
            self._adopt_loads()
            self._look_again(self._live.tracked)
        raise MotionError(f"gave up after {MAX_FRUITLESS_PLANS} plans that got no further: {self._failure}")

    def observe(self, arm: str) -> Observation | None:
        progress, loop = self._progress, self._loop
        if self._failure or len(loop.dispatcher.jobs.of(arm)) >= _MAX_PENDING:
            return None
        if not (admissible := progress.admissible(arm)):
            return None
        scheduled = progress.scheduled(arm)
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
            failure=self._earlier_failure,
            awaited=tuple(
                (progress.steps[index].arm, self._words[index].sentence)
                for index in progress.under_way_before(scheduled)
            ),
        )

    def submit(self, arm: str, choice: Choice) -> str | None:
        if isinstance(choice, Finish):
            return f"{arm} is not done until the goal holds"
        index = None
        try:
            index = self._progress.match(arm, choice)
            step = self._progress.steps[index]
            self._jobs[index] = self._loop.submit(arm, choice, after=[self._jobs[earlier] for earlier in step.after])
        except StepRefusedError as refusal:
            if index is not None and step.arm == arm:  # A step of the plan has become impossible.
                self._failure = str(refusal)
            return str(refusal)
        self._progress.take(index, arm)
        return None

    def _option(self, arm: str, index: int) -> Option:
        step, cell = self._progress.steps[index], self._loop.cell
        if not any(self._progress.could_take(other, index) for other in cell.arms if other != step.arm):
            return Option(step.instruction, *self._words[index], continues=self._continues(index))
        distance = dist(cell.bases[arm][:3, 3], self._loop.state.centres[step.object])
        return Option(step.instruction, *self._words[index], own=step.arm == arm, claim=step.object, distance=distance)

    def _continues(self, index: int) -> bool:
        """Whether the arm's step before this one is part of the same routine."""
        steps = self._progress.steps
        earlier = (steps[before].words for before in reversed(range(index)) if steps[before].arm == steps[index].arm)
        return steps[index].words is not None and next(earlier, None) == steps[index].words

    def _plan(self) -> None:
        state, hands = self._loop.state, self._loop.hands()
        scene = state.scene()
        self._goal_monitor.rewind(scene, state.held)
        self._follow_stages()
        # No built-in routine stands in for a learned policy.
        driven = any(arm in self._loop.dispatcher.policy_jobs for arm in self._loop.cell.arms)
        task_plan = plan_job(
            scene,
            hands,
            first_stage=self._goal_monitor.reached,
            schedule=self._schedule,
            failure_counts=self._failure_counts,
            picks_only=driven,
        )
        # The rules keep to the schedule, and so have no use for other arms' transfers.
        can_take = (
            None
            if self._agent_group.follows_rules
            else AlternativeArms(scene, task_plan, self._failure_counts).can_take
        )
        self._earlier_turns = self.turns
        self._progress, self._jobs = PlanProgress(task_plan, can_take), {}
        self._words = word_steps(self._loop.cell.spec.goal, task_plan.steps)
        self._earlier_failure, self._failure = self._failure, None
        self.plan += 1
        moved = {step.object for step in task_plan.steps}
        self._placed = {name: scene.centre(name) for name in self._wanted if name not in moved and not task_plan.fixed}
        steps = [str(step) for step in task_plan.steps]
        self._live.event("plans", outcome="made", steps=steps, turns=task_plan.turns, lower_bound=task_plan.lower_bound)
        if self._scheduler and not task_plan.fixed:
            task = "\n".join([self._task, *map(operator_line, self._agent_group.operator_messages)])
            self._scheduler(task, self._progress, self._words, self._earlier_failure)

    def _work(self) -> None:
        loop, progress, agent_group = self._loop, self._progress, self._agent_group
        seen, changed_at = -1, loop.time
        while self._failure is None and len(progress.done) < len(progress.steps):
            if seen != loop.dispatcher.changes or not loop.dispatcher.jobs:
                self._note_ended_jobs()
                agent_group.step()
            elif not agent_group.follows_rules:
                agent_group.step()
            if seen != loop.dispatcher.changes:
                seen, changed_at = loop.dispatcher.changes, loop.time
            if loop.time - max(changed_at, self._live.last_motion, agent_group.busy_until) > _MAX_IDLE_SECONDS:
                raise MotionError(f"no arm has moved for {_MAX_IDLE_SECONDS:g} s, and the job is not done")
            agent_group.tick()
            self._watch_placed()
            self._follow_stages()

    def _note_ended_jobs(self) -> None:
        for index, job in self._jobs.items():
            if index in self._progress.done or not job.ended:
                continue
            if isinstance(job.error, FaultError | PolicyError | CameraError):
                raise job.error
            if job.error:
                if self._failure is None and job.object:
                    self._failure_counts[job.arm, job.object] += 1
                self._failure = self._failure or str(job.error)
                continue
            self._progress.done.add(index)
            later = (step.instruction for i, step in enumerate(self._progress.steps) if i not in self._progress.done)
            if (
                isinstance(job.instruction, Place)
                and job.object
                and not any(_may_move(step, job.object) for step in later)
            ):
                self._placed[job.object] = np.array(self._loop.state.centres[job.object])

    def _follow_stages(self) -> None:
        for goal_monitor in (self._goal_monitor, self._judge):
            goal_monitor.follow(self._loop.state, self._loop.time)

    def _watch_placed(self) -> None:
        if self._live.objects_still_for > 0:
            return
        for name, centre in self._placed.items():
            if np.abs(centre - self._loop.state.centres[name]).max() > STACK_TOLERANCE:
                self._failure = self._failure or f"{name} has been knocked out of place"

    def _verdict(self) -> str | None:
        """Judged from measured poses, a second after the last motion."""
        loop = self._loop
        loop.finish_jobs()
        for arm in set(self._live.controller.zone_holders().values()) - {None}:
            loop.submit(str(arm), Withdraw())
        loop.finish_jobs()
        loop.run_until(lambda: loop.time - self._live.last_motion >= JUDGING_DELAY)
        self._look_again(self._wanted)
        missing = self._goal_monitor.missing(loop.state.scene(), loop.state.held)
        return f"{', '.join(missing)} did not end up in place" if missing else None

    def _confirmed(self) -> bool | None:
        state = self._loop.state
        if missing := self._judge.missing(state.scene(), state.held):
            raise MotionError(f"the goal holds, but the test of `success` fails for {', '.join(missing)}")
        verdicts = [
            confirm(self._live, goal_monitor)
            for goal_monitor in (self._goal_monitor, self._judge)
            if goal_monitor.stages
        ]
        return True if verdicts and all(verdicts) else None

    def _look_again(self, names: Iterable[str]) -> None:
        """One that stays hidden keeps its last pose."""
        for name in names:
            if name not in self._loop.state.held.values():
                with suppress(MotionError):
                    self._loop.find(name)

    def _adopt_loads(self) -> None:
        """A move that is cut short as the fingers close or open can leave the controller wrong about the load."""
        controller = self._live.controller
        for arm, held in self._loop.state.held.items():
            if held != ((load := controller.load(arm)) and load[0]):
                controller.hold(arm, held)

    def _settle(self) -> None:
        live, started = self._live, self._loop.time
        self._loop.run_until(
            lambda: min(live.objects_still_for, live.time - max(live.last_motion, started)) >= _STILL_SECONDS,
            _MAX_SETTLING_SECONDS,
        )


def _may_move(instruction: Instruction, name: str) -> bool:
    """What is carried or swung takes along all that lies in or on it."""
    return isinstance(instruction, Carry | Swing) or (
        isinstance(instruction, Pick | TakeHold) and instruction.object == name
    )


def _hovering(scene: SceneState) -> bool:
    return bool(np.abs(scene.settled().poses - scene.poses).max(initial=0) > 1e-3)
