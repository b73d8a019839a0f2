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
_STROKE_SECONDS = 1.0  # for which the fingers may go on closing or opening after a job has ended


@dataclass(frozen=True, slots=True)
class PolicyStatus:
    prompt: str | None  # None while the policy is not driving the arm
    reply_awaited_for: float | None  # seconds since the request that is still open
    starved_seconds: float  # in all, for which it had a prompt and no chunk
    requests: int
    failures: int


class _Seat:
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
        outcomes: Recovery,
        reservations: Reservations,
        is_ready: Callable[[Job], bool],
    ) -> None:
        self._live, self._inferences = live, inferences
        self._jobs, self._outcomes, self._reservations, self._is_ready = jobs, outcomes, reservations, is_ready
        self._seats = {arm: _Seat(live, arm, inference) for inference in inferences for arm in inference.playbacks}

    def __contains__(self, arm: str) -> bool:
        return arm in self._seats

    def status(self, arm: str) -> PolicyStatus | None:
        if (seat := self._seats.get(arm)) is None:
            return None
        prompt, inference = seat.task.prompt if seat.task and seat.driving else None, seat.inference
        return PolicyStatus(prompt, inference.waited, round(seat.starved, 6), inference.requests, inference.failures)

    def running(self, arm: str) -> Job | None:
        seat = self._seats.get(arm)
        return seat.task.job if seat and seat.task and not seat.task.job.ended else None

    def followed_for(self, job: Job) -> float:
        """Seconds since the first chunk for this job, if it is its arm's latest."""
        task = self._seats[job.arm].task
        return task.seconds if task and task.job is job else 0.0

    def finished(self) -> list[Job]:
        """Takes in the last tick, and returns the jobs that it has completed."""
        return [seat.task.job for seat in self._seats.values() if self._follow(seat) and seat.task]

    def drive(self) -> None:
        """Sets what the next tick is to do."""
        for seat in self._seats.values():
            self._clear_the_way(seat)
        for seat in self._seats.values():
            self._take_up(seat)
        for inference in self._inferences:
            seats = [self._seats[arm] for arm in inference.playbacks]
            tasks = {seat.arm: seat.task for seat in seats if seat.task and seat.driving}
            try:
                inference.update({arm: task.prompt for arm, task in tasks.items()})
            except (PolicyError, CameraError) as error:
                for arm, task in tasks.items():
                    self._outcomes.cancel(task.job, type(error)(f"{arm} cannot {task.prompt}: {error}"))
                    self._take_up(self._seats[arm])
        for seat in self._seats.values():
            if seat.driving:
                seat.starved += TICK * (not seat.playback.playing)
                seat.fingers_until = self._live.time + _STROKE_SECONDS
            if self._live.time < seat.fingers_until and not self._jobs.booked_count(seat.arm):
                seat.contact.update(seat.playback.least_opening if seat.playback.playing else None)

    def _follow(self, seat: _Seat) -> bool:
        seat.playback.update()
        task, limit = seat.task, seat.inference.profile.step_seconds
        if task is None or not seat.driving or task.job.ended:
            return False
        # Until its own first chunk comes, the arm may still be playing one for the job before.
        task.seconds += TICK * (task.seconds > 0 or (seat.playback.playing and seat.playback.prompt == task.prompt))
        try:
            if task.is_done():
                return True
            if task.seconds > limit and not isinstance(task.job.instruction, Act):
                blocker = seat.playback.blocker
                raise MotionError(f"not done after {limit:g} s{f', and held up by {blocker}' if blocker else ''}")
        except MotionError as error:
            self._outcomes.give_up(task.job, str(error))
        return False

    def _take_up(self, seat: _Seat) -> None:
        """Drives the arm if its first job is the policy's. One job follows another without a stop."""
        if seat.driving and seat.task and seat.task.job.error:  # Nothing that was meant for it may reach the next job.
            self._let_go(seat)
        job = self._jobs.first(seat.arm)
        if job and job.by_policy and (seat.task is None or seat.task.job is not job) and self._is_ready(job):
            try:
                seat.task = make_task(self._live, job)
                seat.driving = False
                self._jobs.changes += 1
            except MotionError as error:
                self._outcomes.give_up(job, str(error))
        if seat.task and seat.task.job is self._jobs.first(seat.arm):
            if not seat.driving:
                seat.contact.begin(seat.task.named())
            seat.driving = True
        elif seat.driving:
            self._let_go(seat)

    def _let_go(self, seat: _Seat) -> None:
        seat.driving = False
        seat.playback.discard(brake=not self._jobs.booked_count(seat.arm))

    def _blocking_arm(self, arm: str) -> str | None:
        seat = self._seats.get(arm)
        blocker = seat.playback.blocker if seat else None
        if blocker and blocker.kind == "zone":
            return self._live.controller.zone_holders()[blocker.name]
        return blocker.name if blocker and blocker.kind == "arm" else None

    def _clear_the_way(self, seat: _Seat) -> None:
        job, other = self.running(seat.arm), self._blocking_arm(seat.arm)
        if job is None or other is None or job is not self._jobs.first(seat.arm):
            seat.free += TICK * (seat.playback.playing or job is None)
            seat.waited *= seat.free < _FREE_SECONDS
            return
        if seat.waited == 0:
            self._live.event("waits", arm=seat.arm, waiting_for=other)
        seat.waited, seat.free = seat.waited + TICK, 0.0
        failure = f"{other} has been in its way for {MAX_WAIT:g} s" if seat.waited > MAX_WAIT else None
        if not failure and self._live.time >= seat.next_auxiliary and self._must_give_way(other, job, seat.waited):
            seat.next_auxiliary = self._live.time + _BETWEEN_AUXILIARIES
            try:
                self._reservations.clear_way(job, other, seat.playback.remaining)
            except MotionError as error:
                # The policy may yet turn away, and an arm that is driven may leave by itself.
                failure = str(error) if seat.waited > _HOPELESS and not self.running(other) else None
        if failure:
            seat.waited = 0.0
            self._outcomes.give_up(job, failure)

    def _must_give_way(self, other: str, job: Job, waited: float) -> bool:
        if self._jobs.booked_count(other):
            return False
        if (theirs := self.running(other)) is None:
            return waited >= _PATIENCE
        order = list(self._jobs)
        stuck_too = self._blocking_arm(other) is not None
        return waited >= _MUTUAL_PATIENCE and stuck_too and order.index(job) < order.index(theirs)
