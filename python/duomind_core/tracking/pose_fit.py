"""The pose of a rigid object that best explains the corners of its tags, in any number of cameras."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duomind_core.arrays import Array
from duomind_core.errors import require
from duomind_core.poses import facing

with require("cameras", "tracking tags"):
    import cv2

_ITERATIONS = 12
_CONVERGED = 2e-5  # m, or rad
_PIXEL_NOISE = 0.2  # what a corner is taken to be off by
_DAMPING = np.repeat([1e-3, 4.0], 3)  # a tag seen square on says almost nothing of its tilt [pixels² per m², per rad²]
_ALL, _LEVEL = [0, 1, 2, 3, 4, 5], [0, 1, 5]  # of x, y, z and the turns about them


@dataclass(frozen=True, slots=True)
class TagView:
    """One tag in one image."""

    corners: Array  # (4, 3), in the object's frame
    rays: Array  # (4, 2): x / z and y / z of each in the camera's frame
    X_world_camera: Array
    focal: float  # pixels

    @property
    def area(self) -> float:
        """In square pixels."""
        (ax, ay), (bx, by) = self.rays[2:] - self.rays[:2]
        return float(abs(ax * by - ay * bx) / 2 * self.focal**2)


@dataclass(frozen=True, slots=True)
class Fit:
    X_world: Array
    error: float  # root mean square over the corners [pixels]
    spread: float  # one standard deviation of the position, in its worst direction [m]


class Evidence:
    """All views of one object."""

    def __init__(self, views: Sequence[TagView]) -> None:
        self._clearest = max(views, key=lambda view: view.area)
        self._corners = np.array([view.corners for view in views])
        self._rays = np.array([view.rays for view in views])
        self._cameras = np.array([view.X_world_camera for view in views])
        self._focals = np.array([view.focal for view in views])[:, None, None]

    def guesses(self) -> list[Array]:
        """A flat tag looks much the same from two poses. These are both, for the clearest view.

        Seen along the ray to its centre, a small tag is only scaled by its distance and squeezed by its tilt.
        OpenCV's IPPE solver does the like, but returns wrong poses at turns of nearly 180 degrees.
        """
        view = self._clearest
        X_object_tag = facing(centre := view.corners.mean(axis=0), 2 * centre, view.corners[0] - view.corners[3])
        flat = (view.corners - centre) @ X_object_tag[:3, :2]
        X_camera_ray = facing(np.zeros(3), np.array([*view.rays.mean(axis=0), 1.0]), np.array([0.0, -1.0, 0.0]))
        seen = np.column_stack((view.rays, np.ones(4))) @ X_camera_ray[:3, :3]
        squeeze = np.linalg.lstsq(flat, seen[:, :2] / seen[:, 2:])[0].T
        _, (long, short), (_, tilted) = np.linalg.svd(squeeze)
        poses = []
        for sign in (1, -1):
            X_ray_tag = np.eye(4)
            X_ray_tag[:2, :2], X_ray_tag[2, :2] = squeeze / long, sign * np.sqrt(1 - (short / long) ** 2) * tilted
            X_ray_tag[:3, 2], X_ray_tag[2, 3] = np.cross(X_ray_tag[:3, 0], X_ray_tag[:3, 1]), 1 / long
            poses.append(view.X_world_camera @ X_camera_ray @ X_ray_tag @ np.linalg.inv(X_object_tag))
        return poses

    def misses(self, X_world: Array) -> Array:
        """For each view, how far its rays pass from the corners of the object at this pose, at worst [m]."""
        seen = self._in_cameras(X_world)[1]
        misses: Array = np.linalg.norm(seen[..., :2] - self._rays * seen[..., 2:], axis=2).max(axis=1)
        return misses

    def fit(self, guess: Array, *, level: bool = False) -> Fit:
        """By Gauss-Newton. With `level`, the object only slides and turns in the horizontal plane."""
        X_world, free = guess.copy(), _LEVEL if level else _ALL
        for _ in range(_ITERATIONS):
            levers, seen = self._in_cameras(X_world)
            if seen[..., 2].min() <= 0:
                return Fit(guess, np.inf, np.inf)
            rays = seen[..., :2] / seen[..., 2:]
            errors = (self._focals * (self._rays - rays)).ravel()
            axes = self._cameras[:, None, :3, :3].swapaxes(2, 3)
            by_shift = (axes[:, :, :2] - rays[..., None] * axes[:, :, 2:]) * (self._focals / seen[..., 2:])[..., None]
            by_turn = np.cross(levers[:, :, None], by_shift)
            jacobian = np.concatenate((by_shift, by_turn), axis=3).reshape(-1, 6)[:, free]
            covariance = np.linalg.inv(jacobian.T @ jacobian + np.diag(_DAMPING[free]))
            step = np.zeros(6)
            step[free] = covariance @ (jacobian.T @ errors)
            if np.abs(step).max() < _CONVERGED:
                break
            X_world[:3, 3] += step[:3]
            X_world[:3, :3] = cv2.Rodrigues(step[3:])[0] @ X_world[:3, :3]
        shifts = 2 if level else 3
        spread = _PIXEL_NOISE * np.sqrt(np.linalg.eigvalsh(covariance[:shifts, :shifts])[-1])
        return Fit(X_world, float(np.sqrt(2 * np.mean(errors**2))), float(spread))

    def _in_cameras(self, X_world: Array) -> tuple[Array, Array]:
        """The corners (views, 4, 3): from the object's centre in the world's axes, and in each camera's frame."""
        levers = self._corners @ X_world[:3, :3].T
        return levers, (levers + (X_world[:3, 3] - self._cameras[:, None, :3, 3])) @ self._cameras[:, :3, :3]
