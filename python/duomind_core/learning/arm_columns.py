"""How the arms of a cell share a dataset's columns, though their joints and grippers differ."""

from pathlib import PurePath
from typing import Self

from pydantic import BaseModel, ConfigDict, PositiveFloat

from duomind_core.cell.cell import Cell


class ArmColumns(BaseModel):
    """An arm with fewer joints has zeros after its own. In an action, `stroke` opens any gripper fully."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    # The defaults are what a dataset holds that does not say.
    joints: tuple[str, ...] = tuple(f"fr3_joint{number}" for number in range(1, 8))
    stroke: PositiveFloat = 0.08  # the widest of the cell [m], or 1 if no arm has fingers
    padded: bool = False  # whether some arm has fewer joints

    @classmethod
    def of(cls, cell: Cell) -> Self:
        names = {robot.joint_names for robot in cell.robots.values()}
        numbered = tuple(f"joint{number + 1}" for number in range(cell.start.shape[1]))
        return cls(
            joints=next(iter(names)) if len(names) == 1 else numbered,
            stroke=max(stroke_in_use(cell, arm) for arm in cell.arms) or 1.0,
            padded=len(set(map(len, names))) > 1,
        )


def stroke_in_use(cell: Cell, arm: str) -> float:
    """0 for an arm without fingers, and for one with a cup, whose fingers stay where they are."""
    return 0.0 if arm in cell.spec.arms_with_cups else cell.builds[arm].max_width


def robot_type(cell: Cell) -> str:
    """For LeRobot's list of what a dataset holds."""
    robots = (arm.robot for arm in cell.spec.arms.values())
    kinds = (robot if isinstance(robot, str) else PurePath(robot.urdf).name.partition(".")[0] for robot in robots)
    return "+".join(dict.fromkeys(kinds))
