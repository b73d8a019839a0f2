"""What the models are asked, and the schemas of their answers."""

import json
from collections.abc import Sequence
from typing import Any

from duomind_core.models.protocol import Request
from duomind_core.planning.mars.tasks import Plan, RobotAction, Task
from duomind_core.planning.mars.vocabulary import KINDS, VERBS, kind_of, spelled

_MOST_STEPS = 20
_MOST_THINGS = 12

_RULES = """In a step, each robot does at most one action, [verb, target]. Robots work in parallel.
Move: go to an object or a place. Reach: put a hand on an object there. Grasp: take what was reached.
Place: put down all that is held; the target is where it goes, and the robot must be there.
Open, Close: a door that was reached, with a free hand. Interact: start or use a device or a tool.
Push: ["Push", box, robot] brings a box to a robot. Use as few steps and robots as you can."""
_NAME = {"type": "string", "minLength": 1, "maxLength": 40}
# One worked example shows the layout, and keeps a small model from filling every list to its limit.
_FETCHING = [("move", "vase"), ("reach", "vase"), ("grasp", "vase"), ("move", "sill"), ("place", "sill")]
_WORKED = Task(
    id="",
    instruction="Carry the vase from the desk to the sill.",
    plan=Plan(("fetch",), tuple({"fetch": RobotAction(*words)} for words in _FETCHING)),
)
_DESCRIBED = (
    '{"robots":["Fetch"],"things":[{"name":"vase","at":"desk","form":"plain"}],'
    '"goal":[{"thing":"vase","is":"at","place":"sill","stage":0}]}'
)


def offered(task: Task) -> tuple[str, ...]:
    return task.robots or tuple(KINDS)


def to_activate(task: Task, feedback: str) -> Request:
    system = (
        "You choose the robots for a task: all that it needs or that make it quicker, and no others. Answer in JSON."
    )
    schema = _object(selected_robots=_selection(offered(task)))
    return Request(system, _brief(task, offered(task), feedback), schema=schema, max_tokens=128)


def to_plan(task: Task, robots: Sequence[str], *, examples: Sequence[Task] = (), feedback: str = "") -> Request:
    verbs = {"enum": [verb.capitalize() for verb in VERBS if verb != "push"]}
    action = {"anyOf": [_row(verbs, _NAME), _row({"enum": ["Push"]}, _NAME, _NAME)]}
    actions = {
        "type": "object",
        "properties": dict.fromkeys(map(spelled, robots), action),
        "additionalProperties": False,
    }
    steps = _list(_object(step={"type": "integer"}, actions=actions), 1, _MOST_STEPS)
    shown = [f"Example: {other.instruction}\n{as_text(other.plan)}" for other in (_WORKED, *examples) if other.plan]
    system = "\n".join([f"You plan for a team of robots. Answer in JSON, on one line.\n{_RULES}", *shown])
    schema = _object(selected_robots=_selection(robots), action_plan=steps)
    return Request(system, _brief(task, robots, feedback), schema=schema, max_tokens=1024)


def to_judge(task: Task, plan: Plan) -> Request:
    system = (
        f"You judge a plan for a team of robots.\n{_RULES}\n"
        'Answer {"grade": N}: 0 if it fails the task, 5 if it does all of it with no step to spare, or between.'
    )
    return Request(system, _with_plan(task, plan), schema=_object(grade={"enum": list(range(6))}), max_tokens=32)


def to_monitor(task: Task, plan: Plan) -> Request:
    system = (
        f"You check that a plan for a team of robots does all that the task asks.\n{_RULES}\n"
        'Answer {"complete": true or false, "feedback": what to change, in one sentence}.'
    )
    schema = _object(complete={"type": "boolean"}, feedback={"type": "string", "maxLength": 200})
    return Request(system, _with_plan(task, plan), schema=schema, max_tokens=128)


def to_describe(task: Task) -> Request:
    system = """You describe a scene and the goal of a task, for a planner of robots. Answer in JSON, on one line.
robots: those that are in the scene.
things: each object that matters: its name; at, the place or object that it is on or in, the fixed arm that it is \
beside, or "unknown"; and form, which is "plain", "shut" or "open" (it has a door), or "box" (it can be pushed).
goal: what is to be so, as {thing, is, place, stage}. `is` is "at" or "near" (held there) with a place, or "active", \
"open" or "shut" with place "". stage is 0 for what must hold at the end, \
or 1, 2, 3 for what must come about in turn."""
    thing = _object(name=_NAME, at=_NAME, form={"enum": ["plain", "shut", "open", "box"]})
    test = {"is": {"enum": ["at", "near", "active", "open", "shut"]}}
    aim = _object(thing=_NAME, **test, place={"type": "string", "maxLength": 40}, stage={"enum": [0, 1, 2, 3]})
    schema = _object(
        robots=_selection(offered(task)), things=_list(thing, 1, _MOST_THINGS), goal=_list(aim, 1, _MOST_THINGS)
    )
    system += f"\nExample: {_WORKED.instruction}\n{_DESCRIBED}"
    return Request(system, _brief(task, offered(task), ""), schema=schema, max_tokens=1024)


def as_text(plan: Plan) -> str:
    return json.dumps(plan.answer(), separators=(",", ":"), ensure_ascii=False)


def _brief(task: Task, robots: Sequence[str], feedback: str) -> str:
    lines = ["Robots:" if task.robots else "Robots that may be in the scene:"]
    for robot in robots:
        if kind := kind_of(robot):
            verbs = ", ".join(map(str.capitalize, kind.verbs))
            lines.append(f"{spelled(robot)}: {kind.body}, hands: {kind.hands}; {verbs}")
    if scene := task.scene:
        facts = [f"{thing} at {spelled(place or 'unknown')}" for thing, place in scene.things.items()]
        facts += [f"{door} is {'open' if is_open else 'shut'}" for door, is_open in scene.doors.items()]
        lines.append(f"Scene: {'; '.join(facts)}.")
    return "\n".join([*lines, f"Task: {task.instruction}", feedback]).rstrip()


def _with_plan(task: Task, plan: Plan) -> str:
    return _brief(task, offered(task), f"Plan: {as_text(plan)}")


def _selection(robots: Sequence[str]) -> dict[str, Any]:
    return _list({"enum": [spelled(robot) for robot in robots]}, 1, len(robots))


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _list(item: Any, least: int, most: int) -> dict[str, Any]:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def _row(*items: Any) -> dict[str, Any]:
    return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
