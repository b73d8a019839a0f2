"""Bends pinhole images as a lens would, so that a simulator shows what a calibrated camera sees."""

from collections.abc import Callable
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array, Image
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.projection import unproject
from duomind_core.errors import InputError, require
from duomind_core.poses import facing

_MAX_GROWTH = 3  # of a side
_NOWHERE = -9.0  # a place outside any image, which reads as black
_X_CAMERA_FACES = [facing(np.zeros(3), ahead, np.array([0.0, -1.0, 0.0])) for ahead in (*np.eye(3), *-np.eye(3))]


class Distorter:
    """`pinhole` is the view to draw. It covers all that the lens sees, or else the `directions` that are not NaN."""

    def __init__(self, lens: Intrinsics, directions: Array | None = None) -> None:
        """`directions` has each pixel's, (height, width, 3), in the frame of that view."""
        with require("cameras", "a simulated lens with distortion"):
            import cv2
        self._cv2 = cv2
        directions = _all_directions(lens) if directions is None else directions
        ideal = directions[..., :2] / directions[..., 2:] * (lens.fx, lens.fy) + (lens.cx, lens.cy)
        low, high = np.nanmin(ideal, axis=(0, 1)), np.nanmax(ideal, axis=(0, 1))
        if not (high - low < _MAX_GROWTH * np.array([lens.width, lens.height])).all():
            raise InputError(f"the distortion {list(lens.distortion)} cannot be undone over the whole image")
        left, top = floor(low[0]), floor(low[1])
        width, height = ceil(high[0]) - left + 1, ceil(high[1]) - top + 1
        self.pinhole = Intrinsics(width, height, lens.fx, lens.fy, lens.cx - left, lens.cy - top)
        self._map = np.nan_to_num(ideal - (left, top), nan=_NOWHERE).astype(np.float32)

    def __call__(self, image: Image) -> Image:
        return np.asarray(self._cv2.remap(image, self._map, None, self._cv2.INTER_LINEAR), np.uint8)

    def nearest(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """For depths, which must not be blended across an edge. Outside the view it gives 0."""
        return np.asarray(self._cv2.remap(values, self._map, None, self._cv2.INTER_NEAREST), np.float32)


class SimulatedLens:
    """Any lens, for a renderer of pinhole views. A fisheye sees more than one can, and is drawn on a cube's faces."""

    def __init__(self, lens: Intrinsics) -> None:
        self._lens = lens
        self._views: list[tuple[Array, Distorter]] = []
        if lens.fisheye:
            directions = _all_directions(lens)
            nearest = (directions @ np.array(_X_CAMERA_FACES)[:, :3, 2].T).argmax(axis=-1, keepdims=True)
            for face, X_camera_face in enumerate(_X_CAMERA_FACES):
                on_face = np.where(nearest == face, directions @ X_camera_face[:3, :3], np.nan)
                if np.isfinite(on_face).any():
                    self._views.append((X_camera_face, Distorter(lens, on_face)))
        elif not lens.is_pinhole:
            self._views.append((np.eye(4), Distorter(lens)))

    def draw(self, draw_through: Callable[[Intrinsics, Array], Image], X_world_camera: Array) -> Image:
        if self._lens.is_pinhole:
            return draw_through(self._lens, X_world_camera)
        image = np.zeros((self._lens.height, self._lens.width, 3), np.uint8)
        for X_camera_view, distort in self._views:
            image += distort(draw_through(distort.pinhole, X_world_camera @ X_camera_view))
        return image

    def draw_depth(
        self, depth_through: Callable[[Intrinsics, Array], NDArray[np.float32]], X_world_camera: Array
    ) -> NDArray[np.float32]:
        """Distances along the camera's z axis. A pixel that faces sideways or back has none, and gets 0."""
        if self._lens.is_pinhole:
            return depth_through(self._lens, X_world_camera)
        depth = np.zeros((self._lens.height, self._lens.width), np.float32)
        for X_camera_view, distort in self._views:
            view, (across, down, ahead) = distort.pinhole, X_camera_view[2, :3]
            x, y = (np.arange(view.width) - view.cx) / view.fx, (np.arange(view.height) - view.cy) / view.fy
            slant = across * x + down * y[:, None] + ahead  # the camera's z, where the view's is 1
            seen = depth_through(view, X_world_camera @ X_camera_view)
            depth += distort.nearest(np.multiply(seen, slant, out=np.zeros_like(seen), where=slant > 0))
        return depth


def _all_directions(lens: Intrinsics) -> Array:
    pixels = np.mgrid[: lens.height, : lens.width][::-1].reshape(2, -1).T.astype(float)
    return unproject(pixels, lens).reshape(lens.height, lens.width, 3)
