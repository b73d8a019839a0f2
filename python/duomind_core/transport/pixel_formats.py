"""The bytes of a raw ROS image as RGB or depths. YUV is taken for BT.601 with limited range, as cv_bridge takes it."""

from reprlib import repr as brief
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Image
from duomind_core.errors import InputError, require

# The bytes in a pixel, and which of them are red, green and blue.
_PLAIN = {
    "rgb8": (3, slice(0, 3)),
    "bgr8": (3, slice(2, None, -1)),
    "rgba8": (4, slice(0, 3)),
    "bgra8": (4, slice(2, None, -1)),
    "mono8": (1, slice(0, 1)),
}
# The bytes in a pixel, and OpenCV's conversion.
_PACKED = {
    **dict.fromkeys(("yuv422", "uyvy"), (2, "COLOR_YUV2RGB_UYVY")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, "COLOR_YUV2RGB_YUY2")),
    **{f"bayer_{order}8": (1, f"COLOR_Bayer{order.upper()}2RGB") for order in ("rggb", "bggr", "gbrg", "grbg")},
}
# A plane of Y, and then one of U and V in pairs. This is the size of both, over that of the first.
_PLANAR = {"nv12": 1.5, "nv21": 1.5, "nv24": 3.0}
ENCODINGS = (*_PLAIN, *_PACKED, *_PLANAR)
_DEPTHS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}


def to_depths(
    data: bytes | memoryview, encoding: str, width: int, height: int, step: int, *, big_endian: bool
) -> NDArray[Any]:
    """A view into `data`. `step` is the bytes from one row to the next."""
    if encoding not in _DEPTHS:
        raise InputError(f"the encoding is {brief(encoding)}; expected one of {', '.join(_DEPTHS)}")
    kind = np.dtype(("<", ">")[big_endian] + _DEPTHS[encoding])
    if step < width * kind.itemsize or len(data) < step * height:
        raise InputError(f"{len(data):,} bytes in rows of {step:,} cannot be {width} x {height} pixels of {encoding}")
    return np.ndarray((height, width), kind, data, 0, (step, kind.itemsize))


def to_rgb(data: bytes | memoryview, encoding: str, width: int, height: int, step: int) -> Image:
    """`step` is the bytes from one row to the next. An image that needs no conversion is a view into `data`."""
    if encoding not in ENCODINGS:
        raise InputError(f"the encoding is {brief(encoding)}; expected one of {', '.join(ENCODINGS)}")

    def plane(rows: int, columns: int, depth: int, stride: int, offset: int = 0) -> Image:
        if stride < columns * depth or len(data) < offset + stride * rows:
            cause = f"{len(data):,} bytes in rows of {step:,} cannot be {width} x {height} pixels of {encoding}"
            raise InputError(cause)
        return np.ndarray((rows, columns, depth), np.uint8, data, offset, (stride, depth, 1))

    if encoding in _PLAIN:
        depth, colours = _PLAIN[encoding]
        return np.broadcast_to(plane(height, width, depth, step)[..., colours], (height, width, 3))
    with require("cameras", f"an image in {encoding}"):
        import cv2

    if encoding in _PACKED:
        depth, conversion = _PACKED[encoding]
        if depth == 2 and width % 2:
            raise InputError(f"an image in {encoding} must have an even width, got {width}")
        return np.asarray(cv2.cvtColor(plane(height, width, depth, step), getattr(cv2, conversion)), np.uint8)

    # Some drivers count both planes in `step`, so that the data is `step * height` bytes as in any other image.
    stride = int(step / _PLANAR[encoding]) if len(data) == step * height else step
    if encoding == "nv24":
        luma, chroma = plane(height, width, 1, stride), plane(height, width, 2, 2 * stride, stride * height)
        # OpenCV has no such format, so each pixel becomes a pair of YUY2.
        pairs = np.stack((np.broadcast_to(luma, chroma.shape), chroma), axis=3).reshape(height, 2 * width, 2)
        return np.asarray(cv2.cvtColor(pairs, cv2.COLOR_YUV2RGB_YUY2)[:, ::2], np.uint8)
    if width % 2 or height % 2:
        raise InputError(f"an image in {encoding} must have even sides, got {width} x {height}")
    code = cv2.COLOR_YUV2RGB_NV12 if encoding == "nv12" else cv2.COLOR_YUV2RGB_NV21
    return np.asarray(cv2.cvtColor(plane(height * 3 // 2, width, 1, stride), code), np.uint8)
