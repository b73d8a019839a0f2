"""Follows a list of goals through its stages."""

from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Self

from duomind_core.cell.goals import Goal
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.goals import conditions, make_condition
from duomind_core.planning.goals.condition import Condition, Holding
from duomind_core.runtime.state import WorkspaceState

_PERIOD = 0.1  # s


class GoalMonitor:
    """A stage is reached when its goals hold together, after the stages before it.

    At the end a goal must still hold, unless a later stage has asked something else of that object.
    """

    def __init__(self, goals: Sequence[Goal]) -> None:
        self.stages = conditions(goals)
        self.objects = list(dict.fromkeys(name for goal in goals for name in goal.objects))
        self.reached = 0
        self._next_look = 0.0

    @property
    def watches(self) -> bool:
        """Whether a stage is still to be seen before the last."""
        return self.reached < len(self.stages) - 1

    def follow(self, state: WorkspaceState, time: float, *, at_once: bool = False) -> None:
        """Call it on every tick, and `at_once` when a step has ended, since the next may undo it."""
        for goal in self._present():
            if goal.has_history:
                goal.watch(state.tools, time)
        if self.watches and (at_once or time >= self._next_look):
            self._next_look = time + _PERIOD
            self._update(state.scene(), state.held)

    def missing(self, scene: SceneState, holding: Holding) -> list[str]:
        """The objects of goals that should hold now, and do not; and the keys of such poses and paths."""
        self._update(scene, holding)
        goals = [*lasting(self.stages, self.reached), *self._present()]
        return list(dict.fromkeys(name for goal in goals for name in goal.failing(scene, holding)))

    def go_on_from(self, other: Self, reached: int) -> None:
        """Takes over what the monitor of a longer list has seen of the tools. Those goals are in both."""
        seen = (goal for stage in other.stages for goal in stage if goal.has_history)
        for goal in (goal for stage in self.stages for goal in stage if goal.has_history):
            vars(goal).update(vars(next(seen)) | {"goal": goal.goal})
        self.reached = max(min(reached, len(self.stages) - 1), 0)

    def rewind(self, scene: SceneState, holding: Holding, *, unless_moved: Collection[str | None] = ()) -> None:
        """Starts over if something that was reached has been lost, since what led up to it may be needed again."""
        if any(goal.failing(scene, holding) for goal in lasting(self.stages, self.reached)):
            self.reached = 0
        if not any(name in unless_moved for goal in self._present() for name in goal.involves):
            self._update(scene, holding)

    def _present(self) -> Sequence[Condition]:
        return self.stages[self.reached] if self.stages else ()

    def _update(self, scene: SceneState, holding: Holding) -> None:
        while self.watches and not any(goal.failing(scene, holding) for goal in self._present()):
            self.reached += 1


def lasting(stages: Sequence[Sequence[Condition]], reached: int) -> list[Condition]:
    """What must go on holding of the first so many stages."""
    found: list[Condition] = []
    later: list[Goal] = []
    for index, stage in reversed(list(enumerate(stages))):
        if index < reached:
            remainders = (_remainder(goal.goal, later) for goal in stage if goal.lasts and goal.objects)
            found += map(make_condition, filter(None, remainders))
        later += (goal.goal for goal in stage)
    return found


def word_missing(scene: SceneState, missing: Sequence[str]) -> str:
    if objects := [name for name in missing if name in scene.index]:
        return f"{', '.join(objects)} did not end up in place"
    return f"no tool has kept to {', '.join(missing)}"


def _remainder(goal: Goal, later: Collection[Goal]) -> Goal | None:
    """What is left of a goal once later ones have asked something else of some of its objects."""
    moved = {name for other in later if _overrides(other, goal) for name in other.objects}
    if moved.isdisjoint(goal.objects):
        return goal
    if goal.stack:  # What stood above a moved object had to go too. Without an order, that may have been any.
        rest = tuple(takewhile(lambda name: name not in moved, goal.objects)) if goal.stack.ordered else ()
    else:
        rest = () if goal.put and goal.put.count is not None else tuple(n for n in goal.objects if n not in moved)
    content = getattr(goal, goal.kind)
    return goal.model_copy(update={goal.kind: content.model_copy(update={"objects": rest})}) if rest else None


def _overrides(later: Goal, earlier: Goal) -> bool:
    """Being let go, or being upright, says nothing of an object's place."""
    if later.released:
        return earlier.held is not None
    return earlier.upright is not None if later.upright else True
