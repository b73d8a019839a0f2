"""What a mesh's triangles say of its solid: whether it is closed, where it is flat, and how its mass lies."""

from collections.abc import Sequence

import numpy as np
import trimesh
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from duomind_core.arrays import Array
from duomind_core.cell.convex import hull_mesh
from duomind_core.cell.mesh_files import TriangleMesh, joined
from duomind_core.errors import InputError

_WELD_DIGITS = 7  # vertices that agree to this many decimals of a metre are one
_FLAT_SHARE, _MAX_FLATS = 0.01, 16  # of the whole area, that faces one way
_LEAST_SHARE = 1e-3  # of its pieces' volume, below which a closed mesh is only a sheet with two sides


def welded(mesh: TriangleMesh) -> TriangleMesh:
    """With each vertex once, no face that has collapsed, and its faces turned outward if it was inside out."""
    kept, index = trimesh.grouping.unique_rows(mesh.vertices, digits=_WELD_DIGITS)  # type: ignore[no-untyped-call]
    vertices, faces, _ = TriangleMesh(mesh.vertices[kept], index[mesh.faces]).compact()
    if not len(faces):
        raise InputError("none of its triangles has an area")
    a, b, c = (vertices - vertices.mean(0))[faces.T]
    return TriangleMesh(vertices, faces if np.vdot(a, np.cross(b, c)) >= 0 else faces[:, ::-1])


def is_closed(mesh: TriangleMesh) -> bool:
    """Whether each edge of a welded mesh is run along as often in one direction as in the other."""
    starts, ends, count = mesh.faces.ravel(), np.roll(mesh.faces, -1, axis=1).ravel(), len(mesh.vertices)
    return np.array_equal(np.sort(starts * count + ends), np.sort(ends * count + starts))


def filled(closed: TriangleMesh) -> TriangleMesh:
    """With every shell facing outward, so that a sealed cavity counts as solid, and needs no pieces around it."""
    vertices, faces, _ = closed
    edges = coo_array((np.ones(2 * len(faces)), (faces[:, :2].ravel(), faces[:, 1:].ravel())), (len(vertices),) * 2)
    shells = connected_components(edges, directed=False)[1][faces[:, 0]]
    volumes = np.bincount(shells, (closed.area_vectors() * vertices[faces[:, 0]]).sum(1))
    return TriangleMesh(vertices, np.where(volumes[shells, None] < 0, faces[:, ::-1], faces))


def flat_normals(mesh: TriangleMesh, *, two_sided: bool) -> Array:
    """The directions (N, 3) in which much of its area faces, the largest first."""
    vectors = mesh.area_vectors()
    areas = np.linalg.norm(vectors, axis=1)
    rounded = np.rint(20 * vectors / np.maximum(areas, 1e-30)[:, None]).astype(np.intp) + 20
    groups = rounded @ 41 ** np.arange(3)
    sums = np.column_stack([np.bincount(groups, column) for column in vectors.T])
    sizes = np.linalg.norm(sums, axis=1)
    largest = np.argsort(-sizes, kind="stable")[:_MAX_FLATS]
    largest = largest[sizes[largest] > _FLAT_SHARE * areas.sum()]
    normals = sums[largest] / sizes[largest, None]
    return np.vstack((normals, -normals)) if two_sided else normals


def mass_properties(closed: TriangleMesh | None, hulls: Sequence[Array]) -> tuple[float, Array, Array]:
    """The volume, the centroid, and the inertia of 1 kg about it: of the closed mesh, or failing that of its pieces."""
    found = trimesh.triangles.mass_properties(joined(map(hull_mesh, hulls)).triangles)
    if closed is not None:
        exact = trimesh.triangles.mass_properties(closed.triangles)
        if exact.volume > _LEAST_SHARE * found.volume:
            found = exact
    return float(found.volume), np.array(found.center_mass), np.array(found.inertia) / found.volume
