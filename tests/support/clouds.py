"""Point clouds and depth images of boxes, made without the product's geometry."""

from functools import cache

import numpy as np
from scipy.spatial import ConvexHull

from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.projection import unproject
from support.small_cells import pose
from validation.mesh_oracle import MeshOracle


def box_points(centre, sides, spacing=0.005):
    """All over its surface."""
    half = np.divide(sides, 2)
    grid = np.stack(np.meshgrid(*(np.linspace(-h, h, 1 + round(2 * h / spacing)) for h in half)), axis=-1).reshape(
        -1, 3
    )
    return grid[(np.abs(grid) >= half - 1e-9).any(axis=1)] + centre


@cache
def _arm_surfaces():
    """The oracle for an FR3 at the origin, and random points on each of its parts."""
    oracle, random, surfaces = MeshOracle([np.eye(4)]), np.random.default_rng(0), []
    for part in oracle.parts:
        triangles = part.corners[ConvexHull(part.corners).simplices]
        chosen = triangles[random.integers(len(triangles), size=800)]
        surfaces.append(np.einsum("ij,ijk->ik", random.dirichlet(np.ones(3), len(chosen)), chosen))
    return oracle, surfaces


def arm_points(q, width=0.08):
    """On the vendor's hulls of an FR3 at the origin."""
    oracle, surfaces = _arm_surfaces()
    poses = oracle._frame_poses(np.array([[[*q, width]]]))[0, oracle.frames]
    return np.vstack([points @ X[:, :3].T + X[:, 3] for points, X in zip(surfaces, poses, strict=True)])


def hits(Q, *boxes, grown=0.0):
    """Whether an FR3 at the origin touches one of the boxes on its way through Q, once they have grown by that much.

    A growing box is rounded at its edges, so this tries it grown along each axis alone.
    """
    growths = 2 * grown * np.eye(3) if grown else [0]
    obstacles = [("box", np.add(sides, growth), pose(*centre)) for centre, sides in boxes for growth in growths]
    return MeshOracle([np.eye(4)], obstacles).first_contact(Q, between_rows=True) is not None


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
