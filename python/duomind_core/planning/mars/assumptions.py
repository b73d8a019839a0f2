"""Checks a plan against what its task gives, and assumes the rest from the plan itself."""

from dataclasses import dataclass

from duomind_core.planning.mars.checker import Diagnostic, check, selection_fault
from duomind_core.planning.mars.redundancy import review
from duomind_core.planning.mars.rules import State, World
from duomind_core.planning.mars.tasks import Condition, Plan, Task, TaskGoal, TaskScene
from duomind_core.planning.mars.vocabulary import USUAL_BOXES, USUAL_DOORS, kind_of


@dataclass(frozen=True, slots=True)
class Verdict:
    fault: Diagnostic | None
    redundancies: tuple[Diagnostic, ...] = ()
    steps_needed: int | None = None  # once the redundancies are gone


def judge(plan: Plan, task: Task) -> Verdict:
    """Without a scene, one that suits the plan is assumed. Without a goal, the plan's own effects stand in."""
    if fault := selection_fault(plan, task.robots):
        return Verdict(fault)
    scene = task.scene or assumed_scene(plan)
    robots = task.robots or tuple(dict.fromkeys([*plan.robots, *_named_robots(task)]))
    if fault := check(plan, scene, task.goal or TaskGoal(), robots=robots):
        return Verdict(fault)
    found = review(plan, scene, task.goal or _effects(plan, World(scene, robots)), robots=robots)
    return Verdict(None, found.redundancies, len(found.tightened.steps))


def _named_robots(task: Task) -> list[str]:
    """Those that the scene or the goal speaks of are there, selected or not."""
    places = [
        *(task.scene.things.values() if task.scene else ()),
        *(c.place for c in (task.goal or TaskGoal()).conditions()),
    ]
    return [place for place in places if place and kind_of(place)]


def assumed_scene(plan: Plan) -> TaskScene:
    """Each thing is where a robot stands when it first touches it from elsewhere, and never behind a door."""
    actions = [(robot, action) for step in plan.steps for robot, action in step.items()]
    doors = USUAL_DOORS | {
        target: verb == "close" for _, (verb, target, _) in actions[::-1] if verb in ("open", "close")
    }
    things: dict[str, str | None] = {}
    spots = {robot: robot for robot in plan.robots if not ((kind := kind_of(robot)) and kind.mobile)}
    settled: set[str] = set()
    for robot, (verb, target, _) in actions:
        spot = spots.get(robot)
        if verb == "move":
            spots[robot] = target
        elif kind_of(target) is None and target not in settled:
            things.setdefault(target, None)
            if spot and (spot == robot or verb in ("reach", "place")) and not _leads_to(things, spot, target):
                if spot in doors:
                    door, spot = spot, things.get(spot) or f"side of the {spot}"
                    things[door] = spot
                things[target] = spot
            if things[target] or verb in ("grasp", "push"):
                settled.add(target)
        if verb == "grasp" and spot == target:
            del spots[robot]
    return TaskScene(
        things=things, doors={name: doors[name] for name in things if name in doors}, boxes=frozenset(USUAL_BOXES)
    )


def _leads_to(things: dict[str, str | None], name: str | None, thing: str) -> bool:
    while name is not None and name != thing:
        name = things.get(name)
    return name == thing


def _effects(plan: Plan, world: World) -> TaskGoal:
    """What the plan leaves changed, and that things lay in or near a device when it was switched on."""
    state, orders = world.start, []
    for step in plan.steps:
        old, state = state, world.after(state, step)
        for device in state.active - old.active:
            spot = state.where[holder] if (holder := state.holder(device)) else device
            there = [Condition(thing, "near", spot) for thing in _moved(world, state) if spot in state.around(thing)]
            orders.append((tuple(there), (Condition(device, "active"),)))
    final = [Condition(thing, "at", state.where[thing]) for thing in _moved(world, state)]
    worked = {action.target for step in plan.steps for action in step.values() if action.verb in ("open", "close")}
    final += [Condition(door, "open", wanted=door not in state.shut) for door in sorted(worked)]
    return TaskGoal(tuple(final), tuple(orders))


def _moved(world: World, state: State) -> list[str]:
    return [thing for thing in world.scene.things if state.where.get(thing) != world.start.where.get(thing)]
