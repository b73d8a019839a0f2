"""Shapes for objects and fixtures."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import trimesh


@dataclass(frozen=True)
class Part:
    """`keys` is its entry without a pose. Its origin is `origin_height` above what it stands on."""

    noun: str
    keys: dict
    radius: float
    height: float
    origin_height: float
    meshes: dict = field(default_factory=dict)

    def having(self, **keys):
        return replace(self, keys={**self.keys, **keys})


def box(x, y, z, noun="block"):
    return Part(noun, {"box": [x, y, z]}, math.hypot(x, y) / 2, z, z / 2)


def cylinder(radius, height, noun="can"):
    return Part(noun, {"cylinder": {"radius": radius, "height": height}}, radius, height, height / 2)


def ball(radius):
    return Part("ball", {"sphere": radius}, radius, 2 * radius, radius)


def small_part(rng, width=None):
    """A squat box or can, which fingers and cups can both take."""
    width = width or rng.uniform(0.032, 0.055)
    height = rng.uniform(0.02, 0.05)
    if rng.random() < 0.3:
        return cylinder(width / 2, height)
    return box(width * rng.uniform(1, 1.3), width, height)


def from_mesh(noun, mesh, rng):
    """Saves it as a CAD program might: in any format, and perhaps in millimetres."""
    scale = rng.choice([1, 0.001])
    file = f"{noun}_{'mm' if scale != 1 else 'm'}.{rng.choice(['stl', 'obj'])}"
    low, high = mesh.bounds
    radius = float(np.hypot(*mesh.vertices[:, :2].T).max())
    saved = mesh.copy().apply_scale(1 / scale)
    return Part(noun, {"mesh": file, "scale": scale}, radius, high[2] - low[2], -low[2], {file: saved})


def prism(outline, height):
    """Extrudes an anticlockwise outline that can all be seen from its first corner."""
    fan = [[0, index, index + 1] for index in range(1, len(outline) - 1)]
    return trimesh.creation.extrude_triangulation(np.array(outline), np.array(fan), height)


def ring_mesh(inner, outer, height):
    return trimesh.creation.annulus(inner, outer, height, sections=24).apply_translation([0, 0, height / 2])


def mesh_part(rng):
    """The sizes are few, since each new mesh takes a while to split into convex pieces."""
    noun = rng.choice(["bracket", "tee", "nut", "bushing"])
    if noun == "bracket":
        corners = [(-5, -5), (-5, 30), (-30, 30), (-30, -30), (40, -30), (40, -5)]
        mesh = prism(np.array(corners) / 1000, 0.03)
    elif noun == "tee":
        corners = [(-12, 5), (-12, -35), (12, -35), (12, 5), (35, 5), (35, 30), (-35, 30), (-35, 5)]
        fan = [[0, 1, 2], [0, 2, 3], [3, 4, 5], [3, 5, 6], [0, 3, 6], [0, 6, 7]]
        mesh = trimesh.creation.extrude_triangulation(np.array(corners) / 1000, np.array(fan), 0.025)
    elif noun == "nut":
        mesh = trimesh.creation.annulus(0.01, 0.026, 0.022, sections=6)
    else:
        mesh = ring_mesh(0.011, 0.021, 0.035)
    return from_mesh(noun, mesh, rng)
