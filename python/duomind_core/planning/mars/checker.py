"""Runs a plan on a symbolic scene, and says which step fails and why."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from duomind_core.planning.mars.rules import Refusal, State, World, out_of_turn
from duomind_core.planning.mars.tasks import MAX_ROBOTS, Order, Plan, Step, TaskGoal, TaskScene
from duomind_core.planning.mars.vocabulary import KINDS, kind_of, spelled


class Diagnostic(NamedTuple):
    """What makes a plan invalid, or lazy."""

    step: int | None  # from 1; None for the selection, and for what is wrong at the end
    reason: str  # one of the words that docs/mars.md lists
    message: str

    def __str__(self) -> str:
        return f"step {self.step}: {self.message}" if self.step else self.message


def check(plan: Plan, scene: TaskScene, goal: TaskGoal, *, robots: Collection[str] = ()) -> Diagnostic | None:
    """The first fault, or None for a valid plan. `robots` are those to choose from, by default any."""
    return selection_fault(plan, robots) or first_fault(World(scene, robots or plan.robots), goal, plan.steps)


def selection_fault(plan: Plan, robots: Collection[str]) -> Diagnostic | None:
    if len(plan.robots) > MAX_ROBOTS:
        return Diagnostic(None, "robot", f"up to {MAX_ROBOTS} robots can be selected, not {len(plan.robots)}")
    for robot in plan.robots:
        if robot not in robots if robots else kind_of(robot) is None:
            choices = ", ".join(map(spelled, robots or KINDS))
            return Diagnostic(None, "robot", f"{spelled(robot)} is selected, but the robots are {choices}")
    for number, step in enumerate(plan.steps, 1):
        for robot in step:
            if robot not in plan.robots:
                return Diagnostic(number, "robot", f"{spelled(robot)} acts, but is not among the selected robots")
    return None


def first_fault(world: World, goal: TaskGoal, steps: Sequence[Step]) -> Diagnostic | None:
    state = world.start
    orders = unmet(state, goal.orders)
    for number, step in enumerate(steps, 1):
        if refusal := step_refusal(world, state, step):
            return Diagnostic(number, *refusal)
        state = world.after(state, step)
        for order in orders:
            if out_of_turn(stages := state.stages(order)):
                early = order[stages.index(True, stages.index(False))]
                return Diagnostic(number, "order", f"{' and '.join(map(str, early))} before {_lacking(state, order)}")
        orders = unmet(state, orders)
    if orders:
        return Diagnostic(None, "order", f"the plan ends before {_lacking(state, orders[0])} in its turn")
    missed = _lacking(state, (goal.final,))
    return Diagnostic(None, "goal", f"the plan ends before {missed}") if missed else None


def step_refusal(world: World, state: State, step: Step) -> Refusal | None:
    for robot, action in step.items():
        if refusal := world.refusal(state, robot, action):
            return Refusal(refusal.reason, f"{spelled(robot)} cannot {action}: {refusal.message}")
    return world.conflict(state, step) if len(step) > 1 else None


def unmet(state: State, orders: Sequence[Order]) -> tuple[Order, ...]:
    return tuple(order for order in orders if not all(state.stages(order)))


def _lacking(state: State, order: Order) -> str:
    """Of the first stage that does not hold."""
    for stage in order:
        if missing := [str(condition) for condition in stage if not state.holds(condition)]:
            return " and ".join(missing)
    return ""
