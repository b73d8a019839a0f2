"""What a cell file may say. Lengths are in metres, masses in kilograms; docs/cell-file.md is the manual."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from duomind_core.cell import fr3, values
from duomind_core.cell.cameras import MAX_CAMERAS, CameraSpec, check_cameras
from duomind_core.cell.goals import Goal, check_goals, read_thens
from duomind_core.cell.grippers.spec import ToolSpec as ToolSpec
from duomind_core.cell.joint import Joint
from duomind_core.cell.point_clouds import PointCloudSpec
from duomind_core.cell.ros2 import ArmParts, NamedJoints, Ros2Spec
from duomind_core.cell.section import Posed, Section
from duomind_core.cell.solids import Compound, ObjectSpec, Randomize, Solid
from duomind_core.cell.tags import check_distinct
from duomind_core.cell.urdf_spec import RobotSpec
from duomind_core.cell.values import (
    MAX_JOINTS,
    Flag,
    Name,
    NonNegative,
    Number,
    Positive,
    Share,
    Text,
    Xyz,
)
from duomind_core.errors import CellError, InputError

FORMAT_VERSION = 1
MAX_ARMS = 64
MAX_ZONES = 64
MAX_SOLIDS = 1024  # fixtures and objects together
MAX_INSTRUCTIONS = 64
MAX_RAIL_TRAVEL = 30.0

ROTATION_KEYS = ("yaw_deg", "xyzw", "look_at")

_HOST_IN_URL = re.compile(r"\s*(?:\w+://)?(?:[^/@]*@)?(\w[\w.-]*)?", re.ASCII)


class LoadEnvelope(Solid):
    """The most that closed fingers may hold where no object is tracked. Its pose is given from the tool point."""

    xyz: Xyz = (0.0, 0.0, 0.0)
    mass: NonNegative = 0.0


class AgentSpec(Section):
    """What is left out is taken from the run's options. No address is among the keys: a key would be sent to it."""

    model: Text | None = None  # "rules" for none
    system_prompt: Text | None = None
    instructions: tuple[Text, ...] | None = Field(default=None, min_length=1, max_length=MAX_INSTRUCTIONS)
    observe: Literal["symbolic", "camera", "both"] | None = None


class RailSpec(Section):
    """A linear axis under an arm. At 0 the arm stands at its `xyz`, and it slides from there to `travel`."""

    axis: Xyz  # in the arm's own frame
    travel: Positive
    joint: Text = "rail_joint"  # its name
    max_speed: Positive = 0.5
    max_acceleration: Positive = 1.0
    max_jerk: Positive = 500.0
    max_force: Positive = 2000.0  # N
    mass: Positive = 10.0  # of the carriage

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if np.linalg.norm(self.axis) < 1e-6:
            raise CellError("axis", "expected a direction, such as [0, 1, 0]")
        if self.travel > MAX_RAIL_TRAVEL:
            raise CellError("travel", f"is over {MAX_RAIL_TRAVEL:g} m; lengths are in metres")
        return self


class ArmSpec(Posed):
    robot: RobotSpec = "fr3"
    rail: RailSpec | None = Field(default=None, exclude_if=lambda rail: rail is None)
    address: Text | None = None  # of the real robot's control unit; only `--backend franka` uses it
    joints: tuple[Number, ...] | None = Field(default=None, max_length=MAX_JOINTS)  # None is the ready pose
    tool: ToolSpec | None = None
    agent: AgentSpec | None = None

    @field_validator("address")
    @classmethod
    def _host_alone(cls, given: str | None) -> str | None:
        """Desk's URL is not read for its host: Desk is also served on the arm's own port, which has no FCI."""
        if given and (found := _HOST_IN_URL.match(given)) and found[1] != given:
            example = (found[1] or "172.16.0.2")[:253]
            raise ValueError(f"give only the control unit's IPv4 address or host name, as in {example!r}")
        return given

    @field_validator("joints", mode="before")
    @classmethod
    def _array(cls, given: Any) -> Any:
        return given.tolist() if isinstance(given, np.ndarray) else given

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.is_built_in:
            self.check_joints(fr3.JOINTS)
        return self

    @property
    def is_built_in(self) -> bool:
        """Whether it is an FR3 on a fixed base. Any other chain is known only when the cell is built."""
        return self.robot == "fr3" and not self.rail

    def parts(self, model: NamedJoints | None = None) -> ArmParts | None:
        """Without its model, only those of a built-in arm are known."""
        if model is None and not self.is_built_in:
            return None
        fingers = model.finger_names if model else fr3.FINGER_NAMES
        joints = [name for name in model.joint_names if name not in fingers] if model else [j.name for j in fr3.JOINTS]
        return ArmParts(joints, fingers, bool(self.rail), bool(self.tool and self.tool.suction))

    def check_joints(self, chain: Sequence[Joint]) -> None:
        if self.joints is None:
            return
        if len(self.joints) != len(chain):
            raise CellError("joints", f"expected a list of {len(chain)} numbers, got {len(self.joints)}")
        for index, (position, joint) in enumerate(zip(self.joints, chain, strict=True)):
            if not joint.lower <= position <= joint.upper:
                limits = f"{joint.lower:g} to {joint.upper:g} {'m' if joint.prismatic else 'rad'}"
                raise CellError(f"joints.{index}", f"{position:g} is outside the range of {joint.name}, {limits}")


class Margins(Section):
    arms: Positive = 0.02
    fixtures: Positive = 0.003


class Tracking(Section):
    """A bound on tracking error: a point of an arm may be `at_rest` [m] plus `per_speed` [s] times its speed off."""

    at_rest: Positive = 0.002
    per_speed: NonNegative = 0.002


class CellSpec(Section):
    """The checked contents of a cell file. docs/cell-file.md describes each key."""

    version: int
    name: Text = "cell"
    instruction: Text = ""
    arms: dict[Name, ArmSpec] = Field(min_length=1, max_length=MAX_ARMS)
    fixtures: dict[Name, Compound] = Field(default={}, max_length=MAX_SOLIDS)
    floor: Flag = Field(default=True, exclude_if=bool)  # stored results are matched by the dump of their cell
    zones: dict[Name, Solid] = Field(default={}, max_length=MAX_ZONES)
    objects: dict[Name, ObjectSpec] = Field(default={}, max_length=MAX_SOLIDS)
    cameras: dict[Name, CameraSpec] = Field(default={}, max_length=MAX_CAMERAS)
    global_camera: Name | None = None  # None is the first fixed one
    point_clouds: PointCloudSpec = Field(default_factory=PointCloudSpec, exclude_if=lambda it: it == PointCloudSpec())
    work_surfaces: tuple[Name, ...] = Field(default=(), max_length=MAX_SOLIDS)
    load_envelope: LoadEnvelope | None = None
    randomize: Randomize = Field(default_factory=Randomize)
    goal: tuple[Goal, ...] = Field(default=(), max_length=MAX_SOLIDS)
    success: tuple[Goal, ...] = Field(default=(), max_length=MAX_SOLIDS)  # judged in the goal's place
    speed: Share = 1.0
    margins: Margins = Field(default_factory=Margins)
    tracking: Tracking = Field(default_factory=Tracking)
    ros2: Ros2Spec | None = None  # `ros2_settings` fills in the defaults

    @model_validator(mode="before")
    @classmethod
    def _version(cls, data: Any) -> Any:
        """Runs before all else: a newer file's other keys would only give misleading errors."""
        if not isinstance(data, Mapping) or "version" not in data:
            return data
        version = values.unwrap(data["version"])
        if isinstance(version, bool) or version != FORMAT_VERSION:
            cause = f"this release reads format version {FORMAT_VERSION}, got {values.describe(version)}"
            raise CellError("version", cause)
        return {**data, "version": FORMAT_VERSION}

    @field_validator("arms", "fixtures", "zones", "objects", "cameras", mode="wrap")
    @classmethod
    def _no_name_lost(cls, given: Any, validate: Any) -> Any:
        section = validate(given)
        if len(section) != len(given):
            raise ValueError("two keys spell the same name, such as 1 and '1'")
        return section

    @model_validator(mode="after")
    def _names(self) -> Self:
        if (count := len(self.fixtures) + len(self.objects)) > MAX_SOLIDS:
            raise CellError("objects", f"{count:,} fixtures and objects together; the limit is {MAX_SOLIDS:,}")
        sections: dict[str, str] = {}
        for section in ("arms", "fixtures", "zones", "objects"):
            for name in getattr(self, section):
                if sections.setdefault(name, section) != section:
                    raise CellError(f"{section}.{name}", f"the name is already used in `{sections[name]}`")
        return self

    @model_validator(mode="after")
    def _surfaces(self) -> Self:
        for index, name in enumerate(self.work_surfaces):
            if name not in self.fixtures:
                raise CellError(f"work_surfaces.{index}", values.unknown("fixture", name, self.fixtures))
        return self

    @model_validator(mode="after")
    def _cameras_and_tags(self) -> Self:
        check_cameras(self.cameras, self.global_camera, self.arms)
        check_distinct({name: item.tag for name, item in self.objects.items() if item.tag})
        return self

    @property
    def arms_with_cups(self) -> tuple[str, ...]:
        """Those whose tool is a suction cup."""
        return tuple(name for name, arm in self.arms.items() if arm.tool and arm.tool.suction)

    def camera_of(self, arm: str | None) -> str | None:
        """The first camera on the wrist of `arm` or, for None, the global camera."""
        if arm is None and self.global_camera:
            return self.global_camera
        return next((name for name, camera in self.cameras.items() if camera.arm == arm), None)

    @model_validator(mode="after")
    def _ros2_names(self) -> Self:
        if self.ros2:
            self.ros2.check_names({name: arm.parts() for name, arm in self.arms.items()}, self.objects)
        return self

    @field_validator("ros2")
    @classmethod
    def _built_in_names(cls, ros2: Ros2Spec | None, info: ValidationInfo) -> Ros2Spec | None:
        """Stored results are matched by the dump of their cell, which has these."""
        if ros2 is None:
            return None
        parts = {name: arm.parts() for name, arm in info.data.get("arms", {}).items()}
        try:
            arms = {name: arm.named(name, own) if (own := parts.get(name)) else arm for name, arm in ros2.arms.items()}
        except CellError as error:
            raise CellError(error.key.removeprefix("ros2."), error.cause) from None
        return ros2.model_copy(update={"arms": arms})

    def ros2_settings(self, models: Mapping[str, NamedJoints] | None = None) -> Ros2Spec:
        """The `ros2` section with an entry for every arm and object, in the file's order, and every topic named.

        `models` are the arms', as in `Cell.builds`. Raises InputError if an arm that is not built in lacks one.
        """
        arms = {}
        for name, arm in self.arms.items():
            if (parts := arm.parts(models.get(name) if models else None)) is None:
                raise InputError(f"the joints of {name} are known only from its model; pass `Cell.builds`")
            arms[name] = parts
        return (self.ros2 or Ros2Spec()).completed(arms, self.objects)

    @field_validator("goal", "success", mode="before")
    @classmethod
    def _thens(cls, entries: Any) -> Any:
        return read_thens(entries)

    @model_validator(mode="after")
    def _lids_and_joints(self) -> Self:
        containers = [name for name, shape in (self.fixtures | self.objects).items() if shape.wall]
        free = [name for name, item in self.objects.items() if not item.joint]
        for name, item in self.objects.items():
            if item.covers and (item.covers not in containers or item.covers == name):
                raise CellError(f"objects.{name}.covers", values.unknown("container", item.covers, containers))
            if item.joint and item.joint.to and item.joint.to not in free:
                raise CellError(
                    f"objects.{name}.joint.to", values.unknown("object without a joint", item.joint.to, free)
                )
        return self

    @model_validator(mode="after")
    def _goals(self) -> Self:
        check_goals("goal", self.goal, self.objects, self.fixtures, self.arms)
        check_goals("success", self.success, self.objects, self.fixtures, self.arms)
        return self
