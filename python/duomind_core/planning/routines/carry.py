"""Holding something with one arm or two, and carrying it level, so that what is in it stays there."""

from collections.abc import Iterable, Iterator
from itertools import combinations, islice, pairwise, product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Held
from duomind_core.cell.scene_state import CONTACT
from duomind_core.errors import CellError
from duomind_core.planning import causes
from duomind_core.planning.goal_checks import UP
from duomind_core.planning.grasps import is_unwieldy, load_clearance, static_load
from duomind_core.planning.instructions import Bring, Carry, Matrix, Open, Withdraw, matrix
from duomind_core.planning.payload import payload
from duomind_core.planning.placement_checks import cargo
from duomind_core.planning.reach import first_reachable, may_reach
from duomind_core.planning.routines.grips import Grip, leave_room
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.postures import ROOMS, postures_along
from duomind_core.planning.routines.relay import deliver
from duomind_core.planning.routines.set_down import DROP, bring
from duomind_core.planning.routines.sweeps import first_met
from duomind_core.poses import relative

_EXTRA_RISE = 0.02  # m
_HURDLES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3)  # further rises, to pass over what stands on the way [m]
_MAX_GRIPS, _PATH_POINTS, _MAX_SPOTS = 16, 24, 12
# A load that would pass this near an arm's base goes round it, by a point that far off [m].
_BASE_CLEARANCE, _ROUND_THE_BASE = 0.25, 0.45
_STILL = np.zeros(3)

_Hand = tuple[str, Grip, Matrix]  # with the postures in which to take hold


def hold(plan_state: PlanState, goal: Held, key: str) -> None:
    """Either no arm holds the object yet, or as many as the goal asks for."""
    scene, name, way = plan_state.scene, goal.object, []
    if goal.raised or goal.over:
        item = scene.solids[name]
        height = item.centre_at(item.pose)[2] + goal.raised + _EXTRA_RISE
        over = np.array([*scene.xy(goal.over), scene.reach(goal.over, UP)]) if goal.over else None
        way = _way(plan_state, name, over, key, height=height)
    where = f" over {goal.over}" if goal.over else " up" if goal.raised else ""
    words = f"hold {name}{where}", f"{name} is held{where}"
    # What is held up to be filled has to come down the same way.
    if way and plan_state.cell.solids[name].wall and not plan_state.holders(name):
        _check_weight(plan_state, name, key)
        if _take_hold(plan_state, name, goal.by, way, words):
            _carry(plan_state, name, way, words)
            return
    if goal.by == 1 and way and not (cargo(scene, name) or is_unwieldy(scene, name)):

        def finish(arm: str, grip: Grip) -> Bring | None:
            reached = plan_state.reaches(arm, name, grip, way[-1], _STILL)
            return bring(plan_state.scene, name, words[0], way[-1:] * reached, None, _STILL, drop=None)

        deliver(plan_state, name, finish, key, words[1])
        return
    if way:
        _check_weight(plan_state, name, key)
    if holders := plan_state.holders(name):
        for arm, X_world in product(holders, way):
            grip, contents = plan_state.hands[arm][1], scene.contents(name)
            if not plan_state.reaches(arm, name, grip, X_world, _STILL, ignoring=contents):
                raise CellError(key, f"unreachable: {arm} cannot keep its grip on {name} and hold it{where}")
    elif not _take_hold(plan_state, name, goal.by, way, words):
        if way and goal.by == 1 and is_unwieldy(scene, name):
            raise causes.unwieldy(name)
        who = "no free arm" if goal.by == 1 else "no two free arms"
        raise causes.cannot_hold(
            scene, name, key, f"{who} can take hold of {name}" + f" and hold it{where}" * bool(way)
        )
    _carry(plan_state, name, way, words)


def carry_level(plan_state: PlanState, name: str, points: Iterable[Array], words: tuple[str, str], key: str) -> None:
    """Up, across, and down onto the first surface point that will do. It takes two arms if one cannot bear it."""
    scene, counts = plan_state.scene, (2,) if is_unwieldy(plan_state.scene, name) else (1, 2)
    _check_weight(plan_state, name, key)
    refusal = CellError(key, f"no room for {name} there, within reach")
    for point in islice(points, _MAX_SPOTS):
        try:
            way = _way(plan_state, name, point, key)
        except CellError as error:
            refusal = error
            continue
        way.append(way[-1].copy())
        way[-1][2, 3] = point[2] + DROP + scene.pose(name)[2, 3] - scene.bottom(name)
        if any(_take_hold(plan_state, name, count, way, words) for count in counts):
            _carry(plan_state, name, way, words)
            _let_go(plan_state, name, words)
            return
        who = f"one hand cannot bear {name}, and no two free arms" if counts == (2,) else "no free arm, nor any two,"
        refusal = causes.cannot_hold(scene, name, key, f"{who} can take hold of {name} and carry it there level")
    raise refusal


def lower(plan_state: PlanState, name: str) -> None:
    """The arms that hold an object set it straight down, and let go."""
    scene, words = plan_state.scene, (f"set {name} down", f"{name} stands")
    if scene.support(name) is None:
        raise CellError(f"objects.{name}", "there is nothing under it to set it down on")
    X_world = scene.settled().pose(name).copy()
    X_world[2, 3] += DROP
    _carry(plan_state, name, [X_world], words)
    _let_go(plan_state, name, words)


def _check_weight(plan_state: PlanState, name: str, key: str) -> None:
    mass = sum(plan_state.cell.spec.objects[other].mass for other in (name, *plan_state.scene.contents(name)))
    if mass > (most := max(payload(plan_state.cell, arm) for arm in plan_state.cell.arms)):
        raise CellError(key, f"too heavy: {name} and all in it weigh {mass:g} kg, and the limit is {most:.2f} kg")


def _way(plan_state: PlanState, name: str, over: Array | None, key: str, *, height: float = -np.inf) -> list[Array]:
    """Straight up, until its centre is at least that high, and then across to above a point."""
    scene, clearance = plan_state.scene, load_clearance(plan_state.cell) + _EXTRA_RISE
    raised = scene.pose(name).copy()
    rises = [clearance, height - scene.centre(name)[2]]
    raised[2, 3] += max(rises if over is None else [*rises, over[2] + clearance - scene.bottom(name)])
    if over is None:
        return [raised]
    corners = _across(plan_state, scene.xy(name), over[:2])
    way = np.tile(raised, (len(corners), 1, 1))
    way[:, :2, 3] = np.array(corners) + (raised[:2, 3] - scene.xy(name))
    others = [other for other in scene.names if other not in (name, *scene.contents(name))]
    met = None
    for hurdle in _HURDLES:
        way[:, 2, 3] = raised[2, 3] + hurdle
        if not (met := first_met(scene, name, _path(way), others, gap=clearance - CONTACT)):
            return list(way)
    raise CellError(key, f"{name} cannot be lifted over {met}")


def _across(plan_state: PlanState, start: Array, end: Array) -> list[Array]:
    """The corners of a way between two points of the plane, which is straight unless a base stands on it."""
    length = float(np.linalg.norm(end - start))
    along = (end - start) / max(length, CONTACT)
    normal = np.array([-along[1], along[0]])
    for base in plan_state.cell.bases.values():
        offset = base[:2, 3] - start
        if _BASE_CLEARANCE < offset @ along < length - _BASE_CLEARANCE and abs(offset @ normal) < _BASE_CLEARANCE:
            # The first joint cannot turn past the back of the base, so its front is favoured.
            side = np.copysign(_ROUND_THE_BASE, (_BASE_CLEARANCE * base[:2, 0] - offset) @ normal)
            return [start, base[:2, 3] + side * normal, end]
    return [start, end]


def _path(corners: Iterable[Array]) -> Array:
    return np.array([X_world for pair in pairwise(corners) for X_world in np.linspace(*pair, _PATH_POINTS)])


def _take_hold(plan_state: PlanState, name: str, count: int, way: list[Array], words: tuple[str, str]) -> bool:
    hands = next((hands for room in ROOMS for hands in _hands(plan_state, name, count, way, room)), ())
    for arm, grip, postures in hands:
        plan_state.take(arm, name, grip, words, postures=postures)
    return bool(hands)


def _hands(plan_state: PlanState, name: str, count: int, way: list[Array], room: float) -> Iterator[tuple[_Hand, ...]]:
    scene, bases = plan_state.scene, plan_state.cell.bases
    arms = sorted(plan_state.free_arms(name), key=lambda arm: arm != plan_state.favourite)
    X_world, moving = scene.pose(name), [name, *scene.contents(name)]
    path = _path([X_world, *way])
    if len(arms := [arm for arm in arms if any(plan_state.ways_to_take(arm, name))]) < count:
        return

    def options(arm: str) -> list[_Hand]:
        """The grip on the arm's own side first."""
        grips = sorted(
            islice(plan_state.ways_to_take(arm, name), _MAX_GRIPS),
            key=lambda grip: float(np.linalg.norm((X_world @ grip.X_object_tcp - bases[arm])[:2, 3])),
        )
        if not way:
            return [(arm, grip, ()) for grip in grips]
        grips = [grip for grip in grips if may_reach(scene.cell, arm, path @ grip.X_object_tcp, _STILL).all()]
        if count == 1:
            grips = [grip for grip in grips if static_load(scene, grip.hand, name, grip.X_object_tcp) <= 1]
            grips = [grip for grip in grips if _passes_its_load(plan_state, arm, name, grip, way)]
        hands = (
            (arm, grip, postures_along(scene, arm, path @ grip.X_object_tcp, grip.opened, moving, room))
            for grip in grips
        )
        return [hand for hand in hands if hand[2]]

    for chosen in combinations(map(options, arms), count):
        for hands in product(*chosen):
            if all(leave_room(plan_state.cell, one[1], other[1]) for one, other in combinations(hands, 2)):
                yield hands


def _passes_its_load(plan_state: PlanState, arm: str, name: str, grip: Grip, way: list[Array]) -> bool:
    """Each move is planned around what lies on the object as it lay at first, so the hand must keep out of there."""
    scene = plan_state.scene.copy()
    riders = [other for other in scene.contents(name) if other not in scene.filling(name)]
    others = set(scene.names).difference(riders)
    for start, end in pairwise([plan_state.scene.pose(name), *way]) if riders else ():
        for rider in riders:
            scene.move(rider, start @ relative(plan_state.scene.pose(name), plan_state.scene.pose(rider)))
        hands = map(grip.hands, _path([start, end]))
        if any(first_reachable(scene, arm, hand, grip.width, _STILL, ignoring=others) is None for hand in hands):
            return False
    return True


def _carry(plan_state: PlanState, name: str, way: list[Array], words: tuple[str, str]) -> None:
    arms, contents = plan_state.holders(name), plan_state.scene.contents(name)
    for X_world in way:
        plan_state.add(arms[0], Carry(name, matrix(X_world), alone=len(arms) == 1), name, words)
        plan_state.move(name, X_world, contents)


def _let_go(plan_state: PlanState, name: str, words: tuple[str, str]) -> None:
    """All open before any leaves."""
    scene, arms = plan_state.scene, plan_state.holders(name)
    for arm in arms:
        grip = plan_state.hands[arm][1]
        if not plan_state.can_leave(arm, name, grip, scene.pose(name), ignoring=scene.contents(name)):
            raise CellError(f"objects.{name}", f"{arm} would have no room to back off once it has set {name} down")
        plan_state.add(arm, Open(grip.opened), name, words)
    for arm in arms:
        plan_state.add(arm, Withdraw(), name, words)
        del plan_state.hands[arm]
