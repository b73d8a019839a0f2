"""Plays a demonstration's actions in a simulator of its own, with no planner, agent or guard."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core._core import Compliance, Payload, TransformCache
from duomind_core.arrays import Array
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.cell.cell import Cell
from duomind_core.cell.values import unknown
from duomind_core.errors import BackendError, InputError
from duomind_core.execution.verdict import JUDGING_DELAY
from duomind_core.learning.arm_columns import ArmColumns, stroke_in_use
from duomind_core.learning.demonstration import FRAME_RATES, SQUEEZE, Demonstration
from duomind_core.planning.goals.monitor import GoalMonitor
from duomind_core.runtime.live_cell import TICK
from duomind_core.runtime.state import WorkspaceState

_NOISE_PERIOD = 0.3  # s between independent draws
_FADE = 0.15  # the length of the tool's path, on each side of a grasp or release, over which noise dies away [m]


@dataclass(frozen=True, slots=True)
class Replay:
    """What came of playing actions in the simulator. The arrays are those of a `Demonstration`."""

    failure: str | None  # None if the goal was reached, and no arm touched an arm or a fixture
    states: Array
    tools: Array
    objects: Array


def replay(cell: Cell, actions: ArrayLike, *, seed: int, fps: int) -> Replay:
    """Plays actions in a simulator, with no planner, agent or guard, and judges the outcome.

    Args:
        cell: The cell, or its file.
        actions: (frames, arms, joints + 1), as in a dataset: the joints [rad], padded to the longest arm's, and
            then the gripper's command.
        seed: Scatters the objects, as it did for the run.
        fps: Frames a second: 10, 25 or 50.

    Raises:
        InputError: The actions are not finite or have another shape, or the rate is another.
    """
    cell, steps = Cell.load(cell), np.asarray(actions, float)
    columns = cell.start.shape[1] + 1
    if steps.shape[1:] != (len(cell.arms), columns) or not len(steps) or not np.isfinite(steps).all():
        shape = f"(frames, {len(cell.arms)}, {columns})"
        raise InputError(f"the actions must be finite, and of shape {shape}; got {steps.shape}")
    if fps not in FRAME_RATES:
        raise InputError(unknown("frame rate", str(fps), map(str, FRAME_RATES)))
    curves = [_Curve(cell, arm, steps[:, index], fps) for index, arm in enumerate(cell.arms)]
    goal_monitors = [GoalMonitor(cell.spec.goal), GoalMonitor(cell.spec.success)]
    tf, stride = TransformCache(), round(1 / fps / TICK)
    frames, failure = [], None
    with closing(MujocoBackend(cell.spec, seed=seed)) as simulator:
        for frame in range(len(steps) + round(JUDGING_DELAY * fps)):
            measured = simulator.measure()
            tf.ingest(measured.tf[0])
            state = WorkspaceState(cell, tf, measured.stamp)
            joints = np.column_stack((measured.positions, measured.widths))
            frames.append((joints, list(state.tools.values()), state.object_poses))
            for goal_monitor in goal_monitors:
                goal_monitor.follow(state, frame / fps)
            for curve in curves:
                curve.frame = frame
            try:
                for _ in range(stride):
                    simulator.advance(curves)
            except BackendError as error:
                failure = str(error)
                break
    if missing := [name for goal_monitor in goal_monitors for name in goal_monitor.missing(state.scene(), state.held)]:
        failure = failure or f"{', '.join(dict.fromkeys(missing))} did not end up in place"
    if simulator.contacts:
        failure = " touched ".join(min(simulator.contacts, key=simulator.contacts.__getitem__))  # the first
    return Replay(failure, *map(np.array, zip(*frames[: len(steps)], strict=True)))


def with_noise(demonstration: Demonstration, sigma: float, random: np.random.Generator) -> Array:
    """The actions, with smooth Gaussian offsets of `sigma` [rad] on each joint, except where the grip changes."""
    actions, cell = demonstration.actions.copy(), demonstration.cell
    knot, phase = np.divmod(np.arange(1, len(actions) + 1) / demonstration.fps / _NOISE_PERIOD, 1)
    before, share = knot.astype(int), np.sin(phase * np.pi / 2)[:, None] ** 2
    for index, robot in enumerate(cell.robots.values()):
        count = len(robot.joints)
        draws = random.normal(0, sigma, (before[-1] + 2, count))
        draws[0] = 0
        points = demonstration.tools[:, index, :3, 3]
        way = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1).cumsum()
        grips = np.array([-np.inf, *way[1:][np.diff(actions[:, index, -1] == SQUEEZE)], np.inf])
        following = np.searchsorted(grips, way)
        fade = np.minimum(np.minimum(grips[following] - way, way - grips[following - 1]) / _FADE, 1)
        offsets = fade[:, None] ** 2 * (draws[before] * (1 - share) + draws[before + 1] * share)
        actions[:, index, :count] = np.clip(actions[:, index, :count] + offsets, robot.lower, robot.upper)
    return actions


class _Curve:
    """One arm's trajectory: a cubic through its actions, which rests wherever two of them are the same."""

    compliance, payload = Compliance(), Payload()

    def __init__(self, cell: Cell, arm: str, actions: Array, fps: int) -> None:
        self.frame, self._fps = 0, fps
        start, stroke = cell.row(arm, cell.start), stroke_in_use(cell, arm)
        self._squeezing = actions[:, -1] <= SQUEEZE
        scaled = actions[:, -1] * (stroke / ArmColumns.of(cell).stroke)
        self._widths = scaled if stroke else np.full(len(actions), cell.builds[arm].max_width)
        points = np.vstack((start, actions[:, : len(start)], actions[-1, : len(start)]))
        steps = np.diff(points, axis=0)
        slopes = np.zeros_like(points)
        slopes[1:-1] = np.where(steps[:-1] * steps[1:] > 0, (steps[:-1] + steps[1:]) / 2, 0.0)
        bend = slopes[:-1] + slopes[1:] - 2 * steps
        self._cubics = np.stack((points[:-1], slopes[:-1], steps - slopes[:-1] - bend, bend), axis=1)

    @property
    def squeezing(self) -> bool:
        return bool(self._squeezing.take(self.frame, mode="clip"))

    def sample(self, stamps: NDArray[np.int64]) -> tuple[Array, Array, Array]:
        a, b, c, d = self._cubics[min(self.frame, len(self._cubics) - 1)]
        t, fps = stamps[:, None] * 1e-9 * self._fps - self.frame, self._fps
        return a + t * (b + t * (c + t * d)), fps * (b + t * (2 * c + 3 * t * d)), fps**2 * (2 * c + 6 * t * d)

    def widths(self, stamps: NDArray[np.int64]) -> Array:
        return np.full(len(stamps), self._widths.take(self.frame, mode="clip"))
