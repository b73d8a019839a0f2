"""Follows a list of goals through its stages."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from duomind_core.cell.goals import Goal, stages
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.goal_checks import Holding, failing
from duomind_core.runtime.state import WorkspaceState

_PERIOD = 0.1  # s


class GoalMonitor:
    """A stage is reached when its goals hold together, after the stages before it.

    At the end a goal must still hold, unless a later stage has asked something else of that object.
    """

    def __init__(self, goals: Sequence[Goal]) -> None:
        self.stages = stages(goals)
        self.reached = 0
        self._next_look = 0.0

    @property
    def watches(self) -> bool:
        """Whether the final state is not enough to judge by."""
        return self.reached < len(self.stages) - 1

    def follow(self, state: WorkspaceState, time: float) -> None:
        """Call it on every tick."""
        if self.watches and time >= self._next_look:
            self._next_look = time + _PERIOD
            self._update(state.scene(), state.held)

    def _update(self, scene: SceneState, holding: Holding) -> None:
        while self.watches and not any(failing(scene, goal, holding) for goal in self.stages[self.reached].values()):
            self.reached += 1

    def missing(self, scene: SceneState, holding: Holding) -> list[str]:
        """The objects of goals that should hold now, and do not."""
        self._update(scene, holding)
        goals = [*self._lasting(), *(self.stages[self.reached].values() if self.stages else ())]
        return list(dict.fromkeys(name for goal in goals for name in failing(scene, goal, holding)))

    def rewind(self, scene: SceneState, holding: Holding) -> None:
        """Starts over if something that was reached has been lost, since what led up to it may be needed again."""
        if any(failing(scene, goal, holding) for goal in self._lasting()):
            self.reached = 0

    def _lasting(self) -> list[Goal]:
        """Those of the stages already reached that must go on holding."""
        lasting: list[Goal] = []
        later: list[Goal] = []
        for index in reversed(range(len(self.stages))):
            goals = self.stages[index].values()
            if index < self.reached:
                lasting += filter(None, (_remainder(goal, later) for goal in goals))
            later += goals
        return lasting


def _remainder(goal: Goal, later: Collection[Goal]) -> Goal | None:
    """What is left of a goal once later ones have asked something else of some of its objects."""
    if goal.struck:
        return None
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
