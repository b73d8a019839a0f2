"""What the planner and the judge ask of a goal. A new kind of goal is a subclass, beside its keys in the cell file."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import ClassVar, Self

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.assembly import Site
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.tasks import Task

Holding = Mapping[str, str | None]  # by arm


class Condition(ABC):
    kinds: ClassVar[dict[str, type["Condition"]]] = {}
    kind: ClassVar[str]  # its key in the cell file
    lasts = True  # It must still hold at the end, unless a later stage names its object.
    pins = True  # Moving its object would undo it.
    keeps_hold = False
    hands = 1
    has_history = False  # The final state is not enough to judge it by.

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls.kind, cls.kinds[kind] = kind, cls

    def __init__(self, goal: Goal, key: str) -> None:
        """`key` is its place in the cell file, such as `goal.0`."""
        self.goal, self.key = goal, f"{key}.{goal.kind}"
        self.objects, self.destination = goal.objects, goal.destination

    @abstractmethod
    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        """For one of its objects."""

    def failing(self, scene: SceneState, holding: Holding) -> list[str]:
        """Its objects that are not as it wants them."""
        return [name for name in self.objects if not self.holds_for(scene, name, holding)]

    def watch(self, tools: Mapping[str, Array], time: float) -> None:  # noqa: B027
        """Called on every tick of its stage, if it `has_history`."""

    @property
    def words(self) -> str:
        return self.kind

    @property
    def involves(self) -> Collection[str]:
        """The objects on whose poses it depends."""
        return [*self.objects, *filter(None, [self.destination])]

    def parts(self) -> Sequence[Self]:
        """Like conditions that can be reached each by itself."""
        parts = [copy(self) for _ in self.objects]
        for part, name in zip(parts, self.objects, strict=True):
            part.objects = (name,)
        return parts

    def check(self, state: PlanState) -> None:  # noqa: B027
        """Raises CellError if it could not hold, whoever worked on it."""

    def choices(self, scene: SceneState) -> Iterable[str]:
        """In words, what it takes the file to mean where that is not plain."""
        return ()

    def sites(self, state: PlanState) -> Iterable[Site]:
        """Where it wants its objects, if it says just where."""
        return ()

    def circles(self, state: PlanState) -> Iterable[tuple[float, float, float]]:
        """What nothing should be set aside in, seen from above: x, y and radius."""
        return ()

    def todo(self, state: PlanState) -> Collection[str]:
        """While it has tasks, the objects that others may have to wait for."""
        return self.objects

    def tasks(self, state: PlanState) -> Iterator[Task]:
        """Those that could come next."""
        return (self.task(state, name) for name in self.failing(state.scene, state.holding))

    def task(self, state: PlanState, name: str) -> Task:
        raise NotImplementedError(f"{self.kind} can be judged but not worked toward")
