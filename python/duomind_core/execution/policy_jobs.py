"""Runs the dispatcher's jobs on arms that a policy drives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from duomind_core.errors import CameraError, MotionError, PolicyError
from duomind_core.execution.jobs import Job, JobQueue
from duomind_core.execution.policy_tasks import PolicyTask, make_task
from duomind_core.execution.recovery import Recovery
from duomind_core.execution.reservations import Reservations
from duomind_core.planning.instructions import Act
from duomind_core.policies.contact import Contact
from duomind_core.policies.inference import Inference
from duomind_core.runtime.live_cell import TICK, LiveCell

# Seconds of waiting for another arm: before one that is parked is moved aside, before the later of two that wait for
# each other is, and before the job fails.
_PATIENCE, _MUTUAL_PATIENCE, MAX_WAIT = 0.1, 1.5, 15.0
_HOPELESS = 3.0  # seconds behind a parked arm that has nowhere to go
_FREE_SECONDS = 1.0  # of unhindered motion, after which a wait is over
_BETWEEN_AUXILIARIES = 0.5
_STROKE_SECONDS = 3.0  # for which the fingers may go on closing or opening after a job has ended


@dataclass(frozen=True, slots=True)
class PolicyStatus:
    prompt: str | None  # None while the policy is not driving the arm
    reply_awaited_for: float | None  # seconds since the request that is still open
    starved_seconds: float  # in all, for which it had a prompt and no chunk
    requests: int
    failures: int


class _DrivenArm:
    """One arm under a policy."""

    def __init__(self, live: LiveCell, arm: str, inference: Inference) -> None:
        self.arm, self.inference = arm, inference
        self.playback, self.contact = inference.playbacks[arm], Contact(live, arm)
        self.task: PolicyTask | None = None
        self.driving = False  # A task is set aside while its arm makes room.
        self.starved = self.waited = self.free = self.next_auxiliary = self.fingers_until = 0.0


class PolicyJobs:
    def __init__(
        self,
        live: LiveCell,
        inferences: Sequence[Inference],
        jobs: JobQueue,
        recovery: Recovery,
        reservations: Reservations,
        is_ready: Callable[[Job], bool],
    ) -> None:
        self._live, self._inferences = live, inferences
        self._jobs, self._recovery, self._reservations, self._is_ready = jobs, recovery, reservations, is_ready
        self._arms = {arm: _DrivenArm(live, arm, inference) for inference in inferences for arm in inference.playbacks}

    def __contains__(self, arm: str) -> bool:
        return arm in self._arms

    def status(self, arm: str) -> PolicyStatus | None:
        if (driven := self._arms.get(arm)) is None:
            return None
        prompt, inference = driven.task.prompt if driven.task and driven.driving else None, driven.inference
        return PolicyStatus(prompt, inference.waited, round(driven.starved, 6), inference.requests, inference.failures)

    def running(self, arm: str) -> Job | None:
        driven = self._arms.get(arm)
        return driven.task.job if driven and driven.task and not driven.task.job.ended else None

    def followed_for(self, job: Job) -> float:
        """Seconds since the first chunk for this job, if it is its arm's latest."""
        task = self._arms[job.arm].task
        return task.seconds if task and task.job is job else 0.0

    def finished(self) -> list[Job]:
        """Takes in the last tick, and returns the jobs that it has completed."""
        return [driven.task.job for driven in self._arms.values() if self._follow(driven) and driven.task]

    def drive(self) -> None:
        """Sets what the next tick is to do."""
        for driven in self._arms.values():
            self._clear_the_way(driven)
        for driven in self._arms.values():
            self._take_up(driven)
        for inference in self._inferences:
            members = [self._arms[arm] for arm in inference.playbacks]
            tasks = {driven.arm: driven.task for driven in members if driven.task and driven.driving}
            try:
                inference.update({arm: task.prompt for arm, task in tasks.items()})
            except (PolicyError, CameraError) as error:
                for arm, task in tasks.items():
                    self._recovery.cancel(task.job, type(error)(f"{arm} cannot {task.prompt}: {error}"))
                    self._take_up(self._arms[arm])
        for driven in self._arms.values():
            if driven.driving:
                if not driven.playback.playing:
                    driven.starved += TICK
                driven.fingers_until = self._live.time + _STROKE_SECONDS
            if self._live.time < driven.fingers_until and not self._jobs.reserved_count(driven.arm):
                driven.contact.update(driven.playback.least_opening if driven.playback.playing else None)

    def _follow(self, driven: _DrivenArm) -> bool:
        driven.playback.update()
        task, limit = driven.task, driven.inference.profile.step_seconds
        if task is None or not driven.driving or task.job.ended:
            return False
        # Until its own first chunk comes, the arm may still be playing one for the job before.
        if task.seconds > 0 or (driven.playback.playing and driven.playback.prompt == task.prompt):
            task.seconds += TICK
        try:
            if task.is_done():
                return True
            if task.seconds > limit and not isinstance(task.job.instruction, Act):
                blocker = driven.playback.blocker
                raise MotionError(f"not done after {limit:g} s{f', and held up by {blocker}' if blocker else ''}")
        except MotionError as error:
            self._recovery.give_up(task.job, str(error))
        return False

    def _take_up(self, driven: _DrivenArm) -> None:
        """Drives the arm if its first job is the policy's. One job follows another without a stop."""
        if (
            driven.driving and driven.task and driven.task.job.error
        ):  # Nothing that was meant for it may reach the next job.
            self._let_go(driven)
        job = self._jobs.first(driven.arm)
        if job and job.by_policy and (driven.task is None or driven.task.job is not job) and self._is_ready(job):
            try:
                driven.task = make_task(self._live, job)
                driven.driving = False
                self._jobs.changes += 1
            except MotionError as error:
                self._recovery.give_up(job, str(error))
        if driven.task and driven.task.job is self._jobs.first(driven.arm):
            if not driven.driving:
                driven.contact.begin(driven.task.named())
                self._jobs.touching.pop(driven.arm, None)
            driven.driving = True
        elif driven.driving:
            self._let_go(driven)

    def _let_go(self, driven: _DrivenArm) -> None:
        driven.driving = False
        driven.playback.discard(brake=not self._jobs.reserved_count(driven.arm))

    def _blocking_arm(self, arm: str) -> str | None:
        driven = self._arms.get(arm)
        blocker = driven.playback.blocker if driven else None
        if blocker and blocker.kind == "zone":
            return self._live.controller.zone_holders()[blocker.name]
        return blocker.name if blocker and blocker.kind == "arm" else None

    def _clear_the_way(self, driven: _DrivenArm) -> None:
        job, other = self.running(driven.arm), self._blocking_arm(driven.arm)
        if job is None or other is None or job is not self._jobs.first(driven.arm):
            if driven.playback.playing or job is None:
                driven.free += TICK
            if driven.free >= _FREE_SECONDS:
                driven.waited = 0.0
            return
        if driven.waited == 0:
            self._live.event("waits", arm=driven.arm, waiting_for=other)
        driven.waited, driven.free = driven.waited + TICK, 0.0
        failure = f"{other} has been in its way for {MAX_WAIT:g} s" if driven.waited > MAX_WAIT else None
        if not failure and self._live.time >= driven.next_auxiliary and self._must_give_way(other, job, driven.waited):
            driven.next_auxiliary = self._live.time + _BETWEEN_AUXILIARIES
            try:
                self._reservations.clear_way(job, other, driven.playback.remaining)
            except MotionError as error:
                # The policy may yet turn away, and an arm that is driven may leave by itself.
                failure = str(error) if driven.waited > _HOPELESS and not self.running(other) else None
        if failure:
            driven.waited = 0.0
            self._recovery.give_up(job, failure)

    def _must_give_way(self, other: str, job: Job, waited: float) -> bool:
        if self._jobs.reserved_count(other):
            return False
        if (theirs := self.running(other)) is None:
            return waited >= _PATIENCE
        order = list(self._jobs)
        stuck_too = self._blocking_arm(other) is not None
        return waited >= _MUTUAL_PATIENCE and stuck_too and order.index(job) < order.index(theirs)
