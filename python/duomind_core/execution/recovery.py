"""How a job ends, and how it is retried, as after a missed grasp."""

from duomind_core.errors import CancelledError, DuoMindError, MotionError
from duomind_core.execution.jobs import Job, JobQueue
from duomind_core.runtime.live_cell import LiveCell

MAX_ATTEMPTS = 5
_MAX_MISSES = 2  # of a grip that a task plan has chosen, since the next plan can choose another
_MAX_SETTLING_SECONDS = 4.0


class Recovery:
    def __init__(self, live: LiveCell, jobs: JobQueue) -> None:
        self._live, self._jobs = live, jobs

    def end(self, job: Job, error: DuoMindError | None = None) -> None:
        if not job.auxiliary:
            self._tell(job, "failed" if error else "done", str(error) if error else None)
        self._jobs.end(job, error)

    def cancel(self, job: Job, error: DuoMindError | None = None) -> None:
        """Ends the job, and all that waits for it, in this error or else as cancelled.

        Arms that made room for it still go back.
        """
        for auxiliary in (*job.auxiliaries, job.way_back):
            if auxiliary and auxiliary.arm == job.arm:
                self.cancel(auxiliary)
        if job.ended:
            return
        cause = error or CancelledError(f"{job.arm} was told not to {job.instruction}")
        for follower in self._jobs.followers([job], with_returns=False):
            if not self._take_back(follower) and error is None:
                continue
            self._jobs.last_told.pop(follower.arm, None)
            self._jobs.goals.pop(follower.arm, None)
            knock_on = type(cause)(f"{follower.arm} did not {follower.instruction}, because {cause}")
            self.end(follower, cause if job in (follower, follower.partner) else knock_on)

    def give_up(self, job: Job, reason: str, kind: type[MotionError] = MotionError) -> None:
        if job.auxiliary:
            self._tell(job, "skipped", reason)
            cause = f"cannot {job.instruction}"
            if job.auxiliary == "return":
                self._jobs.vacated[job.arm] = job.instruction
                cause = "was moved aside, and cannot go back to its goal"
            self.end(job, MotionError(f"{job.arm} {cause}: {reason}"))
        else:
            self.cancel(job, kind(f"{job.arm} cannot {job.instruction}: {reason}"))

    def start_over(self, job: Job, reason: str | None) -> None:
        """The job, and all that waits for it, is planned afresh once things are still. A reason uses up an attempt."""
        if reason:
            job.attempts += 1
            self._tell(job, "retry", reason)
        for follower in self._jobs.followers([job]):
            if not self._take_back(follower) and follower is not job:
                continue
            follower.reservation = None
            follower.not_before = self._live.time + _MAX_SETTLING_SECONDS
            if follower.auxiliary == "make room":
                self.end(follower)
        self._jobs.changes += 1
        asker = job.asker
        if (
            reason
            and asker
            and not asker.ended
            and (not asker.reservation or asker.reservation.ticket.state == "cancelled")
        ):
            # This uses up one of its attempts, or it would ask for the same room for ever.
            self.start_over(asker, f"{job.arm} could not make room: {reason}")
        if job.attempts >= MAX_ATTEMPTS and not job.ended:
            self.give_up(job, f"{reason}, {MAX_ATTEMPTS} times")

    def grasp_again(self, job: Job, reason: str) -> None:
        job.misses += 1
        if job.action and job.misses >= _MAX_MISSES:
            self.give_up(job, f"{reason}, {job.misses} times")
        else:
            self.start_over(job, reason)

    def _take_back(self, job: Job) -> bool:
        """False if it is too late: the move is done, or its fingers have begun to close or open."""
        if job.reservation:
            self._live.controller.cancel(job.reservation.ticket)
        return job.reservation is None or job.reservation.ticket.state == "cancelled"

    def _tell(self, job: Job, outcome: str, reason: str | None) -> None:
        why = {"reason": reason} if reason else {}
        self._live.event(
            "jobs", arm=job.arm, instruction=str(job.instruction), object=job.object, outcome=outcome, **why
        )
