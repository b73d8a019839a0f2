"""What every section of a cell file has in common."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from duomind_core.arrays import Array
from duomind_core.cell import values
from duomind_core.cell.values import Number, Quaternion, Xyz
from duomind_core.errors import CellError


class Section(BaseModel):
    """A check that raises `CellError` gives a key relative to its own model."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        if not isinstance(data, Mapping):
            raise ValueError(f"expected a mapping of {', '.join(cls.model_fields)}; got {values.describe(data)}")
        for key in data:
            if key not in cls.model_fields:
                raise CellError(str(key), values.unknown("key", str(key), cls.model_fields))
        return data


class Posed(Section):
    xyz: Xyz
    yaw_deg: Number | None = None
    xyzw: Quaternion | None = None

    @model_validator(mode="after")
    def _one_rotation(self) -> Self:
        if self.yaw_deg is not None and self.xyzw is not None:
            raise ValueError("give `yaw_deg` or `xyzw`, not both")
        return self

    @property
    def quaternion(self) -> Array:
        """The rotation as a unit xyzw, however the file gave it."""
        if self.xyzw is not None:
            return np.array([part / math.hypot(*self.xyzw) for part in self.xyzw])
        half = math.radians(self.yaw_deg or 0.0) / 2
        return np.array([0.0, 0.0, math.sin(half), math.cos(half)])

    @property
    def pose(self) -> Array:
        """A new 4x4 array: this frame in its parent's."""
        return quaternion_pose(self.xyz, self.quaternion)


def quaternion_pose(xyz: Sequence[float], xyzw: Array) -> Array:
    """From a unit quaternion."""
    x, y, z, w = xyzw.tolist()
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), xyz[0]],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), xyz[1]],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), xyz[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )
