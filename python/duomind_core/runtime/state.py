"""The cell as /tf shows it."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from duomind_core._core import TransformCache
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState, once_per_cell
from duomind_core.poses import relative

MAX_AGE = 0.1  # s
_NEAR = 0.03  # an object whose bounding sphere is further from a gripper than this is not held [m]


class WorkspaceState:
    """Where every object, tool and finger is at one instant, by the transform cache."""

    def __init__(self, cell: Cell, tf: TransformCache, now: int, gripping: Mapping[str, bool] | None = None) -> None:
        """`gripping` is as in a `Measurement`. Raises StaleTransformError if a frame is over 0.1 s older than `now`."""
        self.gripping = gripping or {}
        self.cell = cell
        self.stamp = now
        poses = tf.lookup_many("world", cell.frames, max_age=MAX_AGE, now=now)
        self.object_poses = poses[: len(cell.objects)]  # in the cell's order
        self._arm_poses = poses[len(cell.objects) :].reshape(-1, 3, 4, 4)

    @cached_property
    def objects(self) -> dict[str, Array]:
        return dict(zip(self.cell.objects, self.object_poses, strict=True))

    @cached_property
    def centres(self) -> dict[str, tuple[float, float, float]]:
        return dict(zip(self.cell.objects, map(tuple, self._centres.tolist()), strict=True))

    @cached_property
    def _centres(self) -> Array:
        return (self.object_poses[:, :3] @ _own_centres(self.cell))[..., 0]

    @cached_property
    def tools(self) -> dict[str, Array]:
        return dict(zip(self.cell.arms, self._arm_poses[:, 0], strict=True))

    @cached_property
    def widths(self) -> dict[str, float]:
        """The opening between each arm's fingers."""
        openings = np.linalg.norm(self._arm_poses[:, 1, :3, 3] - self._arm_poses[:, 2, :3, 3], axis=1)
        return dict(zip(self.cell.arms, openings.tolist(), strict=True))

    @cached_property
    def held(self) -> dict[str, str | None]:
        """For each arm, the object that both of its fingers touch, or that its cup is sealed on."""
        return {arm: self._held_by(arm) if self.gripping.get(arm, True) else None for arm in self.cell.arms}

    def scene(self) -> SceneState:
        return SceneState.of_objects(self.cell, self.object_poses)

    def in_cell(self, cell: Cell, added: Mapping[str, Array]) -> "WorkspaceState":
        """The same instant in a `cell` with other objects. `added` has the poses of the new ones."""
        state, poses = WorkspaceState.__new__(WorkspaceState), self.objects | dict(added)
        state.gripping, state.cell, state.stamp, state._arm_poses = self.gripping, cell, self.stamp, self._arm_poses
        state.object_poses = np.array([poses[name] for name in cell.objects]).reshape(-1, 4, 4)
        return state

    def with_poses(self, poses: Mapping[str, Array]) -> Self:
        """A copy in which those objects are elsewhere."""
        other = copy(self)
        for cached in ("objects", "centres", "_centres", "held"):
            vars(other).pop(cached, None)
        other.object_poses = self.object_poses.copy()
        other.object_poses[[self.cell.objects.index(name) for name in poses]] = list(poses.values())
        return other

    def _held_by(self, arm: str) -> str | None:
        gripper, width = self.cell.grippers[arm], self.widths[arm]
        X_world_tcp = self.tools[arm] @ _grip_frames(self.cell)[arm]
        gaps = np.linalg.norm(self._centres - X_world_tcp[:3, 3], axis=1) - _radii(self.cell)
        for index in np.flatnonzero(gaps < _NEAR):
            name = self.cell.objects[index]
            if gripper.holds(self.cell.spec.objects[name], relative(X_world_tcp, self.object_poses[index]), width):
                return name
        return None


@once_per_cell
def _grip_frames(cell: Cell) -> dict[str, Array]:
    """Each gripper's frame in that of its arm's tool point."""
    return {arm: relative(cell.tools[arm], gripper.X_tip_tcp) for arm, gripper in cell.grippers.items()}


@once_per_cell
def _radii(cell: Cell) -> Array:
    """Of a sphere around each object."""
    return np.array([solid.radius for solid in cell.spec.objects.values()])


@once_per_cell
def _own_centres(cell: Cell) -> Array:
    """Of each object, as a homogeneous column. A mesh's origin may lie anywhere."""
    return np.array([(*item.centre, 1.0) for item in cell.spec.objects.values()]).reshape(-1, 4, 1)
