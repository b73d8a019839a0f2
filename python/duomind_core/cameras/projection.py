"""Between pixels and directions in the camera's frame, through either model of a lens."""

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cameras.frames import Intrinsics
from duomind_core.errors import require
from duomind_core.poses import facing

_ANGLES = np.linspace(0.0, np.pi, 4097)  # from the axis; interpolating between them is good to about 1e-7 rad
_UP = np.array([0.0, -1.0, 0.0])


def project(points: Array, lens: Intrinsics) -> Array:
    """The pixels (n, 2) of points (n, 3) in the camera's frame."""
    if lens.fisheye:
        aside = np.linalg.norm(points[:, :2], axis=1, keepdims=True)
        radii = _fisheye_radii(np.arctan2(aside, points[:, 2:]), lens)
        return np.asarray(points[:, :2] * radii / np.where(aside, aside, 1.0) * (lens.fx, lens.fy) + (lens.cx, lens.cy))
    with require("cameras", "a lens with distortion"):
        import cv2
    return np.reshape(cv2.projectPoints(points, np.zeros(3), np.zeros(3), lens.matrix, lens.coefficients)[0], (-1, 2))


def unproject(pixels: Array, lens: Intrinsics) -> Array:
    """The directions (n, 3) of pixels (n, 2), of no set length. They are NaN outside a fisheye's image circle."""
    flat = (pixels - (lens.cx, lens.cy)) / (lens.fx, lens.fy)
    if lens.fisheye:
        radii = np.linalg.norm(flat, axis=1, keepdims=True)
        known = _fisheye_radii(_ANGLES, lens)
        rising = (np.diff(known, append=-np.inf) <= 0).argmax() + 1  # a fitted polynomial may turn back
        angles = np.interp(radii, known[:rising], _ANGLES[:rising], right=np.nan)
        return np.hstack((flat * np.sin(angles) / np.where(radii, radii, 1.0), np.cos(angles)))
    if not lens.is_pinhole:
        with require("cameras", "a lens with distortion"):
            import cv2
        undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 has merged the two
        until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3)
        ideal = undistort(pixels[:, None], lens.matrix, lens.coefficients, R=None, P=None, criteria=until)
        flat = np.asarray(ideal, float).reshape(-1, 2)
    return np.insert(flat, 2, 1.0, axis=1)


def pinhole_view(pixels: Array, lens: Intrinsics) -> tuple[Array, Array]:
    """X_camera_view of a pinhole camera that sees the same small patch, and the pixels' x / z and y / z in it.

    For a fisheye it is turned towards the patch, where x / z would otherwise magnify each pixel without bound.
    """
    directions = unproject(pixels, lens)
    X_camera_view = facing(np.zeros(3), directions.mean(axis=0), _UP) if lens.fisheye else np.eye(4)
    seen = directions @ X_camera_view[:3, :3]
    return X_camera_view, seen[:, :2] / seen[:, 2:]


def _fisheye_radii(angles: Array, lens: Intrinsics) -> Array:
    """How far from the image's centre those angles from the axis fall, in focal lengths."""
    return np.asarray(angles * np.polyval((*lens.distortion[::-1], 1.0), angles**2))
