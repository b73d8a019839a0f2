"""Instructions on their way to being done, and the order among them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import dist
from typing import Literal

from duomind_core._core import Move, Ticket
from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import DuoMindError
from duomind_core.planning.actions import Action, Detach, Follow
from duomind_core.planning.instructions import Carry, Instruction, Pick, Place, PlaceRelative
from duomind_core.planning.move_request import MoveRequest, Touches

_SAME_SITE = 0.08  # m


@dataclass(frozen=True, slots=True, eq=False)
class Contact:
    """Where a guarded move met something."""

    X_world_tool: Array  # as measured when the force was reached
    force: Array  # on the tool, in the world [N]


@dataclass(eq=False, slots=True)
class Reservation:
    """A planned move and its ticket."""

    request: MoveRequest
    move: Move
    ticket: Ticket


@dataclass(eq=False, slots=True)
class Job:
    arm: str
    instruction: Instruction
    object: str | None = None  # the one that it moves
    action: Action | None = None  # as a task plan has worked it out
    rehearsed: Move | None = None  # in that plan
    held_back: bool = False  # by the executive
    stands_by: bool = False  # Its arm has gone part of the way, to wait there.
    after: list["Job"] = field(default_factory=list)  # it is reserved only once these are
    awaits: list["Job"] = field(default_factory=list)  # and once these have ended
    partner: "Job | None" = None  # another arm's job that starts, slows and stops with it
    # An auxiliary move is work that nobody asked for: withdrawing, making room, and going back afterwards.
    auxiliary: Literal["withdraw", "make room", "return"] | None = None
    auxiliaries: list["Job"] = field(default_factory=list)  # those that belong to finishing this job
    asker: "Job | None" = None  # the planned job that it makes room for
    way_back: "Job | None" = None  # the latest return to its goal, for as long as its arm is to stay there
    chunks_awaited: dict[str, int] = field(default_factory=dict)  # by arm, the chunk that it has had to wait for
    depth: int = 0  # how many auxiliary moves in a row have led to this one
    by_policy: bool = False  # a learned policy drives it, so it is never reserved
    reservation: Reservation | None = None
    attempts: int = 0
    misses: int = 0  # those of them in which the gripper closed on nothing
    obstructed_since: float | None = None  # the time from which a point cloud has left it no way
    not_before: float = 0.0  # after a failure, the time from which it no longer waits for objects to settle
    ended: bool = False
    error: DuoMindError | None = None
    contact: Contact | None = None  # that ended its move early

    @property
    def sets_down(self) -> bool:
        return isinstance(self.instruction, Place | PlaceRelative) or isinstance(self.action, Detach)

    @property
    def follows_path(self) -> bool:
        """From where its arm stands. It is not known just where that will leave what it swivels, carries or pushes."""
        return isinstance(self.instruction, Carry) or (isinstance(self.action, Follow) and not self.action.traced)

    @property
    def settled(self) -> bool:
        """Whether nothing is under way on its account."""
        return self.ended and all(auxiliary.settled for auxiliary in (*self.auxiliaries, self.way_back) if auxiliary)

    @property
    def failure(self) -> DuoMindError | None:
        """Its own error, or that of the lift, withdrawal or return that finishes it."""
        withdrawals = (auxiliary for auxiliary in self.auxiliaries if auxiliary.auxiliary == "withdraw")
        return next((job.error for job in (self, *withdrawals, self.way_back) if job and job.error), None)


def must_follow(job: Job, earlier: Job, scene: SceneState) -> bool:
    """Jobs of different arms keep the order in which they were given if they share an object or a site."""
    if earlier.arm == job.arm:
        return False
    if job.object is not None and earlier.object == job.object:
        return True
    match job.instruction, earlier.instruction:
        case Pick(name), _:
            return earlier.object in scene.lying_on(name)
        case Place(onto=str(onto)), _ if earlier.object == onto:
            return True
        case Place(xy), Place(other_xy):
            return dist(xy, other_xy) < _SAME_SITE
        case Place(xy), Pick(name):
            return dist(xy, scene.xy(name)) < _SAME_SITE
        case PlaceRelative(anchor), _:
            return earlier.object == anchor or isinstance(earlier.instruction, Place | PlaceRelative)
        case Place(), PlaceRelative():
            return True
    return False


class JobQueue:
    """The jobs that have not ended, oldest first. Each arm does its own in that order."""

    def __init__(self) -> None:
        self.changes = 0
        self.last_told: dict[str, Instruction] = {}  # by arm
        self.goals: dict[str, Job] = {}  # for an arm whose last instruction was to be somewhere, that job
        self.vacated: dict[str, Instruction] = {}  # for an arm that has made room, the way back to where it stood
        self.touching: dict[str, Touches] = {}  # for an arm whose last move was made in contact, what that declared
        self._jobs: list[Job] = []

    def __iter__(self) -> Iterator[Job]:
        return iter(tuple(self._jobs))

    def __len__(self) -> int:
        return len(self._jobs)

    def of(self, arm: str) -> list[Job]:
        return [job for job in self._jobs if job.arm == arm]

    def first(self, arm: str) -> Job | None:
        return next((job for job in self._jobs if job.arm == arm), None)

    def before(self, job: Job) -> list[Job]:
        return self._jobs[: self._jobs.index(job)]

    def add(self, job: Job, *, before: Job | None = None) -> None:
        self._jobs.insert(len(self._jobs) if before is None else self._jobs.index(before), job)
        self.changes += 1

    def end(self, job: Job, error: DuoMindError | None = None) -> None:
        job.ended, job.error, job.reservation, job.after, job.awaits = True, error, None, [], []
        self._jobs.remove(job)
        self.changes += 1

    def set_goal(self, arm: str, job: Job | None) -> None:
        """The arm is to stay where this job takes it, and is free to leave its earlier goal."""
        if earlier := self.goals.pop(arm, None):
            earlier.way_back = None
        if job:
            self.goals[arm] = job

    def send_back(self, arm: str, asker: Job) -> None:
        """If the arm has made room by leaving its goal, it returns there after the asker's move."""
        goal = self.goals.get(arm)
        if goal is None or not (goal.ended or goal.reservation):
            return
        back = goal.way_back
        if back is None or back.ended or back.reservation:
            back = goal.way_back = Job(arm, self.vacated[arm], auxiliary="return", depth=asker.depth + 1)
            self.add(back)
        if back is not asker:
            back.after.append(asker)
            asker.auxiliaries.append(back)

    def next_unreserved(self, arm: str) -> Job | None:
        return next((job for job in self._jobs if job.arm == arm and job.reservation is None), None)

    def reserved_count(self, arm: str) -> int:
        return sum(job.arm == arm and job.reservation is not None for job in self._jobs)

    def followers(self, first: Iterable[Job], *, with_returns: bool = True) -> list[Job]:
        """These jobs and all that wait for them, directly or not. Other arms' returns wait, but do not need them."""
        found = {member for job in first for member in (job, job.partner) if member}
        arms: set[str] = set()
        for job in self._jobs:
            waits = not found.isdisjoint(job.after) and (with_returns or job.auxiliary != "return")
            if job in found or job.arm in arms or waits:
                found |= {job, job.partner or job}
                arms |= {job.arm, (job.partner or job).arm}
        return [job for job in self._jobs if job in found]
