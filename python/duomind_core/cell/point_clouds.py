"""The `point_clouds` section of a cell file. docs/point-clouds.md is the manual."""

from typing import Self

from pydantic import Field, model_validator

from duomind_core.cell.section import Section
from duomind_core.cell.values import NonNegative, Positive, Whole
from duomind_core.errors import CellError


class PointCloudSpec(Section):
    """How points and depth images become obstacles."""

    voxel: Positive = Field(default=0.01, ge=0.002, le=0.2)  # the side of one [m]
    padding: Positive = Field(default=0.02, le=0.5)  # how far a point may lie from the surface that it belongs to [m]
    min_points: Whole = Field(default=4, ge=1, le=10_000)  # fewer than this in a cube of six voxels a side are strays
    patience: NonNegative = 3.0  # s for which a job waits, if a cloud leaves it no way

    @model_validator(mode="after")
    def _arms_stay_outside(self) -> Self:
        """A voxel that is kept beside an arm must not reach into it, or the arm could not back away."""
        if self.padding < 2 * self.voxel:
            raise CellError("padding", f"must be at least twice `voxel`, so {2 * self.voxel:g}, got {self.padding:g}")
        return self
