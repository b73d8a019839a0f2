"""The arms through whose hands an object goes to get somewhere, and the spots at which they pass it on."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.grasps import ASKEW_RANK, ends_upright, why_too_heavy
from duomind_core.planning.reach import TopGrasp, find_grasp, find_placement, usual_grasp
from duomind_core.planning.spots import Spots
from duomind_core.planning.surfaces import open_surfaces


@dataclass(frozen=True, slots=True)
class Transfer:
    arm: str
    object: str
    source: Array | None  # the object's centre, or None if the arm holds it already
    target: Array  # the surface point under it
    X_world_object: Array  # once it is there
    radius: float
    height: float
    layer: tuple[int, int] | None = None  # transfers onto the same layer of a stack may come in any order
    yaw_deg: float | None = None  # None if any heading will do
    onto: str | None = None  # None if the point alone tells the surface


@dataclass(frozen=True, slots=True)
class Hop:
    arm: str
    grasp: TopGrasp
    target: Array  # the surface point
    X_world_object: Array


# How often each arm has failed with each object.
FailureCounts = Mapping[tuple[str, str], int]
# For an arm, the surface points at which the object may end up, best first.
Destination = Callable[[str], Iterable[Array]]


class Router:
    def __init__(
        self,
        scene: SceneState,
        spots: Spots,
        held: dict[str, str],
        busy: Collection[str],
        failure_counts: FailureCounts,
    ) -> None:
        """`held` has the arm that holds each object in the air. It is read afresh on each call, like the layout."""
        self._busy, self._failure_counts = busy, failure_counts
        self.work: Counter[str] = Counter()
        self.holders: set[str] = set()  # the arms that the last search could get its object to
        self._scene, self._cell, self._spots, self._held = scene, scene.cell, spots, held

    def arms_for(self, name: str) -> list[str]:
        """Those strong enough for it: the nearer to an easy reach, and the less busy, the earlier."""
        scene, xy = self._scene, self._scene.xy(name)
        arms = (arm for arm in self._cell.arms if arm not in self._busy and not why_too_heavy(scene, arm, name))
        return sorted(arms, key=lambda arm: (self.work[arm] + 4 * float(reaches(scene.cell)[arm].awkwardness(xy)), arm))

    def takers(self, name: str) -> list[tuple[str, TopGrasp]]:
        """The arms that can take the object as things lie, and have failed with it least; plainest grasps first."""
        if name in self._held:
            usual = usual_grasp(self._scene, self._held[name], name)
            return [(self._held[name], usual)] if usual else []
        find = partial(find_grasp, self._scene, name=name, ignoring=self._held)
        for askew in (False, True):
            if takers := [(arm, grasp) for arm in self.arms_for(name) if (grasp := find(arm, askew=askew))]:
                break
        fewest = min((self._failure_counts.get((arm, name), 0) for arm, _ in takers), default=0)
        return sorted(
            (taker for taker in takers if self._failure_counts.get((taker[0], name), 0) == fewest),
            key=lambda taker: taker[1].rank,
        )

    def route(
        self,
        name: str,
        takers: Iterable[tuple[str, TopGrasp]],
        destination: Destination,
        *,
        upright: bool,
        ignoring: Collection[str] = (),
    ) -> list[Hop] | None:
        """The fewest hops, the last of which may ignore some objects. The layout is left as it was.

        With `upright`, the last hop holds the object squarely, and stands a toppled one up.
        An arm that could only take the object awkwardly may pass it to itself, to take it afresh.
        """
        scene, X_world_start = self._scene, self._scene.pose(name).copy()
        queue: deque[tuple[list[Hop], str, TopGrasp]] = deque(([], arm, grasp) for arm, grasp in takers)
        self.holders = {arm for _, arm, _ in queue}
        served = {arm for _, arm, grasp in queue if grasp.rank == 0}
        try:
            while queue:
                for hops, arm, grasp in queue:
                    scene.move(name, hops[-1].X_world_object if hops else X_world_start)
                    square = grasp.rank < ASKEW_RANK
                    if not upright or (square and ends_upright(scene, name, grasp.pointing(scene, name))):
                        last = self._hops(name, arm, grasp, destination(arm), {*ignoring, *self._held})
                        if hop := next(last, None):
                            return [*hops, hop]
                for hops, arm, grasp in [queue.popleft() for _ in range(len(queue))]:
                    scene.move(name, hops[-1].X_world_object if hops else X_world_start)
                    for taker in self.arms_for(name):
                        if taker not in served and (passed := self._pass(name, arm, grasp, taker)):
                            served.add(taker)
                            self.holders.add(taker)
                            queue.append(([*hops, passed[0]], taker, passed[1]))
            return None
        finally:
            scene.move(name, X_world_start)

    def _hops(
        self, name: str, arm: str, grasp: TopGrasp, points: Iterable[Array], ignoring: Collection[str]
    ) -> Iterator[Hop]:
        for point in points:
            if (pose := find_placement(self._scene, arm, name, grasp, point, ignoring=ignoring)) is not None:
                yield Hop(arm, grasp, point, pose)

    def _pass(self, name: str, giver: str, grasp: TopGrasp, taker: str) -> tuple[Hop, TopGrasp] | None:
        scene, X_world_before = self._scene, self._scene.pose(name).copy()
        if reaches(self._cell)[giver].gap_to(reaches(self._cell)[taker]) > 0:
            return None
        spots = self._spots.free(name, open_surfaces(self._cell), [giver, taker], None)
        for hop in self._hops(name, giver, grasp, spots, self._held):
            scene.move(name, hop.X_world_object)
            taken = find_grasp(scene, taker, name, ignoring=self._held, askew=False)
            scene.move(name, X_world_before)
            if taken and taken.rank == 0:
                return hop, taken
        return None
