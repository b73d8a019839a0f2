"""The `cameras` section of a cell file. docs/cameras.md is the manual."""

import re
from collections.abc import Collection, Mapping
from operator import not_
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from duomind_core.arrays import Array
from duomind_core.cell import values
from duomind_core.cell.ros2 import Topic
from duomind_core.cell.section import Posed, Section
from duomind_core.cell.values import Flag, Name, NonNegative, Number, Pixels, Positive, Text, Xyz
from duomind_core.errors import CellError
from duomind_core.poses import facing, xyz_xyzw

MAX_CAMERAS = 128
LENS_KEYS = ("fovy_deg", "intrinsics")
SOURCE_KEYS = ("realsense", "opencv", "image_topic", "compressed_topic")

# OpenCV would also open a URL, a pipeline or any file, none of which a cell file may name.
_DEVICE = re.compile(r"/dev/(?!shm/)[\w:+-][\w:.+-]*(/[\w:+-][\w:.+-]*)*", re.ASCII)


def _device(value: Any) -> int | str:
    number = values.unwrap(value)
    if isinstance(number, int) and not isinstance(number, bool) and 0 <= number < 100:
        return number
    if isinstance(value, str) and _DEVICE.fullmatch(value):
        return str(value)
    raise ValueError(f"expected an index from 0 to 99 or a path such as /dev/video0, got {values.describe(value)}")


def distortion_problem(count: int, *, fisheye: bool) -> str | None:
    """Why no model of OpenCV's has that many coefficients."""
    if count in ((0, 4) if fisheye else (0, 4, 5, 8, 12, 14)):
        return None
    expected = "4 coefficients for a fisheye" if fisheye else "4, 5, 8, 12 or 14 coefficients in OpenCV's order"
    return f"expected {expected}, got {count}"


class IntrinsicsSpec(Section):
    """In pixels, at the camera's `size`, as OpenCV gives them."""

    fx: Positive
    fy: Positive
    cx: Number
    cy: Number
    distortion: tuple[Number, ...] = ()  # k1, k2, p1, p2, k3 and so on; for a fisheye, k1 to k4
    fisheye: Flag = Field(default=False, exclude_if=not_)  # stored results are matched by the dump of their cell

    @model_validator(mode="after")
    def _known_model(self) -> Self:
        if problem := distortion_problem(len(self.distortion), fisheye=self.fisheye):
            raise CellError("distortion", problem)
        return self


class SourceSpec(Section):
    """Where real frames come from. A back end that draws its own ignores it."""

    realsense: Text | None = None  # the serial number
    opencv: Annotated[int | str, BeforeValidator(_device)] | None = None
    image_topic: Topic | None = None
    compressed_topic: Topic | None = None
    depth_topic: Topic | None = Field(default=None, exclude_if=not_)  # through the same lens as any colour images
    info_topic: Topic | None = None
    latency: NonNegative = 0.0  # s by which an exposure precedes its source's stamp, or else its arrival

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = [key for key in SOURCE_KEYS if getattr(self, key) is not None]
        if len(given) > 1 or not (given or self.depth_topic):
            raise ValueError(f"needs exactly one of {', '.join(SOURCE_KEYS)}; got {' and '.join(given) or 'none'}")
        if self.info_topic and not (self.topic or self.depth_topic):
            raise CellError("info_topic", "goes with `image_topic` or `compressed_topic`, or with `depth_topic`")
        if self.info_topic and self.info_topic in (self.topic, self.depth_topic):
            raise CellError("info_topic", f"{self.info_topic} already carries the images")
        if self.depth_topic and self.depth_topic == self.topic:
            raise CellError("depth_topic", f"{self.topic} already carries the colour images")
        return self

    @property
    def has_colour(self) -> bool:
        return any(getattr(self, key) is not None for key in SOURCE_KEYS)

    @property
    def topic(self) -> str | None:
        return self.image_topic or self.compressed_topic


class CameraSpec(Posed):
    """Its frame has x to the right of the image, y down and z ahead, and is given in the world or in `fr3_hand_tcp`."""

    arm: Name | None = None
    look_at: Xyz | None = None
    up: Xyz | None = None  # with `look_at`; None is the world's z, or the hand's x
    size: Pixels = (640, 480)  # width, height
    fovy_deg: Positive | None = None
    intrinsics: IntrinsicsSpec | None = None
    fps: Positive = Field(default=30.0, le=1000)
    max_age: Positive = 0.5  # s; an older frame is stale
    source: SourceSpec | None = None
    obstacles: Flag | None = Field(default=None, exclude_if=lambda given: given is None)  # see `sees_obstacles`

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.look_at is not None and (self.xyzw is not None or self.yaw_deg is not None):
            raise ValueError("give one of `look_at`, `xyzw` and `yaw_deg`")
        if self.look_at is not None and np.linalg.norm(np.subtract(self.look_at, self.xyz)) < 1e-6:
            raise CellError("look_at", "is where the camera itself is")
        if self.fovy_deg is not None and self.intrinsics is not None:
            raise ValueError("give `fovy_deg` or `intrinsics`, not both")
        if self.fovy_deg is not None and not 1 <= self.fovy_deg <= 170:
            raise CellError("fovy_deg", f"must be from 1 to 170 degrees, got {self.fovy_deg:g}")
        if self.max_age * self.fps <= 1:
            raise CellError("max_age", f"{self.max_age:g} s is no longer than one frame takes at {self.fps:g} fps")
        return self

    @property
    def sees_obstacles(self) -> bool:
        """Whether its depth images feed the guard. Unless the file says, those of a `depth_topic` do."""
        return bool(self.source and self.source.depth_topic) if self.obstacles is None else self.obstacles

    @property
    def quaternion(self) -> Array:
        if self.look_at is None:
            return super().quaternion
        up = self.up or ((1.0, 0.0, 0.0) if self.arm else (0.0, 0.0, 1.0))
        return xyz_xyzw(facing(np.array(self.xyz), np.array(self.look_at), np.array(up)))[3:]


def check_cameras(cameras: Mapping[str, CameraSpec], global_camera: str | None, arms: Collection[str]) -> None:
    devices: dict[tuple[str, object], str] = {}
    for name, camera in cameras.items():
        if camera.arm is not None and camera.arm not in arms:
            raise CellError(f"cameras.{name}.arm", values.unknown("arm", camera.arm, arms))
        for key in (*SOURCE_KEYS, "depth_topic"):
            device = getattr(camera.source, key, None)
            if device is not None and (owner := devices.setdefault((key, device), name)) != name:
                raise CellError(f"cameras.{name}.source.{key}", f"{device} is already the source of {owner}")
    fixed = [name for name, camera in cameras.items() if camera.arm is None]
    if global_camera is not None and global_camera not in fixed:
        raise CellError("global_camera", values.unknown("fixed camera", global_camera, fixed))
