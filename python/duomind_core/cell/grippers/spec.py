"""What a cell file says of an arm's gripper, and of what is mounted on its hand."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from duomind_core.arrays import Array
from duomind_core.cell.grippers.suction import SuctionCup
from duomind_core.cell.package_files import Package, path_in
from duomind_core.cell.section import Posed, Section
from duomind_core.cell.solids import Cylinder, Solid
from duomind_core.cell.values import NonNegative, Positive, Text, Xyz, listed
from duomind_core.errors import CellError

MAX_TOOL_SHAPES = 16
_ATMOSPHERE = 101_325.0  # Pa
_MAX_CUP_RADIUS = 0.2  # m
_MAX_TOOL = 3.0  # m; a longer one is taken to be in millimetres
_CUP_HEIGHT, _STEM_RADIUS = 0.015, 0.01  # m

_Pair = Annotated[tuple[Text, Text], listed(2, "names")]


def _is_none(value: object) -> bool:
    return value is None


class GripperSpec(Section):
    """Two fingers in a URDF: either both slide, or one joint drives a linkage whose other joints mimic it."""

    fingers: _Pair | None = Field(default=None, exclude_if=_is_none)  # the joints that slide
    joint: Text | None = Field(default=None, exclude_if=_is_none)  # the one that drives the linkage
    speed: Positive | None = None  # of each finger [m/s]; None follows from the URDF's limit
    force: Positive | None = Field(default=None, exclude_if=_is_none)  # with which each finger presses [N]
    urdf: Text | None = Field(default=None, exclude_if=_is_none)  # None if the gripper is in the arm's
    package: Package | None = Field(default=None, exclude_if=_is_none)  # an installed one, in whose folder `urdf` lies
    mount: Posed | None = Field(default=None, exclude_if=_is_none)  # of that file's root, from the arm's tip

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.fingers is None) == (self.joint is None):
            raise ValueError("needs either `fingers`, two joints that slide, or `joint`, the one that drives a linkage")
        if self.urdf is None and (self.package or self.mount):
            raise CellError("urdf", "needed with `package` or `mount`, which are for a gripper in a file of its own")
        if self.mount and np.linalg.norm(self.mount.xyz) > _MAX_TOOL:
            raise CellError(
                "mount.xyz", f"at most {_MAX_TOOL:g} m from the tip; lengths are in metres, not millimetres"
            )
        return self

    def path(self) -> Path | None:
        """Of its own URDF, if it has one. Raises CellError, with a key of the arm's `robot`."""
        return None if self.urdf is None else path_in(self.package, self.urdf, "gripper.package")


class SuctionSpec(Section):
    """A suction cup whose lip lies round the tool point, and faces along its z axis."""

    radius: Positive  # of the lip [m]
    vacuum: Positive = 60_000.0  # how far the pressure in a sealed cup is below the air's [Pa]
    friction: Positive = 0.5  # between the lip and an object

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.radius > _MAX_CUP_RADIUS:
            raise CellError("radius", f"at most {_MAX_CUP_RADIUS:g}, got {self.radius:g}; lengths are in metres")
        if not 1000 <= self.vacuum <= _ATMOSPHERE:
            raise CellError("vacuum", f"expected 1,000 to {_ATMOSPHERE:,.0f} pascals, got {self.vacuum:g}")
        return self


class ToolSpec(Posed):
    """What is mounted on the hand. Its pose is the tool point; that and the shapes are given from the arm's own."""

    xyz: Xyz = (0.0, 0.0, 0.0)
    mass: NonNegative = 0.0
    shapes: tuple[Solid, ...] = Field(default=(), max_length=MAX_TOOL_SHAPES)
    suction: SuctionSpec | None = Field(default=None, exclude_if=_is_none)

    @model_validator(mode="after")
    def _in_metres(self) -> Self:
        lengths = {"xyz": np.linalg.norm(self.xyz)}
        for index, shape in enumerate(self.shapes):
            if not shape.mesh:  # Its origin may lie anywhere.
                lengths[f"shapes.{index}"] = np.linalg.norm(shape.xyz) + max(shape.half_extents)
        for key, length in lengths.items():
            if length > _MAX_TOOL:
                limit = f"a tool's limit is {_MAX_TOOL:g} m; lengths are in metres, not millimetres"
                raise CellError(key, f"reaches {length:.3g} m from the hand, and {limit}")
        return self

    @cached_property
    def bodies(self) -> tuple[Solid, ...]:
        """Its `shapes`, and last its cup. A cup that has no `shapes` gets a stem to the arm's own tool point."""
        if self.suction is None:
            return self.shapes
        lip, radius = np.array(self.xyz), self.suction.radius
        back = lip - _CUP_HEIGHT * self.pose[:3, 2]
        cup = _rod(back, lip, radius)
        if self.shapes or np.linalg.norm(lip) <= _CUP_HEIGHT:
            return (*self.shapes, cup)
        return _rod(np.zeros(3), back, min(radius, _STEM_RADIUS)), cup

    @cached_property
    def cup(self) -> SuctionCup | None:
        return SuctionCup(X_tip_tcp=self.pose, **self.suction.model_dump()) if self.suction else None


def _rod(start: Array, end: Array, radius: float) -> Solid:
    height = float(np.linalg.norm(end - start))
    x, y, z = (end - start) / height * (1 if end[2] >= start[2] else -1)
    xyzw = tuple((np.array([-y, x, 0.0, 1 + z]) / np.sqrt(2 + 2 * z)).tolist())
    cylinder = Cylinder(radius=radius, height=height)
    return Solid(cylinder=cylinder, xyz=tuple(((start + end) / 2).tolist()), xyzw=xyzw)
