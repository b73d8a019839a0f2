"""Triangles for solids and for the links of an arm."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import trimesh

from duomind_core.cell.mesh_files import TriangleMesh, joined, read_mesh
from duomind_core.cell.robots.description import Geometry
from duomind_core.cell.robots.link_meshes import coarse, moved, primitive_mesh, shape_mesh
from duomind_core.cell.solids import Solid


def solid_mesh(solid: Solid) -> TriangleMesh:
    """In the frame that the solid's pose is given in."""
    mesh = coarse(solid.geometry.surface) if solid.geometry else primitive_mesh(solid.kind, solid.half_extents)
    return moved(mesh, solid.pose)


def link_mesh(shapes: Iterable[Geometry]) -> TriangleMesh:
    """In the link's frame."""
    return joined(
        moved(_read(shape.path, shape.scale), shape.X_link_shape) if shape.path else shape_mesh(shape)
        for shape in shapes
    )


@lru_cache(maxsize=256)
def _read(path: Path, scale: tuple[float, ...]) -> TriangleMesh:
    return coarse(read_mesh(path, scale=scale))


def ball() -> TriangleMesh:
    """Of radius 1, and coarse, as hundreds are drawn."""
    mesh = trimesh.creation.icosphere(1)
    return TriangleMesh(np.asarray(mesh.vertices), np.asarray(mesh.faces))
