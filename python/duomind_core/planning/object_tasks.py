"""The tasks of getting an object into a region, and out of the hands that hold it."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.errors import CellError, MotionError
from duomind_core.planning import causes
from duomind_core.planning.actions import RELEASE_HEIGHT, Attach, Detach, Follow, Move
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import HALF_TURN, is_unwieldy
from duomind_core.planning.grips import Grips, can_take, first_with_room, takeable, taking_grips
from duomind_core.planning.hand_room import HandRoom
from duomind_core.planning.hooks import hooked_on, threaded
from duomind_core.planning.instructions import Perform, Pick, Place
from duomind_core.planning.level_carry import corners_to, level_ways, take_hold
from duomind_core.planning.lids import is_closed
from duomind_core.planning.payload import payload
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.regions import Region, anchored
from duomind_core.planning.regrasp import Hop, RegraspSearch, Route
from duomind_core.planning.resting import shifted, side_up, would_tip
from duomind_core.planning.spots import Spots
from duomind_core.planning.surfaces import is_open_to_all, open_surfaces
from duomind_core.planning.task_plan import Words
from duomind_core.planning.tasks import Effort, Task, Way, first_rehearsed
from duomind_core.poses import relative

_LEVEL_SPOTS = 12
_SPARE = 0.0015  # that a hand keeps beyond the margins where it can, since nothing lands just as planned [m]
_BOTH_WAYS = (np.eye(4), HALF_TURN)
_WIDE_SWING = 1.6  # of any joint but the first [rad]
_ANY_FALL = 1.0  # m


@dataclass(eq=False)
class ObjectIn(Task):
    """Without a region, the object is only to be taken hold of where it is."""

    key: str
    name: str
    region: Region | None = field()
    words: Words
    needs: Collection[str] = ()
    hands: int = 1  # that must hold it at the end, if it is not let go
    layer: tuple[str, int, Array] | None = None  # of a stack of any order, with the other heights that it may get
    sag: Array = field(default_factory=lambda: np.zeros(3))  # how far it moves once it is let go
    fulfils: bool = True  # a goal, and does not merely clear the way

    def __post_init__(self) -> None:
        self.object, self.keeps_hold = self.name, not (self.region and self.region.releases)

    def ends(self, state: PlanState, arm: str | None = None) -> tuple[Array, Array]:
        centre = state.scene.centre(self.name)
        return centre, self.region.point(state, self.name, arm) if self.region else centre

    def goes_on(self, state: PlanState) -> bool:
        scene, count = state.scene, len(state.holders(self.name))
        if self.keeps_hold:
            return count == self.hands and not hooked_on(scene, self.name)
        return not _is_supported(scene, self.name) and (count == 1 or self._goes_level(state))

    def blockers(self, state: PlanState) -> list[str]:
        scene, name = state.scene, self.name
        found = self.region.occupants(state, name) if self.region else []
        if self.region and not state.holders(name):
            found += scene.lying_on(name)
            support = scene.support(name)
            if support in scene.cell.spec.objects and (tipping := would_tip(scene.without([name]), [support])):
                found += scene.lying_on(tipping)  # It is their counterweight.
        going = (name, *cargo(state, name)) if found else ()
        return [other for other in dict.fromkeys(found) if other not in going]

    def ways(self, state: PlanState, arm: str | None, effort: Effort) -> Iterator[Way]:
        name, region = self.name, self.region
        if region and (carrier := hooked_on(state.scene, name)):
            yield from self._ways_off(state, carrier)
            return
        # What is held up to be filled has to come down the same way.
        level = region is None or self._goes_level(state)
        if effort == Effort.RELAYED and not state.given.picks_only:
            yield from self._level_ways(state) if level or (self.keeps_hold and state.cell.solids[name].wall) else ()
        if region and not level and (effort or not (self.keeps_hold and state.cell.solids[name].wall)):
            search = RegraspSearch(state, name, region, askew=effort == Effort.ASKEW, spare=_SPARE * (not effort))
            routes = search.direct(arm) if arm and effort == Effort.DIRECT else search.routes(arm)
            yield from (partial(self._travel, route=route) for route in routes)

    def seems_feasible(self, state: PlanState) -> bool:
        """Each end by itself, which is quicker than a whole route."""
        if self.region is None or self._goes_level(state):
            return super().seems_feasible(state)
        search = RegraspSearch(state, self.name, self.region)
        taken = state.holders(self.name) or any(can_take(state.scene, arm, self.name) for arm in search.arms)
        return bool(taken) and any(search.finishers())

    def can_end(self, state: PlanState) -> bool:
        """Whether an arm could do the last step, if it held the object as it liked. A level carry is taken to."""
        if self.region is None or self._goes_level(state):
            return True
        return any(RegraspSearch(state, self.name, self.region).finishers())

    def can_begin(self, state: PlanState) -> bool:
        """Whether the motion planner finds a way for a free arm to take the object squarely."""
        scene, name = state.scene, self.name
        takers = state.nearest_free_arms(scene.centre(name))
        picks = ((arm, grips) for arm in takers for grips in takeable(scene, arm, name, taking_grips(scene, arm, name)))
        ways = (
            partial(take_hold, arm=arm, attach=Attach(name, grips), words=self.words)
            for arm, grips in picks
            if not state.has_failed(arm, name, grips[0])
        )
        return first_rehearsed(state, ways) is not None

    def refusal(self, state: PlanState) -> CellError:
        scene, name, region = state.scene, self.name, self.region
        if error := causes.rehearsal_refusal(state, name, self.key):
            return error
        if region is None or self._goes_level(state):
            return self._level_refusal(state)
        search = RegraspSearch(state, name, region, askew=True)
        takers = state.holders(name) or [arm for arm in search.arms if can_take(scene, arm, name, askew=True)]
        if not takers:
            return causes.cannot_take(state, name, self.key)
        if not (finishers := list(search.finishers())):
            return self._cannot_end(state, region, takers)
        any(search.routes())
        holders = search.holders()
        if not any(can_take(scene, arm, name) for arm in takers) and holders <= set(takers):
            return causes.cannot_take(state, name, self.key)
        if holders.isdisjoint(finishers):
            cause = f"no relay is possible: {name} can get to {', '.join(sorted(holders))}, only "
            cause += f"{', '.join(finishers)} can reach its goal, and they share no free spot on a fixture"
            return CellError(
                self.key, cause + ", nor a place and two grips for a handover" * (not state.given.picks_only)
            )
        return CellError(self.key, f"no way was found to take {name}, turn it and set it down as it is to end")

    def _cannot_end(self, state: PlanState, region: Region, takers: list[str]) -> CellError:
        scene, name, point = state.scene, self.name, region.point(state, self.name)

        def ends_in(region: Region, scene: SceneState = scene) -> bool:
            return any(RegraspSearch(state.having(scene), name, region).finishers())

        near = [arm for arm, reach in reaches(state.cell).items() if reach.is_near(region.point(state, name, arm))]
        if error := region.refusal(state, name, reached=bool(near)):
            return error
        if isinstance(region, Spots) and ends_in(replace(region, drop=_ANY_FALL)):
            cause = f"the hand does not fit in, so {name} would have to fall further than it may"
            return CellError(self.key, f"{cause}; to allow that, give `drop`")
        for arm in set(near) & state.hands.keys() - set(takers):
            cause = f"no free arm can bring {name} there: {arm} has to go on holding {state.holding[arm]}"
            return CellError(self.key, cause)
        spared = [name, *region.surfaces]
        if words := causes.beside(scene, partial(ends_in, region), point, spared):
            return CellError(self.key, f"no room for a hand to set {name} down {region.where}, {words}")
        cause = f"unreachable: {', '.join(takers)} can take {name}, but no arm can set it down {region.where}"
        return CellError(self.key, f"{cause}; {causes.nearest(scene, point)}")

    def _goes_level(self, state: PlanState) -> bool:
        return self.hands > 1 or bool(cargo(state, self.name)) or is_unwieldy(state.scene, self.name)

    def _level_ways(self, state: PlanState) -> Iterator[Way]:
        scene, name, region = state.scene, self.name, self.region
        counts = (self.hands,) if self.keeps_hold else (1, 2)
        if region is None:
            yield from level_ways(state, name, [], counts, self.words, releases=False)
            return
        R_world = scene.pose(name)[:3, :3]
        arms = state.holders(name) or state.nearest_free_arms(scene.centre(name))
        moves = (move for arm in arms for move in region.sample(state, name, arm, side_up(scene.solids[name], R_world)))
        for move in islice(moves, _LEVEL_SPOTS if self._mass(state) <= self._payload(state) else 0):
            X_world = move.held_poses[(move.poses[:, :3, :3] * R_world).sum((1, 2)).argmax()]  # the least turned
            if (corners := corners_to(state, name, X_world, lands=region.releases)) is not None:
                yield from level_ways(state, name, corners, counts, self.words, releases=region.releases)

    def _mass(self, state: PlanState) -> float:
        return sum(state.cell.spec.objects[each].mass for each in (self.name, *state.scene.contents(self.name)))

    @staticmethod
    def _payload(state: PlanState) -> float:
        return max(payload(state.cell, arm) for arm in state.cell.arms)

    def _level_refusal(self, state: PlanState) -> CellError:
        scene, name = state.scene, self.name
        if self.region and (mass := self._mass(state)) > (most := self._payload(state)):
            return CellError(
                causes.goal_key(self.key),
                f"too heavy: {name} and all in it weigh {mass:g} kg, and the limit is {most:.2f} kg",
            )
        if self.region and (error := self.region.refusal(state, name, reached=True)):
            return error
        if state.given.picks_only:
            return CellError(f"objects.{name}", "it has to be carried level, which a pick and a place cannot do")
        if self.region and self.keeps_hold and self.hands == 1 and is_unwieldy(scene, name):
            cause = f"each lies so far from the middle of {name} that its weight would twist it out of one hand"
            return CellError(f"objects.{name}.grasps", cause)
        who = "no two free arms" if self.hands > 1 else "no free arm" + ", nor any two," * (not self.keeps_hold)
        return causes.cannot_hold(
            scene, name, self.key, f"{who} can take hold of {name}" + " and carry it there level" * bool(self.region)
        )

    def _ways_off(self, state: PlanState, carrier: str) -> Iterator[Way]:
        """Lifts the loop and slides it off the hook. The object stays in the hand."""
        scene, name = state.scene, self.name
        words = Words(f"take {name} off {carrier}", f"{name} is off {carrier}")
        X_world, back = max(threaded(scene, name, carrier), key=lambda way: (way[0] * scene.pose(name))[:3, :3].sum())

        def take_off(after: PlanState, arm: str, grips: Grips) -> None:
            take_hold(after, arm, Attach(name, grips), words)
            for X_anchor in relative(scene.pose(carrier), np.array([X_world, shifted(X_world, back)])):
                after.do(arm, Perform(words.sentence), Follow(X_anchor[None], carrier, {carrier: "load"}), name, words)

        for arm in state.nearest_free_arms(scene.centre(name)):
            for grips in takeable(scene, arm, name, taking_grips(scene, arm, name)):
                yield partial(take_off, arm=arm, grips=grips)

    def _travel(self, state: PlanState, route: Route) -> None:
        """Up to where the object is next set down. The rest is left for the scheduler to fit in."""
        name, giver = self.name, None
        for hop in route:
            words = self.words
            if hop.region is None:
                words = Words(f"hand {name} to {hop.taker}", f"{hop.taker} holds {name}")
            elif hop.taker:
                how = "aside" if hop.taker == hop.arm else f"down for {hop.taker}"
                words = Words(f"set {name} {how}", f"{hop.taker} can take {name}")
            if giver:
                passing = state.steps[-1].words
                take_hold(state, hop.arm, Attach(name, hop.grips), Words(f"take {name} from {giver}", passing.subgoal))
                state.let_go([giver], passing)
            self._take_and_bring(state, hop, words)
            if hop.region:
                return
            giver = hop.arm

    def _take_and_bring(self, state: PlanState, hop: Hop, words: Words) -> None:
        """With the quickest grip, unless that cannot end as it should, or only by a wide swing of a joint."""
        name, arm = self.name, hop.arm
        turned = (replace(grip, X_object_tcp=grip.X_object_tcp @ turn) for grip in hop.grips[:2] for turn in _BOTH_WAYS)
        picks = [Attach(name, hop.grips), *(Attach(name, (grip,), exact=True) for grip in turned)]
        found: list[PlanState] = []
        error = MotionError()
        for attach in [None] if state.holders(name) else picks:
            taken = state.copy()
            if attach:
                with suppress(MotionError) if attach.exact else nullcontext():
                    taken.do(arm, Pick(name), attach, name, words)
            for poses in (hop.move.poses, hop.move.poses[[hop.index]])[
                : len(hop.move.poses) * bool(taken.holders(name))
            ]:
                try:
                    self._bring(brought := taken.copy(), hop, replace(hop.move, poses=poses), words)
                except MotionError as refusal:
                    error = refusal
                else:
                    found.append(brought)
                    break
            if (
                found
                and taken.holders(name)
                and np.abs(found[-1].motion.joints(arm) - taken.motion.joints(arm))[1:].max() < _WIDE_SWING
            ):
                break
        if not found:
            raise error
        state.become(min(found, key=lambda brought: brought.clocks[arm]))

    def _bring(self, state: PlanState, hop: Hop, move: Move, words: Words) -> None:
        scene, name, arm, last = state.scene, self.name, hop.arm, hop.taker is None
        grip, room = state.hands[arm][1], hop.room
        if room and first_with_room(room, name, grip, move.held_poses) is None:
            raise MotionError("the hand has no room there")
        instruction: Place | Perform = Perform(words.sentence if hop.region else f"hold {name} out")
        if isinstance(move, Detach) and move.back is None:
            x, y, _ = scene.solids[name].centre_at(move.poses[0]).tolist()
            support = scene.having({name: move.poses[0]}).support(name)
            plain = not support or (not scene.solids[support].wall and is_open_to_all(scene, (x, y), support, [name]))
            instruction = Place((x, y), onto=None if plain or move.on_top else support)
        sagged = {name: shifted(move.poses[0], self.sag)} if last and self.sag.any() else None
        state.do(arm, instruction, anchored(scene, move), name, words, fulfils=last and self.fulfils, poses=sagged)
        if room and isinstance(move, Detach) and not sagged:
            X_world = shifted(state.scene.pose(name), np.array([0, 0, move.drop]))
            if first_with_room(room, name, grip, X_world) is None:
                raise MotionError("the hand has no room to back off")
            if last and self.layer and not grip.rank:
                key, layer, rises = self.layer
                free = HandRoom(scene, arm, ignoring=scene.cell.objects)
                heights = (shifted(move.poses, np.array([0, 0, rise])) for rise in rises)
                if all(first_with_room(free, name, grip, poses) is not None for poses in heights):
                    state.allow_any_order((key, layer))


class Release(ObjectIn):
    """Empties the hands that hold an object: where it is if it stays there, and else by setting it down."""

    def __init__(self, state: PlanState, name: str) -> None:
        aside = set_aside(state, name)
        super().__init__(aside.key, name, aside.region, aside.words, fulfils=False)

    def goes_on(self, state: PlanState) -> bool:
        return True

    def blockers(self, state: PlanState) -> list[str]:
        return []

    def ways(self, state: PlanState, arm: str | None, effort: Effort) -> Iterator[Way]:
        scene, name, arms = state.scene, self.name, state.holders(self.name)
        words = Words(f"let go of {name}", "the hand is free")
        if _is_supported(scene, name):
            yield lambda after: after.let_go(arms, words)
            return
        if self._goes_level(state) or (len(arms) > 1 and name in state.given.shared):
            X_world = shifted(scene.settled(name).pose(name), np.array([0, 0, RELEASE_HEIGHT]))
            words = Words(f"set {name} down", f"{name} stands")
            yield from level_ways(state, name, [X_world], (), words, releases=True) if scene.support(name) else ()
        elif len(arms) > 1:
            yield lambda after: after.let_go(arms[1:], words)
            return
        yield from super().ways(state, arm, effort)


def set_aside(state: PlanState, name: str, away_from: Collection[Array] = (), off: Collection[str] = ()) -> ObjectIn:
    """Onto a fixture, clear of some points."""
    circles = np.array([(x, y, 0.03) for x, y, _ in away_from]).reshape(-1, 3)
    surfaces = [surface for surface in open_surfaces(state.cell) if surface not in off]
    words = Words(f"set {name} aside", f"{name} is out of the way")
    return ObjectIn(key := f"objects.{name}", name, Spots(key, surfaces, keep_out=circles), words, fulfils=False)


def cargo(state: PlanState, name: str) -> list[str]:
    """What goes along with it: what is in it, shuts it or is wanted on it, unless a goal wants that elsewhere."""
    scene, objects, found = state.scene, state.cell.spec.objects, []
    if objects[name].is_plain and name not in state.given.destinations.values():
        return []
    for other in scene.contents(name):
        shuts = objects[other].joint or (objects[other].covers == name and is_closed(scene, other))
        if state.given.destinations.get(other, name if shuts or other in scene.filling(name) else None) == name:
            found += [other, *cargo(state, other)]
    return found


def _is_supported(scene: SceneState, name: str) -> bool:
    support = scene.support(name)
    return bool(
        scene.cell.spec.objects[name].joint or (support and scene.rests_on(name, support)) or hooked_on(scene, name)
    )
