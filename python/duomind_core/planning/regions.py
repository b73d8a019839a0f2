"""Regions of an object's poses, which can be sampled. This file has those that are a few poses at one place."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import CONTACT, UP, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.actions import Detach, Move
from duomind_core.planning.gripper import HAND_SPACE
from duomind_core.planning.grips import takeable, taking_grips
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.resting import is_same_side, lowered, shifted, would_tip
from duomind_core.poses import relative

_OVERLAP = 0.0005  # of two solids that merely touch [m]

_LIFTS = np.array([0.0, 0.02, 0.05, 0.1])  # at which a load's way down is tested [m]


class Region(ABC):
    """`key` is the cell file's key that it stems from, and `where` says in words where it is."""

    key: str
    where = "there"
    releases = True
    surfaces: Sequence[str] = ()  # on any free spot of which the object may end

    @abstractmethod
    def sample(self, state: PlanState, name: str, arm: str, up: Array, *, thorough: bool = True) -> Iterator[Move]:
        """Ways for the arm to bring the object there with that side up, best first. Their poses are in the world."""

    @abstractmethod
    def sides_up(self, state: PlanState, name: str) -> Sequence[Array]:
        """Those that the object may have there."""

    @abstractmethod
    def point(self, state: PlanState, name: str, arm: str | None = None) -> Array:
        """About where the object's centre will be, if that arm brings it."""

    def occupants(self, state: PlanState, name: str) -> list[str]:
        """The objects that must leave it first."""
        return []

    def strangers(self, state: PlanState) -> list[str]:
        """The objects that take up room in it, and have no business there."""
        return []

    def refusal(self, state: PlanState, name: str, *, reached: bool) -> CellError | None:
        """Its own reason, if it has one, why no arm can bring the object there. `reached` if one gets that far."""
        return None


@dataclass(eq=False)
class Poses(Region):
    """Any of some moves' poses."""

    key: str
    moves: Sequence[Move]

    def __post_init__(self) -> None:
        self.releases = isinstance(self.moves[0], Detach)

    def sample(self, state: PlanState, name: str, arm: str, up: Array, *, thorough: bool = True) -> Iterator[Move]:
        item, scene = state.cell.solids[name], state.scene
        for move in self.moves:
            poses = move.poses[[is_same_side(item, X_world[2, :3], up) for X_world in move.poses]]
            if len(poses) and isinstance(move, Detach) and move.back is None:
                poses = lowered(scene, name, poses, CONTACT, set(state.holding.values()) - {move.anchor})[0]
            if len(poses):
                yield replace(move, poses=poses)

    def sides_up(self, state: PlanState, name: str) -> Sequence[Array]:
        ups = np.concatenate([move.poses[:, 2, :3] for move in self.moves])
        return list(ups[np.unique(ups.round(3) + 0.0, axis=0, return_index=True)[1]])

    def point(self, state: PlanState, name: str, arm: str | None = None) -> Array:
        return state.cell.solids[name].centre_at(self.moves[0].poses[0])

    def occupants(self, state: PlanState, name: str) -> list[str]:
        """Those in the way of the pose that has the fewest, or else those that it would shut in."""
        scene, move = state.scene, self.moves[0]
        if not isinstance(move, Detach) or move.back is not None:
            return []
        apart = np.linalg.norm(scene.centres[:, :2] - self.point(state, name)[:2], axis=1)
        near = scene.select((apart < scene.radii + scene.solids[name].radius) & scene.is_object, without=[name])
        way = np.concatenate([shifted(move.poses, lift * UP) for lift in _LIFTS])
        met = np.array([scene.distance(name, other, way, within=0).distance < -_OVERLAP for other in near], dtype=bool)
        by_pose = np.asarray(met.reshape(len(near), len(_LIFTS), len(move.poses)).any(1))
        best = int(by_pose.sum(0).argmin())
        in_the_way = [other for other, meets in zip(near, by_pose[:, best], strict=True) if meets]
        return in_the_way or _shut_in(state, name, move.poses[best])

    def refusal(self, state: PlanState, name: str, *, reached: bool) -> CellError | None:
        move, scene = self.moves[0], state.scene
        if isinstance(move, Detach) and move.back is None:
            poses, under = lowered(scene, name, move.poses, CONTACT, state.holding.values())
            if not len(poses):
                return CellError(self.key, f"no room for {name} there: {under} is in the way")
            if tipping := would_tip(scene.having({name: poses[0]}), [name]):
                return CellError(self.key, f"{tipping} would tip over once {name} is there")
        return None


def _shut_in(state: PlanState, name: str, X_world: Array) -> list[str]:
    """The objects that goals have yet to move, and that would be harder to take once this one is there."""
    scene, after = state.scene, state.scene.having({name: X_world})
    apart = np.linalg.norm(scene.centres[:, :2] - after.xy(name), axis=1) - scene.radii - after.radius(name)
    near = set(scene.select((apart < HAND_SPACE) & scene.is_object, without=[name, *state.holding.values()]))
    goals = (goal for goal in state.given.coming if not near.isdisjoint(goal.objects))
    waiting = near.intersection(other for goal in goals for other in goal.failing(scene, state.holding))
    # What this stage wants where it is has to stay there, whatever comes later.
    for goal in (goal for goal in state.given.stage if not near.isdisjoint(goal.objects)):
        waiting -= set(goal.objects) - set(goal.failing(scene, state.holding))
    waiting.discard(after.support(name))

    def best_rank(layout: SceneState, other: str) -> float:
        layout = layout.without(waiting - {other})
        options = (takeable(layout, arm, other, taking_grips(layout, arm, other)) for arm in state.cell.arms)
        return min((grips[0].rank for own in options for grips in islice(own, 1)), default=np.inf)

    return [other for other in sorted(waiting) if (rank := best_rank(after, other)) and rank > best_rank(scene, other)]


def anchored(scene: SceneState, move: Move) -> Move:
    """The move with its poses in its anchor's frame, so that it follows where that turns out to be."""
    if move.anchor is None:
        return move
    X_world_anchor = scene.pose(move.anchor)
    back = None if move.back is None else move.back @ X_world_anchor[:3, :3]
    return replace(move, poses=relative(X_world_anchor, move.poses), back=back)
