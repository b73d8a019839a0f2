"""Point clouds and depth images of boxes, made without the product's geometry."""

import numpy as np

from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.projection import unproject


def box_points(centre, sides, spacing=0.005):
    """All over its surface."""
    half = np.divide(sides, 2)
    grid = np.stack(np.meshgrid(*(np.linspace(-h, h, 1 + round(2 * h / spacing)) for h in half)), axis=-1).reshape(
        -1, 3
    )
    return grid[(np.abs(grid) >= half - 1e-9).any(axis=1)] + centre


def box_depths(camera, boxes, X_world_camera=None):
    """What the camera of that spec sees of boxes, each a centre and sides along the world's axes."""
    lens, X = Intrinsics.declared(camera), camera.pose if X_world_camera is None else X_world_camera
    pixels = np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)), axis=2).reshape(-1, 2)
    rays = unproject(pixels.astype(float), lens)
    rays = rays / rays[:, 2:] @ X[:3, :3].T + 1e-12
    depths = np.full(len(rays), np.inf)
    for centre, sides in boxes:
        faces = (np.array(centre) + np.outer([-0.5, 0.5], sides) - X[:3, 3])[:, None] / rays
        enters, leaves = faces.min(axis=0).max(axis=1), faces.max(axis=0).min(axis=1)
        depths = np.where((enters > 0) & (enters <= leaves), np.minimum(depths, enters), depths)
    return depths.reshape(lens.height, lens.width).astype(np.float32)


def box_gaps(points, centre, sides):
    """From each point to the box's surface."""
    excess = np.abs(points - centre) - np.divide(sides, 2)
    return np.abs(np.linalg.norm(np.maximum(excess, 0), axis=1) + np.minimum(excess.max(axis=1), 0))
