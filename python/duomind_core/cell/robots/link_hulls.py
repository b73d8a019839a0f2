"""The convex hulls of a link's collision shapes."""

from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cache import Arrays, cached_by_content
from duomind_core.cell.mesh_files import parse_mesh, read_bytes
from duomind_core.cell.robots.description import Description, Geometry, Link
from duomind_core.errors import InputError, os_errors_as

_RING = np.array([(np.cos(angle), np.sin(angle), 0.0) for angle in np.arange(16) * np.pi / 8])
_CONVEX = 1e-4  # A mesh is its hull if their areas and their volumes differ by less than this share.
_Z = np.array([0.0, 0.0, 1.0])


def link_hulls(link: Link, X_parent_link: Array) -> list[Array]:
    """The vertices (N, 3) of each, in the parent frame. Those of a round shape lie on its surface."""
    poses = (X_parent_link @ shape.X_link_shape for shape in link.collisions)
    return [shape_vertices(shape) @ X[:3, :3].T + X[:3, 3] for shape, X in zip(link.collisions, poses, strict=True)]


def frame_hulls(description: Description, frame: int) -> list[Array]:
    """Those of all links that this frame of the chain carries, in that frame. The base's is 0."""
    poses = description.poses_in_frames({})
    names = (name for name in poses if description.frame_of(name) == frame)
    return [hull for name in names for hull in link_hulls(description.links[name], poses[name])]


def shape_vertices(shape: Geometry) -> Array:
    """The same of one shape, in its own frame."""
    if shape.path:
        return collision_mesh(shape)["corners"]
    if shape.kind == "box":
        return np.array(list(product(*((-half, half) for half in shape.half_extents))))
    radius, half_length = shape.half_extents[0], 0.0 if shape.kind == "sphere" else shape.half_extents[2]
    slopes = [0.0] if shape.kind == "cylinder" else np.arange(5) * np.pi / 8
    end = np.concatenate([radius * (np.cos(slope) * _RING + np.sin(slope) * _Z) for slope in slopes])
    return np.concatenate((end + half_length * _Z, -end - half_length * _Z))


def collision_mesh(shape: Geometry) -> Arrays:
    """The `corners` of a mesh's hull, and its `vertices` and `faces`, which are empty if it is that hull."""
    assert shape.path
    with os_errors_as(InputError, f"cannot read {shape.path}"):
        status = shape.path.stat()
    return _read_mesh(shape.path, (status.st_ino, status.st_size, status.st_ctime_ns), shape.scale)


@lru_cache(maxsize=256)
def _read_mesh(path: Path, _version: tuple[int, ...], scale: tuple[float, ...]) -> Arrays:
    data = read_bytes(path)
    try:
        return _link_mesh(data, path.suffix, scale)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@cached_by_content
def _link_mesh(data: bytes, suffix: str, scale: tuple[float, ...]) -> Arrays:
    # SciPy and trimesh are slow to import.
    from duomind_core.cell.convex import convex_hull
    from duomind_core.cell.mesh_properties import welded

    vertices, faces, _ = welded(parse_mesh(data, suffix, scale=scale))
    hull = convex_hull(vertices)
    a, b, c = (vertices - vertices.mean(0))[faces.T]
    area, volume = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2, np.vdot(a, np.cross(b, c)) / 6
    if np.allclose((area, volume), (hull.area, hull.volume), rtol=_CONVEX, atol=0):
        vertices, faces = vertices[:0], faces[:0]
    return {
        "corners": hull.points[hull.vertices],
        "vertices": vertices.astype(np.float32),
        "faces": faces.astype(np.int32),
    }
