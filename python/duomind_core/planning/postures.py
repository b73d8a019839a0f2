"""Postures in which to take hold of something, so that the arm can then follow a given path with it."""

from collections.abc import Sequence

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.grasps import HALF_TURN
from duomind_core.planning.grips import Grip, ways_out
from duomind_core.planning.hand_room import HandRoom
from duomind_core.planning.resting import shifted

_TRIED = 32  # for each way round of the hand
_JUMP = 0.4  # between two poses of the path [rad]
ROOMS = (0.2, 0.06)  # to a joint's limit, with ease and at a pinch [rad]
_LEAST_SINGULAR_VALUE = 0.04
_OUT_AND_IN = (0.0, 0.6, 1.2, 0.6)  # shares of the way out
_KEPT = 16


def postures_along(
    scene: SceneState, arm: str, grip: Grip, X_world_tcp: Array, moving: Sequence[str], least_room: float
) -> Array:
    """Rows of joints for the first of the poses, which lie a few centimetres apart, from which to get through all.

    `moving` are the object that the hand takes, and those that go along.
    """
    cell, robot, hand_room = scene.cell, scene.cell.robots[arm], HandRoom(scene, arm, ignoring=moving)
    if not hand_room.may_reach(X_world_tcp).all():
        return np.empty((0, len(robot.ready)))
    # The hand must also get there, which is tried by backing out and coming in again.
    back = ways_out(cell, grip.hand, moving[0], scene.pose(moving[0]), X_world_tcp[0])[0]
    X_world_tcp = np.array([*(shifted(X_world_tcp[0], share * back) for share in _OUT_AND_IN), *X_world_tcp])
    paths = np.linalg.inv(cell.bases[arm]) @ np.array([X_world_tcp, X_world_tcp @ HALF_TURN]) @ grip.hand.X_tcp_tool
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
        smooth &= hand_room.free_postures(q, grip.opened)
        if not (going := smooth & (room > least_room)).any():
            return q[:0]
        paths, first, q, room = paths[going], first[going], q[going], room[going]
    return first[np.argsort(-room)[:_KEPT]]
