"""What goals reduce to: one object, joint or tool that is to be brought somewhere."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import islice

from duomind_core.arrays import Array
from duomind_core.errors import CellError, MotionError
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.regions import Region
from duomind_core.planning.task_plan import Words

_MAX_REHEARSALS = 10  # of one task at one effort

Way = Callable[[PlanState], None]  # It adds steps, or raises MotionError.


class Effort(IntEnum):
    """How far a search goes. The scheduler tries all other work before the last."""

    DIRECT = 0  # by one given arm
    RELAYED = 1  # by any arms
    ASKEW = 2  # with any grip


class Task(ABC):
    key: str  # in the cell file
    words: Words
    object: str | None = None  # that it moves
    region: Region | None = None  # in which that is to end
    needs: Collection[str] = ()  # objects that are to be put in place first, if a goal asks for that
    keeps_hold = False  # It leaves an arm occupied, and so comes last.
    arms: Collection[str] | None = None  # that may do it; None for all

    @property
    def id(self) -> Hashable:
        return self.key, self.object

    @abstractmethod
    def ends(self, state: PlanState, arm: str | None = None) -> tuple[Array, Array]:
        """About where the arm's hand begins and ends its work."""

    @abstractmethod
    def ways(self, state: PlanState, arm: str | None, effort: Effort) -> Iterator[Way]:
        """That pass the quick tests, best first, and that arm's before others'. One may do only a first part."""

    def plan(self, state: PlanState, arm: str | None, effort: Effort) -> PlanState | None:
        """The state after the first way that can be rehearsed."""
        return None if self.blockers(state) else first_rehearsed(state, self.ways(state, arm, effort))

    def blockers(self, state: PlanState) -> list[str]:
        """What is in its way for certain, the first to go last."""
        return []

    def seems_feasible(self, state: PlanState) -> bool:
        return any(self.ways(state, None, Effort.RELAYED))

    def goes_on(self, state: PlanState) -> bool:
        """Whether it can be done from the hands that its object is in."""
        return False

    @abstractmethod
    def refusal(self, state: PlanState) -> CellError:
        """Why it cannot be done."""


def first_rehearsed(state: PlanState, ways: Iterable[Way]) -> PlanState | None:
    for way in islice(ways, _MAX_REHEARSALS):
        with suppress(MotionError):
            way(after := state.copy())
            return after
    return None
