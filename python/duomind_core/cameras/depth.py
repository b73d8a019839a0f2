"""Depth images as the core takes them: in metres, and through a lens without distortion."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.projection import project, unproject
from duomind_core.errors import InputError

Depths = NDArray[np.float32]  # (height, width), along the camera's z [m]

_WIDEST = np.tan(np.radians(70))  # from the axis; further out, z says too little of where a point is
_SAME_SHAPE = 0.01  # by which the ratios of two images' sides may differ
_SAME_PIXEL = 2.0  # pixels


def checked_depth(image: ArrayLike) -> NDArray[Any]:
    """The image as (height, width), of floats or uint16. Raises InputError for any other."""
    try:
        depths = np.asarray(image)
    except ValueError:
        raise InputError("a depth image must be an array whose rows are of one length") from None
    if depths.ndim == 3 and depths.shape[2] == 1:
        depths = depths[..., 0]
    if depths.ndim != 2 or not depths.size or not (depths.dtype.kind == "f" or depths.dtype.str[1:] == "u2"):
        expected = "(height, width), of floats in metres or of uint16 in millimetres"
        raise InputError(f"a depth image must be {expected}; got {depths.dtype} {depths.shape}")
    return depths


def pinhole_depths(image: ArrayLike, lens: Intrinsics) -> tuple[Depths, Intrinsics]:
    """The image in metres, as a pinhole lens in the same pose would give it, and that lens.

    The image may have been scaled as a whole. Raises InputError if it has another shape than the `lens`.
    """
    given = checked_depth(image)
    height, width = given.shape
    if abs(width * lens.height / (height * lens.width) - 1) > _SAME_SHAPE:
        raise InputError(
            f"the depth image is {[width, height]}, but the camera's `size` is {[lens.width, lens.height]}"
        )
    lens = lens.resized(width, height)
    with np.errstate(over="ignore"):
        depths = np.asarray(given if given.dtype.kind == "f" else given * np.float32(0.001), np.float32)
    if lens.is_pinhole:
        return depths, lens
    pixels, pinhole = _undistortion(lens)
    return np.append(depths, np.float32(0)).take(pixels), pinhole


@lru_cache(maxsize=16)
def _undistortion(lens: Intrinsics) -> tuple[NDArray[np.intp], Intrinsics]:
    """For each pixel of a pinhole image that covers the lens's, the nearest of the lens's own, or one past its last.

    Depths are never blended, as that would put points between an edge and what lies behind it.
    """
    size, focal = np.array([lens.width, lens.height]), np.array([lens.fx, lens.fy])
    directions = unproject(_pixels(lens.width, lens.height), lens)
    with np.errstate(invalid="ignore"):
        slopes = directions[:, :2] / np.where(directions[:, 2:] > 0, directions[:, 2:], np.nan)
    low, high = np.maximum(np.nanmin(slopes, axis=0), -_WIDEST), np.minimum(np.nanmax(slopes, axis=0), _WIDEST)
    new_focal = np.minimum(focal, 2 * size / (high - low))
    width, height = (np.ceil((high - low) * new_focal).astype(int) + 1).tolist()
    pinhole = Intrinsics(width, height, *new_focal.tolist(), *(-low * new_focal).tolist())
    wanted = _pixels(width, height) / new_focal + low
    nearest = np.rint(project(np.insert(wanted, 2, 1.0, axis=1), lens))
    inside = ((nearest >= 0) & (nearest < size)).all(axis=1)
    pixels = np.where(inside, nearest @ [1, lens.width], 0).astype(np.intp)
    # Beyond the image, a fitted polynomial may turn back into it.
    error = np.abs(slopes[pixels] - wanted) * focal
    agrees = error.max(axis=1) <= _SAME_PIXEL * (1 + (wanted**2).sum(axis=1))
    return np.where(inside & agrees, pixels, len(slopes)).reshape(height, width), pinhole


def _pixels(width: int, height: int) -> NDArray[np.float64]:
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=2).reshape(-1, 2).astype(float)
