"""Puts a task plan's transfers into the words in which agents speak of them."""

from collections.abc import Sequence
from typing import NamedTuple

from duomind_core.cell.goals import Goal
from duomind_core.cell.schema import CellSpec
from duomind_core.planning.instructions import GoHome, Place
from duomind_core.planning.task_plan import PlanStep


class TransferDescriptions(NamedTuple):
    sentence: str
    subgoal: str


def word_steps(goals: Sequence[Goal], steps: Sequence[PlanStep]) -> list[TransferDescriptions]:
    """A pick has the same words as its place."""
    goal_of = {name: goal for goal in goals if goal.stack or goal.put for name in goal.objects}
    several_stacks = sum(goal.stack is not None for goal in goals) > 1
    latest: dict[str, TransferDescriptions] = {}
    words = []
    for step in reversed(steps):
        name, goal = step.object, goal_of.get(step.object)
        if step.words:
            words.append(TransferDescriptions(*step.words))
            continue
        if isinstance(step.instruction, Place):
            x, y = step.instruction.xy
            point = f"at ({x + 0:.2f}, {y + 0:.2f})"
            if goal and name not in latest:
                latest[name] = word_place(goal, name, f" {point}" * several_stacks)
            else:
                latest[name] = TransferDescriptions(f"put {name} {point}", f"{name} is {point}")
        words.append(
            TransferDescriptions("go home", "the arm is home") if isinstance(step.instruction, GoHome) else latest[name]
        )
    return words[::-1]


def word_place(goal: Goal, name: str, which_stack: str = "") -> TransferDescriptions:
    where = f"on {goal.put.onto}" if goal.put else f"on the stack{which_stack}"
    return TransferDescriptions(f"put {name} {where}", f"{name} is {where}")


def word_task(spec: CellSpec) -> str:
    """The high-level instruction."""
    return spec.instruction or "; ".join(map(word_goal, spec.goal))


def word_goal(goal: Goal) -> str:
    return "then " * goal.then + _describe_goal(goal)


def _describe_goal(goal: Goal) -> str:
    names = ", ".join(goal.objects)
    if goal.stack:
        x, y = goal.stack.xy
        return f"stack {names} at ({x + 0:.2f}, {y + 0:.2f}){', in that order' * goal.stack.ordered}"
    if goal.put:
        return f"put {names} onto {goal.put.onto}"
    if goal.inside:
        return f"put {names} in {goal.inside.of}"
    if goal.hung:
        return f"hang {names} on {goal.hung.on}"
    if goal.held:
        return f"hold {names}" + " together" * (goal.held.by > 1) + f" over {goal.held.over}" * bool(goal.held.over)
    if goal.struck:
        return f"strike {goal.struck.object} with {names}"
    return f"{'open' if goal.open else 'close'} {names}"
