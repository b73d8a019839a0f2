"""Postures from which an arm hides no point of interest, or sees it with its own camera."""

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.robots.robot_model import placed

_CLEARANCE = 0.03  # that an arm keeps from a line of sight [m]
_SWINGS = (0.6, -0.6, 1.2, -1.2, 2.0, -2.0)  # of the first joint [rad]
_HEIGHTS = (0.3, 0.45)  # of a wrist camera over what it looks at [m]
_LIMIT_ROOM = 0.1  # rad


def hides(cell: Cell, arm: str, q: Array, point: Array) -> bool:
    """Whether the arm stands between the point and a fixed camera."""
    links = cell.bases[arm] @ cell.robots[arm].joint_poses(q)
    robot_model = cell.builds[arm]
    balls = np.vstack([*map(placed, robot_model.links[1:], links), placed(robot_model.hand, links[-1])])
    offsets = balls[:, :3] - point
    for camera in cell.spec.cameras.values():
        if camera.arm is None:
            line = camera.xyz - point
            along = np.clip(offsets @ line / (line @ line), 0, 1)
            if (np.linalg.norm(offsets - along[:, None] * line, axis=1) < balls[:, 3] + _CLEARANCE).any():
                return True
    return False


def postures_aside(cell: Cell, arm: str, q: Array, point: Array) -> list[Array]:
    """The arm drawn in and turned away, least far first."""
    robot = cell.robots[arm]
    turned = [np.array([q[0] + swing, *robot.ready[1:]]) for swing in _SWINGS]
    inside = [p for p in turned if robot.lower[0] + _LIMIT_ROOM < p[0] < robot.upper[0] - _LIMIT_ROOM]
    return sorted(inside, key=lambda posture: hides(cell, arm, posture, point))


def postures_over(cell: Cell, arm: str, q: Array, point: Array) -> list[Array]:
    """With the arm's camera looking down on the point: near, and then from higher up, which shows more."""
    if (camera := cell.spec.camera_of(arm)) is None:
        return []
    X_camera_tool = np.linalg.solve(cell.spec.cameras[camera].pose, cell.tools[arm])
    yaws = np.arange(8) * np.pi / 4
    X_world_cameras = np.tile(np.diag([1.0, -1.0, -1.0, 1.0]), (len(yaws), 1, 1))
    X_world_cameras[:, :2, :2] = np.array([[np.cos(yaws), np.sin(yaws)], [np.sin(yaws), -np.cos(yaws)]]).T
    postures = []
    for height in _HEIGHTS:
        X_world_cameras[:, :3, 3] = point + np.array([0, 0, height])
        solution = cell.robots[arm].ik(np.linalg.solve(cell.bases[arm], X_world_cameras @ X_camera_tool), q)
        if len(solved := solution.q[solution.solved]):
            postures.append(solved[np.abs(solved - q).max(axis=1).argmin()])
    return postures
