"""Reads STL, OBJ, DAE and GLB files, for a cell's solids and for a robot's links alike."""

import io
import json
from collections.abc import Iterable
from math import inf, nan
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.arrays import Array
from duomind_core.errors import InputError, os_errors_as

SUFFIXES = (".stl", ".obj", ".dae", ".glb")
MAX_BYTES = 256_000_000
MAX_TRIANGLES = 2_000_000

Axis = Literal["x", "y", "z"]
# From a file with that axis up, to z up, as COLLADA and glTF define their axes.
_TO_Z_UP = {
    "x": np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]]),
    "y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "z": np.eye(3),
}
_STL_HEADER, _STL_TRIANGLE = 84, 50  # bytes
_GLB_HEADER = 20  # bytes before its JSON, the last eight of which give that chunk's length and type


class TriangleMesh(NamedTuple):
    """Vertices (N, 3) [m], and faces (M, 3) that index them, counter-clockwise as seen from outside."""

    vertices: Array
    faces: NDArray[np.intp]
    rgb: tuple[float, ...] | None = None  # from 0 to 1, if the file gives one

    @property
    def triangles(self) -> Array:
        """(M, 3, 3)."""
        return self.vertices[self.faces]

    def thinned(self, cells: int) -> "TriangleMesh":
        """With one vertex left in each cell of a grid, that many cells along each side. Its largest triangles stay."""
        low, sides = self.vertices.min(0), np.maximum(np.ptp(self.vertices, axis=0), 1e-9)
        keys = ((self.vertices - low) * (cells / sides)).astype(np.intp) @ (cells + 1) ** np.arange(3)
        chosen = np.empty((cells + 1) ** 3, np.intp)
        chosen[keys] = np.arange(len(keys))
        stand_ins = chosen[keys]
        largest = self.faces[np.argsort(-np.linalg.norm(self.area_vectors(), axis=1), kind="stable")[: cells**2 // 2]]
        stand_ins[largest] = largest
        return TriangleMesh(self.vertices, stand_ins[self.faces], self.rgb).compact()

    def area_vectors(self) -> Array:
        """The normal of each face, as long as its area."""
        a, b, c = self.vertices[self.faces.T]
        return np.asarray(np.cross(b - a, c - a) / 2)

    def compact(self) -> "TriangleMesh":
        """Without the faces that name a vertex twice, and the vertices that no face uses."""
        first, second, third = self.faces.T
        faces = self.faces[(first != second) & (second != third) & (third != first)]
        used = np.zeros(len(self.vertices), bool)
        used[faces] = True
        return TriangleMesh(self.vertices[used], (np.cumsum(used) - 1)[faces], self.rgb)


def read_bytes(path: Path) -> bytes:
    """The contents of a mesh file. Raises InputError if it is missing, too large or of another format."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not an STL, OBJ, DAE or GLB file; export it as one of those")
    with os_errors_as(InputError, f"cannot read {path}"):
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} has {size / 1e6:,.0f} MB; the limit is {MAX_BYTES / 1e6:,.0f} MB")
        if not path.is_file():
            raise InputError(f"{path} is not a file")
        return path.read_bytes()


def read_mesh(path: Path, *, scale: ArrayLike = 1.0, up: Axis | None = "z") -> TriangleMesh:
    """All the triangles of a file, in metres.

    Args:
        scale: One factor, or one for each of the file's axes. It applies on top of the unit that a DAE states, unless
            it only repeats that unit, as in URDFs written for loaders that ignore it.
        up: The file's axis that becomes z. The default leaves the axes alone, as ROS does for a URDF's meshes. None
            is the axis that the file states.

    Raises:
        InputError: The file cannot be read, holds no triangles, or is too large.
    """
    data = read_bytes(path)
    try:
        return parse_mesh(data, path.suffix, scale=scale, up=up)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_colored_meshes(path: Path, *, scale: ArrayLike = 1.0, up: Axis | None = "z") -> list[TriangleMesh]:
    """As `read_mesh`, but with one mesh for each material, and its colour."""
    data = read_bytes(path)
    try:
        return _parse(data, path.suffix.lower(), scale, up, materials_in=path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_mesh(data: bytes, suffix: str, *, scale: ArrayLike = 1.0, up: Axis | None = "z") -> TriangleMesh:
    """As `read_mesh`, from a file's contents."""
    return joined(_parse(data, suffix.lower(), scale, up, materials_in=None))


def joined(meshes: Iterable[TriangleMesh]) -> TriangleMesh:
    """One mesh with the triangles of all."""
    vertices, faces, count = [], [], 0
    for mesh in meshes:
        vertices.append(mesh.vertices)
        faces.append(mesh.faces + count)
        count += len(mesh.vertices)
    return TriangleMesh(np.concatenate(vertices), np.concatenate(faces))


def _parse(
    data: bytes, suffix: str, scale: ArrayLike, up: Axis | None, materials_in: Path | None
) -> list[TriangleMesh]:
    try:
        unit, stated_up = _conventions(data, suffix)
        bodies = _bodies(data, suffix, materials_in)
    except InputError:
        raise
    except Exception as error:  # The parsers raise whatever a damaged file leads them into.
        raise InputError(f"it is not a valid {suffix[1:].upper()} file ({type(error).__name__}: {error})") from None
    if not (count := sum(len(body.faces) for _, body in bodies)):
        raise InputError(f"it holds no triangles: it is empty, cut short, or not in the {suffix[1:].upper()} format")
    _check_count(count)

    factors = np.broadcast_to(np.asarray(scale, float), 3)
    if not np.allclose(np.abs(factors), unit, rtol=1e-3, atol=0):
        factors = factors * unit
    to_metres = _TO_Z_UP[up or stated_up] * factors
    meshes = []
    for X_file_body, (vertices, faces, rgb) in bodies:
        linear = to_metres @ X_file_body[:3, :3]
        placed = vertices @ linear.T + to_metres @ X_file_body[:3, 3]
        if not np.isfinite(placed).all():
            raise InputError("some of its coordinates are not finite numbers")
        meshes.append(TriangleMesh(placed, faces if np.linalg.det(linear) > 0 else faces[:, ::-1], rgb))
    return meshes


def _bodies(data: bytes, suffix: str, materials_in: Path | None) -> list[tuple[Array, TriangleMesh]]:
    """Each mesh of the file's scene, with its transform."""
    import trimesh

    declared = int.from_bytes(data[_STL_HEADER - 4 : _STL_HEADER], "little")
    if suffix == ".stl" and len(data) == _STL_HEADER + _STL_TRIANGLE * declared:
        _check_count(declared)
    elif suffix in (".stl", ".obj"):
        # Only names and comments are not ASCII.
        data = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read().encode()
    resolver = trimesh.resolvers.FilePathResolver(str(materials_in)) if materials_in else None
    scene: Any = trimesh.load_scene(
        io.BytesIO(data), file_type=suffix[1:], resolver=resolver, process=False, skip_materials=resolver is None
    )
    bodies = []
    for node in scene.graph.nodes_geometry:
        X_file_body, name = scene.graph[node]
        if isinstance(body := scene.geometry[name], trimesh.Trimesh) and len(body.faces):
            rgb = _color(body.visual) if materials_in else None
            mesh = TriangleMesh(np.asarray(body.vertices), np.asarray(body.faces), rgb).compact()
            bodies.append((np.asarray(X_file_body), mesh))
    return bodies


def _color(visual: Any) -> tuple[float, ...] | None:
    if not visual.defined:
        return None
    levels = visual.material.main_color if visual.kind == "texture" else visual.main_color
    return tuple(float(level) / 255 for level in levels[:3])


def _check_count(triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(f"it has {triangles:,} triangles; the limit is {MAX_TRIANGLES:,}, so export it more coarsely")


def _conventions(data: bytes, suffix: str) -> tuple[float, Axis]:
    """The file's unit [m] and its up axis.

    trimesh, the usual converter, labels all that it writes as y up and turns nothing, so its label does not count.
    """
    if suffix == ".glb":
        length = int.from_bytes(data[_GLB_HEADER - 8 : _GLB_HEADER - 4], "little")
        header = json.loads(data[_GLB_HEADER : _GLB_HEADER + length])
        if compressed := [name for name in header.get("extensionsRequired", ()) if "compression" in name]:
            raise InputError(f"it is compressed ({compressed[0]}); export it without compression")
        return 1.0, "z" if "trimesh" in header["asset"].get("generator", "") else "y"
    if suffix != ".dae":
        return 1.0, "z"
    asset = _collada_asset(data)
    stated = next((unit.get("meter", "1") for unit in asset.iterfind("{*}unit")), "1")
    try:
        unit = float(stated)
    except ValueError:
        unit = nan
    if not 0 < unit < inf:
        raise InputError(f"its unit must be a positive number of metres, and is {stated!r}")
    axes: dict[str, Axis] = {"X_UP": "x", "Z_UP": "z"}
    by_trimesh = b'"geometry0-verts-array"' in data  # It names no authoring tool.
    return unit, "z" if by_trimesh else axes.get(asset.findtext("{*}up_axis", "").strip(), "y")


def _collada_asset(data: bytes) -> ElementTree.Element:
    depth = 0
    for event, element in ElementTree.iterparse(io.BytesIO(data), ("start", "end")):
        depth += 1 if event == "start" else -1
        if event == "end" and depth == 1 and element.tag.rpartition("}")[2] == "asset":
            asset: ElementTree.Element = element
            return asset
    return ElementTree.Element("asset")
