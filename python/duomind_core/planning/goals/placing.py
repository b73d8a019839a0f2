"""The goals `put`, `inside` and `at`."""

from collections.abc import Iterator
from itertools import permutations, product
from math import cos, dist, radians

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal
from duomind_core.cell.scene_state import UPRIGHT, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.actions import Detach
from duomind_core.planning.assembly import Site
from duomind_core.planning.goals.condition import Condition, Holding
from duomind_core.planning.goals.stacking import is_round
from duomind_core.planning.grasps import poses
from duomind_core.planning.lids import is_open, lids_of, not_open
from duomind_core.planning.object_tasks import ObjectIn
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.regions import Poses
from duomind_core.planning.resting import ALL_ROUND, is_same_side, side_up, turns_with
from duomind_core.planning.spots import Spots
from duomind_core.planning.surfaces import check_level
from duomind_core.planning.task_plan import Words

_OVERTURNED = -0.5  # the upward part of a container's axis, below which it covers a thing rather than holds it
_QUARTER_TURNS = np.array(
    [
        R
        for order, signs in product(permutations(range(3)), product((1, -1), repeat=3))
        if np.linalg.det(R := np.eye(3)[list(order)] * signs) > 0
    ]
)


class _OnSurface(Condition):
    preposition = "on"

    def __init__(self, goal: Goal, key: str) -> None:
        super().__init__(goal, key)
        self._surface = str(goal.destination)
        self._spots: dict[bool, Spots] = {}  # Its parts share these.

    def check(self, state: PlanState) -> None:
        self._spots.clear()

    def task(self, state: PlanState, name: str) -> ObjectIn:
        if state.given.tight not in self._spots:
            company = [each for goal in state.given.stage if goal.destination == self._surface for each in goal.objects]
            self._spots[state.given.tight] = self._region(state, company)
        where, region = f"{self.preposition} {self._surface}", self._spots[state.given.tight]
        region.where, lids = where, lids_of(state.scene, self._surface) if state.cell.solids[self._surface].wall else []
        opened = [lid for lid in lids if any(goal.goal.open == lid for goal in state.given.stage)]
        return ObjectIn(
            region.key, name, region, Words(f"put {name} {where}", f"{name} is {where}"), [self._surface, *opened]
        )

    def _region(self, state: PlanState, company: list[str]) -> Spots:
        return Spots(f"{self.key}.onto", [self._surface], company)


class PutOnto(_OnSurface, kind="put"):
    @property
    def words(self) -> str:
        return f"put {', '.join(self.objects)} onto {self._surface}"

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        return name not in holding.values() and scene.rests_on(name, self._surface)

    def failing(self, scene: SceneState, holding: Holding) -> list[str]:
        assert self.goal.put
        missing, count = super().failing(scene, holding), self.goal.put.count
        return missing if count is None else list(self.objects) * (len(self.objects) - len(missing) != count)

    def tasks(self, state: PlanState) -> Iterator[ObjectIn]:
        """An object that lies there only to be turned back over is not done."""
        missing = self.failing(state.scene, state.holding)
        return (self.task(state, name) for name in self.objects if name in missing or state.is_overturned(name))

    def check(self, state: PlanState) -> None:
        super().check(state)
        scene, onto = state.scene, self._surface
        if is_round(scene.solids[onto]) or not (scene.is_flat(onto) or onto in scene.cell.spec.objects):
            raise CellError(f"{self.key}.onto", f"nothing can rest on {onto}: it has no level top")
        if onto in scene.cell.spec.fixtures:
            check_level(scene, onto, scene.xy(onto), "its middle")


class PutInside(_OnSurface, kind="inside"):
    preposition = "in"

    @property
    def words(self) -> str:
        return f"put {', '.join(self.objects)} in {self._surface}"

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        assert self.goal.inside
        near = dist(scene.xy(name), scene.xy(self._surface)) <= (self.goal.inside.within or np.inf)
        upright = bool(scene.pose(self._surface)[2, 2] > _OVERTURNED)
        return name not in holding.values() and near and upright and scene.is_inside(name, self._surface)

    def check(self, state: PlanState) -> None:
        super().check(state)
        scene, named = (
            state.scene,
            {name for goal in state.given.stage if not goal.goal.closed for name in goal.objects},
        )
        if not self.failing(scene, {}):
            return
        for lid in lids_of(scene, self._surface):
            if not is_open(scene, lid) and lid not in named:
                raise CellError(self.key, not_open(lid))
        if scene.pose(self._surface)[2, 2] < UPRIGHT and self._surface not in named:
            raise CellError(self.key, f"{self._surface} does not stand upright")

    def _region(self, state: PlanState, company: list[str]) -> Spots:
        inside = self.goal.inside
        assert inside
        lids = lids_of(state.scene, self._surface)
        shut_later = any(goal.goal.closed in lids for goal in state.given.coming)
        return Spots(self.key, [self._surface], company, inside.within or np.inf, inside.drop, shut_later)


class PlacedAt(Condition, kind="at"):
    def __init__(self, goal: Goal, key: str) -> None:
        super().__init__(goal, key)
        assert goal.at
        self._at, self._is_turned = goal.at, goal.at.yaw_deg is not None or goal.at.xyzw is not None

    @property
    def words(self) -> str:
        return f"put {self._at.object} {self._where}"

    @property
    def _where(self) -> str:
        return f"at ({', '.join(f'{part + 0:.2f}' for part in self._at.xyz)})"

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        X_world, item, least = scene.pose(name), scene.solids[name], cos(radians(self._at.within_deg))
        if name in holding.values() or dist(X_world[:3, 3], self._at.xyz) > self._at.within:
            return False
        if not self._is_turned:
            up = side_up(item, item.pose[:3, :3])
            ups = self._like_rotations(scene, turns_with(item, up, np.zeros(1))[0])[:, 2]
            rolls = is_same_side(item, up, -up) and (
                item.sphere or abs(X_world[2, 2]) < np.sin(radians(self._at.within_deg))
            )
            return bool(rolls or (ups @ X_world[2, :3]).max() >= least)
        if self._at.symmetric and not item.box:
            return bool(item.sphere or abs(X_world[:3, 2] @ self._at.pose[:3, 2]) >= least)
        cosines = ((self._like_rotations(scene, self._at.pose[:3, :3]) * X_world[:3, :3]).sum((1, 2)) - 1) / 2
        return bool(cosines.max() >= least)

    def sites(self, state: PlanState) -> Iterator[Site]:
        at, item = self._at, state.cell.solids[self._at.object]
        if self._is_turned:
            yield Site(at.object, f"{self.key}.xyz", at.pose, None, within=at.within)
        else:
            turn = turns_with(item, side_up(item, item.pose[:3, :3]), np.zeros(1))
            yield Site(
                at.object, f"{self.key}.xyz", poses(turn, np.array(at.xyz))[0], np.array(at.xyz), within=at.within
            )

    def circles(self, state: PlanState) -> list[tuple[float, float, float]]:
        x, y, _ = state.cell.solids[self._at.object].centre_at(self._at.pose).tolist()
        return [(x, y, state.scene.radius(self._at.object))]

    def task(self, state: PlanState, name: str) -> ObjectIn:
        (site,) = self.sites(state)
        turned = site.turned(state.given.yaws.get(name, ALL_ROUND))[:, :3, :3]
        turns = np.concatenate([self._like_rotations(state.scene, R_world) for R_world in turned])
        if (kept := turns[:, 2] @ state.scene.pose(name)[2, :3] > UPRIGHT).any():
            turns = turns[kept]
        region = Poses(site.key, [Detach(poses(turns, np.array(self._at.xyz)))])
        words = Words(self.words, f"{name} is {self._where}")
        return ObjectIn(site.key, name, region, words, state.given.before.get(name, ()))

    def _like_rotations(self, scene: SceneState, R_world: Array) -> Array:
        """Those that will do as well. They are all that leave the shape looking the same, if it is `symmetric`."""
        item = scene.solids[self._at.object]
        if not self._at.symmetric:
            return R_world[None]
        half = np.array(item.half_extents)
        alike = np.abs(np.abs(_QUARTER_TURNS) @ half - half).max(1) < 1e-6
        alike &= np.abs(_QUARTER_TURNS[:, 2, 2]) == 1 if item.cylinder else True
        turns: Array = R_world @ _QUARTER_TURNS[alike]
        return turns
