"""Instructions on their way to being done, and the order among them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from duomind_core._core import Move, Ticket
from duomind_core.errors import DuoMindError
from duomind_core.planning.instructions import Instruction
from duomind_core.policies.request import MoveRequest


@dataclass(eq=False, slots=True)
class Booking:
    """A planned move and its ticket."""

    request: MoveRequest
    move: Move
    ticket: Ticket


@dataclass(eq=False, slots=True)
class Job:
    arm: str
    instruction: Instruction
    object: str | None = None  # the one that it moves
    after: list["Job"] = field(default_factory=list)  # it is booked only once these are
    # An errand is work that nobody asked for: withdrawing, making room, and going back afterwards.
    errand: Literal["withdraw", "make room", "return"] | None = None
    errands: list["Job"] = field(default_factory=list)  # those that belong to finishing this job
    booking: Booking | None = None
    attempts: int = 0
    not_before: float = 0.0  # after a mishap, the time from which it no longer waits for objects to settle
    ended: bool = False
    error: DuoMindError | None = None

    @property
    def settled(self) -> bool:
        """Whether nothing more will happen on its account."""
        return self.ended and all(errand.settled for errand in self.errands)


class JobQueue:
    """The jobs that have not ended, oldest first. Each arm does its own in that order."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []

    def __iter__(self) -> Iterator[Job]:
        return iter(tuple(self._jobs))

    def __len__(self) -> int:
        return len(self._jobs)

    def of(self, arm: str) -> list[Job]:
        return [job for job in self._jobs if job.arm == arm]

    def add(self, job: Job, *, before: Job | None = None) -> None:
        self._jobs.insert(len(self._jobs) if before is None else self._jobs.index(before), job)

    def end(self, job: Job, error: DuoMindError | None = None) -> None:
        job.ended, job.error, job.booking, job.after = True, error, None, []
        self._jobs.remove(job)

    def next_unbooked(self, arm: str) -> Job | None:
        return next((job for job in self._jobs if job.arm == arm and job.booking is None), None)

    def booked_count(self, arm: str) -> int:
        return sum(job.arm == arm and job.booking is not None for job in self._jobs)

    def followers(self, first: Iterable[Job]) -> list[Job]:
        """These jobs and all that wait for them, directly or not."""
        found = set(first)
        arms: set[str] = set()
        for job in self._jobs:
            if job in found or job.arm in arms or not found.isdisjoint(job.after):
                found.add(job)
                arms.add(job.arm)
        return [job for job in self._jobs if job in found]
