"""Reads sensor_msgs' Image, CompressedImage and CameraInfo."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from duomind_core.arrays import Image
from duomind_core.transport.cdr_decoder import Cursor
from duomind_core.transport.images import check_size, decode_file
from duomind_core.transport.pixel_formats import to_depths, to_rgb

_MAX_COEFFICIENTS = 14


@dataclass(frozen=True, slots=True)
class CameraInfo:
    model: str
    distortion: tuple[float, ...]
    matrix: tuple[float, ...]  # K, row by row, of the whole sensor
    binning: tuple[int, int]
    region: tuple[int, int, int, int]  # left, top, width and height of the part that is sent


def decode_image(message: bytes) -> tuple[int, Image]:
    """The stamp, and the RGB pixels, which may be a view into the message."""
    stamp, _, pixels = _raw_image(message)
    return stamp, to_rgb(*pixels)


def decode_depth_image(message: bytes) -> tuple[int, NDArray[Any]]:
    """The stamp, and a view of the depths: millimetres as uint16, or metres as float32."""
    stamp, big_endian, pixels = _raw_image(message)
    return stamp, to_depths(*pixels, big_endian=big_endian)


def _raw_image(message: bytes) -> tuple[int, bool, tuple[bytes | memoryview, str, int, int, int]]:
    cursor = Cursor(message)
    stamp, _, height, width, encoding = cursor.time(), cursor.text(), cursor.count(), cursor.count(), cursor.text()
    big_endian, step, data = cursor.octets(1)[0] != 0, cursor.count(), cursor.octets(cursor.count())
    check_size(width, height)
    return stamp, big_endian, (data, encoding, width, height, step)


def decode_compressed_image(message: bytes) -> tuple[int, Image]:
    """The file says what it is, so the `format` field, which publishers fill in many ways, is not read."""
    cursor = Cursor(message)
    stamp, _, _ = cursor.time(), cursor.text(), cursor.text()
    return stamp, decode_file(cursor.octets(cursor.count()))


def decode_camera_info(message: bytes) -> CameraInfo:
    cursor = Cursor(message)
    _, _, height, width, model = cursor.time(), cursor.text(), cursor.count(), cursor.count(), cursor.text()
    distortion, matrix = cursor.doubles(cursor.count(_MAX_COEFFICIENTS)), cursor.doubles(9)
    cursor.doubles(9 + 12)  # R and P, which describe the rectified image
    across, down, left, top, rows, columns = (cursor.count() for _ in range(6))
    region = (left, top, columns or width, rows or height)
    return CameraInfo(model, tuple(distortion.tolist()), tuple(matrix.tolist()), (across or 1, down or 1), region)
