"""ManiSkill's Panda under `pd_joint_pos`, which RoboPoly and RoboFactory both use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from duomind_core.harnesses.protocol import Waypoint

JOINTS = 7
DRIVE_LAG = 0.1  # s: its damping, 100, over its stiffness, 1000
STROKE = 0.04  # of a finger [m]
_FIRMEST = -0.01  # the finger's target for an action of -1 [m]


def panda_action(waypoint: Waypoint, arm: int) -> NDArray[np.float32]:
    """Seven joint targets, and the gripper from -1 to 1."""
    gripper = np.interp(waypoint.openings[arm] * STROKE, (_FIRMEST, STROKE), (-1, 1))
    return np.append(waypoint.joints[arm], gripper).astype(np.float32)


def first_of_batch(tensor: Any) -> NDArray[Any]:
    """A copy of a torch tensor's first row, from any device. The simulator reuses its buffers."""
    return np.array(tensor[0].cpu().numpy())
