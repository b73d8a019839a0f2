"""Keeps fingertips from being driven into a work surface.

The guard lets them touch it. A policy trained on a compliant arm aims below it. A stiff arm would follow that into
a tracking fault, and a compliant one would strike the surface at full speed.
"""

from itertools import product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import CONTACT, SceneState

_PRESS = 0.0003  # how far below the surface a fingertip may still be sent [m]
_SIDES = np.array(list(product((-1.0, 1.0), repeat=2)))


def above_surfaces(cell: Cell, arm: str, path: Array, width: float, q_now: Array) -> Array:
    """The path, with each pose raised as far as the level work surfaces under the fingers need."""
    gripper, fingers = cell.grippers[arm], cell.builds[arm].gripper
    scene, X_tool_tcp = SceneState.of_file(cell), np.linalg.solve(cell.tools[arm], gripper.X_tip_tcp)
    corners = np.tile([0.0, 0.0, gripper.length, 1.0], (4, 1))
    if fingers and gripper.stroke:
        corners[:, :2] = _SIDES * (fingers.pad_width / 2, (width + fingers.gap) / 2 + fingers.thickness)
        corners[:, 2] -= fingers.retreat(width)
    X_world_tool = cell.tool_pose(arm, np.vstack((q_now, path)))
    points = corners @ (X_world_tool @ X_tool_tcp).transpose(0, 2, 1)
    rise = np.zeros(len(path))
    for name in cell.spec.work_surfaces:
        depths = scene.top(name) - points[..., 2]
        if scene.is_flat(name) and depths[0].max() < CONTACT:  # not for a shelf that the hand is under
            over = scene.distances_to(name, points[1:, :, :2]) < 0
            rise = np.maximum(rise, ((depths[1:] - _PRESS) * over).max(axis=1))
    if not (low := rise > 0).any():
        return path
    targets = X_world_tool[1:][low]
    targets[:, 2, 3] += rise[low]
    raised, solution = path.copy(), cell.robots[arm].ik(np.linalg.inv(cell.bases[arm]) @ targets, path[low])
    raised[low] = np.where(solution.solved[:, None], solution.q, q_now)
    return raised
