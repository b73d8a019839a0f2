"""The search over an object's regrasp graph. Its nodes are holds, and relays, flips and handovers are its edges."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from heapq import heappop, heappush
from itertools import chain, count, islice, product, tee
from typing import TypeVar

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.actions import Move
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import about_z, poses, why_too_heavy
from duomind_core.planning.gripper import hands
from duomind_core.planning.grips import (
    STEEP,
    Grip,
    Grips,
    first_with_room,
    leaning_grips,
    leave_room,
    offered_grips,
    takeable,
    taking_grips,
    ways_out,
)
from duomind_core.planning.hand_room import HandRoom
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.regions import Region
from duomind_core.planning.resting import is_same_side, side_up, sides, standing_poses, turns_with
from duomind_core.planning.spots import Spots
from duomind_core.planning.surfaces import open_surfaces
from duomind_core.poses import about_axis

_RELAY, _HANDOVER, _TURN = 1.0, 1.5, 0.1  # what each costs: in a handover, one arm waits for the other
_MAX_COST = 8.0
_RELAY_SPOTS = 6  # that are tried with one grip
_ENDINGS = 2  # that are offered for rehearsal with one grip
_MAX_GIVERS = 24  # grips
_LEVEL = 0.01  # a hand may point up by this much as it sets something down
_LEVEL_REACH = 0.25  # what two hands gain by pointing at each other, and not down [m]
_HEIGHTS, _SIDEWAYS = (0.35, 0.5, 0.25), (0.0, 0.2, -0.2)  # of a meeting, from the middle between the bases [m]
_MAX_TURNS = 6  # of the object, at a meeting
_EASY_PITCH = np.radians(35)  # A hand is most at ease pointing away from its base and down.

_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True, eq=False)
class Hop:
    """One arm's part: it takes the object, and sets it down or holds it out."""

    arm: str
    grips: Grips  # the first is known to do
    move: Move
    index: int  # of the move's pose that is known to do
    region: Region | None  # None for a handover
    taker: str | None = None  # the arm that goes on with the object
    room: HandRoom | None = None  # in which the pose was found


Route = tuple[Hop, ...]


@dataclass(frozen=True, slots=True, eq=False)
class _Hold:
    """An arm with the object in its hand, in any of some grips."""

    arm: str
    scene: SceneState  # with the object where it last lay
    groups: Iterable[Grips]
    lead_up: Callable[[Grip], Route | None]  # how it gets into that grip; None if it cannot


class RegraspSearch:
    """Ways to get one object into a region. They have passed the quick tests, and have yet to be rehearsed."""

    def __init__(self, state: PlanState, name: str, region: Region, *, askew: bool = False, spare: float = 0.0) -> None:
        """With `askew`, a grip will do at first that only draws the object out of a tight place.

        Where it sets the object down, the hand keeps `spare` more than the margins [m].
        """
        self._holds: list[_Hold] = []  # that the search has come to
        self._state, self._name, self._region, self._askew = state, name, region, askew
        self._cell, self._item = state.cell, state.cell.solids[name]
        able = (arm for arm in state.free_arms if not why_too_heavy(state.scene, arm, name))
        self.arms = [*state.holders(name)[:1], *able]
        self._barred = () if region.releases else state.given.barred_holders
        self._room = cache(lambda arm: HandRoom(state.scene, arm, [name], spare))
        self._samples: dict[tuple[Region, str, bytes, bool], Iterator[Move]] = {}
        self._endings: dict[tuple[str, bytes], Iterator[Hop]] = {}
        self._lays: dict[tuple[str, ...], Spots] = {}

    def direct(self, arm: str) -> Iterator[Route]:
        """In one hop."""
        return self._finished(self._start(arm)) if arm in self.arms else iter(())

    def routes(self, first: str | None = None) -> Iterator[Route]:
        """The cheapest first, and among those the ones that begin with that arm."""
        state, order = self._state, count()
        starters = state.holders(self._name)[:1] or sorted(self.arms, key=lambda arm: arm != first)
        # An edge is worked out only when its turn comes.
        queue: list[tuple[float, int, Callable[[], _Hold | None]]] = []

        def add(cost: float, edge: Callable[[], _Hold | None]) -> None:
            heappush(queue, (cost, next(order), edge))

        for arm in starters:
            add(0.0, partial(self._start, arm))
        reached: set[tuple[str, bytes]] = set()
        checked = False
        while queue:
            cost, _, edge = heappop(queue)
            if cost and not checked and not (checked := any(self.finishers())):
                return
            if (hold := edge()) is None or not any(copy(hold.groups)):
                continue
            self._holds.append(hold)
            yield from self._finished(hold)
            for taker in self.arms if cost < _MAX_COST else ():
                gap = reaches(self._cell)[hold.arm].gap_to(reaches(self._cell)[taker]) if taker != hold.arm else -1
                for up in self._sides_on_the_way(hold) if gap < 0 else ():
                    turned = not is_same_side(self._item, up, side_up(self._item, hold.scene.pose(self._name)[:3, :3]))
                    add(cost + _RELAY + _TURN * turned, partial(self._relayed, hold, taker, up, reached))
                if taker != hold.arm and gap < _LEVEL_REACH and not state.given.picks_only:
                    add(cost + _HANDOVER, partial(self._handed, hold, taker, reached))

    def holders(self) -> set[str]:
        """The arms that `routes` has got the object to."""
        return {
            hold.arm for hold in self._holds if any(hold.lead_up(grips[0]) is not None for grips in copy(hold.groups))
        }

    def finishers(self) -> Iterator[str]:
        """The arms that could do the last step, if they held the object just as they liked."""
        for arm in self.arms:
            if any(any(self._ends(arm, grips)) for grips in self._grips_at_the_end(arm)):
                yield arm

    def _ends(self, arm: str, grips: Grips) -> Iterator[Hop]:
        if (key := (arm, grips[0].X_object_tcp.round(5).tobytes())) not in self._endings:
            ups = self._region.sides_up(self._state, self._name)
            hops = (hop for up in ups for hop in self._set_down(arm, grips, self._region, up))
            self._endings[key] = _shared(islice(hops, 0 if arm in self._barred else _ENDINGS))
        return copy(self._endings[key])

    def _start(self, arm: str) -> _Hold:
        state = self._state
        if arm in state.holders(self._name):
            return _Hold(arm, state.scene, _shared([(state.hands[arm][1],)]), lambda grip: ())
        return self._lying(state.scene, arm, (), askew=self._askew)

    def _lying(self, scene: SceneState, arm: str, route: Route, *, askew: bool = False) -> _Hold:
        fresh = partial(filter, lambda grip: bool(route) or not self._state.has_failed(arm, self._name, grip))
        groups = (tuple(fresh(grips)) for grips in taking_grips(scene, arm, self._name, askew=askew))
        return _Hold(arm, scene, _shared(takeable(scene, arm, self._name, groups)), lambda grip: route)

    def _finished(self, hold: _Hold) -> Iterator[Route]:
        exact = not isinstance(self._region, Spots) or bool(self._region.company)
        for grips in copy(hold.groups):
            for last in self._ends(hold.arm, grips) if grips[0].is_square or not exact else ():
                route = hold.lead_up(grips[0])
                if route or (route is not None and not self._state.has_failed(hold.arm, self._name, grips[0])):
                    yield *route, replace(last, grips=grips)

    def _set_down(self, arm: str, grips: Grips, region: Region, up: Array) -> Iterator[Hop]:
        grip, up = grips[0], self._under_the_hand(up, grips[0])
        if region.releases and isinstance(region, Spots) and grip.toward_hand @ up < -_LEVEL:
            return
        if (key := (region, arm, up.round(4).tobytes(), not grip.rank)) not in self._samples:
            self._samples[key] = _shared(region.sample(self._state, self._name, arm, up, thorough=not grip.rank))
        for move in copy(self._samples[key]):
            if (index := first_with_room(self._room(arm), self._name, grip, move.held_poses)) is not None:
                yield Hop(arm, grips, move, index, region, room=self._room(arm))

    def _under_the_hand(self, up: Array, grip: Grip) -> Array:
        """A round side is all one, so the line of it that is nearest to the hand stands in for it."""
        nearest = sides(self._item, grip.toward_hand)[-1]
        return nearest if is_same_side(self._item, up, nearest) and not grip.toward_hand @ up > STEEP else up

    def _sides_on_the_way(self, hold: _Hold) -> list[Array]:
        """The side that is to end up, and any other only if the object is not that way up now."""
        wanted = list(self._region.sides_up(self._state, self._name))
        now = side_up(self._item, hold.scene.pose(self._name)[:3, :3])
        if any(is_same_side(self._item, now, up) for up in wanted) and not self._is_handed(hold):
            return [now]
        toward = np.ones(3) if self._item.sphere else np.array([1.0, 0.0, 0.0])
        all_sides = sides(self._item, toward)
        return sorted(all_sides, key=lambda side: -max(float(side @ up) for up in wanted))

    def _is_handed(self, hold: _Hold) -> bool:
        return isinstance(hold.lead_up, _Handover) or hold.arm in self._state.holders(self._name)

    def _relayed(self, hold: _Hold, taker: str, up: Array, reached: set[tuple[str, bytes]]) -> _Hold | None:
        """The object set down with that side up where the taker, which may be the same arm, can take it afresh."""
        if (key := (taker, (up.round(2) + 0.0).tobytes())) in reached:
            return None
        takers = (taker,) * (taker != hold.arm)
        spots = self._lays.setdefault(takers, Spots("", open_surfaces(self._cell), takers=takers, to_turn=not takers))
        for grips in copy(hold.groups):
            if grips[0].toward_hand @ self._under_the_hand(up, grips[0]) < STEEP:
                continue
            for hop in islice(self._set_down(hold.arm, grips, spots, up), _RELAY_SPOTS):
                if (route := hold.lead_up(grips[0])) is None:
                    break
                scene = self._state.scene.having({self._name: hop.move.poses[hop.index]})
                taken = self._lying(scene, taker, (*route, replace(hop, taker=taker)))
                if any(not first[0].rank for first in islice(copy(taken.groups), 1)):
                    reached.add(key)
                    return taken
        return None

    def _handed(self, hold: _Hold, taker: str, reached: set[tuple[str, bytes]]) -> _Hold | None:
        """The object passed from hand to hand in the air."""
        key = (taker, f"from {hold.arm} with {hold.scene.pose(self._name)[2, :3].round(1) + 0.0}".encode())
        if key in reached:
            return None
        reached.add(key)
        scene, name, item = hold.scene, self._name, self._item
        givers = [grip for grips in islice(copy(hold.groups), _MAX_GIVERS) for grip in grips if grip.is_square]
        if not self._is_handed(hold):
            hand, up = hands(self._cell)[hold.arm], side_up(item, scene.pose(name)[:3, :3])
            more = chain(offered_grips(hand, name), leaning_grips(self._cell, hand, name, up))
            fresh = ((grip,) for grip in more if not self._state.has_failed(hold.arm, name, grip))
            givers += (grips[0] for grips in takeable(scene, hold.arm, name, fresh))
        groups = chain(
            self._grips_at_the_end(taker), ((grip,) for grip in offered_grips(hands(self._cell)[taker], name))
        )
        singles = ((grip,) for grips in groups for grip in grips)
        return _Hold(taker, scene, _shared(singles), _Handover(self._state, name, hold, givers, taker))

    def _grips_at_the_end(self, arm: str) -> Iterator[Grips]:
        """Those that would take the object as it is to end up."""
        item, hand = self._item, hands(self._cell)[arm]
        if not reaches(self._cell)[arm].is_near(self._region.point(self._state, self._name, arm), item.radius):
            return
        for up in self._region.sides_up(self._state, self._name):
            X_world = standing_poses(item, turns_with(item, up, np.zeros(1)), np.zeros(3))[0]
            yield from taking_grips(self._state.scene.having({self._name: X_world}), arm, self._name)
            yield from ((grip,) for grip in leaning_grips(self._cell, hand, self._name, up))


class _Handover:
    """Finds, for a grip of the taker's, one of the giver's that leaves it room and a pose at which the two can meet."""

    def __init__(self, state: PlanState, name: str, hold: _Hold, givers: Sequence[Grip], taker: str) -> None:
        self._state, self._name, self._hold, self._givers, self._taker = state, name, hold, givers, taker
        self._rooms = [HandRoom(state.scene, arm, ignoring=[name]) for arm in (hold.arm, taker)]
        self._known: dict[Grip, Route | None] = {}

    def __call__(self, taking: Grip) -> Route | None:
        if taking not in self._known:
            self._known[taking] = next(self._routes(taking), None)
        return self._known[taking]

    def _routes(self, taking: Grip) -> Iterator[Route]:
        cell, giver = self._state.cell, self._hold.arm
        for giving in (grip for grip in self._givers if leave_room(cell, grip, taking)):
            route = self._hold.lead_up(giving)
            if route is not None and (X_world := self._meeting(giving, taking)) is not None:
                # It comes in the way that it will leave, which is thereby known to be open.
                X_world_tcp = X_world @ giving.X_object_tcp
                back = ways_out(cell, giving.hand, self._name, X_world, X_world_tcp, shared=True)[0]
                yield *route, Hop(giver, (giving,), Move(X_world[None], back=back), 0, None, self._taker)

    def _meeting(self, giving: Grip, taking: Grip) -> Array | None:
        cell, grips = self._state.cell, (giving, taking)
        start, end = (cell.bases[arm][:3, 3] for arm in (self._hold.arm, self._taker))
        heading = about_z(np.arctan2(*(end - start)[1::-1])[None])[0]
        # Each turn points the giver's hand at the taker and down by some pitch, and rolls it about its axis.
        R_world_tcp = [
            heading @ about_axis(np.array([0.0, 1, 0]), np.pi / 2 + pitch) @ roll
            for pitch in np.radians([0, 25, 45, 65, 90, -20])
            for roll in about_z(np.arange(4) * np.pi / 2)
        ]
        turns = np.array(R_world_tcp) @ giving.X_object_tcp[:3, :3].T
        easy = [heading @ [side * np.cos(_EASY_PITCH), 0, -np.sin(_EASY_PITCH)] for side in (1, -1)]
        ease = np.min([turns @ grip.X_object_tcp[:3, 2] @ way for grip, way in zip(grips, easy, strict=True)], axis=0)
        best = turns[np.argsort(-ease.round(6), kind="stable")[:_MAX_TURNS]]
        for sideways, height in product(_SIDEWAYS, _HEIGHTS):
            centre = (start + end) / 2 + heading @ [0, sideways, height]
            for X_world in poses(best, centre - best @ cell.solids[self._name].centre):
                pairs = zip(self._rooms, grips, strict=True)
                if all(first_with_room(room, self._name, grip, X_world, shared=True) == 0 for room, grip in pairs):
                    return np.asarray(X_world)
        return None


def _shared(items: Iterable[_Item]) -> Iterator[_Item]:
    """Each `copy` of it starts from the beginning, and no item is worked out twice."""
    return tee(items, 1)[0]
