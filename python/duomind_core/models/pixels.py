"""What a model means by a point in an image. Models differ, and their numbers do not tell, so it is declared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import floor, sqrt
from typing import Literal

from duomind_core.errors import InputError

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, slots=True, kw_only=True)
class PixelConvention:
    """How a model writes a point of an image. Sizes are (width, height) in pixels."""

    order: Literal["xy", "yx"]  # x runs to the right from the image's left edge, and y down from its top
    scale: Literal[1, 100, 1000, "pixels"]  # the number at the far edges
    resize: Callable[[int, int], Size] | None = None  # from an image's size to the one at which the model sees it
    key: str = "point"  # what the model is used to calling a point in JSON

    def __post_init__(self) -> None:
        if self.order not in ("xy", "yx"):
            raise InputError(f"order must be 'xy' or 'yx', got {self.order!r}")
        if self.scale not in (1, 100, 1000, "pixels"):
            raise InputError(f"scale must be 1, 100, 1000 or 'pixels', got {self.scale!r}")
        if self.resize is not None and not callable(self.resize):
            raise InputError(f"resize must be a function from a width and a height to another, got {self.resize!r}")

    def seen_size(self, size: Size) -> Size:
        """The size at which the model sees an image of `size`."""
        return self.resize(*size) if self.resize else size

    def describe(self, size: Size) -> str:
        """The convention in words, for a prompt about an image of `size`."""
        width, height = self.seen_size(size)
        unit = f"in pixels of the {width}x{height} image" if self.scale == "pixels" else f"normalized to 0-{self.scale}"
        return f"[{', '.join(self.order)}], {unit}"

    def pixel(self, point: Sequence[float], size: Size) -> tuple[float, float]:
        """The column and row of the model's `point` in an image of `size`. Raises InputError if it lies outside.

        The centre of the top left pixel is (0, 0).
        """
        if len(point) != 2 or any(isinstance(part, bool | str) for part in point):
            raise InputError(f"a point is two numbers, {self.describe(size)}; got {point}")
        x, y = point if self.order == "xy" else point[::-1]
        right, bottom = self.seen_size(size) if self.scale == "pixels" else (self.scale, self.scale)
        if not (0 <= x <= right and 0 <= y <= bottom):
            raise InputError(f"{list(point)} is outside the image, where a point is {self.describe(size)}")
        return x / right * size[0] - 0.5, y / bottom * size[1] - 0.5


def in_patches(side: int, most: int) -> Callable[[int, int], Size]:
    """A `resize` to whole squares of `side` pixels, and at most `most` of them, in about the same proportions."""

    def resize(width: int, height: int) -> Size:
        across, down = round(width / side), round(height / side)
        if across * down > most:
            across, down = floor(sqrt(most * width / height)), floor(sqrt(most * height / width))
        return side * max(2, across), side * max(2, down)

    return resize


CONVENTIONS = {
    "gemini": PixelConvention(order="yx", scale=1000),
    "qwen3-vl": PixelConvention(order="xy", scale=1000, key="point_2d"),
    "qwen2.5-vl": PixelConvention(order="xy", scale="pixels", resize=in_patches(28, 1280), key="point_2d"),
}


def declared(convention: PixelConvention | str) -> PixelConvention:
    """The `convention` itself, or the one of that name in `CONVENTIONS`. Raises InputError for another name."""
    if isinstance(convention, PixelConvention):
        return convention
    if convention not in CONVENTIONS:
        raise InputError(
            f"unknown convention {convention!r}; give a PixelConvention or one of {', '.join(CONVENTIONS)}"
        )
    return CONVENTIONS[convention]
