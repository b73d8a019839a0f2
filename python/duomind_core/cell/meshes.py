"""A mesh as a solid: its triangles, the convex pieces that enclose it, and its mass properties."""

import logging
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path

import numpy as np

from duomind_core._core import TriangleTree
from duomind_core.arrays import Array
from duomind_core.cell.cache import Arrays, cached_by_content
from duomind_core.cell.mesh_files import Axis, TriangleMesh, parse_mesh, read_bytes, read_mesh
from duomind_core.errors import InputError, os_errors_as

TOLERANCE = 0.002  # by which the pieces may stand off the mesh [m]
MIN_TOLERANCE = 0.0002  # m
MAX_SIZE = 10.0  # m; anything longer is taken to be in millimetres
_MIN_SIZE = 0.001  # m


@dataclass(frozen=True, eq=False)
class Mesh:
    """A mesh file's solid, in metres, in the frame of the file's own origin."""

    path: Path
    scale: float
    up: Axis | None
    digest: str  # the SHA-256 of the file
    hulls: tuple[Array, ...]  # the vertices (N, 3) of each convex piece; together they enclose the mesh
    hull: Array  # the vertices of their common convex hull
    excess: float  # the most by which they stand off it [m]
    bounds: Array  # its lowest and its highest corner
    flats: Array  # the outward normals (N, 3) of its larger flat faces
    volume: float
    centroid: Array
    inertia: Array  # (3, 3), of one kilogram, about the centroid [m^2]

    @cached_property
    def surface(self) -> TriangleMesh:
        """The file's own triangles, for pictures. They are read on first use."""
        return read_mesh(self.path, scale=self.scale, up=self.up)

    @cached_property
    def tree(self) -> TriangleTree:
        """The same, for exact rays and distances."""
        return TriangleTree(self.surface.triangles)


def load_mesh(path: Path, *, scale: float = 1.0, up: Axis | None = None, tolerance: float = TOLERANCE) -> Mesh:
    """Reads a file and fits convex pieces to it, or finds them in the cache. Raises InputError for an unusable file."""
    with os_errors_as(InputError, f"cannot read {path}"):
        status = path.stat()
    return _load(path, (status.st_ino, status.st_size, status.st_ctime_ns), scale, up, tolerance)


@lru_cache(maxsize=1024)
def _load(path: Path, _version: tuple[int, ...], scale: float, up: Axis | None, tolerance: float) -> Mesh:
    data = read_bytes(path)
    try:
        fit = _fit_mesh(data, path.suffix.lower(), scale, up, tolerance)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    hulls, excess = tuple(np.split(fit["corners"], fit["ends"][:-1])), float(fit["excess"])
    if not fit["closed"]:
        logging.getLogger(__name__).warning(
            f"{path} is not closed. All of its surface is guarded, but what counts as inside, and so its centre of "
            "mass, is an estimate"
        )
    if excess > tolerance:
        logging.getLogger(__name__).warning(
            f"{path}: {len(hulls)} convex pieces, the limit, stand up to {excess * 1e3:.1f} mm off the mesh, not "
            f"{tolerance * 1e3:g} mm, so narrow hollows count as filled; split it into `parts`, or raise `tolerance`"
        )
    digest, mass_properties = sha256(data).hexdigest(), (float(fit["volume"]), fit["centroid"], fit["inertia"])
    return Mesh(path, scale, up, digest, hulls, fit["hull"], excess, fit["bounds"], fit["flats"], *mass_properties)


@cached_by_content
def _fit_mesh(data: bytes, suffix: str, scale: float, up: Axis | None, tolerance: float) -> Arrays:
    # A cached fit needs neither SciPy nor trimesh, which are slow to import.
    from duomind_core.cell.convex import hull_mesh
    from duomind_core.cell.decomposition import decompose
    from duomind_core.cell.mesh_properties import filled, flat_normals, is_closed, mass_properties, welded

    mesh = parse_mesh(data, suffix, scale=scale, up=up)
    bounds = np.array([mesh.vertices.min(0), mesh.vertices.max(0)])
    if (size := float(np.ptp(bounds, axis=0).max())) > MAX_SIZE:
        raise InputError(
            f"it is {size:,.0f} m long, and the limit is {MAX_SIZE:g} m; if it is in mm, add `scale: 0.001`"
        )
    if size < _MIN_SIZE:
        raise InputError(f"it is only {size * 1e3:.2g} mm long; `scale` must take the file's unit to metres")
    mesh = welded(mesh)
    closed = is_closed(mesh)
    hulls, excess = decompose(filled(mesh) if closed else mesh, tolerance)
    volume, centroid, inertia = mass_properties(mesh if closed else None, hulls)
    return {
        "corners": np.concatenate(hulls),
        "ends": np.cumsum([len(hull) for hull in hulls]),
        "hull": hull_mesh(np.concatenate(hulls)).compact().vertices,
        "excess": np.array(excess),
        "closed": np.array(closed),
        "bounds": bounds,
        "flats": flat_normals(mesh, two_sided=not closed),
        "volume": np.array(volume),
        "centroid": centroid,
        "inertia": inertia,
    }
