"""One task plan for goals of all kinds, stage after stage."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal, stages
from duomind_core.cell.scene_state import SceneState
from duomind_core.cell.schema import CellSpec
from duomind_core.errors import CellError, InputError
from duomind_core.planning.goal_checks import failing, is_inside
from duomind_core.planning.gripper import hands as hands_of
from duomind_core.planning.hooks import hooked_on
from duomind_core.planning.routes import FailureCounts
from duomind_core.planning.routines import carry, containers, joints, stack_and_put, tools
from duomind_core.planning.routines.grips import Grip
from duomind_core.planning.routines.obstructions import work_with_room
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.set_down import set_aside
from duomind_core.planning.task_plan import ScheduleKind, TaskPlan, make_task_plan
from duomind_core.poses import relative

# By arm: the object that it holds, the pose of the point between its fingertips, and their opening.
Hands = Mapping[str, tuple[str, Array, float]]


def only_transfers(spec: CellSpec) -> bool:
    """Whether picks and places, in any order that works, are all that the goals ask."""
    return all((goal.stack or goal.put) and not goal.then for goal in spec.goal)


def plan_job(
    scene: SceneState,
    hands: Hands | None = None,
    *,
    first_stage: int = 0,
    schedule: ScheduleKind = "async",
    failure_counts: FailureCounts | None = None,
    picks_only: bool = False,
) -> TaskPlan:
    """Raises CellError, naming the cause, if the cell's goals cannot be reached from this state.

    With `picks_only`, no routine takes over where picks and places are stuck.
    """
    hands, spec = hands or {}, scene.cell.spec
    if only_transfers(spec) and not any(hooked_on(scene, name) for goal in spec.goal for name in goal.objects):
        held = {arm: name for arm, (name, _, _) in hands.items()}
        try:
            return make_task_plan(scene, held, schedule=schedule, failure_counts=failure_counts)
        except CellError as error:
            if picks_only:
                raise
            if schedule != "async":
                plan_routines(
                    scene, stages(spec.goal), hands, failure_counts or {}
                )  # Or else the schedule is not to blame.
                cause = f"{error.cause} (the schedule {schedule!r} has only picks and places; 'async' can do it)"
                raise CellError(error.key, cause) from None
    if schedule != "async":
        raise InputError(f"the schedule {schedule!r} is for goals that only stack and put, with no `then`")
    return plan_routines(scene, stages(spec.goal)[first_stage:], hands, failure_counts or {})


def plan_routines(
    scene: SceneState, todo: Sequence[Mapping[int, Goal]], hands: Hands, failure_counts: FailureCounts
) -> TaskPlan:
    # An arm that is left holding something may be the very one that a later goal needs.
    holds = any(goal.held and goal.held.by == 1 for stage in todo for goal in stage.values())
    failures = []
    for favourite in (None, *(scene.cell.arms if holds else ())):
        plan_state = PlanState(scene, failure_counts, favourite=favourite)
        try:
            _rehearse(plan_state, todo, hands)
        except CellError as error:
            failures.append(error)
        else:
            return TaskPlan.of_routines(plan_state.steps)
    raise failures[0]


def _rehearse(plan_state: PlanState, todo: Sequence[Mapping[int, Goal]], hands: Hands) -> None:
    scene, goals = plan_state.scene, [goal for stage in todo for goal in stage.values()]
    reserved = [goal.held.over for goal in goals if goal.held and goal.held.over]
    reserved += [goal.put.onto for goal in goals if goal.put]
    for arm, (name, X_world_tcp, width) in hands.items():
        plan_state.hands[arm] = name, Grip(hands_of(scene.cell)[arm], relative(scene.pose(name), X_world_tcp), width)
    kept = {
        goal.held.object
        for goal in plan_state.cell.spec.goal
        if goal.held and not failing(scene, goal, _holding(plan_state))
    }
    heavy = {goal.held.object for goal in (*goals, *scene.cell.spec.goal) if goal.held and goal.held.by == 2}
    for name in dict.fromkeys(name for name, _ in plan_state.hands.values() if name not in kept):
        _put_down(plan_state, name, reserved, together=name in heavy)
    tools_in_hand: list[str] = []
    for stage in todo:
        for name in tools_in_hand:
            if not any(name in goal.objects for goal in stage.values()):
                _put_down(plan_state, name, reserved)
        tools_in_hand = [goal.struck.tool for goal in stage.values() if goal.struck]
        transfers = {index: goal for index, goal in stage.items() if goal.stack or goal.put}
        for index, goal in stage.items():
            if index == min(transfers, default=None):
                for number, transfer in transfers.items():
                    _make_ready(plan_state, transfer, f"goal.{number}.{transfer.kind}", reserved)
                with _blaming_lids(scene, transfers):
                    stack_and_put.place(plan_state, transfers)
            elif index not in transfers and failing(scene, goal, _holding(plan_state)):
                _make_ready(plan_state, goal, key := f"goal.{index}.{goal.kind}", reserved)
                work = partial(_work_toward, plan_state, goal, key, reserved)
                with _blaming_lids(scene, {index: goal}):
                    work_with_room(plan_state, work, goal, key, reserved)


@contextmanager
def _blaming_lids(scene: SceneState, goals: Mapping[int, Goal]) -> Iterator[None]:
    """A closed lid is the cause of a failure, whichever way that shows."""
    try:
        yield
    except CellError:
        for index, goal in goals.items():
            containers.check_not_shut_in(scene, goal, f"goal.{index}.{goal.kind}")
        raise


def _make_ready(plan_state: PlanState, goal: Goal, key: str, reserved: Sequence[str]) -> None:
    """Gets the goal's objects off hooks, and out of hands that cannot go on with them."""
    scene = plan_state.scene
    stays = goal.held and not (goal.held.raised or goal.held.over)
    for name in goal.objects:
        arms = len(plan_state.holders(name))
        if goal.held:
            goes_on = arms == goal.held.by and not (arms == 1 and hooked_on(scene, name))
        else:
            arrived = goal.inside and is_inside(scene, name, goal.inside)
            goes_on = arms == 1 and not (goal.stack or goal.put or arrived or hooked_on(scene, name))
        if not goes_on:
            _put_down(plan_state, name, reserved, together=arms == 2)
        if (carrier := hooked_on(scene, name)) and not stays and failing(scene, goal, _holding(plan_state)):
            tools.take_down(plan_state, name, carrier, key)
            # The grip that suits a hook seldom suits what follows, and from a fixture any grip can be had.
            set_aside(plan_state, name, key, reserved)


def _work_toward(plan_state: PlanState, goal: Goal, key: str, reserved: Sequence[str]) -> None:
    if goal.inside:
        containers.put_inside(plan_state, goal.inside, key)
    elif goal.hung:
        tools.hang(plan_state, goal.hung, key)
    elif goal.struck:
        tools.strike(plan_state, goal.struck, key)
    elif goal.held:
        carry.hold(plan_state, goal.held, key)
    elif plan_state.cell.spec.objects[name := goal.objects[0]].joint:
        joints.swing(plan_state, name, key, opening=goal.open is not None)
    elif goal.open:
        containers.take_lid_off(plan_state, name, key, reserved)
    else:
        containers.put_lid_on(plan_state, name, key)


def _put_down(plan_state: PlanState, name: str, reserved: Sequence[str], *, together: bool = False) -> None:
    """Empties the hands, if any, that an abandoned plan or an earlier stage has left on the object.

    With `together`, two arms that hold it both keep hold until it stands.
    """
    scene, item, arms = plan_state.scene, plan_state.cell.spec.objects[name], plan_state.holders(name)
    if not arms:
        return
    support = scene.support(name)
    if item.joint or (support and scene.rests_on(name, support)) or hooked_on(scene, name):
        for arm in arms:
            plan_state.let_go(arm, (f"let go of {name}", "the hand is free"))
    elif scene.contents(name) or (together and len(arms) == 2):
        carry.lower(plan_state, name)
    else:
        set_aside(plan_state, name, f"objects.{name}", reserved)


def _holding(plan_state: PlanState) -> dict[str, str]:
    return {arm: name for arm, (name, _) in plan_state.hands.items()}
