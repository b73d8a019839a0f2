"""Where an arm waits for other arms' steps to end: as far along its own way as leaves them room."""

import numpy as np

from duomind_core._core import Move
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState
from duomind_core.execution.jobs import Job, JobQueue
from duomind_core.runtime.live_cell import TICK

_DISTANCES = (0.1, 0.16, 0.25, 0.4)  # of the tool from its goal [m]
_WORTH_A_STOP = 0.25  # of waiting, and of the way [s]


def standby(scene: SceneState, jobs: JobQueue, job: Job) -> tuple[list[Array], list[Move]]:
    """Points of its rehearsed move, best first, and the moves that they must leave room for. None if it should stay."""
    ahead = [other for other in jobs.before(job) if other.arm != job.arm]
    if max(map(_seconds_left, job.awaits), default=0) < _WORTH_A_STOP:
        return [], []
    if not all(_is_claimed(scene, other) for other in ahead):
        return [], []
    passing = [other.reservation.move if other.reservation else other.rehearsed for other in ahead]
    return _postures(scene.cell, job), [move for move in passing if move]


def _seconds_left(job: Job) -> float:
    if job.reservation:
        return job.reservation.move.seconds - job.reservation.ticket.progress * TICK
    return 0.0 if job.ended else np.inf


def _is_claimed(scene: SceneState, job: Job) -> bool:
    """Whether all that it moves is part of its arm. What is pushed, swivels or rides along is not."""
    if not job.follows_path or job.object not in scene.cell.objects:
        return True
    joint = scene.cell.spec.objects[job.object].joint
    return bool(joint and joint.slide and not scene.contents(job.object))


def _postures(cell: Cell, job: Job) -> list[Array]:
    assert job.rehearsed
    robot = cell.robots[job.arm]
    path = job.rehearsed.points[round(_WORTH_A_STOP / TICK) :]
    if not len(path):
        return []
    tool = robot.fk(path[:, : len(robot.joints)])[:, :3, 3]
    left = np.linalg.norm(tool - tool[-1], axis=1)
    return [path[np.flatnonzero(left > distance)[-1]] for distance in _DISTANCES if left.max() > distance]
