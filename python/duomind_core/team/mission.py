"""Works toward a cell's goals: makes the blueprint, lets the agents take its steps, and plans again after a mishap."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from math import dist, inf

import numpy as np

from duomind_core.agents.messages import operator_line
from duomind_core.agents.observation import Choice, Finish, Observation, Option
from duomind_core.arrays import Array
from duomind_core.cell.layout import Layout
from duomind_core.errors import CameraError, FaultError, MotionError, PolicyError, StepRefusedError
from duomind_core.planning.blueprint import Blueprint, ScheduleKind
from duomind_core.planning.goals import STACK_TOLERANCE
from duomind_core.planning.instructions import Carry, Instruction, Pick, Place, Swing, TakeHold, Withdraw
from duomind_core.planning.progress import Progress
from duomind_core.planning.referee import Referee
from duomind_core.planning.sharing import Sharing
from duomind_core.planning.stages import plan_job
from duomind_core.planning.wording import Wording, word_steps, word_task
from duomind_core.policies.jobs import Job
from duomind_core.team.crew import Crew
from duomind_core.team.verdict import JUDGING_DELAY, confirm
from duomind_core.team.workcell import Workcell

MAX_FRUITLESS_PLANS = 8  # in a row, none of which is shorter than the shortest so far
# One instruction runs, the next is booked, and the third is ready to be.
_MAX_PENDING = 3
_STILL_SECONDS, _MAX_SETTLING_SECONDS = 0.2, 10.0
_MAX_IDLE_SECONDS = 30.0

# Given the task, the steps, their words and the mishap that led to this plan, it may reorder the steps.
Scheduler = Callable[[str, Progress, Sequence[Wording], str | None], None]


class Mission:
    def __init__(self, team: Workcell, crew: Crew, schedule: ScheduleKind, scheduler: Scheduler | None) -> None:
        self.plan = 0  # how many have been made
        self._team, self._live, self._crew = team, team.live, crew
        self._schedule, self._scheduler = schedule, scheduler
        self._task = word_task(team.cell.spec)
        self._wanted = [name for goal in team.cell.spec.goal for name in goal.objects]
        self._referee, self._judge = Referee(team.cell.spec.goal), Referee(team.cell.spec.success)
        self._progress = Progress(Blueprint((), 0, 0))
        self._words: list[Wording] = []
        self._earlier_mishap: str | None = None
        self._earlier_turns = 0
        self._jobs: dict[int, Job] = {}
        self._placed: dict[str, Array] = {}  # the centres of objects that should stay where they are
        self._mishap: str | None = None
        self._setbacks: Counter[tuple[str, str]] = Counter()

    @property
    def turns(self) -> int:
        return self._earlier_turns + self._progress.turns

    def run(self) -> bool | None:
        """True once the goals hold, or None if there are none or their objects were not seen at the end.

        Raises a DuoMindError that says why they do not hold.
        """
        self._team.find()
        if _hovering(self._team.state.layout()):
            self._settle()
        shortest, fruitless = inf, 0
        while fruitless < MAX_FRUITLESS_PLANS:
            self._plan()
            fruitless = 1 if len(self._progress.steps) < shortest else fruitless + 1
            shortest = min(shortest, len(self._progress.steps))
            self._work()
            if self._mishap is None:
                self._mishap = self._verdict()
            if self._mishap is None:
                return self._confirmed()
            self._live.event("plans", outcome="abandoned", reason=self._mishap)
            for arm in self._team:
                arm.cancel()
            self._settle()
            self._adopt_loads()
            self._look_again(self._live.tracked)
        raise MotionError(f"gave up after {MAX_FRUITLESS_PLANS} plans that got no further: {self._mishap}")

    def observe(self, arm: str) -> Observation | None:
        progress, team = self._progress, self._team
        if self._mishap or len(team.dispatcher.jobs.of(arm)) >= _MAX_PENDING:
            return None
        if not (admissible := progress.admissible(arm)):
            return None
        scheduled = progress.scheduled(arm)
        return Observation(
            arm=arm,
            time=team.time,
            task=self._task,
            objects=team.state.centres,
            holding=team.dispatcher.intentions().holding[arm],
            options=tuple(self._option(arm, index) for index in admissible),
            scheduled=None if scheduled is None else progress.steps[scheduled].instruction,
            status=f"{len(progress.done)} of {len(progress.steps)} steps are done.",
            plan=self.plan,
            mishap=self._earlier_mishap,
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
            self._jobs[index] = self._team.submit(arm, choice, after=[self._jobs[earlier] for earlier in step.after])
        except StepRefusedError as refusal:
            if index is not None and step.arm == arm:  # A step of the plan has become impossible.
                self._mishap = str(refusal)
            return str(refusal)
        self._progress.take(index, arm)
        return None

    def _option(self, arm: str, index: int) -> Option:
        step, cell = self._progress.steps[index], self._team.cell
        if not any(self._progress.could_take(other, index) for other in cell.arms if other != step.arm):
            return Option(step.instruction, *self._words[index], continues=self._continues(index))
        distance = dist(cell.bases[arm][:3, 3], self._team.state.centres[step.object])
        return Option(step.instruction, *self._words[index], own=step.arm == arm, claim=step.object, distance=distance)

    def _continues(self, index: int) -> bool:
        """Whether the arm's step before this one is part of the same routine."""
        steps = self._progress.steps
        earlier = (steps[before].words for before in reversed(range(index)) if steps[before].arm == steps[index].arm)
        return steps[index].words is not None and next(earlier, None) == steps[index].words

    def _plan(self) -> None:
        state, hands = self._team.state, self._team.hands()
        layout = state.layout()
        self._referee.rewind(layout, state.held)
        self._follow_stages()
        # No built-in routine stands in for a learned policy.
        driven = any(arm in self._team.dispatcher.pilots for arm in self._team.cell.arms)
        blueprint = plan_job(
            layout,
            hands,
            first_stage=self._referee.reached,
            schedule=self._schedule,
            setbacks=self._setbacks,
            picks_only=driven,
        )
        # The rules keep to the schedule, and so have no use for other arms' transfers.
        can_take = None if self._crew.follows_rules else Sharing(layout, blueprint, self._setbacks).can_take
        self._earlier_turns = self.turns
        self._progress, self._jobs = Progress(blueprint, can_take), {}
        self._words = word_steps(self._team.cell.spec.goal, blueprint.steps)
        self._earlier_mishap, self._mishap = self._mishap, None
        self.plan += 1
        moved = {step.object for step in blueprint.steps}
        self._placed = {
            name: layout.pose(name)[:3, 3] for name in self._wanted if name not in moved and not blueprint.fixed
        }
        steps = [str(step) for step in blueprint.steps]
        self._live.event("plans", outcome="made", steps=steps, turns=blueprint.turns, lower_bound=blueprint.lower_bound)
        if self._scheduler and not blueprint.fixed:
            task = "\n".join([self._task, *map(operator_line, self._crew.told)])
            self._scheduler(task, self._progress, self._words, self._earlier_mishap)

    def _work(self) -> None:
        team, progress, crew = self._team, self._progress, self._crew
        seen, changed_at = -1, team.time
        while self._mishap is None and len(progress.done) < len(progress.steps):
            if seen != team.dispatcher.changes or not team.dispatcher.jobs:
                self._note_ended_jobs()
                crew.step()
            elif not crew.follows_rules:
                crew.step()
            if seen != team.dispatcher.changes:
                seen, changed_at = team.dispatcher.changes, team.time
            if team.time - max(changed_at, self._live.last_motion, crew.busy_until) > _MAX_IDLE_SECONDS:
                raise MotionError(f"no arm has moved for {_MAX_IDLE_SECONDS:g} s, and the job is not done")
            crew.tick()
            self._watch_placed()
            self._follow_stages()

    def _note_ended_jobs(self) -> None:
        for index, job in self._jobs.items():
            if index in self._progress.done or not job.ended:
                continue
            if isinstance(job.error, FaultError | PolicyError | CameraError):
                raise job.error
            if job.error:
                if self._mishap is None and job.object:
                    self._setbacks[job.arm, job.object] += 1
                self._mishap = self._mishap or str(job.error)
                continue
            self._progress.done.add(index)
            later = (step.instruction for i, step in enumerate(self._progress.steps) if i not in self._progress.done)
            if (
                isinstance(job.instruction, Place)
                and job.object
                and not any(_may_move(step, job.object) for step in later)
            ):
                self._placed[job.object] = self._team.state.objects[job.object][:3, 3]

    def _follow_stages(self) -> None:
        for referee in (self._referee, self._judge):
            referee.follow(self._team.state, self._team.time)

    def _watch_placed(self) -> None:
        if self._live.objects_still_for > 0:
            return
        for name, centre in self._placed.items():
            if np.abs(self._team.state.objects[name][:3, 3] - centre).max() > STACK_TOLERANCE:
                self._mishap = self._mishap or f"{name} has been knocked out of place"

    def _verdict(self) -> str | None:
        """Judged from measured poses, a second after the last motion."""
        team = self._team
        team.wait()
        for arm in set(self._live.controller.zone_holders().values()) - {None}:
            team.submit(str(arm), Withdraw())
        team.wait()
        team.run_until(lambda: team.time - self._live.last_motion >= JUDGING_DELAY)
        self._look_again(self._wanted)
        missing = self._referee.missing(team.state.layout(), team.state.held)
        return f"{', '.join(missing)} did not end up in place" if missing else None

    def _confirmed(self) -> bool | None:
        state = self._team.state
        if missing := self._judge.missing(state.layout(), state.held):
            raise MotionError(f"the goal holds, but the test of `success` fails for {', '.join(missing)}")
        verdicts = [confirm(self._team, referee) for referee in (self._referee, self._judge) if referee.stages]
        return True if verdicts and all(verdicts) else None

    def _look_again(self, names: Iterable[str]) -> None:
        """One that stays hidden keeps its last pose."""
        for name in names:
            if name not in self._team.state.held.values():
                with suppress(MotionError):
                    self._team.find(name)

    def _adopt_loads(self) -> None:
        """A move that is cut short as the fingers close or open can leave the controller wrong about the load."""
        controller = self._live.controller
        for arm, held in self._team.state.held.items():
            if held != ((load := controller.load(arm)) and load[0]):
                controller.hold(arm, held)

    def _settle(self) -> None:
        live, started = self._live, self._team.time
        self._team.run_until(
            lambda: min(live.objects_still_for, live.time - max(live.last_motion, started)) >= _STILL_SECONDS,
            _MAX_SETTLING_SECONDS,
        )


def _may_move(instruction: Instruction, name: str) -> bool:
    """What is carried or swung takes along all that lies in or on it."""
    return isinstance(instruction, Carry | Swing) or (
        isinstance(instruction, Pick | TakeHold) and instruction.object == name
    )


def _hovering(layout: Layout) -> bool:
    return bool(np.abs(layout.settled().poses - layout.poses).max(initial=0) > 1e-3)
