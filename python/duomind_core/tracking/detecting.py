"""Finds tags in an image, and their corners to a fraction of a pixel."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array, Image
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.projection import project, unproject
from duomind_core.errors import require

with require("cameras", "tracking tags"):
    import cv2

_MIN_CELL = 1.8  # a tag whose cells are narrower than this cannot be located well [pixels]
_ALONG = np.linspace(0.15, 0.85, 12)  # where an edge is sampled, clear of the rounded corners
_ACROSS = np.linspace(-1.0, 1.0, 13)
_MIN_CONTRAST = 20.0  # grey levels
_STRAY = 0.4  # a sample this far from its edge's line is of something else [pixels]
_MIN_SAMPLES = 7


def dictionary_named(name: str) -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))


def pattern(dictionary: str, tag_id: int, pixels: int) -> Image:
    """The tag's black square, in grey levels."""
    return np.asarray(dictionary_named(dictionary).generateImageMarker(tag_id, pixels), np.uint8)


class Detector:
    """For one dictionary, and one thread at a time."""

    def __init__(self, dictionary: str, ids: Collection[int]) -> None:
        codes, parameters = dictionary_named(dictionary), cv2.aruco.DetectorParameters()
        # The defaults are for large tags on open paper. Ours are small, and the object's own outline lies close by.
        parameters.minMarkerPerimeterRate, parameters.minMarkerDistanceRate = 0.02, 0.02
        parameters.polygonalApproxAccuracyRate = 0.06
        parameters.perspectiveRemovePixelPerCell, parameters.perspectiveRemoveIgnoredMarginPerCell = 6, 0.25
        parameters.adaptiveThreshWinSizeMin, parameters.adaptiveThreshWinSizeStep = 7, 16
        self._detector = cv2.aruco.ArucoDetector(codes, parameters)
        self._ids, self._cells = frozenset(ids), codes.markerSize + 2

    def find(self, image: Image, lens: Intrinsics | None = None) -> dict[int, Array]:
        """By id, the pixels (4, 2) of the corners, clockwise from the tag's top left. An id seen twice is left out."""
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        outlines, ids, _ = self._detector.detectMarkers(grey)
        numbers = [] if ids is None else ids.ravel().astype(int).tolist()
        ours = [index for index, number in enumerate(numbers) if number in self._ids and numbers.count(number) == 1]
        if not ours:
            return {}
        corners, good = np.array(outlines, float)[ours, 0], np.ones(len(ours), dtype=bool)
        for _ in range(2):
            corners, sharp = self._sharpened(grey, corners, lens)
            good &= sharp
        return {numbers[index]: tag for index, tag, kept in zip(ours, corners, good, strict=True) if kept}

    def _sharpened(
        self, grey: cv2.typing.MatLike, corners: Array, lens: Intrinsics | None
    ) -> tuple[Array, NDArray[np.bool_]]:
        """Where lines through the edges meet, (tags, 4, 2), and which tags are large and unhidden enough for that.

        Blur pulls a corner inwards, which would read as distance. It leaves a straight edge where it is.
        """
        edges = np.roll(corners, -1, axis=1) - corners
        lengths = np.linalg.norm(edges, axis=2, keepdims=True)
        outward = edges[..., ::-1] * [1, -1] / lengths
        # Across each edge: the tag's width, and so a cell's.
        cells = 2 * ((corners - corners.mean(axis=1, keepdims=True)) * outward).sum(axis=2, keepdims=True) / self._cells
        reach = np.minimum(0.6 * cells, 4.0)
        on_edge = _along_edges(corners) if lens is None or lens.is_pinhole else _along_bent_edges(corners, lens)
        points = on_edge[..., None, :] + _ACROSS[:, None] * (reach * outward)[:, :, None, None]
        where = points.reshape(len(corners), -1, 2).astype(np.float32)
        profiles = cv2.remap(grey, where[..., 0], where[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        crossings = _crossings(np.asarray(profiles, float).reshape(-1, len(_ACROSS)))
        shifts, straight = _lines(crossings.reshape(-1, 4, len(_ALONG)) * reach)
        ends = np.stack((corners, corners + edges), axis=2) + shifts[..., None] * outward[:, :, None]
        lines = np.cross(*np.moveaxis(np.insert(ends, 2, 1.0, axis=3), 2, 0))
        meetings = np.cross(np.roll(lines, 1, axis=1), lines)
        good = (straight & (cells[..., 0] >= _MIN_CELL)).all(axis=1)
        return np.divide(meetings[..., :2], meetings[..., 2:], out=corners.copy(), where=good[:, None, None]), good


def rays(pixels: Array, lens: Intrinsics) -> Array:
    """x / z and y / z in the camera's frame. They are NaN for what a fisheye sees beside or behind it."""
    directions = unproject(pixels, lens)
    return directions[:, :2] / np.where(directions[:, 2:] > 0, directions[:, 2:], np.nan)


def _along_edges(corners: Array) -> Array:
    return corners[:, :, None] + _ALONG[:, None] * (np.roll(corners, -1, axis=1) - corners)[:, :, None]


def _along_bent_edges(corners: Array, lens: Intrinsics) -> Array:
    """A tag's edges are straight in space, and a lens bows them."""
    directions = _along_edges(unproject(corners.reshape(-1, 2), lens).reshape(-1, 4, 3))
    return project(directions.reshape(-1, 3), lens).reshape(*directions.shape[:-1], 2)


def _crossings(profiles: Array) -> Array:
    """Where along `_ACROSS` each row passes from black to white, or NaN."""
    black, white = profiles[:, :7].min(axis=1, keepdims=True), profiles[:, 6:].max(axis=1, keepdims=True)
    # The border's inner side may brighten again, and what lies beyond the white margin may be dark.
    index = np.arange(len(_ACROSS))
    darkest, brightest = profiles[:, :7].argmin(axis=1)[:, None], 6 + profiles[:, 6:].argmax(axis=1)[:, None]
    dark = np.clip((white - profiles) / np.maximum(white - black, 1.0), 0, 1)
    dark = np.where(index < darkest, 1.0, np.where(index > brightest, 0.0, dark))
    step = _ACROSS[1] - _ACROSS[0]
    return np.where((white - black)[:, 0] < _MIN_CONTRAST, np.nan, _ACROSS[0] + (dark.sum(axis=1) - 0.5) * step)


def _lines(offsets: Array) -> tuple[Array, NDArray[np.bool_]]:
    """From the offsets at `_ALONG`, those at each edge's two ends, and whether enough lie on that line."""
    kept, offsets = np.isfinite(offsets), np.nan_to_num(offsets)
    shares = np.column_stack((1 - _ALONG, _ALONG))
    while True:
        weighted = shares.T * kept[..., None, :]
        ends = np.linalg.solve(weighted @ shares + 1e-9 * np.eye(2), weighted @ offsets[..., None])[..., 0]
        strays = np.abs(offsets - ends @ shares.T) * kept
        enough = kept.sum(axis=-1, keepdims=True) >= _MIN_SAMPLES
        worst = enough & (strays > _STRAY) & (strays == strays.max(axis=-1, keepdims=True))
        if not worst.any():
            return np.asarray(ends, float), enough[..., 0]
        kept &= ~worst
