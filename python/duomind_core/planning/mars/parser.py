"""Plans, scenes and goals, as MARS, VIKI and this project write them."""

from collections.abc import Collection, Mapping

from duomind_core.planning.mars.fields import Entries, Field
from duomind_core.planning.mars.tasks import (
    MAX_ROBOTS,
    MAX_STEPS,
    MAX_THINGS,
    Condition,
    Plan,
    RobotAction,
    Step,
    TaskGoal,
    TaskScene,
)
from duomind_core.planning.mars.vocabulary import (
    KINDS,
    KNOWN_ROBOTS,
    USUAL_BOXES,
    USUAL_DOORS,
    kind_of,
    numbered,
    without_number,
)

_MAX_STAGES = 20
_MAX_STAGED = 50


def read_steps(field: Field) -> tuple[Step, ...]:
    """Each is `{step, actions}`, or just the actions."""
    steps: dict[int, Step] = {}
    items = field.items(MAX_STEPS)
    for number, item in enumerate(items, 1):
        entries = item.entries()
        if "step" in entries or "actions" in entries:
            given = entries["step"]
            written = str(given.value).removesuffix(".0") if given else str(number)
            if not (written.isdecimal() and len(written) < 9 and 0 < int(written) <= len(items)):
                given.expected(f"a number from 1 to {len(items)}")
            number, entries = int(written), entries["actions"].entries()
        if number in steps:
            item.entries()["step"].fail(f"step {number} is given twice")
        steps[number] = {robot: _action(action) for robot, action in entries.items()}
    return tuple(steps[number] for number in sorted(steps))


def _action(field: Field) -> RobotAction:
    if not field.is_list or len(words := field.items(3)) < 2:
        field.expected('[verb, target], or ["Push", object, robot]')
    return RobotAction(*(word.name() for word in words))


def read_answer(field: Field) -> Plan:
    entries = field.entries()
    robots = dict.fromkeys(robot.name() for robot in entries["selected_robots"].items(MAX_ROBOTS))
    return Plan(tuple(robots), read_steps(entries["action_plan"]))


def read_robots(active: Field, idle: Field) -> tuple[tuple[str, ...], dict[str, str]]:
    """All the robots, and the names of those that VIKI calls R1, R2 and so on."""
    labelled = dict(sorted(active.entries().items())) if active.is_object else {}
    fields = [
        *(labelled.values() if active.is_object else active.items(MAX_ROBOTS)),
        *idle.items(MAX_ROBOTS, optional=True),
    ]
    for field in fields:
        if kind_of(field.name()) is None:
            field.expected(f"one of {KNOWN_ROBOTS}")
    names = numbered(field.name() for field in fields)
    if not 0 < len(names) <= MAX_ROBOTS or len(set(names)) < len(names) or not all(map(kind_of, names)):
        active.fail(f"expected 1 to {MAX_ROBOTS} robots with different names")
    return tuple(names), dict(zip(labelled, names, strict=False))


def read_scene(field: Field) -> TaskScene:
    things: dict[str, str | None] = {}
    doors, boxes = {}, set()
    for name, value in _things(field, nulls=True).items():
        entries = value.entries().only("at", "open", "pushable") if value.is_object else Entries(value)
        place = entries["at"] if value.is_object else value
        things[name] = place.name() if place else None
        if entries["open"]:
            doors[name] = entries["open"].flag()
        if entries["pushable"] and entries["pushable"].flag():
            boxes.add(name)
    return checked_scene(field, TaskScene(things=things, doors=doors, boxes=frozenset(boxes)))


def read_viki_scene(field: Field, aliases: Mapping[str, str]) -> TaskScene:
    """A thing with several candidate places is somewhere unknown, or behind a shut door if it may be."""
    things: dict[str, str | None] = {}
    for key, value in _things(field).items():
        if key not in aliases:
            places = {aliases.get(place.name(), place.name()) for place in value.items(MAX_THINGS)}
            shut = sorted(place for place in places if USUAL_DOORS.get(place) is False)
            things[without_number(key)] = shut[0] if shut else places.pop() if len(places) == 1 else None
    doors = {name: is_open for name, is_open in USUAL_DOORS.items() if name in things}
    return checked_scene(field, TaskScene(things=things, doors=doors, boxes=frozenset(things.keys() & USUAL_BOXES)))


def _things(field: Field, *, nulls: bool = False) -> Entries:
    things = field.entries(nulls=nulls)
    if len(things) > MAX_THINGS:
        field.fail(f"may have up to {MAX_THINGS} things, got {len(things):,}")
    return things


def checked_scene(field: Field, scene: TaskScene) -> TaskScene:
    for thing in scene.things:
        if without_number(thing) in KINDS:
            field.fail(f"{thing} is a robot, not a thing")
        place, passed = scene.things[thing], {thing}
        while place in scene.things and place is not None:
            if place in passed:
                field.fail(f"the {place} lies in itself")
            passed.add(place)
            place = scene.things[place]
    return scene


def read_goal(final: Field, orders: Field, scene: TaskScene, robots: Collection[str]) -> TaskGoal:
    def conditions(field: Field) -> tuple[Condition, ...]:
        items = [field] if field.is_object else field.items(MAX_THINGS, optional=True)
        return tuple(_condition(item, scene, robots) for item in items)

    each = orders.items(_MAX_STAGES, optional=True)
    staged = tuple(tuple(map(conditions, order.items(_MAX_STAGES))) for order in each)
    return _checked_goal(orders, TaskGoal(conditions(final), staged))


def _checked_goal(field: Field, goal: TaskGoal) -> TaskGoal:
    """The orders are tested after every step."""
    if (count := sum(len(stage) for order in goal.orders for stage in order)) > _MAX_STAGED:
        field.fail(f"the orders may have up to {_MAX_STAGED} conditions in all, got {count:,}")
    return goal


def _condition(field: Field, scene: TaskScene, robots: Collection[str]) -> Condition:
    entries = field.entries().only("thing", "at", "not_at", "near", "active", "open")
    thing = _known(entries["thing"], [*scene.things, *robots])
    if len(entries) != 2:
        field.fail("expected `thing` and one of at, not_at, near, active and open")
    if entries["open"]:
        door = _known(entries["thing"], scene.doors, "things with a door")
        return Condition(door, "open", "", entries["open"].flag())
    if entries["active"]:
        return Condition(thing, "active", "", entries["active"].flag())
    place = entries.first("at", "not_at", "near").name()
    return Condition(thing, "near" if entries["near"] else "at", place, not entries["not_at"])


def read_viki_goal(task: Entries, scene: TaskScene, aliases: Mapping[str, str]) -> TaskGoal:
    def conditions(field: Field, depth: int = 0) -> tuple[Condition, ...]:
        if field.is_object or depth > 2:
            return _viki_conditions(field.entries(), scene, aliases)
        return tuple(found for item in field.items(MAX_THINGS, optional=True) for found in conditions(item, depth + 1))

    def orders(field: Field) -> list[tuple[tuple[Condition, ...], ...]]:
        return [tuple(map(conditions, order.items(_MAX_STAGES))) for order in field.items(_MAX_STAGES, optional=True)]

    # The older layout has one list, in which an order of one stage is a final condition.
    older = [order for order in orders(task["constraints"]) if order]
    final = conditions(task["goal_constraints"]) + tuple(found for order in older for found in order[-1])
    staged = (*orders(task["temporal_constraints"]), *(order for order in older if len(order) > 1))
    return _checked_goal(task.first("temporal_constraints", "constraints"), TaskGoal(final, staged))


def _viki_conditions(entries: Entries, scene: TaskScene, aliases: Mapping[str, str]) -> tuple[Condition, ...]:
    thing = _known(entries["name"], [*scene.things, *aliases])
    thing, wanted = aliases.get(thing, thing), entries["is_satisfied"].flag()
    status, found = entries["status"].entries().only("pos.name", "is_activated", "container_position.isolated"), []
    if place := status["pos.name"]:
        aligned = entries["check_pos_type"] and entries["check_pos_type"].name() == "aligned"
        found.append(Condition(thing, "near" if aligned else "at", aliases.get(place.name(), place.name()), wanted))
    if active := status["is_activated"]:
        found.append(Condition(thing, "active", "", active.flag() == wanted))
    if shut := status["container_position.isolated"]:
        found.append(Condition(thing, "open", "", shut.flag() != wanted))
    return tuple(found)


def _known(field: Field, names: Collection[str], what: str = "scene's things") -> str:
    return field.name() if field.name() in names else field.expected(f"one of the {what} ({', '.join(names)})")
