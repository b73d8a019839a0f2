"""The cell as /tf shows it."""

from functools import cached_property
from itertools import product

import numpy as np

from duomind_core._core import TransformCache
from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import SceneState, once_per_cell
from duomind_core.cell.solids import Compound

MAX_AGE = 0.1  # s
_FINGER_LENGTH = fr3.X_HAND_TCP[2, 3] - fr3.X_HAND_FINGERS[2, 3]
_PAD_GAP, _PAD_DEPTH = 0.0015, 0.004
# Points all over a pad, since a corner or a round object touches it at one place only. They keep off its
# rim, so that fingers which only press on an object do not seem to hold it.
_PAD_GRID = np.linspace(-1, 1, 7) * (fr3.PAD_REACH - 0.002)
_PAD = np.array([(x, 0, z + _FINGER_LENGTH, 1) for x, z in product(_PAD_GRID, repeat=2)]).T
_PAD_MIDDLE = _PAD.mean(1)


class WorkspaceState:
    """Where every object, tool and finger is at one instant. It is built from the transform cache alone."""

    def __init__(self, cell: Cell, tf: TransformCache, now: int) -> None:
        """Raises StaleTransformError if anything was last seen over 0.1 s before `now`."""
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
        return dict(zip(self.cell.objects, map(tuple, self.object_poses[:, :3, 3].tolist()), strict=True))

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
        """For each arm, the object that both of its fingers touch."""
        return {
            arm: self._pinched(frames[1:]) if self.cell.builds[arm].max_width else None
            for arm, frames in zip(self.cell.arms, self._arm_poses, strict=True)
        }

    def scene(self) -> SceneState:
        return SceneState.of_objects(self.cell, self.object_poses)

    def _pinched(self, X_world_fingers: Array) -> str | None:
        middle = (X_world_fingers[0] @ _PAD_MIDDLE)[:3]
        near = np.linalg.norm(self.object_poses[:, :3, 3] - middle, axis=1) < _radii(self.cell) + 2 * fr3.PAD_REACH
        for index in np.flatnonzero(near):
            name = self.cell.objects[index]
            gaps = pad_gaps(self.cell.solids[name], self.object_poses[index], X_world_fingers)
            if (gaps < _PAD_GAP).all() and not sunk_in(gaps):
                return name
        return None


def pad_gaps(shape: Compound, X_world_shape: Array, X_world_fingers: Array) -> Array:
    """About how far each finger's pad is from the shape [m]; negative inside it."""
    pads = (np.linalg.solve(X_world_shape, X_world_fingers) @ _PAD)[:, :3].transpose(0, 2, 1)
    if shape.is_plain:
        return np.asarray(shape.gaps(pads).min(-1))
    return np.asarray(
        np.min([piece.gaps((pads - piece.xyz) @ piece.pose[:3, :3]).min(-1) for piece in shape.pieces], 0)
    )


def sunk_in(gaps: Array) -> bool:
    """Whether both pads are so deep in an object that it cannot be there."""
    return bool(gaps.max() < -_PAD_DEPTH)


@once_per_cell
def _radii(cell: Cell) -> Array:
    """Of a sphere around each object."""
    return np.array([solid.radius for solid in cell.spec.objects.values()])
