"""A plan from a model, beside the checker's verdict on it."""

from dataclasses import dataclass

from duomind_core.planning.mars.assumptions import judge
from duomind_core.planning.mars.fields import Field
from duomind_core.planning.mars.parser import read_steps
from duomind_core.planning.mars.tasks import MAX_ROBOTS, MAX_STEPS, Plan, Task
from duomind_core.planning.mars.vocabulary import spelled


@dataclass(frozen=True, slots=True)
class Draft:
    plan: Plan
    fault: str | None = None  # why it is not to be trusted
    redundancies: tuple[str, ...] = ()
    progress: int = 0  # the steps before a fault

    @staticmethod
    def checked(plan: Plan, task: Task) -> "Draft":
        verdict = judge(plan, task)
        if verdict.fault:
            return Draft(plan, str(verdict.fault), (), (verdict.fault.step or len(plan.steps) + 1) - 1)
        if verdict.steps_needed == 0 and task.goal is None:
            return Draft(plan, "the plan changes nothing in the scene")
        return Draft(plan, None, tuple(map(str, verdict.redundancies)))


def read_selection(field: Field, robots: tuple[str, ...]) -> tuple[str, ...]:
    chosen = field.items(MAX_ROBOTS) or field.expected("at least one robot")
    for robot in chosen:
        if robot.name() not in robots:
            robot.expected(f"one of {', '.join(map(spelled, robots))}")
    return tuple(dict.fromkeys(robot.name() for robot in chosen))


def read_draft(field: Field, robots: tuple[str, ...]) -> Plan:
    """A model's numbering of the steps adds nothing to their order, so it is passed over."""
    entries = field.entries()
    steps = entries["action_plan"]
    unnumbered = [step.entries()["actions"].entries().owner.value for step in steps.items(MAX_STEPS)]
    return Plan(read_selection(entries["selected_robots"], robots), read_steps(Field(unnumbered, steps.path)))
