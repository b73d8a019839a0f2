"""Holding something with one arm or two, and carrying it level, so that what is in it stays there."""

from collections.abc import Iterable, Iterator
from itertools import combinations, islice, pairwise, product
from math import sqrt

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Held
from duomind_core.cell.layout import CONTACT
from duomind_core.errors import CellError
from duomind_core.planning import causes
from duomind_core.planning.conditions import UP
from duomind_core.planning.goals import cargo
from duomind_core.planning.grasps import PAYLOAD, is_unwieldy, load_berth, twists_out
from duomind_core.planning.instructions import Bring, Carry, Matrix, Open, Withdraw, matrix
from duomind_core.planning.reach import first_reachable, may_reach
from duomind_core.planning.routines.grips import Grip, leave_room
from duomind_core.planning.routines.postures import ROOMS, postures_along
from duomind_core.planning.routines.rehearsal import Rehearsal
from duomind_core.planning.routines.relay import deliver
from duomind_core.planning.routines.setting import DROP, bring
from duomind_core.planning.routines.sweeps import first_met
from duomind_core.poses import relative

_EXTRA_RISE, _FLAT_BULGE = 0.02, 0.25  # in metres, and as a share of its half width
_HURDLES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3)  # further rises, to pass over what stands on the way [m]
_MAX_GRIPS, _PATH_POINTS, _MAX_SPOTS = 16, 24, 12
# A load that would pass this near an arm's base goes round it, by a point that far off [m].
_BASE_BERTH, _ROUND_THE_BASE = 0.25, 0.45
_STILL = np.zeros(3)

_Hand = tuple[str, Grip, Matrix]  # with the postures in which to take hold


def hold(rehearsal: Rehearsal, goal: Held, key: str) -> None:
    """Either no arm holds the object yet, or as many as the goal asks for."""
    layout, name, way = rehearsal.layout, goal.object, []
    if goal.raised or goal.over:
        height = rehearsal.cell.solids[name].xyz[2] + goal.raised + _EXTRA_RISE
        over = np.array([*layout.xy(goal.over), layout.reach(goal.over, UP)]) if goal.over else None
        way = _way(rehearsal, name, over, key, height=height)
    where = f" over {goal.over}" if goal.over else " up" if goal.raised else ""
    words = f"hold {name}{where}", f"{name} is held{where}"
    # What is held up to be filled has to come down the same way.
    if way and rehearsal.cell.solids[name].wall and not rehearsal.holders(name):
        _check_weight(rehearsal, name, key)
        if _take_hold(rehearsal, name, goal.by, way, words):
            _carry(rehearsal, name, way, words)
            return
    if goal.by == 1 and way and not (cargo(layout, name) or is_unwieldy(layout, name)):

        def finish(arm: str, grip: Grip) -> Bring | None:
            reached = rehearsal.reaches(arm, name, grip, way[-1], _STILL)
            return bring(rehearsal.layout, name, words[0], way[-1:] * reached, None, _STILL, drop=None)

        deliver(rehearsal, name, finish, key, words[1])
        return
    if way:
        _check_weight(rehearsal, name, key)
    if holders := rehearsal.holders(name):
        for arm, X_world in product(holders, way):
            grip, contents = rehearsal.hands[arm][1], layout.contents(name)
            if not rehearsal.reaches(arm, name, grip, X_world, _STILL, ignoring=contents):
                raise CellError(key, f"unreachable: {arm} cannot keep its grip on {name} and hold it{where}")
    elif not _take_hold(rehearsal, name, goal.by, way, words):
        if way and goal.by == 1 and is_unwieldy(layout, name):
            raise causes.unwieldy(name)
        who = "no free arm" if goal.by == 1 else "no two free arms"
        raise CellError(key, f"unreachable: {who} can take hold of {name}" + f" and hold it{where}" * bool(way))
    _carry(rehearsal, name, way, words)


def carry_level(rehearsal: Rehearsal, name: str, points: Iterable[Array], words: tuple[str, str], key: str) -> None:
    """Up, across, and down onto the first surface point that will do. It takes two arms if one cannot bear it."""
    layout, counts = rehearsal.layout, (2,) if is_unwieldy(rehearsal.layout, name) else (1, 2)
    _check_weight(rehearsal, name, key)
    refusal = CellError(key, f"no room for {name} there, within reach")
    for point in islice(points, _MAX_SPOTS):
        try:
            way = _way(rehearsal, name, point, key)
        except CellError as error:
            refusal = error
            continue
        way.append(way[-1].copy())
        way[-1][2, 3] = point[2] + DROP + layout.pose(name)[2, 3] - layout.bottom(name)
        if any(_take_hold(rehearsal, name, count, way, words) for count in counts):
            _carry(rehearsal, name, way, words)
            _let_go(rehearsal, name, words)
            return
        who = f"one hand cannot bear {name}, and no two free arms" if counts == (2,) else "no free arm, nor any two,"
        refusal = CellError(key, f"unreachable: {who} can take hold of {name} and carry it there level")
    raise refusal


def lower(rehearsal: Rehearsal, name: str) -> None:
    """The arms that hold an object set it straight down, and let go."""
    layout, words = rehearsal.layout, (f"set {name} down", f"{name} stands")
    if layout.support(name) is None:
        raise CellError(f"objects.{name}", "there is nothing under it to set it down on")
    X_world = layout.settled().pose(name).copy()
    X_world[2, 3] += DROP
    _carry(rehearsal, name, [X_world], words)
    _let_go(rehearsal, name, words)


def _check_weight(rehearsal: Rehearsal, name: str, key: str) -> None:
    mass = sum(rehearsal.cell.spec.objects[other].mass for other in (name, *rehearsal.layout.contents(name)))
    if mass > PAYLOAD:
        raise CellError(key, f"too heavy: {name} and all in it weigh {mass:g} kg, and the limit is {PAYLOAD:.2f} kg")


def _way(rehearsal: Rehearsal, name: str, over: Array | None, key: str, *, height: float = -np.inf) -> list[Array]:
    """Straight up, until its centre is at least that high, and then across to above a point."""
    layout, (_, width, length) = rehearsal.layout, sorted(rehearsal.cell.solids[name].half_extents)
    # The spheres around a flat load, such as a tray, bulge out further than those around a compact one.
    berth = max(load_berth(rehearsal.cell, name), _FLAT_BULGE * sqrt(width * length)) + _EXTRA_RISE
    raised = layout.pose(name).copy()
    rises = [berth, height - raised[2, 3]]
    raised[2, 3] += max(rises if over is None else [*rises, over[2] + berth - layout.bottom(name)])
    if over is None:
        return [raised]
    corners = _across(rehearsal, raised[:2, 3], over[:2])
    way = np.tile(raised, (len(corners), 1, 1))
    way[:, :2, 3] = corners
    others = [other for other in layout.names if other not in (name, *layout.contents(name))]
    met = None
    for hurdle in _HURDLES:
        way[:, 2, 3] = raised[2, 3] + hurdle
        if not (met := first_met(layout, name, _path(way), others, gap=berth - CONTACT)):
            return list(way)
    raise CellError(key, f"{name} cannot be lifted over {met}")


def _across(rehearsal: Rehearsal, start: Array, end: Array) -> list[Array]:
    """The corners of a way between two points of the plane, which is straight unless a base stands on it."""
    length = float(np.linalg.norm(end - start))
    along = (end - start) / max(length, CONTACT)
    normal = np.array([-along[1], along[0]])
    for base in rehearsal.cell.bases.values():
        offset = base[:2, 3] - start
        if _BASE_BERTH < offset @ along < length - _BASE_BERTH and abs(offset @ normal) < _BASE_BERTH:
            # The first joint cannot turn past the back of the base, so its front is favoured.
            side = np.copysign(_ROUND_THE_BASE, (_BASE_BERTH * base[:2, 0] - offset) @ normal)
            return [start, base[:2, 3] + side * normal, end]
    return [start, end]


def _path(corners: Iterable[Array]) -> Array:
    return np.array([X_world for pair in pairwise(corners) for X_world in np.linspace(*pair, _PATH_POINTS)])


def _take_hold(rehearsal: Rehearsal, name: str, count: int, way: list[Array], words: tuple[str, str]) -> bool:
    hands = next((hands for room in ROOMS for hands in _hands(rehearsal, name, count, way, room)), ())
    for arm, grip, postures in hands:
        rehearsal.take(arm, name, grip, words, postures=postures)
    return bool(hands)


def _hands(rehearsal: Rehearsal, name: str, count: int, way: list[Array], room: float) -> Iterator[tuple[_Hand, ...]]:
    layout, bases = rehearsal.layout, rehearsal.cell.bases
    arms = sorted(rehearsal.free_arms(name), key=lambda arm: arm != rehearsal.favourite)
    X_world, moving = layout.pose(name), [name, *layout.contents(name)]
    path = _path([X_world, *way])
    if len(arms := [arm for arm in arms if any(rehearsal.ways_to_take(arm, name))]) < count:
        return

    def options(arm: str) -> list[_Hand]:
        """The grip on the arm's own side first."""
        grips = sorted(
            islice(rehearsal.ways_to_take(arm, name), _MAX_GRIPS),
            key=lambda grip: float(np.linalg.norm((X_world @ grip.X_object_tcp - bases[arm])[:2, 3])),
        )
        if not way:
            return [(arm, grip, ()) for grip in grips]
        grips = [grip for grip in grips if may_reach(layout.cell, arm, path @ grip.X_object_tcp, _STILL).all()]
        if count == 1:
            grips = [grip for grip in grips if not twists_out(layout, name, grip.X_object_tcp)]
            grips = [grip for grip in grips if _passes_its_load(rehearsal, arm, name, grip, way)]
        hands = (
            (arm, grip, postures_along(layout, arm, path @ grip.X_object_tcp, grip.opened, moving, room))
            for grip in grips
        )
        return [hand for hand in hands if hand[2]]

    for chosen in combinations(map(options, arms), count):
        for hands in product(*chosen):
            if all(leave_room(rehearsal.cell, one[1], other[1]) for one, other in combinations(hands, 2)):
                yield hands


def _passes_its_load(rehearsal: Rehearsal, arm: str, name: str, grip: Grip, way: list[Array]) -> bool:
    """Each move is planned around what lies on the object as it lay at first, so the hand must keep out of there."""
    layout = rehearsal.layout.copy()
    riders = [other for other in layout.contents(name) if other not in layout.filling(name)]
    others = set(layout.names).difference(riders)
    for start, end in pairwise([rehearsal.layout.pose(name), *way]) if riders else ():
        for rider in riders:
            layout.move(rider, start @ relative(rehearsal.layout.pose(name), rehearsal.layout.pose(rider)))
        hands = map(grip.hands, _path([start, end]))
        if any(first_reachable(layout, arm, hand, grip.width, _STILL, ignoring=others) is None for hand in hands):
            return False
    return True


def _carry(rehearsal: Rehearsal, name: str, way: list[Array], words: tuple[str, str]) -> None:
    arms, contents = rehearsal.holders(name), rehearsal.layout.contents(name)
    for X_world in way:
        rehearsal.add(arms[0], Carry(name, matrix(X_world), alone=len(arms) == 1), name, words)
        rehearsal.move(name, X_world, contents)


def _let_go(rehearsal: Rehearsal, name: str, words: tuple[str, str]) -> None:
    """All open before any leaves."""
    layout, arms = rehearsal.layout, rehearsal.holders(name)
    for arm in arms:
        grip = rehearsal.hands[arm][1]
        if not rehearsal.can_leave(arm, name, grip, layout.pose(name), ignoring=layout.contents(name)):
            raise CellError(f"objects.{name}", f"{arm} would have no room to back off once it has set {name} down")
        rehearsal.add(arm, Open(grip.opened), name, words)
    for arm in arms:
        rehearsal.add(arm, Withdraw(), name, words)
        del rehearsal.hands[arm]
