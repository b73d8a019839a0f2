"""What becomes of the queued jobs when an object is removed."""

from duomind_core.execution.jobs import Job, JobQueue
from duomind_core.execution.recovery import Recovery
from duomind_core.runtime.live_cell import LiveCell


def release_jobs(live: LiveCell, jobs: JobQueue, removed: str) -> None:
    """Fails the jobs that name the object, and has those planned afresh that only counted on where it lay."""
    recovery = Recovery(live, jobs)
    for arm, touches in jobs.touching.items():
        jobs.touching[arm] = {name: part for name, part in touches.items() if name != removed}
    for job in jobs:
        if job.ended or (job.reservation and job.reservation.ticket.state == "done"):
            continue
        if not job.auxiliary and removed in _named_by(job):
            recovery.give_up(job, f"{removed} was removed")
        elif (reserved := job.reservation) and removed in reserved.request.relies_on:
            if reserved.ticket.progress >= reserved.move.grip_point - 1:
                continue  # The fingers have begun to open.
            recovery.start_over(job, None)


def _named_by(job: Job) -> list[str | None]:
    told = job.instruction
    return [
        job.object,
        *(getattr(told, key, None) for key in ("object", "anchor", "onto")),
        getattr(job.action, "anchor", None),
        *getattr(told, "touch", ()),
    ]
