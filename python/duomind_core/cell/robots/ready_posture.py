"""Where an arm starts if its cell file gives no `joints`."""

from math import cos, pi, sin

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.robots.robot import Robot

_SEEDS = 96
# Of the wrist from the shoulder, as shares of the arm's length.
_AHEAD, _ABOVE = 0.35, 0.25


def ready_posture(robot: Robot) -> Array:
    """`robot.ready` if that keeps the tip above the shoulder. A UR, for one, would lie flat on its table.

    Otherwise the hand points down in front of the base, with the elbow up, if the arm can do that.
    """
    frames, tip = robot.joint_poses(robot.ready), robot.fk(robot.ready)[:3, 3]
    if len(frames) < 5 or tip[2] >= frames[:2, 2, 3].max():
        return robot.ready
    origins = frames[:, :3, 3]
    length = np.linalg.norm(np.diff(origins[1:], axis=0), axis=1).sum()
    outward = np.copysign(1.0, (tip - origins[-2]) @ frames[-1, :3, 2])
    X_base_last = np.tile(np.eye(4), (4, 1, 1))
    for X, yaw in zip(X_base_last, np.arange(4) * pi / 2, strict=True):
        x, z = np.array([cos(yaw), sin(yaw), 0.0]), np.array([0.0, 0.0, -outward])
        X[:3] = np.column_stack((x, np.cross(z, x), z, (_AHEAD * length, 0.0, origins[1, 2] + _ABOVE * length)))
    seeds = robot.ready + np.random.default_rng(0).uniform(-pi, pi, (_SEEDS, len(robot.ready)))
    targets = np.tile(X_base_last @ robot.X_last_tool, (_SEEDS // 4, 1, 1))
    solution = robot.ik(targets, seeds.clip(robot.lower, robot.upper))
    if not solution.solved.any():
        return robot.ready
    found = solution.q[solution.solved]
    turning = np.array([not joint.prismatic for joint in robot.joints])
    found = np.where(turning, robot.ready + (found - robot.ready + pi) % (2 * pi) - pi, found)
    # High joints that stay near the base's axis put the elbow up and the wrist out.
    origins = np.array([robot.joint_poses(q)[:, :3, 3] for q in found])
    merit = (origins[..., 2] - np.hypot(origins[..., 0], origins[..., 1])).sum(1) / length
    best = found[(merit - 0.02 * np.linalg.norm(found - robot.ready, axis=1)).argmax()]
    return np.asarray(best.round(3).clip(robot.lower, robot.upper))
