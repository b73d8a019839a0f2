"""The room that the hand takes up around an object."""

from functools import cache

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.robots.fr3_shapes import spheres
from duomind_core.cell.robots.robot_model import placed
from duomind_core.cell.solids import Compound
from duomind_core.poses import relative

FINGER_GAP = 0.004  # between each open finger and the object [m]
_FINGER_EXCESS, _HAND_EXCESS = 0.003, 0.015  # of their spheres over the real shapes [m]


def runs_into_itself(item: Compound, X_object_tcp: Array, width: float) -> str | None:
    """The part of the hand for which the object leaves no room, where it is that wide.

    The guard cannot tell, since a hand may touch all of the object that it takes.
    """
    fingers, hand = gripper_spheres(X_object_tcp, min(width + 2 * FINGER_GAP, fr3.MAX_WIDTH))
    for body, rows, excess in (("an open finger", fingers, _FINGER_EXCESS), ("the hand", hand, _HAND_EXCESS)):
        gaps = (piece.gaps((rows[:, :3] - piece.xyz) @ piece.pose[:3, :3]) - rows[:, 3] for piece in item.pieces)
        if min(gap.min() for gap in gaps) < -excess:
            return body
    return None


def gripper_spheres(X_object_tcp: Array, width: float) -> tuple[Array, Array]:
    """The spheres of the fingers, at that width, and of the hand and wrist, in the object's frame."""
    finger, hand = _spheres_at_tcp()
    left = finger + [0, width / 2, 0, 0]
    return placed(np.concatenate((left, left * [-1, -1, 1, 1])), X_object_tcp), placed(hand, X_object_tcp)


@cache
def _spheres_at_tcp() -> tuple[Array, Array]:
    X_tcp_hand = relative(fr3.X_HAND_TCP, np.eye(4))
    wrist = spheres("link7", X_tcp_hand @ np.linalg.inv(fr3.X_LINK7_HAND))
    return spheres("finger", X_tcp_hand @ fr3.X_HAND_FINGERS), np.concatenate((spheres("hand", X_tcp_hand), wrist))
