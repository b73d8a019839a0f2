"""Which gripper an arm takes objects with."""

from collections.abc import Sequence

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.grippers.protocol import Grasp, Gripper
from duomind_core.cell.grippers.spec import ToolSpec
from duomind_core.cell.solids import ObjectSpec
from duomind_core.errors import InputError


class NoGripper:
    """That of a bare arm."""

    REASON = "the arm has no gripper: give its `robot` a `gripper`, or its `tool` a `suction` cup"
    X_tip_tcp = np.eye(4)
    stroke = length = 0.0

    def grasps(self, item: ObjectSpec) -> Sequence[Grasp]:
        raise InputError(self.REASON)

    def load(self, force: Array, moment: Array) -> float:
        return np.inf

    def holds(self, item: ObjectSpec, X_tcp_object: Array, width: float) -> bool:
        return False


def choose_gripper(own: Gripper | None, tool: ToolSpec | None, fingers: Fingers | None) -> Gripper:
    """The user's own, or else a cup, or else the robot's fingers. Raises InputError if the first cannot be driven."""
    built_in: Gripper = (tool and tool.cup) or fingers or NoGripper()
    if own is None:
        return built_in
    if not isinstance(own, Gripper):
        raise InputError(f"a Gripper has X_tip_tcp, stroke, length, grasps, load and holds, and {own!r} lacks some")
    if not 0 <= own.stroke <= built_in.stroke:
        raise InputError(f"a gripper's stroke of {own.stroke:g} m is outside the cell file's, 0 to {built_in.stroke:g}")
    return own
