"""A serial arm: its description here, its kinematics in the core."""

from collections.abc import Mapping, Sequence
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
from duomind_core.cell.robots.description import Description
from duomind_core.cell.robots.urdf_description import UrdfTree
from duomind_core.errors import InputError


def _frozen(values: ArrayLike) -> Array:
    array = np.array(values, dtype=np.float64)
    array.flags.writeable = False
    return array


def chain_of(description: Description, *, max_acceleration: float, max_jerk: float) -> tuple[list[Joint], Array]:
    """The joints, with an infinite speed limit where none is stated, and the tip's pose in the last one's frame."""
    joints, X_joint_link = [], np.eye(4)
    for link in description.lineage(description.tip)[1:]:
        X_joint_link = X_joint_link @ link.X_parent_link
        if joint := link.joint:
            limits = joint.lower, joint.upper, joint.max_speed, max_acceleration, max_jerk
            X_parent_joint = X_joint_link @ joint.X_link_joint
            joints.append(Joint(joint.name, X_parent_joint, *limits, joint.prismatic, mimic=joint.mimic))
            X_joint_link = joint.X_link_joint.T
    return joints, X_joint_link


def middles(joints: Sequence[Joint]) -> list[float]:
    """Of the free joints' ranges, and 0 for a continuous joint."""
    return [(joint.lower + joint.upper) / 2 if isfinite(joint.lower) else 0.0 for joint in joints if not joint.mimic]


class Robot(_core.Robot):
    """Forward and inverse kinematics inside an arm's limits. It never changes, so threads may share it.

    Args:
        joints: The chain, from the base outward. It is kept as `chain`, and those that mimic no other as `joints`.
        X_last_tool: The tool point in the last joint's frame.
        ready: The joint positions [rad, or m for a sliding joint] toward which spare freedom drifts.
    """

    def __init__(self, joints: Sequence[Joint], X_last_tool: ArrayLike, ready: ArrayLike) -> None:
        super().__init__(joints, X_last_tool, ready)
        self.chain = tuple(joints)
        self.joints = joints = tuple(joint for joint in joints if not joint.mimic)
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
        args: Mapping[str, str] | None = None,
        ready: ArrayLike | None = None,
        default_speed: float = 1.0,
        max_acceleration: float = 10.0,
        max_jerk: float = 5000.0,
    ) -> Self:
        """The arm in the URDF file `path`. Raises InputError if that holds no such chain.

        Args:
            base, tip: Its first and last link. By default, the root and the only end.
            args: For xacro, which runs if they are given or the name ends in `.xacro`. It runs the file's Python.
            ready: By default, the middle of each joint's range.
            default_speed: For joints that state no speed limit [rad/s, or m/s].
            max_acceleration, max_jerk: Of every joint [rad/s^2 and rad/s^3, or the same in m].
        """
        try:
            description = UrdfTree(Path(path), args).describe(base, tip, shapes=False)
            joints, X_last_tool = chain_of(description, max_acceleration=max_acceleration, max_jerk=max_jerk)
            joints = [
                joint._replace(max_speed=default_speed) if joint.max_speed == inf and not joint.mimic else joint
                for joint in joints
            ]
            return cls(joints, X_last_tool, middles(joints) if ready is None else ready)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def with_tool(self, X_tool_newtool: ArrayLike) -> Self:
        """The same arm with its tool point moved to the pose `X_tool_newtool` in the present tool frame."""
        X_last_newtool = self.X_last_tool @ _core.checked_pose(X_tool_newtool, "X_tool_newtool")
        return type(self)(self.chain, X_last_newtool, self.ready)

    def __setattr__(self, name: str, value: object) -> None:
        # The core keeps its own copy of the limits, so a new value would be silently ignored.
        if name in vars(self):
            raise AttributeError(f"a Robot's {name} cannot be changed; build another from edited `joints`")
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.chain, self.X_last_tool, self.ready)

    def __repr__(self) -> str:
        return f"<Robot: {', '.join(self.joint_names)}>"
