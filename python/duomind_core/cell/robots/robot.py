"""A serial arm: its description here, its kinematics in the core."""

from collections.abc import Sequence
from math import inf, isfinite
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.joint import Joint
from duomind_core.errors import InputError


def _frozen(values: ArrayLike) -> Array:
    array = np.array(values, dtype=np.float64)
    array.flags.writeable = False
    return array


def middles(joints: Sequence[Joint]) -> list[float]:
    """Of the joints' ranges, and 0 for a continuous joint."""
    return [(joint.lower + joint.upper) / 2 if isfinite(joint.lower) else 0.0 for joint in joints]


class Robot(_core.Robot):
    """Forward and inverse kinematics inside an arm's limits. It never changes, so threads may share it.

    Args:
        joints: The chain, from the base outward.
        X_last_tool: The tool point in the last joint's frame.
        ready: The joint positions [rad, or m for a sliding joint] toward which spare freedom drifts.
    """

    def __init__(self, joints: Sequence[Joint], X_last_tool: ArrayLike, ready: ArrayLike) -> None:
        super().__init__(joints, X_last_tool, ready)
        self.joints = tuple(joints)
        self.joint_names = tuple(joint.name for joint in joints)
        self.lower = _frozen([joint.lower for joint in joints])
        self.upper = _frozen([joint.upper for joint in joints])
        self.max_speed = _frozen([joint.max_speed for joint in joints])
        self.max_acceleration = _frozen([joint.max_acceleration for joint in joints])
        self.max_jerk = _frozen([joint.max_jerk for joint in joints])
        self.continuous = tuple(joint.lower == -inf and joint.upper == inf for joint in joints)
        self.X_last_tool = _frozen(X_last_tool)
        self.ready = _frozen(ready)

    @classmethod
    def fr3(cls) -> Self:
        """The Franka FR3, with its tool point between the fingertips of the Franka Hand (`fr3_hand_tcp`)."""
        return cls(fr3.JOINTS, fr3.X_LINK7_HAND @ fr3.X_HAND_TCP, fr3.READY)

    @classmethod
    def from_urdf(
        cls,
        path: str | PathLike[str],
        *,
        base: str | None = None,
        tip: str | None = None,
        ready: ArrayLike | None = None,
        default_speed: float = 1.0,
        max_acceleration: float = 10.0,
        max_jerk: float = 5000.0,
    ) -> Self:
        """The arm in the URDF file `path`. Raises InputError if that holds no such chain.

        Args:
            base, tip: Its first and last link. By default, the root and the only end.
            ready: By default, the middle of each joint's range.
            default_speed: For joints that state no speed limit [rad/s, or m/s].
            max_acceleration, max_jerk: Of every joint [rad/s^2 and rad/s^3, or the same in m].
        """
        from duomind_core.cell.robots.urdf import Urdf  # Pinocchio is slow to import.

        try:
            joints, X_last_tool = Urdf(Path(path), base=base, tip=tip).joints(
                default_speed=default_speed, max_acceleration=max_acceleration, max_jerk=max_jerk
            )
            return cls(joints, X_last_tool, middles(joints) if ready is None else ready)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def with_tool(self, X_tool_newtool: ArrayLike) -> Self:
        """The same arm with its tool point moved to the pose `X_tool_newtool` in the present tool frame."""
        X_last_newtool = self.X_last_tool @ _core.checked_pose(X_tool_newtool, "X_tool_newtool")
        return type(self)(self.joints, X_last_newtool, self.ready)

    def __setattr__(self, name: str, value: object) -> None:
        # The core keeps its own copy of the limits, so a new value would be silently ignored.
        if name in vars(self):
            raise AttributeError(f"a Robot's {name} cannot be changed; build another from edited `joints`")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.joints, self.X_last_tool, self.ready)

    def __repr__(self) -> str:
        return f"<Robot: {', '.join(self.joint_names)}>"
