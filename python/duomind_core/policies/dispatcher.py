"""Runs instructions: books each as soon as it may be, watches it in the measured state, and tries again."""

from collections.abc import Iterable

import numpy as np

from duomind_core.arrays import Array
from duomind_core.errors import CancelledError, DuoMindError, FaultError, MotionError
from duomind_core.planning import instructions as told
from duomind_core.planning.verifier import Intentions, verify
from duomind_core.policies.booking import Booker
from duomind_core.policies.jobs import Job, JobQueue
from duomind_core.runtime.live import LiveCell

MAX_ATTEMPTS = 5
MAX_JOBS = 4096
# An arm's next move is planned while its present one runs, and no further ahead, since the world may change.
_LOOK_AHEAD = 2
_BLOCKED_SECONDS = 1.0
_STILL_SECONDS, _MAX_SETTLING_SECONDS = 0.1, 4.0
# Further than this from where a plan expects it, an object has moved: in metres, and about in radians.
_SHIFT, _TURN = 0.004, 0.12
_SAME_SITE = 0.08


class Dispatcher:
    def __init__(self, live: LiveCell) -> None:
        self.jobs = JobQueue()
        self.changes = 0  # rises whenever a job is added, booked or ended
        self._live, self._controller = live, live.controller
        self._booker = Booker(live, self.jobs, self._is_ready)
        self._tried_at = -1

    def intentions(self) -> Intentions:
        holding = {arm: load[0] if (load := self._controller.load(arm)) else None for arm in self._live.cell.arms}
        moving = {name for name in holding.values() if name}
        for job in self.jobs:
            if isinstance(job.instruction, told.Pick):
                holding[job.arm] = job.object
                moving.add(job.instruction.object)
            elif isinstance(job.instruction, told.Place | told.PlaceRelative | told.Open):
                holding[job.arm] = None
            elif isinstance(job.instruction, told.Grasp):
                holding[job.arm] = job.object
        return Intentions(holding, moving)

    def submit(self, arm: str, instruction: told.Instruction, *, after: Iterable[Job] = ()) -> Job:
        """Queues the instruction. Raises StepRefusedError if the verifier objects, or FaultError in a fault."""
        if fault := self._controller.status(arm).fault:
            raise FaultError(f"{arm} cannot {instruction} until recover() is called: {fault}")
        if len(self.jobs) >= MAX_JOBS:
            raise MotionError(f"{MAX_JOBS:,} instructions are waiting already; wait for some to finish")
        intentions = self.intentions()
        verify(self._live.state.layout(), intentions, arm, instruction)
        job = Job(arm, instruction, intentions.holding[arm])
        if isinstance(instruction, told.Pick):
            job.object = instruction.object
        job.after = [other for other in self.jobs if other in after or self._must_follow(job, other)]
        for stale in self.jobs.of(arm):
            if stale.errand == "return" and stale.booking is None:
                self.jobs.end(stale)
        self.jobs.add(job)
        self.changes += 1
        return job

    def cancel(self, job: Job, error: DuoMindError | None = None) -> None:
        """Ends the job and all that waits for it. A moving arm brakes on its path."""
        for errand in job.errands:
            self.cancel(errand)
        for follower in self.jobs.followers([job]):
            if follower.booking:
                self._controller.cancel(follower.booking.ticket)
            cause = error or CancelledError(f"{job.arm} was told not to {job.instruction}")
            if follower is not job:
                kind = CancelledError if error is None else MotionError
                cause = kind(f"{follower.arm} did not {follower.instruction}, because {cause}")
            self._booker.posts.pop(follower.arm, None)
            self._end(follower, cause)

    def update(self) -> None:
        """Call it between ticks."""
        if self._controller.faulted:
            self._end_faulted()
        for arm in self._live.cell.arms:
            self._watch(arm)
        for job in self.jobs:
            if job.booking and job.booking.ticket.state == "cancelled":
                self._plan_again(job, "another move was cut short", counts=False)
        if self._tried_at != self.changes or any(job.not_before for job in self.jobs):
            self._book_ready_jobs()

    def _must_follow(self, job: Job, other: Job) -> bool:
        """Jobs that share an object or a site keep the order in which they were given."""
        if other.arm == job.arm or other.object is None:
            return False
        match job.instruction, other.instruction:
            case told.Pick(name), _:
                return other.object == name or other.object in self._live.state.layout().lying_on(name)
            case told.Place(xy), told.Place(other_xy):
                return bool(np.hypot(xy[0] - other_xy[0], xy[1] - other_xy[1]) < _SAME_SITE)
            case told.Place(xy), told.Pick(name):
                return bool(np.linalg.norm(self._live.state.objects[name][:2, 3] - xy) < _SAME_SITE)
            case told.PlaceRelative(anchor), _:
                return other.object == anchor or isinstance(other.instruction, told.Place | told.PlaceRelative)
            case told.Place(), told.PlaceRelative():
                return True
        return False

    def _is_ready(self, job: Job) -> bool:
        if not all(earlier.ended or earlier.booking for earlier in job.after):
            return False
        if job.not_before:
            unsettled = self._live.objects_still_for < _STILL_SECONDS and self._live.time < job.not_before
            if unsettled or (self._controller.moving(job.arm) and not self.jobs.booked_count(job.arm)):
                return False
            job.not_before = 0.0
        return True

    def _book_ready_jobs(self) -> None:
        changes = -1
        while changes != self.changes:
            changes = self.changes
            for job in self.jobs:
                if job is not self.jobs.next_unbooked(job.arm) or self.jobs.booked_count(job.arm) >= _LOOK_AHEAD:
                    continue
                try:
                    self.changes += self._is_ready(job) and self._booker.book(job)
                except DuoMindError as error:
                    self._give_up(job, str(error))
        self._tried_at = self.changes

    def _give_up(self, job: Job, reason: str) -> None:
        if job.errand:
            self._live.event("jobs", arm=job.arm, instruction=str(job.instruction), outcome="skipped", reason=reason)
            self._end(job)
        else:
            self.cancel(job, MotionError(f"{job.arm} cannot {job.instruction}: {reason}"))

    def _end(self, job: Job, error: DuoMindError | None = None) -> None:
        if not job.errand:
            outcome = {"outcome": "failed", "reason": str(error)} if error else {"outcome": "done"}
            self._live.event("jobs", arm=job.arm, instruction=str(job.instruction), object=job.object, **outcome)
        self.jobs.end(job, error)
        self.changes += 1

    def _end_faulted(self) -> None:
        for arm in self._live.cell.arms:
            if fault := self._controller.status(arm).fault:
                for job in self.jobs.of(arm):
                    self._end(job, FaultError(f"{arm} did not {job.instruction}: {fault}"))
        for job in self.jobs:
            if not job.ended and (failed := next((earlier.error for earlier in job.after if earlier.error), None)):
                self.cancel(job, failed)

    def _plan_again(self, job: Job, reason: str, *, counts: bool = True) -> None:
        job.attempts += counts
        if counts:
            self._live.event("jobs", arm=job.arm, instruction=str(job.instruction), outcome="retry", reason=reason)
        for follower in self.jobs.followers([job]):
            if follower.booking:
                self._controller.cancel(follower.booking.ticket)
                follower.booking = None
            follower.not_before = self._live.time + _MAX_SETTLING_SECONDS
            if follower.errand == "make room":
                self._end(follower)
        self.changes += 1
        if job.attempts >= MAX_ATTEMPTS and not job.ended:
            self._give_up(job, f"{reason}, {MAX_ATTEMPTS} times")

    def _watch(self, arm: str) -> None:
        job = next(iter(self.jobs.of(arm)), None)
        booking = job.booking if job else None
        if job and booking and booking.ticket.state == "done":
            self._finish(job)
            return
        gripping = booking is not None and booking.ticket.progress >= booking.move.grip_point - 1
        if gripping or not self._load_is_secure(arm, job) or job is None or booking is None:
            return
        status = self._controller.status(arm)
        if status.blocked_seconds > _BLOCKED_SECONDS:
            self._plan_again(job, f"it was blocked by {status.blocker}")
        elif all(earlier.ended for earlier in job.after):
            for name, expected in booking.request.relies_on.items():
                if _has_moved(self._live.state.objects[name], expected):
                    self._plan_again(job, f"{name} has moved")

    def _finish(self, job: Job) -> None:
        assert job.booking
        taken = job.booking.request.object
        if taken and self._live.state.held[job.arm] != taken:
            self._controller.hold(job.arm, None)
            self._plan_again(job, f"the fingers missed {taken}")
            return
        if isinstance(job.instruction, told.MoveTo | told.MoveJoints):
            post = job.instruction
            self._booker.posts[job.arm] = told.MoveTo(post.X_world) if isinstance(post, told.MoveTo) else post
        elif not job.errand:
            self._booker.posts.pop(job.arm, None)
        self._end(job)
        if isinstance(job.instruction, told.Pick | told.Place | told.PlaceRelative):
            # The next move leads away from the contact, if it can start at once.
            self._book_ready_jobs()
            if not self.jobs.booked_count(job.arm):
                job.errands.append(Job(job.arm, told.Withdraw(), errand="withdraw"))
                self.jobs.add(job.errands[-1], before=self.jobs.next_unbooked(job.arm))
                self.changes += 1

    def _load_is_secure(self, arm: str, job: Job | None) -> bool:
        if (load := self._controller.load(arm)) is None:
            return True
        name, X_tool_object = load
        state = self._live.state
        if not _has_moved(state.objects[name], state.tools[arm] @ X_tool_object):
            return True
        slipped = state.held[arm] == name
        self._controller.hold(arm, name if slipped else None)
        reason = f"{name} slipped" if slipped else f"{name} was dropped"
        if job is None:
            self._live.event("jobs", arm=arm, instruction="hold", outcome="failed", reason=reason)
            return False
        errands = [other for other in self.jobs.of(arm) if other.errand]
        self._plan_again(job, reason)
        if not slipped and not job.ended:
            again = Job(arm, told.Pick(name), name, not_before=job.not_before)
            self.jobs.add(again, before=job)
            for errand in errands:
                if not errand.ended and errand.errand == "withdraw":
                    errand.errands.append(again)
        return False


def _has_moved(X_world_object: Array, expected: Array) -> bool:
    difference = np.abs(X_world_object - expected)
    return bool(difference[:3, 3].max() > _SHIFT or difference.max() > _TURN)
