"""A picture, when it was taken, and through what lens."""

from dataclasses import dataclass, replace
from math import isfinite, radians, tan
from typing import Self

import numpy as np

from duomind_core.arrays import Array, Image
from duomind_core.cell.cameras import CameraSpec, distortion_problem
from duomind_core.errors import InputError

DEFAULT_FOVY_DEG = 45.0


@dataclass(frozen=True, slots=True)
class Intrinsics:
    """OpenCV's pinhole or fisheye model, in pixels: the centre of the top left pixel is (0, 0)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # k1, k2, p1, p2, k3 and so on; for a fisheye, k1 to k4
    guessed: bool = False  # neither the file nor the source gave them, so they are unfit for measuring
    fisheye: bool = False

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not all(map(isfinite, numbers)) or min(self.width, self.height, self.fx, self.fy) <= 0:
            raise InputError(f"intrinsics must be finite, with a positive size and focal lengths, got {self}")
        if problem := distortion_problem(len(self.distortion), fisheye=self.fisheye):
            raise InputError(f"distortion: {problem}")

    @classmethod
    def from_fov(cls, width: int, height: int, fovy_deg: float) -> Self:
        focal = height / 2 / tan(radians(fovy_deg) / 2)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def declared(cls, camera: CameraSpec) -> Self:
        """What the cell file says, which is also what a simulator draws."""
        if lens := camera.intrinsics:
            return cls(*camera.size, lens.fx, lens.fy, lens.cx, lens.cy, lens.distortion, fisheye=lens.fisheye)
        return cls.from_fov(*camera.size, camera.fovy_deg or DEFAULT_FOVY_DEG)

    @property
    def is_pinhole(self) -> bool:
        """Whether it keeps straight lines straight."""
        return not (self.fisheye or any(self.distortion))

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    @property
    def coefficients(self) -> Array:
        """The distortion, as OpenCV's functions take it."""
        return np.array(self.distortion or (0.0,) * (4 if self.fisheye else 5))

    def resized(self, width: int, height: int) -> Self:
        """For the whole image, stretched to that size."""
        across, down = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return replace(self, width=width, height=height, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One camera's image, with the stamp [ns] and the lens that it was taken with."""

    camera: str
    stamp: int  # of the exposure, on the back end's clock
    image: Image  # RGB, but for `Rig.depth`; and read-only, since all readers share it
    intrinsics: Intrinsics
