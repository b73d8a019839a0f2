"""An arm that a cell file describes by a URDF, and by what a URDF does not say."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from duomind_core.cell.grippers.spec import GripperSpec as GripperSpec
from duomind_core.cell.package_files import Package, path_in
from duomind_core.cell.section import Section
from duomind_core.cell.values import MAX_JOINTS, Positive, Text, describe, listed, unwrap
from duomind_core.errors import CellError

# One number for all joints, or one for each.
PerJoint = Annotated[
    tuple[Positive, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1, max_length=MAX_JOINTS),
]
_Pair = Annotated[tuple[Text, Text], listed(2, "names")]


def _as_pairs(args: Any) -> Any:
    """As xacro's command line spells them. Pairs, unlike a mapping, leave the spec hashable."""
    if not isinstance(args, Mapping):
        raise ValueError(f"expected a mapping from xacro's arguments to their values, got {describe(args)}")
    for name, value in args.items():
        if not isinstance(unwrap(value), str | int | float):
            raise CellError(str(name), f"expected text, a number, true or false, got {describe(value)}")
    spelt = {name: str(unwrap(v)).lower() if isinstance(unwrap(v), bool) else str(v) for name, v in args.items()}
    return sorted(spelt.items())


_Args = Annotated[
    tuple[tuple[Text, Text], ...],
    BeforeValidator(_as_pairs, json_schema_input_type=dict[str, str | float | bool]),
    PlainSerializer(dict, return_type=dict[str, str]),
]


class UrdfSpec(Section):
    urdf: Text
    package: Package | None = None  # an installed Python package, in whose folder `urdf` lies
    args: _Args | None = Field(default=None, exclude_if=lambda args: args is None)  # for xacro
    srdf: Text | None = Field(default=None, exclude_if=lambda srdf: srdf is None)  # found as `urdf` is
    base: Text | None = None  # None is the URDF's root
    tip: Text | None = None  # None is its only end
    gripper: GripperSpec | None = None
    max_acceleration: PerJoint
    max_jerk: PerJoint = (5000.0,)
    max_speed: PerJoint | None = None  # None is the URDF's, as for the torque
    max_torque: PerJoint | None = None
    may_touch: tuple[_Pair, ...] = Field(default=(), max_length=1024)  # links of its own that are not kept apart

    @model_validator(mode="after")
    def _tip_for_the_gripper(self) -> Self:
        if self.gripper and self.gripper.urdf and self.tip is None:
            raise CellError("tip", "needed, as the link on which the gripper's `urdf` is mounted")
        return self

    @property
    def xacro_args(self) -> dict[str, str] | None:
        return None if self.args is None else dict(self.args)

    def path(self, file: str | None = None) -> Path:
        """Of the URDF, or of another `file` that the spec names."""
        return path_in(self.package, file or self.urdf)


def _robot(value: Any) -> Any:
    """Picks the alternative, so that an error speaks of that one alone."""
    if isinstance(value, Mapping | UrdfSpec):
        return UrdfSpec.model_validate(value)
    if value != "fr3":
        raise ValueError(f"unknown robot, {describe(value)}; choices: fr3, or a mapping with the key `urdf`")
    return "fr3"


RobotSpec = Annotated[Literal["fr3"] | UrdfSpec, BeforeValidator(_robot)]
