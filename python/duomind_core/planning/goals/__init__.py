"""Each kind of goal: its test, and the tasks that reach it."""

from collections.abc import Sequence

from duomind_core.cell.goals import Goal, stages
from duomind_core.cell.scene_state import SceneState
from duomind_core.cell.schema import CellSpec
from duomind_core.planning.goals import holding, opening, placing, stacking, success_tests, tool  # noqa: F401
from duomind_core.planning.goals.condition import Condition, Holding


def make_condition(goal: Goal, key: str = "goal") -> Condition:
    return Condition.kinds[goal.kind](goal, key)


def conditions(goals: Sequence[Goal]) -> list[list[Condition]]:
    """By stage."""
    return [[make_condition(goal, f"goal.{index}") for index, goal in stage.items()] for stage in stages(goals)]


def failing(scene: SceneState, goal: Goal, held: Holding) -> list[str]:
    return make_condition(goal).failing(scene, held)


def word_goal(goal: Goal) -> str:
    return "then " * goal.then + make_condition(goal).words


def word_task(spec: CellSpec) -> str:
    """The high-level instruction."""
    return spec.instruction or "; ".join(map(word_goal, spec.goal))
