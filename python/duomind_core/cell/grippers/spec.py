"""What a cell file says of an arm's gripper, and of what is mounted on its hand."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from duomind_core.cell.section import Posed, Section
from duomind_core.cell.solids import Solid
from duomind_core.cell.values import NonNegative, Positive, Text, Xyz, listed
from duomind_core.errors import CellError

MAX_TOOL_SHAPES = 16
_ATMOSPHERE = 101_325.0  # Pa
_MAX_CUP_RADIUS = 0.2  # m

_Pair = Annotated[tuple[Text, Text], listed(2, "names")]


def _is_none(value: object) -> bool:
    return value is None


class GripperSpec(Section):
    """Two fingers in a URDF: either both slide, or one joint drives a linkage whose other joints mimic it."""

    fingers: _Pair | None = Field(default=None, exclude_if=_is_none)  # the joints that slide
    joint: Text | None = Field(default=None, exclude_if=_is_none)  # the one that drives the linkage
    speed: Positive | None = None  # of each finger [m/s]; None follows from the URDF's limit
    force: Positive | None = Field(default=None, exclude_if=_is_none)  # with which each finger presses [N]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.fingers is None) == (self.joint is None):
            raise ValueError("needs either `fingers`, two joints that slide, or `joint`, the one that drives a linkage")
        return self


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
