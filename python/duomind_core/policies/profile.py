"""What a policy is shown, and what its numbers mean. A reply does not say, so the user must."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from duomind_core.cell.document import read_document
from duomind_core.cell.loading import validate
from duomind_core.cell.section import Section
from duomind_core.cell.values import Flag, NonNegative, Number, Positive, Share, Text, Xyz, describe, unknown, unwrap
from duomind_core.errors import CellError, InputError
from duomind_core.transport.images import Fit

MAX_STEPS = 512  # in a chunk, as in the controller
MAX_IMAGE_SIDE = 2048
SERVER_WARM_UP = 600.0  # s; openpi compiles its model on the first call, which can take minutes
_BUILTIN = Path(__file__).with_name("profiles")
# Left out of dumps, since an evaluation resumes only with a profile equal to the one that it stored.
_UNSET: Any = Field(default=None, exclude_if=lambda value: value is None)

Quantity = Literal[
    "joints",
    "width",
    "opening",
    "closure",
    "finger",
    "fingers",
    "tool_position",
    "tool_rotation",
    "tool_pose",
    "base_pose",
    "object_poses",
    "tool_in_base",
    "objects_in_base",
]
_Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(unwrap)]
_Side = Annotated[_Count, Field(le=MAX_IMAGE_SIDE)]


class Gripper(Section):
    """The values of an action's last column that mean open and closed."""

    open: Number
    closed: Number
    binary: Flag = True  # whether values in between go to the nearer end, or set the opening

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if self.open == self.closed:
            raise ValueError("`open` and `closed` must differ")
        return self


class Picture(Section):
    camera: Literal["global", "wrist"]
    height: _Side
    width: _Side
    channels_first: Flag = False
    mirrored: Flag = False
    fit: Fit = "pad"  # where a declared camera has another shape
    aspect: Positive | None = _UNSET  # the width over the height of the camera that a default view stands for
    inside: Text | None = None  # the key of a map that holds it

    @property
    def drawn_size(self) -> tuple[int, int]:
        """The width and height of a default view: the largest of its `aspect` that fits."""
        aspect = self.aspect or self.width / self.height
        width, height = min(self.width, self.height * aspect), min(self.height, self.width / aspect)
        return max(1, round(width)), max(1, round(height))


class Profile(Section):
    """docs/policies.md describes each key."""

    action: Literal["joint_positions", "joint_deltas", "tool_deltas"]
    rate_hz: Annotated[Number, Field(ge=1, le=1000)]
    gripper: Gripper
    joints: Annotated[_Count, Field(le=MAX_STEPS)] | None = _UNSET  # an arm with fewer has zeros after its own
    scale: Positive = 1.0
    rotation_scale: Positive = 1.0
    clip: Positive = 1.0
    response: Share = 1.0
    state: dict[Text, Annotated[tuple[Quantity, ...], Field(min_length=1)]] = Field(default={})
    images: dict[Text, Picture] = Field(default={})
    prompt: Text = "prompt"
    stamps: Text | None = None
    base_xyz: Xyz = (0.0, 0.0, 0.0)
    all_arms: Flag = False
    execute: Annotated[_Count, Field(le=MAX_STEPS)] | None = None
    latency: NonNegative | None = None
    deadline: Positive = 10.0
    warm_up: Annotated[NonNegative, Field(le=86_400)] | None = _UNSET
    step_seconds: Positive = 30.0

    @model_validator(mode="after")
    def _pictures(self) -> Self:
        sizes: dict[str, tuple[int, int, float | None]] = {}
        for key, picture in self.images.items():
            if sizes.setdefault(picture.camera, size := (picture.height, picture.width, picture.aspect)) != size:
                raise CellError(f"images.{key}", f"the {picture.camera} camera already has another size")
            if self.all_arms and picture.camera == "wrist" and "{arm}" not in key:
                raise CellError(f"images.{key}", "with `all_arms`, a wrist camera's key must hold {arm}")
        return self

    @property
    def period(self) -> float:
        return 1 / self.rate_hz

    def columns_for(self, joints: int) -> int:
        """How many numbers stand for that many joints."""
        return max(joints, self.joints or 0)


ProfileSource = Profile | str | PathLike[str] | Mapping[str, Any]


def builtin_profiles() -> list[str]:
    return sorted(path.stem for path in _BUILTIN.glob("*.yaml"))


def load_profile(source: ProfileSource, **overrides: Any) -> Profile:
    """From a built-in name, a file, or a mapping. Overrides that are None are left out."""
    try:
        return validate(Profile, _entries(source) | {k: v for k, v in overrides.items() if v is not None})
    except CellError as error:
        raise InputError(f"the policy profile: {error}") from None


def _entries(source: ProfileSource) -> dict[str, Any]:
    if isinstance(source, Profile):
        return source.model_dump()
    if isinstance(source, Mapping):
        entries = dict(source)
    elif not isinstance(source, str | PathLike):
        raise CellError("", f"expected a name, a path or a mapping, got {describe(source)}")
    elif source in builtin_profiles():
        entries = dict(read_document(_BUILTIN / f"{source}.yaml"))
    elif Path(source).is_file():
        entries = dict(read_document(Path(source)))
    else:
        raise CellError("", f"{unknown('profile', str(source), builtin_profiles())}, or the path of a file")
    if (parent := entries.pop("extends", None)) is None:
        return entries
    if parent not in builtin_profiles():
        raise CellError("extends", unknown("profile", str(parent), builtin_profiles()))
    return _entries(parent) | entries
