"""Takes goals at any time, plans them after the work that is under way, and plans again after a failure."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from math import inf

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal
from duomind_core.cell.object_changes import changes_between
from duomind_core.errors import CancelledError, CellError, DuoMindError, MotionError, StepRefusedError
from duomind_core.execution.control_loop import ControlLoop
from duomind_core.execution.jobs import Job
from duomind_core.execution.moving_objects import KeepsMovingError
from duomind_core.execution.orders import Order
from duomind_core.planning.actions import Detach
from duomind_core.planning.alternative_arms import AlternativeArms
from duomind_core.planning.goals.monitor import word_missing
from duomind_core.planning.goals.stacking import STACK_TOLERANCE
from duomind_core.planning.instructions import Instruction, Pick, TakeHold, Withdraw
from duomind_core.planning.plan_state import Circumstances, PlanState
from duomind_core.planning.planner import plan_job
from duomind_core.planning.progress import PlanProgress
from duomind_core.planning.task_plan import PlanStep, ScheduleKind, TaskPlan
from duomind_core.runtime.background import while_ticking

MAX_PENDING = 3  # One instruction runs, the next is booked, and the third is ready to be.
STILL_SECONDS, _MAX_SETTLING_SECONDS = 0.2, 10.0
# A stage is usually seen to hold as its last step ends. A lid that is left to fall takes longer.
_STAGE_SECONDS, _MAX_STAGE_SECONDS = 0.05, 2.0


class Executive:
    """Call `update` between ticks. Whoever directs the arms calls `take` for each step, or else `take_scheduled`."""

    def __init__(self, loop: ControlLoop, schedule: ScheduleKind = "async") -> None:
        self.plans = 0  # how many have been made
        self.progress = PlanProgress(TaskPlan())
        self.orders: list[Order] = []  # those that are open, oldest first
        self.failure: str | None = None  # that ended the plan before this one
        self.shares_transfers = False  # whether an arm may take over a transfer that the plan gives to another
        self.on_plan: Callable[[], None] = lambda: None
        self.on_step: Callable[[PlanStep], None] = lambda step: None  # once it is done
        self._loop, self._live, self._schedule = loop, loop.live, schedule
        self._owners: list[Order] = []  # of each step
        self._jobs: dict[int, Job] = {}
        self._earlier_turns = 0
        self._placed: dict[str, Array] = {}  # the centres of objects that should stay where they are
        self._failures: Counter[tuple[str, str | None]] = Counter()
        self._loose: set[str] = set()  # objects that abandoned steps may have left in a hand
        self._due_at: dict[Job, float] = {}  # since when each has waited only for a stage to hold
        self._recovery: Iterator[None] | None = None
        self._cell, self._noted = loop.cell, -1

    @property
    def turns(self) -> int:
        return self._earlier_turns + self.progress.turns

    @property
    def has_steps(self) -> bool:
        """Whether some are to be taken or under way, so that it is neither judging nor waiting to plan."""
        return self._recovery is None and len(self.progress.done) < len(self.progress.steps)

    def achieve(
        self, goals: Sequence[Goal], *, settling: float = STILL_SECONDS, task_plan: TaskPlan | None = None
    ) -> Order:
        """They are judged `settling` seconds after the last step. Raises CellError if they cannot be reached.

        `task_plan` has been made for them already, from the present state and with no other work.
        """
        order = Order(goals, settling)
        self._notice_changed_objects()
        if self._recovery is None and all(earlier.is_planned for earlier in self.orders):
            self._plan(order, task_plan)
        self.orders.append(order)
        return order

    def cancel(self, order: Order) -> None:
        if order in self.orders:
            self._end(order, CancelledError(f"the arms were told not to {order.words}"))

    def take(self, index: int, arm: str) -> None:
        """Gives the step to the arm. Raises StepRefusedError if the verifier objects."""
        step = self.progress.step_for(arm, index)
        try:
            self._jobs[index] = job = self._loop.submit(arm, step.instruction, step=step, jobs=self._jobs)
        except StepRefusedError as refusal:
            if step.arm == arm:  # A step of the plan has become impossible.
                self._fail(self._owners[index], str(refusal), step)
            raise
        self._owners[index].jobs.append(job)
        self.progress.take(index, arm)

    def put_ahead_of(self, arm: str, instruction: Instruction) -> None:
        """Queues all that is planned, so that a script's instruction comes after it, and leaves the script its object.

        Raises StepRefusedError if that object belongs to goals that have no plan yet.
        """
        self.take_scheduled(most=inf)
        taken = instruction.object if isinstance(instruction, Pick | TakeHold) else None
        if name := taken or self._loop.dispatcher.intentions().holding[arm]:
            for order in self.orders:
                if name in order.monitor.objects and not order.is_planned:
                    raise StepRefusedError(f"{arm} cannot {instruction}: the arms have yet to {order.words}")
                order.excused.add(name)

    def take_scheduled(self, most: float = MAX_PENDING) -> None:
        """Gives each arm its next steps, as rule-based agents would, until it has so many."""
        taken = -1
        while self.has_steps and taken != len(self._jobs):
            taken = len(self._jobs)
            for arm in self._loop.cell.arms:
                index = self.progress.scheduled(arm) if self.has_steps else None
                if index is not None and len(self._loop.dispatcher.jobs.of(arm)) < most:
                    try:
                        self.take(index, arm)
                    except StepRefusedError:
                        return
                    except DuoMindError as error:
                        self._end(self._owners[index], error)

    def update(self) -> None:
        if not self.orders:
            return
        self._notice_changed_objects()
        changed, self._noted = self._noted != self._loop.dispatcher.changes, self._loop.dispatcher.changes
        for order in self.orders:
            if order.has_begun:
                order.monitor.follow(self._loop.state, self._loop.time, at_once=changed)
        if self._recovery is None and changed:
            self._note_ended_jobs()
        if self._recovery is None:
            self._watch_placed()
            self._watch_stages()
        if self._recovery:
            if _resume(self._recovery):
                return
            self._recovery, changed = None, True
        for order in tuple(self.orders):
            if self._recovery or order.behind in self.orders:
                return
            changed, order.behind = changed or order.behind is not None, None
            try:
                if not order.is_planned and not (changed and self._plan(order)):
                    return
                if not order.steps_left:
                    order.judging = order.judging or self._judge(order)
                    _resume(order.judging)
            except DuoMindError as error:
                self._end(order, error)

    def _plan(self, order: Order, task_plan: TaskPlan | None = None) -> bool:
        """False if it must wait for a script, or for an order that it would undo. Raises CellError or MotionError."""
        loop, state, ours = self._loop, self._loop.state, set(self._jobs.values())
        theirs = [job for job in loop.dispatcher.jobs if not (job in ours or job.partner in ours or job.auxiliary)]
        if not {job.object for job in theirs}.isdisjoint(order.involves):
            return False
        kept = self._unfinished()
        order.monitor.rewind(state.scene(), state.held, unless_moved={step.object for step in kept.values()})
        start = PlanState(loop.cell, self._live.controller.planning_scene(), list(kept.values()), loop.time)
        # No built-in skill stands in for a learned policy.
        driven = any(arm in loop.dispatcher.policy_jobs for arm in loop.cell.arms)
        busy = {job.arm for job in theirs if job.object or not job.reservation}
        start.given = Circumstances(busy, picks_only=driven, failures=self._failures, loose=self._loose)
        try:
            task_plan = task_plan or self._search(order, start)
        except CellError:
            if theirs:
                return False
            if not order.monitor.reached:
                raise
            order.monitor.reached = 0  # What an earlier stage did may be needed again, as for a drawer that has shut.
            task_plan = self._search(order, start)
        new = task_plan.steps[len(kept) :]
        moved = {name for step in new for name in (step.object, *step.outcome.poses)}
        earlier = takewhile(lambda other: other is not order, self.orders)
        if undone := [other for other in earlier if moved & other.involves or other.is_like(order)]:
            order.behind = undone[-1]
            return False
        order.begin(new, start.scene)
        self._adopt(order, start, task_plan, kept)
        return True

    def _search(self, order: Order, start: PlanState) -> TaskPlan:
        """Without the grips that have failed if that can be done, and without more of them if nothing else differs."""
        search = partial(plan_job, start, order.monitor.stages, reached=order.monitor.reached, schedule=self._schedule)
        for grips in (order.failed_grips(start.scene), order.suspect_grips()):
            start.given.failed_grips = grips
            try:
                task_plan = while_ticking(self._live, search)
            except CellError:
                if not grips:
                    raise
                break
            if not order.has_tried(task_plan.steps[len(start.steps) :], start.scene):
                return task_plan
        start.given.failed_grips = ()
        return while_ticking(self._live, search)

    def _unfinished(self) -> dict[int, PlanStep]:
        """By their old numbers, and with their dependencies numbered afresh."""
        numbers = {old: new for new, old in enumerate(sorted(set(range(len(self._owners))) - self.progress.done))}

        def renumbered(indices: Iterable[int]) -> tuple[int, ...]:
            return tuple(numbers[index] for index in indices if index in numbers)

        steps = {index: self.progress.steps[index] for index in numbers}
        return {
            i: replace(step, after=renumbered(step.after), awaits=renumbered(step.awaits)) for i, step in steps.items()
        }

    def _adopt(self, order: Order, start: PlanState, task_plan: TaskPlan, kept: Iterable[int]) -> None:
        new = task_plan.steps[len(kept := list(kept)) :]
        self._earlier_turns = self.turns
        self._owners = [*(self._owners[index] for index in kept), *[order] * len(new)]
        self._jobs = {number: self._jobs[index] for number, index in enumerate(kept) if index in self._jobs}
        self.progress = PlanProgress(
            task_plan, AlternativeArms(start, task_plan).attach if self.shares_transfers else None
        )
        for index in sorted(self._jobs):
            self.progress.take(index)
        self.plans += 1
        moved = {name for step in task_plan.steps for name in (step.object, *step.outcome.poses)}
        standing = (name for name in order.monitor.objects if not (task_plan.left_out or task_plan.fixed))
        self._placed |= {name: start.scene.centre(name) for name in standing}
        self._placed = {name: centre for name, centre in self._placed.items() if name not in moved}
        self._live.event(
            "plans",
            outcome="made",
            steps=list(map(str, new)),
            turns=task_plan.turns,
            lower_bound=task_plan.lower_bound,
            choices=list(task_plan.choices),
        )
        self.on_plan()

    def _note_ended_jobs(self) -> None:
        progress = self.progress
        for index, job in tuple(self._jobs.items()):
            if index in progress.done or not job.ended or progress is not self.progress:
                continue
            order, step = self._owners[index], progress.steps[index]
            is_final = isinstance(job.error, CancelledError) or not isinstance(job.error, MotionError)
            if isinstance(job.error, KeepsMovingError):
                # Earlier steps may have set it rolling, so then it gets one chance to come to rest.
                is_final = not any(other.ended and not other.error for other in order.jobs) or order.has_let_settle
                order.has_let_settle = True
            if job.error and is_final:
                self._end(order, job.error)
            elif job.error:
                self._fail(order, str(job.error), step)
            else:
                progress.done.add(index)
                order.steps_left -= 1
                self.on_step(step)
                later = (other for number, other in enumerate(progress.steps) if number not in progress.done)
                rests = (
                    isinstance(step.action, Detach) and step.action.back is None and step.action.drop < STACK_TOLERANCE
                )
                if (
                    rests
                    and step.object in order.monitor.objects
                    and not any(step.object in (other.object, *other.outcome.poses) for other in later)
                ):
                    self._placed[step.object] = np.array(self._loop.state.centres[step.object])

    def _watch_placed(self) -> None:
        if self._live.objects_still_for > 0:
            return
        for name, centre in self._placed.items():
            order = next((order for order in self.orders if name in order.monitor.objects), None)
            if (
                order
                and name not in order.excused
                and np.abs(centre - self._loop.state.centres[name]).max() > STACK_TOLERANCE
            ):
                self._fail(order, f"{name} has been knocked out of place", order.last_step(name), brake=True)
                return

    def _watch_stages(self) -> None:
        """A step whose turn has come is held back until the stages before it are seen to hold."""
        if not (self._due_at or any(order.monitor.watches for order in self.orders)):
            return
        now, steps = self._loop.time, self.progress.steps
        for index, job in tuple(self._jobs.items()):
            order, step = self._owners[index], steps[index]
            if job.ended or step.stage <= order.monitor.reached or not self.progress.done.issuperset(step.after):
                self._due_at.pop(job, None)
                self._loop.dispatcher.hold_back(job, False)
                continue
            if now - self._due_at.setdefault(job, now) > _MAX_STAGE_SECONDS:
                scene = self._loop.state.scene()
                if missing := order.monitor.missing(scene, self._loop.state.held):
                    self._fail(order, word_missing(scene, missing), order.last_step(missing[0]))
                    return
            self._loop.dispatcher.hold_back(job, now - self._due_at[job] > _STAGE_SECONDS)

    def _notice_changed_objects(self) -> None:
        """A removed object leaves the goals. An added one is one more obstacle, unless it lies where steps work."""
        before, self._cell = self._cell, self._loop.cell
        if before is self._cell or not self.orders:
            return
        removed, added = changes_between(before.spec, self._cell.spec)
        for order in self.orders if removed else ():
            order.drop(removed)
        scene = self._loop.state.scene()
        sites = [site for step in self._unfinished().values() for site in step.outcome.sites]
        if removed or any(scene.distances_to(name, site[:2]) < site[2] for name in added for site in sites):
            self._abandon()

    def _judge(self, order: Order) -> Iterator[None]:
        """From measured poses, once the arms that worked on it have withdrawn."""
        loop, live, jobs = self._loop, self._live, order.jobs
        yield from self._wait(lambda: loop.are_done(jobs))
        for arm in set(live.controller.zone_holders().values()) & {job.arm for job in jobs}:
            if not loop.dispatcher.jobs.of(str(arm)):
                jobs.append(loop.submit(str(arm), Withdraw()))
        yield from self._wait(lambda: loop.are_done(jobs))
        if error := next((job.failure for job in jobs if job.failure), None):
            raise error
        began = loop.time if loop.dispatcher.jobs else live.last_motion
        yield from self._wait(lambda: loop.time - began >= order.settling)
        yield from self._look(order.monitor.objects)
        scene = loop.state.scene()
        if missing := [name for name in order.monitor.missing(scene, loop.state.held) if name not in order.excused]:
            self._fail(order, word_missing(scene, missing), order.last_step(missing[0]))
        else:
            self._end(order, None)

    def _fail(self, order: Order, reason: str, step: PlanStep | None, *, brake: bool = False) -> None:
        self.failure = reason
        order.note_failure(reason, step)
        if step:
            self._failures[step.arm, step.object] += not brake
            self._failures = +self._failures
        self._live.event("plans", outcome="abandoned", reason=reason)
        self._abandon(brake=brake)

    def _end(self, order: Order, error: DuoMindError | None) -> None:
        order.done, order.error = True, error
        self.orders.remove(order)
        self._placed = {name: centre for name, centre in self._placed.items() if name not in order.monitor.objects}
        if order.steps_left:
            for job in order.jobs:
                self._loop.dispatcher.cancel(job)
            self._abandon()
        if not self.orders:
            self._recovery, self._loose = None, set()
            self._failures.clear()
            self._due_at.clear()

    def _abandon(self, *, brake: bool = False) -> None:
        """Drops all steps but those that the controller has committed to. Every order is then planned afresh."""
        jobs = list(self._jobs.values())
        for job in jobs:
            if brake or not (job.ended or job.reservation):
                self._loop.dispatcher.cancel(job)
        steps = zip(self.progress.steps, self._owners, strict=True)
        self._loose |= {step.object for step, order in steps if step.object and (order.error or not order.done)}
        self._due_at.clear()
        self._earlier_turns = self.turns
        self.progress, self._owners, self._jobs, self._placed = PlanProgress(TaskPlan()), [], {}, {}
        for order in self.orders:
            order.is_planned, order.judging, order.steps_left = False, None, 0
        self._recovery = self._recovery or self._come_to_rest(jobs)

    def _come_to_rest(self, jobs: Sequence[Job]) -> Iterator[None]:
        loop, live = self._loop, self._live
        yield from self._wait(lambda: loop.are_done(jobs))
        began = loop.time
        yield from self._wait(
            lambda: (
                min(live.objects_still_for, loop.time - began) >= STILL_SECONDS
                or loop.time - began > _MAX_SETTLING_SECONDS
            )
        )
        # A move that is cut short as the fingers close or open can leave the controller wrong about the load.
        for arm, held in loop.state.held.items():
            if held != ((load := live.controller.load(arm)) and load[0]) and not loop.dispatcher.jobs.of(arm):
                live.controller.hold(arm, held)
        yield from self._look(live.tracked)

    def _look(self, names: Iterable[str]) -> Iterator[None]:
        """One that stays hidden keeps its last pose."""
        for name in names:
            with suppress(MotionError):
                while (
                    name in self._loop.cell.objects
                    and name not in self._loop.state.held.values()
                    and not self._loop.sees(name)
                ):
                    yield

    @staticmethod
    def _wait(condition: Callable[[], bool]) -> Iterator[None]:
        while not condition():
            yield


def _resume(work: Iterator[None]) -> bool:
    """Runs it up to where it waits for the next tick. False once it has ended."""
    return next(work, False) is None
