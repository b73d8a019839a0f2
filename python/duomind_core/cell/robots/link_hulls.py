"""The convex hulls of a link's collision shapes."""

from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cache import Arrays, cached_by_content
from duomind_core.cell.mesh_files import parse_mesh, read_bytes
from duomind_core.cell.robots.description import Geometry, Link

_RING = np.array([(np.cos(angle), np.sin(angle), 0.0) for angle in np.arange(16) * np.pi / 8])
_Z = np.array([0.0, 0.0, 1.0])


def link_hulls(link: Link, X_parent_link: Array) -> list[Array]:
    """The vertices (N, 3) of each, in the parent frame. Those of a round shape lie on its surface."""
    poses = (X_parent_link @ shape.X_link_shape for shape in link.collisions)
    return [_vertices(shape) @ X[:3, :3].T + X[:3, 3] for shape, X in zip(link.collisions, poses, strict=True)]


def _vertices(shape: Geometry) -> Array:
    if shape.path:
        return _mesh_vertices(shape.path, shape.path.stat().st_mtime_ns, shape.scale)
    if shape.kind == "box":
        return np.array(list(product(*((-half, half) for half in shape.half_extents))))
    radius, half_length = shape.half_extents[0], 0.0 if shape.kind == "sphere" else shape.half_extents[2]
    slopes = [0.0] if shape.kind == "cylinder" else np.arange(5) * np.pi / 8
    end = np.concatenate([radius * (np.cos(slope) * _RING + np.sin(slope) * _Z) for slope in slopes])
    return np.concatenate((end + half_length * _Z, -end - half_length * _Z))


@lru_cache(maxsize=256)
def _mesh_vertices(path: Path, _version: int, scale: tuple[float, ...]) -> Array:
    return _hull_of_mesh(read_bytes(path), path.suffix, scale)["vertices"]


@cached_by_content
def _hull_of_mesh(data: bytes, suffix: str, scale: tuple[float, ...]) -> Arrays:
    from scipy.spatial import ConvexHull  # slow to import

    vertices = parse_mesh(data, suffix, scale=scale).vertices
    return {"vertices": vertices[ConvexHull(vertices, qhull_options="QJ").vertices] if len(vertices) > 4 else vertices}
