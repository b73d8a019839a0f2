"""Fits a camera's pose, and its lens if need be, to views of the board.

One of the two is on the hand and the other stands still. Either way each has a fixed pose in a frame of its own, the
camera's `mount` and the board's `holder`, and the arm gives the pose between those frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from duomind_core.arrays import Array
from duomind_core.calibration.bases import separation
from duomind_core.calibration.board import SQUARE, Corners
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.projection import pinhole_view, project
from duomind_core.errors import InputError, require

with require("cameras", "calibrating cameras"):
    import cv2

MIN_VIEWS = 8
MIN_TURN_DEG = 5.0  # root mean square, about each of two axes
MIN_COVERAGE = 0.4  # of the image, when the lens is fitted

# These only weigh the arm against the picture. The reported errors come from the views themselves.
_PIXEL_NOISE, _HAND_NOISE = 0.2, np.repeat([0.0003, 0.0005], 3)  # m and rad
_CAMERA, _BOARD, _SCALE, _LENS = slice(0, 6), slice(6, 12), 12, slice(13, None)
_MAX_ITERATIONS, _NUDGE = 40, 1e-6
_DEVIATIONS = 3.0
_FISHEYE_ANGLES = np.geomspace(0.3, 2.5, 24)  # tried for the corner of a board that is furthest from the axis [rad]


@dataclass(frozen=True)
class CameraFit:
    X_mount_camera: Array  # in the world, or in the frame of the arm's tip
    intrinsics: Intrinsics
    lens_fitted: bool
    square: float  # as printed [m]
    gaps: Array  # (views, 2): between where the picture and where the arm put the board [m, degrees]
    reprojection: float  # root mean square [pixels]
    error: Array  # how far the camera may be off [m, degrees]

    @property
    def residual(self) -> Array:
        """The root mean square of the gaps."""
        residual: Array = np.sqrt(np.mean(self.gaps**2, axis=0))
        return residual


@dataclass(frozen=True)
class _Unknowns:
    X_mount_camera: Array
    X_holder_board: Array
    scale: float  # printers shrink pages, so the board's size is measured too
    lens: Intrinsics

    def moved(self, step: Array) -> Self:
        lens = self.lens
        if step[_LENS].any():
            fx, fy, cx, cy = (np.array([lens.fx, lens.fy, lens.cx, lens.cy]) + step[_LENS][:4]).tolist()
            radial = step[_LENS][4:]
            distortion = lens.coefficients[:4] + np.pad(radial, (0, 4 - len(radial)))
            lens = replace(lens, fx=abs(fx), fy=abs(fy), cx=cx, cy=cy, distortion=tuple(distortion.tolist()))
        return replace(
            self,
            X_mount_camera=self.X_mount_camera @ _pose(*step[_CAMERA].reshape(2, 3)),
            X_holder_board=self.X_holder_board @ _pose(*step[_BOARD].reshape(2, 3)),
            scale=self.scale + step[_SCALE],
            lens=lens,
        )

    def X_camera_board(self, X_mount_holder: Array) -> Array:
        X_camera_board: Array = np.linalg.inv(self.X_mount_camera) @ X_mount_holder @ self.X_holder_board
        return X_camera_board

    def misses(self, X_mount_holders: Array, views: Sequence[Corners]) -> Array:
        """Where the corners of all views should be, less where they are [pixels]."""
        poses = self.X_camera_board(X_mount_holders)
        points = [self.scale * view.p_board @ X[:3, :3].T + X[:3, 3] for X, view in zip(poses, views, strict=True)]
        misses: Array = (project(np.vstack(points), self.lens) - np.vstack([view.pixels for view in views])).ravel()
        return misses


def fit_camera(
    views: Sequence[Corners], X_world_hands: Sequence[Array], lens: Intrinsics, *, on_wrist: bool
) -> CameraFit:
    """Least squares over every corner of every view. A `guessed` lens is fitted too."""
    if len(views) < MIN_VIEWS:
        raise InputError(f"too few views: {len(views)}, where {MIN_VIEWS} are needed")
    X_mount_holders = np.array(np.linalg.inv(X_world_hands) if on_wrist else X_world_hands, np.float64)
    _check_turns(X_mount_holders)
    if lens.guessed:
        _check_coverage(views, lens)
    radial_terms = 4 if lens.fisheye else 2
    count = _LENS.start + (4 + radial_terms if lens.guessed else 0)
    try:
        unknowns = _first_answer(views, X_mount_holders, _first_lens(views, lens) if lens.guessed else lens)
        for _ in range(_MAX_ITERATIONS):
            normals, gradients = _normal_equations(unknowns, X_mount_holders, views, count, on_wrist)
            step = -np.linalg.solve(normals.sum(axis=0), gradients.sum(axis=0))
            if np.abs(step[: _LENS.start]).max() < 1e-7:
                break
            # A full step can overshoot while the lens or the board's size is far off.
            unknowns = unknowns.moved(step * min(1.0, 0.2 / np.abs(step[: _LENS.start]).max()))
        gaps = np.array([_gap(unknowns, *pair) for pair in zip(X_mount_holders, views, strict=True)])
        # The jackknife: how far the answer moves when each view in turn is left out.
        moves = np.linalg.solve(normals.sum(axis=0) - normals, gradients[..., None])[:, _CAMERA, 0]
    except (cv2.error, np.linalg.LinAlgError, InputError):
        raise InputError("no fit: the pictures do not move as the arm does. Is it the right arm and camera?") from None
    spread = np.sqrt((moves**2).reshape(-1, 2, 3).sum(axis=(0, 2)))
    reprojection = float(np.sqrt(2 * np.mean(unknowns.misses(X_mount_holders, views) ** 2)))
    error = _DEVIATIONS * spread * [1.0, 180 / np.pi]
    square = SQUARE * unknowns.scale
    return CameraFit(unknowns.X_mount_camera, unknowns.lens, lens.guessed, square, gaps, reprojection, error)


def _check_turns(X_mount_holders: Array) -> None:
    """Turns about one axis leave that axis where it is, so the mean of the rotations keeps its length along it."""
    steadiest = float(np.linalg.norm(X_mount_holders[:, :3, :3].mean(axis=0), ord=2))
    if (wobble := np.degrees(np.arccos(min(1.0, steadiest)))) < MIN_TURN_DEG:
        raise InputError(
            f"rotations about one axis: the hand tilts off it by {wobble:.1f} deg, where {MIN_TURN_DEG:g} are needed."
            " Add views with the hand tilted to each side"
        )


def _check_coverage(views: Sequence[Corners], lens: Intrinsics) -> None:
    hull = cv2.convexHull(np.vstack([view.pixels for view in views]).astype(np.float32))
    if (covered := cv2.contourArea(hull) / (lens.width * lens.height)) < MIN_COVERAGE:
        raise InputError(
            f"image not covered: the board was seen in {covered:.0%} of it, and fitting the lens needs"
            f" {MIN_COVERAGE:.0%}. Add views with the board near the image's corners"
        )


def _first_lens(views: Sequence[Corners], guess: Intrinsics) -> Intrinsics:
    if guess.fisheye:
        furthest = max(float(np.linalg.norm(view.pixels - (guess.cx, guess.cy), axis=1).max()) for view in views)
        lenses = [replace(guess, fx=focal, fy=focal, guessed=False) for focal in (furthest / _FISHEYE_ANGLES).tolist()]
        return min(lenses, key=lambda lens: sum(_misfit(view, lens) for view in views))
    pixels = [view.pixels.astype(np.float32) for view in views]
    size = guess.width, guess.height
    matrix = cv2.initCameraMatrix2D([view.p_board.astype(np.float32) for view in views], pixels, size)
    return Intrinsics(*size, float(matrix[0, 0]), float(matrix[1, 1]), guess.cx, guess.cy)


def _misfit(view: Corners, lens: Intrinsics) -> float:
    """The squared pixels that no pose of the board explains."""
    X_camera_board = _board_pose(view, lens)
    return float(
        np.sum((project(view.p_board @ X_camera_board[:3, :3].T + X_camera_board[:3, 3], lens) - view.pixels) ** 2)
    )


def _board_pose(view: Corners, lens: Intrinsics) -> Array:
    X_camera_view, rays = pinhole_view(view.pixels, lens)
    _, turn, shift = cv2.solvePnP(view.p_board, rays, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
    return X_camera_view @ _pose(shift, turn)


def _first_answer(views: Sequence[Corners], X_mount_holders: Array, lens: Intrinsics) -> _Unknowns:
    """In closed form, so that the cell file's pose may be any guess."""
    X_camera_boards = np.array([_board_pose(view, lens) for view in views])
    X_holder_mounts = np.linalg.inv(X_mount_holders)
    parts = [list(X[:, :3, columns].copy()) for X in (X_holder_mounts, X_camera_boards) for columns in (slice(3), 3)]
    R, xyz = cv2.calibrateHandEye(parts[0], parts[1], parts[2], parts[3], method=cv2.CALIB_HAND_EYE_PARK)
    X_mount_camera = _pose(xyz, cv2.Rodrigues(R)[0])
    X_holder_boards = X_holder_mounts @ X_mount_camera @ X_camera_boards
    typical = np.abs(X_holder_boards - np.median(X_holder_boards, axis=0)).sum(axis=(1, 2)).argmin()
    return _Unknowns(X_mount_camera, X_holder_boards[typical], 1.0, lens)


def _normal_equations(
    unknowns: _Unknowns, X_mount_holders: Array, views: Sequence[Corners], count: int, on_wrist: bool
) -> tuple[Array, Array]:
    """For each view. An error in the hand's pose moves all corners of its view together, and is weighed as one."""
    misses = unknowns.misses(X_mount_holders, views)
    nudged = [unknowns.moved(nudge).misses(X_mount_holders, views) for nudge in _NUDGE * np.eye(count)]
    jacobian = (np.array(nudged) - misses).T / _NUDGE
    ends = np.cumsum([view.pixels.size for view in views])[:-1]
    normals, gradients = [], []
    for J, miss in zip(np.split(jacobian, ends), np.split(misses, ends), strict=True):
        by_hand = J[:, _CAMERA if on_wrist else _BOARD] * _HAND_NOISE
        weighted = np.linalg.solve(_PIXEL_NOISE**2 * np.eye(len(miss)) + by_hand @ by_hand.T, J)
        normals.append(weighted.T @ J)
        gradients.append(weighted.T @ miss)
    return np.array(normals), np.array(gradients)


def _gap(unknowns: _Unknowns, X_mount_holder: Array, view: Corners) -> tuple[float, float]:
    X_camera_view, rays = pinhole_view(view.pixels, unknowns.lens)
    expected = np.linalg.inv(X_camera_view) @ unknowns.X_camera_board(X_mount_holder)
    start = cv2.Rodrigues(expected[:3, :3])[0], expected[:3, 3:].copy()
    _, turn, shift = cv2.solvePnP(unknowns.scale * view.p_board, rays, np.eye(3), None, *start, useExtrinsicGuess=True)
    return separation(expected, _pose(shift, turn))


def _pose(shift: cv2.typing.MatLike, turn: cv2.typing.MatLike) -> Array:
    X = np.eye(4)
    X[:3, :3], X[:3, 3] = cv2.Rodrigues(turn)[0], shift.ravel()
    return X
