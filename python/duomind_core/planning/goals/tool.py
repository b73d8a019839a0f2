"""The goals `visit` and `trace`, which are judged from where the tools have been."""

from collections.abc import Iterator, Mapping, Sequence
from math import cos, dist, radians
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal, Trace, Visit
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.actions import Follow, Move
from duomind_core.planning.goals.condition import Condition, Holding
from duomind_core.planning.grasps import about_z, poses
from duomind_core.planning.move_request import Touches
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.resting import ALL_ROUND
from duomind_core.planning.task_plan import Words
from duomind_core.planning.tool_task import ToolAt
from duomind_core.runtime.live_cell import TICK

_AT_REST = 0.01  # m/s
_SPEED_TOLERANCE = 0.05
_AT_THE_ENDS, _AT_A_CORNER = 0.2, 0.1  # for how long the speed may differ [s]
_SHARP = cos(radians(30))
_WINDOW = 5  # ticks over which the speed is taken


class _ToolCondition(Condition):
    has_history = True

    def __init__(self, goal: Goal, key: str) -> None:
        super().__init__(goal, key)
        spec = goal.visit or goal.trace
        assert spec
        self._spec: Visit | Trace = spec
        self._poses = np.array([pose.pose for pose in spec.poses])
        self._any_heading = np.array([pose.xyzw is None for pose in spec.poses])
        self._arms = [spec.arm] if spec.arm else None

    def holds_for(self, scene: SceneState, name: str, holding: Holding) -> bool:
        return not self.failing(scene, holding)

    def parts(self) -> Sequence[Self]:
        return [self]

    def _matches(self, X_world_tool: Array, wanted: Array, any_heading: NDArray[np.bool_]) -> NDArray[np.bool_]:
        near = np.linalg.norm(wanted[:, :3, 3] - X_world_tool[:3, 3], axis=1) <= self._spec.within
        cosines = np.where(
            any_heading,
            wanted[:, :3, 2] @ X_world_tool[:3, 2],
            ((wanted[:, :3, :3] * X_world_tool[:3, :3]).sum((1, 2)) - 1) / 2,
        )
        matches: NDArray[np.bool_] = near & (cosines >= cos(radians(self._spec.within_deg)))
        return matches


class Visited(_ToolCondition, kind="visit"):
    def __init__(self, goal: Goal, key: str) -> None:
        super().__init__(goal, key)
        assert goal.visit
        self._dwell = max(goal.visit.dwell, TICK)
        self._rested = np.zeros(len(self._poses))  # for how long a tool has been at rest at each [s]
        self._visited = np.zeros(len(self._poses), dtype=bool)
        self._last: tuple[Mapping[str, Array], float] | None = None

    @property
    def words(self) -> str:
        return f"visit {len(self._poses)} pose{'s' * (len(self._poses) > 1)}"

    def failing(self, scene: SceneState, holding: Holding) -> list[str]:
        return [f"{self.key}.poses.{index}" for index in np.flatnonzero(~self._visited)]

    def watch(self, tools: Mapping[str, Array], time: float) -> None:
        (before, then), self._last = self._last or (tools, time), (tools, time)
        there = np.zeros(len(self._poses), dtype=bool)
        for arm in self._arms or tools:
            if np.linalg.norm((tools[arm] - before[arm])[:3, 3]) <= _AT_REST * (time - then):
                there |= self._matches(tools[arm], self._poses, self._any_heading)
        self._rested = (self._rested + time - then) * there
        self._visited |= self._rested > self._dwell - TICK / 2

    def tasks(self, state: PlanState) -> Iterator[ToolAt]:
        for index in np.flatnonzero(~self._visited):
            turns = about_z(ALL_ROUND if self._any_heading[index] else np.zeros(1))
            move = Move(self._poses[index] @ poses(turns, np.zeros(3)), dwell=self._dwell)
            where = f"({', '.join(f'{part + 0:.3f}' for part in self._poses[index, :3, 3])})"
            yield ToolAt(f"{self.key}.poses.{index}", move, Words(f"visit {where}", f"{where} is visited"), self._arms)


class Traced(_ToolCondition, kind="trace"):
    def __init__(self, goal: Goal, key: str) -> None:
        super().__init__(goal, key)
        assert goal.trace
        self._trace, self._is_done = goal.trace, False
        lines = np.diff(self._poses[:, :3, 3], axis=0)
        lengths = np.linalg.norm(lines, axis=1)
        self._corners = self._poses[np.append(True, lengths > 0)]
        self._directions = lines[lengths > 0] / lengths[lengths > 0, None]
        self._distances = np.append(0.0, lengths[lengths > 0].cumsum())  # of each corner, along the path
        self._turns = bool(np.ptp(self._poses[:, :3, :3], axis=0).any())
        self._passes: dict[str, list[tuple[float, float]]] = {}  # by arm: the time, and how far it had come

    @property
    def words(self) -> str:
        return (
            f"trace {self._distances[-1]:.2f} m from ({', '.join(f'{part + 0:.2f}' for part in self._poses[0, :3, 3])})"
        )

    def failing(self, scene: SceneState, holding: Holding) -> list[str]:
        return [self.key] * (not self._is_done)

    def watch(self, tools: Mapping[str, Array], time: float) -> None:
        for arm in () if self._is_done else self._arms or tools:
            if arm not in self._passes and dist(tools[arm][:3, 3], self._poses[0, :3, 3]) > 3 * self._spec.within:
                continue
            samples, within = self._passes.pop(arm, None) or [(time, 0.0)], self._spec.within
            if (distance := self._progress(tools[arm], samples[-1][1], time - samples[-1][0])) is not None:
                self._passes[arm] = samples = [*(samples if distance > within else ()), (time, distance)]
                self._is_done |= distance >= self._distances[-1] - within and self._was_steady(np.array(samples))

    def tasks(self, state: PlanState) -> Iterator[ToolAt]:
        if not self._is_done:
            touches: Touches = dict.fromkeys(self.goal.trace.touch if self.goal.trace else (), "gripper")
            any_heading = bool(self._any_heading[0])
            follow = Follow(self._poses, None, touches, speed=self._trace.speed, traced=True, any_heading=any_heading)
            yield ToolAt(self.key, follow, Words(self.words, "the path is traced"), self._arms)

    def _progress(self, X_world_tool: Array, before: float, seconds: float) -> float | None:
        """How far along the path the tool is, a little further on than it was. None if it is off the path."""
        ahead = before + 2 * self._trace.speed * seconds + self._spec.within
        rows = np.flatnonzero((self._distances[1:] >= before - self._spec.within) & (self._distances[:-1] <= ahead))
        starts, offsets = self._distances[rows], X_world_tool[:3, 3] - self._corners[rows, :3, 3]
        distances = (starts + (offsets * self._directions[rows]).sum(1)).clip(
            starts, np.minimum(self._distances[rows + 1], ahead)
        )
        shares = ((distances - starts) / (self._distances[rows + 1] - starts))[:, None, None]
        wanted = self._corners[rows] + shares * (self._corners[rows + 1] - self._corners[rows])
        if self._turns:
            left, _, right = np.linalg.svd(wanted[:, :3, :3])
            wanted[:, :3, :3] = left @ right
        if not (matches := self._matches(X_world_tool, wanted, self._any_heading[:1])).any():
            return None
        misses = np.linalg.norm(wanted[:, :3, 3] - X_world_tool[:3, 3], axis=1) + 1e-3 * (ahead - distances)
        return float(distances[np.where(matches, misses, np.inf).argmin()])

    def _was_steady(self, samples: Array) -> bool:
        speed, (times, distances) = self._trace.speed, samples.T
        sharp = self._distances[1:-1][(self._directions[1:] * self._directions[:-1]).sum(1) < _SHARP]
        exempt = (distances < _AT_THE_ENDS * speed) | (distances > self._distances[-1] - _AT_THE_ENDS * speed)
        exempt |= (np.abs(distances[:, None] - sharp) < _AT_A_CORNER * speed).any(1)
        if len(times) <= _WINDOW:
            return True
        counted = ~sliding_window_view(exempt, _WINDOW + 1).any(1)
        speeds = (distances[_WINDOW:] - distances[:-_WINDOW]) / (times[_WINDOW:] - times[:-_WINDOW])
        return bool((np.abs(speeds[counted] / speed - 1) <= _SPEED_TOLERANCE).all())
