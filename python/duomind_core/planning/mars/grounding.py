"""A model names only the scene and the goal, and the search does the planning."""

from duomind_core.errors import InputError
from duomind_core.planning.mars.drafts import Draft, read_selection
from duomind_core.planning.mars.fields import Field
from duomind_core.planning.mars.panel import Panel
from duomind_core.planning.mars.parser import read_goal, read_scene
from duomind_core.planning.mars.prompts import offered, to_describe
from duomind_core.planning.mars.search import Found, search
from duomind_core.planning.mars.tasks import MAX_THINGS, Plan, Task, TaskGoal, TaskScene

_FORMS = {"plain": {}, "shut": {"open": False}, "open": {"open": True}, "box": {"pushable": True}}
_TESTS = ("at", "near", "active", "open", "shut")
_STAGES = (0, 1, 2, 3)


def solve(task: Task, panel: Panel | None = None) -> Draft:
    """No model is asked if the task has a scene and a goal. A description that allows no plan is sent back."""
    if task.scene and task.goal:
        try:
            return _draft(search(task.scene, task.goal, offered(task)))
        except InputError as error:  # A goal past the limits must not cost the other tasks their plans.
            return Draft(Plan(), str(error))
    if panel is None:
        raise InputError(f"task {task.id} has no {'goal' if task.scene else 'scene and goal'}, so it needs a model")

    def plan_for(field: Field) -> Draft:
        entries = field.entries()
        robots = task.robots or read_selection(entries["robots"], offered(task))
        scene = task.scene or _scene(entries["things"])
        found = search(scene, _goal(entries["goal"], scene), robots)
        if not found.plan.steps:
            entries["goal"].fail("it holds already; name what the task changes")
        return _draft(found)

    return panel.ask(to_describe(task), plan_for)


def _draft(found: Found) -> Draft:
    steps = len(found.plan.steps)
    doubt = f"the search gave up on plans of {found.lower_bound} steps, so its {steps} may not be the fewest"
    return Draft(found.plan, redundancies=(doubt,) if found.lower_bound < steps else ())


def _scene(field: Field) -> TaskScene:
    things = {}
    for item in field.items(MAX_THINGS):
        entries = item.entries()
        name, place, form = entries["name"].name(), entries["at"].name(), entries["form"]
        if form.name() not in _FORMS:
            form.expected(f"one of {', '.join(_FORMS)}")
        things[name] = {"at": None if place in ("unknown", name) else place, **_FORMS[form.name()]}
    return read_scene(Field(things, field.path))


def _goal(field: Field, scene: TaskScene) -> TaskGoal:
    stages: dict[int, list[dict[str, object]]] = {stage: [] for stage in _STAGES}
    for item in field.items(MAX_THINGS):
        entries = item.entries()
        test, stage = entries["is"].name(), entries["stage"]
        if test not in _TESTS:
            entries["is"].expected(f"one of {', '.join(_TESTS)}")
        if stage.value not in _STAGES:
            stage.expected("0, 1, 2 or 3")
        value = entries["place"].name() if test in ("at", "near") else test != "shut"
        stages[stage.value].append({"thing": entries["thing"].name(), "open" if test == "shut" else test: value})
    final, *staged = stages.values()
    order = [stage for stage in staged if stage]
    return read_goal(Field(final, field.path), Field([order] if order else [], field.path), scene, ())
