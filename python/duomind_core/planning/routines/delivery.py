"""Gets an object into a hand that can do the last step with it, passing it from hand to hand in the air if need be."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.errors import CellError
from duomind_core.planning import causes
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import about_z, is_unwieldy, poses
from duomind_core.planning.gripper import hands as hands_of
from duomind_core.planning.instructions import Bring, matrix
from duomind_core.planning.routines.grips import Grip, all_grips, leave_room, pinching_grips, way_out
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.poses import about_axis

# How an arm that holds the object so would end the job, or None if it cannot.
Finish = Callable[[str, Grip], Bring | None]

_PLAINEST_GRIPS = 12  # are tried first, even if they take a handover and another would not
_SKIPPED_PER_FAILURE = 3  # neighbours in the list are much alike
_LEVEL_REACH = 0.25  # what two hands gain by pointing at each other, and not down [m]
_HEIGHTS, _SIDEWAYS = (0.35, 0.5, 0.25), (0.0, 0.2, -0.2)  # of a meeting, from the middle between the bases [m]
_MAX_TURNS_TRIED = 6
# A hand is most at ease pointing away from its base and down.
_EASY_PITCH = np.radians(35)


class UndeliverableError(CellError):
    """The object can be taken, but not got to its goal without being set down."""


@dataclass(frozen=True, slots=True)
class _Hand:
    arm: str
    grip: Grip
    giver: "_Hand | None" = None

    def chain(self) -> list["_Hand"]:
        return [*(self.giver.chain() if self.giver else ()), self]


def deliver_in_hand(
    plan_state: PlanState,
    name: str,
    finish: Finish,
    key: str,
    subgoal: str,
    *,
    alone: bool = False,
    pinching: bool = False,
) -> None:
    """Adds the steps, with as few handovers as will do. Raises CellError, for the goal at `key`, if none will.

    With `alone` there are none. With `pinching`, an object that is hemmed in may be taken by an edge.
    """
    scene = plan_state.scene
    if above := scene.contents(name):
        raise causes.cannot_carry(name, above, key)
    if is_unwieldy(scene, name):
        raise causes.unwieldy(name)
    if holders := [_Hand(arm, grip) for arm, (held, grip) in plan_state.hands.items() if held == name]:
        for other in holders[1:]:
            plan_state.let_go(other.arm, (f"let go of {name}", subgoal))
        starts, ways = holders[:1], {}
    else:
        if (item := plan_state.cell.spec.objects[name]).is_plain and not item.grasps:
            causes.check_movable(scene, name)
        ways = {
            arm: plan_state.ways_to_take(arm, name)
            for arm in plan_state.free_arms(name)
            if plan_state.can_lift(arm, name)
        }
        starts = [hand for arm, grips in ways.items() for hand in _first_hands(plan_state, arm, name, grips)]
    if not starts:
        causes.check_movable(scene, name)
    if pinching and not starts:
        for arm in ways:
            pinches = filter(partial(plan_state.can_take, arm, name), pinching_grips(scene, arm, name))
            starts += _first_hands(plan_state, arm, name, pinches)
    if not starts:
        for arm, (held, _) in plan_state.hands.items():
            if any(plan_state.ways_to_take(arm, name)):
                raise CellError(key, f"no free arm can take {name}: {arm} could, but has to go on holding {held}")
        raise causes.cannot_take(scene, name)
    others = (_Hand(arm, grip) for arm, grips in ways.items() for grip in grips)
    for hands, last in _routes(plan_state, name, (starts, others), finish, alone):
        meetings = [_meeting(plan_state, name, hand) for hand in hands[1:]]
        if all(meeting is not None for meeting in meetings):
            return _add_steps(
                plan_state, name, hands, [meeting for meeting in meetings if meeting is not None], last, subgoal
            )
    takers = ", ".join(dict.fromkeys(hand.arm for hand in starts))
    raise UndeliverableError(
        key, f"unreachable: {takers} can take {name}, but no arm that it can be handed to reaches its goal"
    )


def _first_hands(plan_state: PlanState, arm: str, name: str, grips: Iterable[Grip]) -> list[_Hand]:
    """Each failure starts further down the list, so that a new plan does not repeat the one that failed."""
    skipped = _SKIPPED_PER_FAILURE * plan_state.failure_counts.get((arm, name), 0)
    hands = deque(_Hand(arm, grip) for grip in islice(grips, _PLAINEST_GRIPS + skipped))
    hands.rotate(-skipped)
    return list(hands)


def _routes(
    plan_state: PlanState, name: str, rounds: Iterable[Iterable[_Hand]], finish: Finish, alone: bool
) -> Iterator[tuple[list[_Hand], Bring]]:
    """Chains of hands whose grips fit together, round by round of first hands, and the shortest first."""
    cell = plan_state.cell
    grips = {hand: all_grips(hand, name) for hand in hands_of(cell).values()}
    endings: dict[tuple[str, Grip], Bring | None] = {}

    @cache
    def fit(giving: Grip, taking: Grip) -> bool:
        return leave_room(cell, giving, taking)

    arms = [arm for arm in plan_state.free_arms(name) if plan_state.can_lift(arm, name)]

    @cache
    def can_meet(one: str, other: str) -> bool:
        return reaches(cell)[one].gap_to(reaches(cell)[other]) < _LEVEL_REACH

    queue, later = deque[_Hand](), iter(rounds)
    while queue or (queue := deque(next(later, ()))):
        hand = queue.popleft()
        first_seen = (hand.arm, hand.grip) not in endings
        if not (first_seen or endings[hand.arm, hand.grip]) or (hand.giver and not fit(hand.giver.grip, hand.grip)):
            continue
        if first_seen:
            endings[hand.arm, hand.grip] = finish(hand.arm, hand.grip)
        if last := endings[hand.arm, hand.grip]:
            yield hand.chain(), last
        if alone or not first_seen:
            continue
        before = {earlier.arm for earlier in hand.chain()}
        takers = [arm for arm in arms if arm not in before and can_meet(arm, hand.arm)]
        ways = ((arm, grip) for arm in takers for grip in grips[hands_of(cell)[arm]])
        queue.extend(_Hand(*way, hand) for way in ways if endings.get(way, True))


def _meeting(plan_state: PlanState, name: str, taker: _Hand) -> Array | None:
    """A pose of the object at which the giver and the taker can both hold it."""
    assert taker.giver is not None
    hands, scene = (taker.giver, taker), plan_state.scene.copy()
    start, end = (plan_state.cell.bases[hand.arm][:3, 3] for hand in hands)
    heading = about_z(np.arctan2(*(end - start)[1::-1])[None])[0]
    # Each turn points the giver's hand at the taker and down by some pitch, and rolls it about its axis.
    R_world_tcp = [
        heading @ about_axis(np.array([0.0, 1, 0]), np.pi / 2 + pitch) @ roll
        for pitch in np.radians([0, 25, 45, 65, 90, -20])
        for roll in about_z(np.arange(4) * np.pi / 2)
    ]
    turns = np.array(R_world_tcp) @ taker.giver.grip.X_object_tcp[:3, :3].T
    easy = [heading @ [side * np.cos(_EASY_PITCH), 0, -np.sin(_EASY_PITCH)] for side in (1, -1)]
    ease = np.min([turns @ hand.grip.X_object_tcp[:3, 2] @ way for hand, way in zip(hands, easy, strict=True)], axis=0)
    best = turns[np.argsort(-ease.round(6), kind="stable")[:_MAX_TURNS_TRIED]]
    for sideways, height in product(_SIDEWAYS, _HEIGHTS):
        centre = (start + end) / 2 + heading @ [0, sideways, height]
        for X_world_object in poses(best, centre - best @ scene.solids[name].centre):
            scene.move(name, X_world_object)
            ways = (
                way_out(scene, hand.grip.hand, name, X_world_object @ hand.grip.X_object_tcp, shared=True)
                for hand in hands
            )
            if all(
                plan_state.reaches(hand.arm, name, hand.grip, X_world_object, way)
                for hand, way in zip(hands, ways, strict=True)
            ):
                return scene.pose(name)
    return None


def _add_steps(
    plan_state: PlanState, name: str, hands: list[_Hand], meetings: list[Array], last: Bring, subgoal: str
) -> None:
    sentences = [*(f"hand {name} to {taker.arm}" for taker in hands[1:]), last.words]
    if hands[0].arm not in plan_state.hands:
        plan_state.fetch(hands[0].arm, name, hands[0].grip, (sentences[0], subgoal))
    for giver, taker, X_world_object, sentence in zip(hands, hands[1:], meetings, sentences, strict=False):
        passing = f"{taker.arm} holds {name}"
        plan_state.scene.move(name, X_world_object)
        # It comes in the way that it will leave, which is thereby known to be open.
        x, y, z = way_out(
            plan_state.scene, giver.grip.hand, name, X_world_object @ giver.grip.X_object_tcp, shared=True
        ).tolist()
        offer = Bring(name, f"hold {name} out", (matrix(X_world_object),), back=(x, y, z))
        plan_state.add(giver.arm, offer, name, (sentence, passing))
        plan_state.take(taker.arm, name, taker.grip, (f"take {name} from {giver.arm}", passing))
        plan_state.let_go(giver.arm, (sentence, passing))
    plan_state.add(hands[-1].arm, last, name, (last.words, subgoal))
    X_world_object = (plan_state.scene.pose(last.anchor) if last.anchor else np.eye(4)) @ np.array(last.poses[0])
    X_world_object[2, 3] -= last.drop
    plan_state.move(name, X_world_object)
    if last.release:
        del plan_state.hands[hands[-1].arm]
