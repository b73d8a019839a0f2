"""Takes instructions, and reserves each as soon as it may be."""

from collections.abc import Mapping, Sequence
from math import inf

from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import DuoMindError, FaultError, MotionError, StepRefusedError
from duomind_core.execution.active_perception import ActivePerception
from duomind_core.execution.job_monitor import JobMonitor
from duomind_core.execution.jobs import Job, JobQueue, must_follow
from duomind_core.execution.policy_jobs import PolicyJobs
from duomind_core.execution.recovery import Recovery
from duomind_core.execution.reservations import Reservations
from duomind_core.planning import instructions as told
from duomind_core.planning.motion import ArmInTheWayError
from duomind_core.planning.task_plan import PlanStep
from duomind_core.planning.verifier import Intentions, verify
from duomind_core.policies.inference import Inference
from duomind_core.runtime.live_cell import LiveCell

MAX_JOBS = 4096
# An arm's next move is planned while its present one runs, and no further ahead, since the world may change.
_LOOK_AHEAD = 2
_STILL_SECONDS = 0.1
_MOVES = told.MoveTo | told.MoveJoints | told.GoHome
_POLICY_WORK = told.Act | told.Pick | told.Place | told.PlaceRelative


class Dispatcher:
    def __init__(self, live: LiveCell, inferences: Sequence[Inference] = ()) -> None:
        self.jobs = JobQueue()
        self._live, self._controller = live, live.controller
        self._reservations = Reservations(live, self.jobs, self._is_ready, lambda arm: arm in self.policy_jobs)
        self._recovery = Recovery(live, self.jobs)
        self.active_perception = ActivePerception(live, self.jobs)
        self._awaiting_sight: list[Job] = []
        self._monitor = JobMonitor(live, self.jobs, self._recovery, self.active_perception)
        self.policy_jobs = PolicyJobs(live, inferences, self.jobs, self._recovery, self._reservations, self._is_ready)
        self._tried_at = -1

    @property
    def changes(self) -> int:
        """Rises whenever a job is added, reserved or ended."""
        return self.jobs.changes

    def intentions(self) -> Intentions:
        holding = {arm: load[0] if (load := self._controller.load(arm)) else None for arm in self._live.cell.arms}
        # An object that has yet to be seen is like one on its way: nothing can be judged from its pose.
        moving = {name for name in holding.values() if name} | set(self._live.unlocated)
        grasping = set()
        for job in self.jobs:
            if isinstance(job.instruction, told.Pick | told.TakeHold):
                holding[job.arm] = job.object
                moving.add(job.instruction.object)
            elif isinstance(job.instruction, told.Open) or job.sets_down:
                holding[job.arm] = None
                grasping.discard(job.arm)
            elif isinstance(job.instruction, told.Grasp | told.Act):
                grasping.add(job.arm)
            elif job.follows_path and job.object in self._live.cell.objects:
                moving.update(self._live.state.scene().contents(job.object))
        return Intentions(holding, moving, grasping)

    def submit(
        self,
        arm: str,
        instruction: told.Instruction,
        step: PlanStep | None = None,
        jobs: Mapping[int, Job] | None = None,
    ) -> Job:
        """Queues the instruction, which may be a plan's `step`. `jobs` then has those of its earlier steps.

        Raises StepRefusedError if the verifier objects, or FaultError in a fault.
        """
        if fault := self._controller.status(arm).fault:
            raise FaultError(f"{arm} cannot {instruction} until recover() is called: {fault}")
        if len(self.jobs) >= MAX_JOBS:
            raise MotionError(f"{MAX_JOBS:,} instructions are waiting already; wait for some to finish")
        if isinstance(instruction, told.Act) and arm not in self.policy_jobs:
            raise StepRefusedError(
                f"{arm} cannot {instruction}: only a learned policy follows a sentence, and it has none"
            )
        intentions, scene = self.intentions(), self._live.state.scene()
        verify(scene, intentions, arm, instruction, rehearsed=step is not None)
        running = self.policy_jobs.running(arm)
        if running and isinstance(running.instruction, told.Act) and isinstance(instruction, told.Act):
            self._recovery.end(running)
        taken = instruction.object if isinstance(instruction, told.Pick | told.TakeHold) else None
        job = Job(arm, instruction, taken or intentions.holding[arm])
        if step and jobs is not None:
            job.object, job.action = job.object or step.object, step.action
            job.rehearsed = step.outcome.moves[0] if step.outcome.moves else None
            job.after, job.awaits = ([jobs[index] for index in earlier] for earlier in (step.after, step.awaits))
        self._queue(job, scene)
        if isinstance(instruction, told.Carry):
            other = next(other for other, name in intentions.holding.items() if name == job.object and other != arm)
            job.partner = Job(other, instruction, job.object, job.action, partner=job)
            self._queue(job.partner, scene)
            job.partner.after.remove(job)
        return job

    def _queue(self, job: Job, scene: SceneState) -> None:
        arm, instruction, given = job.arm, job.instruction, set(job.after)
        job.by_policy = arm in self.policy_jobs and isinstance(instruction, _POLICY_WORK)
        job.after = [other for other in self.jobs if other in given or must_follow(job, other, scene)]
        for stale in self.jobs.of(arm):
            if stale.auxiliary == "return" and stale.reservation is None:
                self.jobs.end(stale)
        self.jobs.last_told[arm] = instruction
        if job.object or not isinstance(instruction, told.Open):  # Opening an empty hand is no reason to leave a goal.
            self.jobs.set_goal(arm, job if isinstance(instruction, told.MoveTo | told.MoveJoints) else None)
        self.jobs.add(job)

    def cancel(self, job: Job) -> None:
        """Ends the job and all that waits for it. A moving arm brakes on its path."""
        self._recovery.cancel(job)

    def hold_back(self, job: Job, held_back: bool) -> None:
        """While it is held back, the job is not reserved. A moving arm brakes on its path."""
        if job.held_back != held_back:
            job.held_back = held_back
            self.jobs.changes += 1
            if held_back and job.reservation:
                self._recovery.start_over(job, None)

    def update(self) -> None:
        """Call it between ticks."""
        self._monitor.update()
        for job in (*self._monitor.finished(), *self.policy_jobs.finished()):
            self._finish(job)
        if self._live.tracked:
            self._look_for_objects()
        is_due = self._live.time >= self._reservations.retry_at
        waits_for_rest = (
            job.not_before or (job.arm in self.jobs.touching and not job.reservation) for job in self.jobs
        )
        if is_due or self._tried_at != self.changes or any(waits_for_rest):
            self._reserve_ready_jobs()
        self.policy_jobs.drive()

    def _is_ready(self, job: Job) -> bool:
        if any(own.reservation and own.follows_path for own in self.jobs.of(job.arm)):
            return False
        # It is not known either where a move in contact will end.
        if job.arm in self.jobs.touching and (self.jobs.reserved_count(job.arm) or self._controller.moving(job.arm)):
            return False
        if job.held_back or not all(earlier.ended for earlier in job.awaits):
            return False
        for earlier in job.after:
            # Paths are ordered by their tickets, but hands that meet on one object are not kept apart by them.
            meets = isinstance(job.instruction, told.TakeHold | told.Open) and earlier.object == job.object
            meets |= isinstance(job.instruction, told.Carry) and earlier.object != job.object
            if not (earlier.ended or (earlier.reservation and not meets and not job.by_policy)):
                return False
        if job.not_before:
            unsettled = self._live.objects_still_for < _STILL_SECONDS and self._live.time < job.not_before
            if unsettled or (self._controller.moving(job.arm) and not self.jobs.reserved_count(job.arm)):
                return False
            job.not_before = 0.0
        return not (self._live.tracked and self.active_perception.awaited(job))

    def _look_for_objects(self) -> None:
        awaited = {
            job: name for job in self.jobs if not job.reservation and (name := self.active_perception.awaited(job))
        }
        self.jobs.changes += any(job not in awaited for job in self._awaiting_sight)
        self._awaiting_sight = list(awaited)
        for job, name in awaited.items():
            its_turn = job is next((own for own in self.jobs.of(job.arm) if not own.auxiliary), None)
            if its_turn and all(earlier.ended for earlier in job.after) and not self.policy_jobs.running(job.arm):
                try:
                    self.active_perception.seek(name, job)
                except MotionError as error:
                    self._recovery.give_up(job, str(error))

    def _reserve_ready_jobs(self) -> None:
        changes, self._reservations.retry_at = -1, inf
        while changes != self.changes:
            changes = self.changes
            self._try_each_job()
        self._tried_at = self.changes

    def _try_each_job(self) -> None:
        """A move with an arm in its way fails only once no other can be reserved, since that arm may yet leave."""
        blocked: list[tuple[Job, str, int]] = []  # with the reason, and how many instructions were reserved by then
        postponed = False
        firsts = (job for arm in self._live.cell.arms if (job := self.jobs.first(arm)))
        idle = [job for job in firsts if not job.reservation and self._is_ready(job)]
        self.jobs.changes += self._reservations.reserve_group(idle)
        for job in self.jobs:
            if job is not self.jobs.next_unreserved(job.arm) or self.jobs.reserved_count(job.arm) >= _LOOK_AHEAD:
                continue
            if not self._is_ready(job):
                self._reservations.stand_by(job)
                continue
            try:
                self.jobs.changes += (reserved := self._reservations.reserve(job))
                postponed |= not (reserved or job.auxiliary or job.by_policy or job.partner)
            except DuoMindError as error:
                if isinstance(error, ArmInTheWayError) and (isinstance(job.instruction, _MOVES) or not job.object):
                    blocked.append((job, str(error), self._reserved_instructions()))
                else:
                    self._recovery.give_up(job, str(error))
        if any(count < self._reserved_instructions() for _, _, count in blocked):
            self.jobs.changes += 1
        elif not postponed:
            for job, reason, _ in blocked:
                if not (job.ended or job.reservation):
                    self._recovery.give_up(job, reason)

    def _reserved_instructions(self) -> int:
        return sum(job.reservation is not None and not job.auxiliary for job in self.jobs)

    def _finish(self, job: Job) -> None:
        self._recovery.end(job)
        if isinstance(job.instruction, told.Pick) or job.sets_down:
            # The next move leads away from the contact, if it can start at once.
            self._reserve_ready_jobs()
            following = self.jobs.first(job.arm)
            if not (
                self.jobs.reserved_count(job.arm) or (following and following.by_policy and self._is_ready(following))
            ):
                job.auxiliaries.append(Job(job.arm, told.Withdraw(), job.object, auxiliary="withdraw"))
                self.jobs.add(job.auxiliaries[-1], before=self.jobs.next_unreserved(job.arm))
