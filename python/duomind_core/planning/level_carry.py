"""Carrying something level with one arm or two, so that what is in it stays there."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, combinations, islice, pairwise, product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT
from duomind_core.planning.actions import Attach, Detach, Follow
from duomind_core.planning.grasps import load_clearance, static_load
from duomind_core.planning.grips import Grip, end_grips, leave_room, takeable, taking_grips
from duomind_core.planning.instructions import Carry, Perform, TakeHold, Withdraw, matrix
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.postures import ROOMS, postures_along
from duomind_core.planning.resting import first_met
from duomind_core.planning.skills import HURDLES
from duomind_core.planning.task_plan import Words
from duomind_core.planning.tasks import Way

EXTRA_RISE = 0.02  # m
_MAX_GRIPS, _PATH_POINTS, _TRIES = 16, 24, 3
# A load that would pass this near an arm's base goes round it, by a point that far off [m].
_BASE_CLEARANCE, _ROUND_THE_BASE = 0.25, 0.45

_Hand = tuple[str, Grip, Array | None]  # with the postures in which to take hold


def level_ways(
    state: PlanState, name: str, corners: Sequence[Array], counts: Sequence[int], words: Words, *, releases: bool
) -> Iterator[Way]:
    """Through these poses of the object, with so many arms, or with those that hold it already."""
    if state.holders(name):
        yield partial(_carry, name=name, hands=(), corners=corners, words=words, releases=releases)
        return
    for count, room in product(counts, ROOMS if corners else ROOMS[:1]):
        for hands in islice(_hands(state, name, count, corners, room), _TRIES):
            yield partial(_carry, name=name, hands=hands, corners=corners, words=words, releases=releases)


def corners_to(state: PlanState, name: str, X_world: Array, *, lands: bool) -> list[Array] | None:
    """Straight up, across and, if it `lands`, down to the pose. None if it cannot be lifted over what is on the way."""
    scene, clearance = state.scene, load_clearance(state.cell) + EXTRA_RISE
    start, item = scene.pose(name), scene.solids[name]
    height = max(start[2, 3] + clearance * (not state.holders(name) or lands), X_world[2, 3] + clearance * lands)
    points = _across(state, scene.xy(name), item.centre_at(X_world)[:2])
    corners = np.array([start] * (len(points) - 1) + [X_world])
    corners[:, :2, 3] = points - corners[:, :2, :3] @ item.centre
    others = [other for other in scene.names if other not in (name, *scene.contents(name))]
    for hurdle in HURDLES:
        corners[:, 2, 3] = height + hurdle
        if not first_met(scene, name, _path(corners), others, gap=clearance - CONTACT):
            way = [start, *corners, *[X_world] * lands]
            return [corner for before, corner in pairwise(way) if np.abs(corner - before).max() > CONTACT / 4]
    return None


def _across(state: PlanState, start: Array, end: Array) -> list[Array]:
    """The corners of a way between two points of the plane, which is straight unless a base stands on it."""
    length = float(np.linalg.norm(end - start))
    along = (end - start) / max(length, CONTACT)
    normal = np.array([-along[1], along[0]])
    for base in state.cell.bases.values():
        offset = base[:2, 3] - start
        if _BASE_CLEARANCE < offset @ along < length - _BASE_CLEARANCE and abs(offset @ normal) < _BASE_CLEARANCE:
            # The first joint cannot turn past the back of the base, so its front is favoured.
            side = np.copysign(_ROUND_THE_BASE, (_BASE_CLEARANCE * base[:2, 0] - offset) @ normal)
            return [start, base[:2, 3] + side * normal, end]
    return [start, end]


def _path(corners: Sequence[Array] | Array) -> Array:
    path = np.array([X_world for pair in pairwise(corners) for X_world in np.linspace(*pair, _PATH_POINTS)])
    left, _, right = np.linalg.svd(path[:, :3, :3])
    path[:, :3, :3] = left @ right
    return path


def _hands(
    state: PlanState, name: str, count: int, corners: Sequence[Array], room: float
) -> Iterator[tuple[_Hand, ...]]:
    scene, bases = state.scene, state.cell.bases
    X_world, cargo = scene.pose(name), scene.contents(name)

    def options(arm: str) -> list[_Hand]:
        """The grip on the arm's own side first."""
        offers = taking_grips(scene, arm, name)
        if count > 1:
            offers = chain(end_grips(scene, arm, name), offers)
        groups = islice(takeable(scene, arm, name, offers), _MAX_GRIPS)
        grips = [grips[0] for grips in groups if not state.has_failed(arm, name, grips[0])]
        grips.sort(key=lambda grip: (grip.rank, np.linalg.norm((X_world @ grip.X_object_tcp - bases[arm])[:2, 3])))
        if not corners:
            return [(arm, grip, None) for grip in grips]
        grips = [
            grip for grip in grips if count > 1 or static_load(scene, grip.hand, name, grip.X_object_tcp, cargo) <= 1
        ]
        path = _path([X_world, *corners])
        hands = (
            (arm, grip, postures_along(scene, arm, grip, path @ grip.X_object_tcp, [name, *cargo], room))
            for grip in grips
        )
        return list(islice((hand for hand in hands if len(hand[2])), _TRIES))

    arms = [arm for arm in state.nearest_free_arms(scene.centre(name)) if arm not in state.given.barred_holders]
    for chosen in combinations(filter(None, map(options, arms)), count):
        for hands in product(*chosen):
            if all(leave_room(state.cell, one[1], other[1]) for one, other in combinations(hands, 2)):
                yield hands


def _carry(
    state: PlanState, *, name: str, hands: Sequence[_Hand], corners: Sequence[Array], words: Words, releases: bool
) -> None:
    if hands and state.scene.filling(name):
        state.send_hands_away(state.scene.xy(name), state.scene.radius(name), words, but=[hand[0] for hand in hands])
    for arm, _, _ in hands[1:]:
        # Once the first hand has hold, the object is part of that arm, and other hands must be clear of it.
        last = next((step for step in reversed(state.steps) if step.arm == arm), None)
        if last and isinstance(last.action, Detach) and last.object in state.scene.contents(name):
            state.do(arm, Withdraw(), None, last.object, last.words)
    for arm, grip, postures in hands:
        take_hold(state, arm, Attach(name, (grip,), postures), words, fulfils=not corners)
    arms = state.holders(name)
    for X_world in corners:
        told = Carry(name, matrix(X_world))
        instruction = told if len(arms) > 1 else Perform(str(told))
        state.do(arms[0], instruction, Follow(X_world[None]), name, words, fulfils=X_world is corners[-1])
    if releases:
        state.let_go(arms, words)


def take_hold(state: PlanState, arm: str, attach: Attach, words: Words, *, fulfils: bool = False) -> None:
    """Unlike a pick, it stays there."""
    x, y, z = state.cell.solids[attach.object].centre.tolist()
    state.do(arm, TakeHold(attach.object, (x, y, z)), attach, attach.object, words, fulfils=fulfils)
