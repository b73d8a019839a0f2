"""One blueprint for goals of all kinds, stage after stage."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal, stages
from duomind_core.cell.layout import Layout
from duomind_core.cell.schema import CellSpec
from duomind_core.errors import CellError, InputError
from duomind_core.planning.blueprint import Blueprint, ScheduleKind, make_blueprint
from duomind_core.planning.conditions import failing, is_inside
from duomind_core.planning.hooks import hooked_on
from duomind_core.planning.routes import Setbacks
from duomind_core.planning.routines import containers, holding, joints, placing, tools
from duomind_core.planning.routines.clearing import work_with_room
from duomind_core.planning.routines.grips import Grip
from duomind_core.planning.routines.rehearsal import Rehearsal
from duomind_core.planning.routines.setting import set_aside
from duomind_core.poses import relative

# By arm: the object that it holds, the pose of the point between its fingertips, and their opening.
Hands = Mapping[str, tuple[str, Array, float]]


def only_transfers(spec: CellSpec) -> bool:
    """Whether picks and places, in any order that works, are all that the goals ask."""
    return all((goal.stack or goal.put) and not goal.then for goal in spec.goal)


def plan_job(
    layout: Layout,
    hands: Hands | None = None,
    *,
    first_stage: int = 0,
    schedule: ScheduleKind = "async",
    setbacks: Setbacks | None = None,
    picks_only: bool = False,
) -> Blueprint:
    """Raises CellError, naming the cause, if the cell's goals cannot be reached from this state.

    With `picks_only`, no routine takes over where picks and places are stuck.
    """
    hands, spec = hands or {}, layout.cell.spec
    if only_transfers(spec) and not any(hooked_on(layout, name) for goal in spec.goal for name in goal.objects):
        held = {arm: name for arm, (name, _, _) in hands.items()}
        try:
            return make_blueprint(layout, held, schedule=schedule, setbacks=setbacks)
        except CellError as error:
            if picks_only:
                raise
            if schedule != "async":
                plan_routines(layout, stages(spec.goal), hands, setbacks or {})  # Or else the schedule is not to blame.
                cause = f"{error.cause} (the schedule {schedule!r} has only picks and places; 'async' can do it)"
                raise CellError(error.key, cause) from None
    if schedule != "async":
        raise InputError(f"the schedule {schedule!r} is for goals that only stack and put, with no `then`")
    return plan_routines(layout, stages(spec.goal)[first_stage:], hands, setbacks or {})


def plan_routines(layout: Layout, todo: Sequence[Mapping[int, Goal]], hands: Hands, setbacks: Setbacks) -> Blueprint:
    # An arm that is left holding something may be the very one that a later goal needs.
    holds = any(goal.held and goal.held.by == 1 for stage in todo for goal in stage.values())
    failures = []
    for favourite in (None, *(layout.cell.arms if holds else ())):
        rehearsal = Rehearsal(layout, setbacks, favourite=favourite)
        try:
            _rehearse(rehearsal, todo, hands)
        except CellError as error:
            failures.append(error)
        else:
            return Blueprint.of_routines(rehearsal.steps)
    raise failures[0]


def _rehearse(rehearsal: Rehearsal, todo: Sequence[Mapping[int, Goal]], hands: Hands) -> None:
    layout, goals = rehearsal.layout, [goal for stage in todo for goal in stage.values()]
    reserved = [goal.held.over for goal in goals if goal.held and goal.held.over]
    reserved += [goal.put.onto for goal in goals if goal.put]
    for arm, (name, X_world_tcp, width) in hands.items():
        rehearsal.hands[arm] = name, Grip(relative(layout.pose(name), X_world_tcp), width)
    kept = {
        goal.held.object
        for goal in rehearsal.cell.spec.goal
        if goal.held and not failing(layout, goal, _holding(rehearsal))
    }
    heavy = {goal.held.object for goal in (*goals, *layout.cell.spec.goal) if goal.held and goal.held.by == 2}
    for name in dict.fromkeys(name for name, _ in rehearsal.hands.values() if name not in kept):
        _put_down(rehearsal, name, reserved, together=name in heavy)
    tools_in_hand: list[str] = []
    for stage in todo:
        for name in tools_in_hand:
            if not any(name in goal.objects for goal in stage.values()):
                _put_down(rehearsal, name, reserved)
        tools_in_hand = [goal.struck.tool for goal in stage.values() if goal.struck]
        transfers = {index: goal for index, goal in stage.items() if goal.stack or goal.put}
        for index, goal in stage.items():
            if index == min(transfers, default=None):
                for number, transfer in transfers.items():
                    _make_ready(rehearsal, transfer, f"goal.{number}.{transfer.kind}", reserved)
                with _blaming_lids(layout, transfers):
                    placing.place(rehearsal, transfers)
            elif index not in transfers and failing(layout, goal, _holding(rehearsal)):
                _make_ready(rehearsal, goal, key := f"goal.{index}.{goal.kind}", reserved)
                work = partial(_work_toward, rehearsal, goal, key, reserved)
                with _blaming_lids(layout, {index: goal}):
                    work_with_room(rehearsal, work, goal, key, reserved)


@contextmanager
def _blaming_lids(layout: Layout, goals: Mapping[int, Goal]) -> Iterator[None]:
    """A closed lid is the cause of a failure, whichever way that shows."""
    try:
        yield
    except CellError:
        for index, goal in goals.items():
            containers.check_not_shut_in(layout, goal, f"goal.{index}.{goal.kind}")
        raise


def _make_ready(rehearsal: Rehearsal, goal: Goal, key: str, reserved: Sequence[str]) -> None:
    """Gets the goal's objects off hooks, and out of hands that cannot go on with them."""
    layout = rehearsal.layout
    stays = goal.held and not (goal.held.raised or goal.held.over)
    for name in goal.objects:
        arms = len(rehearsal.holders(name))
        if goal.held:
            goes_on = arms == goal.held.by and not (arms == 1 and hooked_on(layout, name))
        else:
            arrived = goal.inside and is_inside(layout, name, goal.inside)
            goes_on = arms == 1 and not (goal.stack or goal.put or arrived or hooked_on(layout, name))
        if not goes_on:
            _put_down(rehearsal, name, reserved, together=arms == 2)
        if (carrier := hooked_on(layout, name)) and not stays and failing(layout, goal, _holding(rehearsal)):
            tools.take_down(rehearsal, name, carrier, key)
            # The grip that suits a hook seldom suits what follows, and from a fixture any grip can be had.
            set_aside(rehearsal, name, key, reserved)


def _work_toward(rehearsal: Rehearsal, goal: Goal, key: str, reserved: Sequence[str]) -> None:
    if goal.inside:
        containers.put_inside(rehearsal, goal.inside, key)
    elif goal.hung:
        tools.hang(rehearsal, goal.hung, key)
    elif goal.struck:
        tools.strike(rehearsal, goal.struck, key)
    elif goal.held:
        holding.hold(rehearsal, goal.held, key)
    elif rehearsal.cell.spec.objects[name := goal.objects[0]].joint:
        joints.swing(rehearsal, name, key, opening=goal.open is not None)
    elif goal.open:
        containers.take_lid_off(rehearsal, name, key, reserved)
    else:
        containers.put_lid_on(rehearsal, name, key)


def _put_down(rehearsal: Rehearsal, name: str, reserved: Sequence[str], *, together: bool = False) -> None:
    """Empties the hands, if any, that an abandoned plan or an earlier stage has left on the object.

    With `together`, two arms that hold it both keep hold until it stands.
    """
    layout, item, arms = rehearsal.layout, rehearsal.cell.spec.objects[name], rehearsal.holders(name)
    if not arms:
        return
    support = layout.support(name)
    if item.joint or (support and layout.rests_on(name, support)) or hooked_on(layout, name):
        for arm in arms:
            rehearsal.let_go(arm, (f"let go of {name}", "the hand is free"))
    elif layout.contents(name) or (together and len(arms) == 2):
        holding.lower(rehearsal, name)
    else:
        set_aside(rehearsal, name, f"objects.{name}", reserved)


def _holding(rehearsal: Rehearsal) -> dict[str, str]:
    return {arm: name for arm, (name, _) in rehearsal.hands.items()}
