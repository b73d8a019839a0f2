"""Postures in which to take hold of something, so that the arm can then follow a given path with it."""

from collections.abc import Sequence

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.grasps import HALF_TURN
from duomind_core.planning.gripper import hands
from duomind_core.planning.instructions import Matrix, matrix
from duomind_core.planning.reach import obstacles_for
from duomind_core.planning.routines.grips import way_out

_TRIED, _KEPT = 32, 16  # for each way round of the hand, and in all
_JUMP = 0.4  # between two poses of the path [rad]
ROOMS = (0.2, 0.06)  # to a joint's limit, with ease and at a pinch [rad]
_LEAST_SINGULAR_VALUE = 0.04
_OUT_AND_IN = (0.0, 0.6, 1.2, 0.6)  # shares of the way out


def postures_along(
    scene: SceneState, arm: str, X_world_tcp: Array, width: float, moving: Sequence[str], least_room: float
) -> Matrix:
    """Joints for the first of the poses, which lie a few centimetres apart. Empty if no posture gets through all.

    `moving` are the object that the hand takes, and those that go along.
    """
    cell, robot, obstacles = scene.cell, scene.cell.robots[arm], obstacles_for(scene, arm, moving)
    hand = hands(cell)[arm]
    # The hand must also get there, which is tried by backing out and coming in again.
    detour = np.tile(X_world_tcp[0], (len(_OUT_AND_IN), 1, 1))
    detour[:, :3, 3] += np.outer(_OUT_AND_IN, way_out(scene, hand, moving[0], X_world_tcp[0]))
    X_world_tcp = np.concatenate((detour, X_world_tcp))
    paths = np.linalg.inv(cell.bases[arm]) @ np.array([X_world_tcp, X_world_tcp @ HALF_TURN]) @ hand.X_tcp_tool
    paths = np.repeat(paths, _TRIED, axis=0)
    seeds = np.random.default_rng(0).normal(robot.ready, 0.8, (len(paths), len(robot.ready)))
    first = q = robot.ik(paths[:, 0], seeds.clip(robot.lower, robot.upper)).q
    room = np.full(len(paths), np.inf)
    for step in range(paths.shape[1]):
        solution = robot.ik(paths[:, step], q)
        smooth = solution.solved & (np.abs(solution.q - q).max(1) < _JUMP)
        q = solution.q
        smooth &= np.linalg.svd(robot.jacobian(q), compute_uv=False)[:, -1] > _LEAST_SINGULAR_VALUE
        room = np.minimum(room, np.minimum(q - robot.lower, robot.upper - q).min(1))
        smooth &= cell._free_postures(arm, q, width=hand.opening(width), obstacles=obstacles)
        if not (going := smooth & (room > least_room)).any():
            return ()
        paths, first, q, room = paths[going], first[going], q[going], room[going]
    return matrix(first[np.argsort(-room)[:_KEPT]])
