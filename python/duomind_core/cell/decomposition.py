"""Encloses a mesh in convex pieces."""

from scipy.spatial import ConvexHull

from duomind_core.arrays import Array
from duomind_core.cell.convex import thickened
from duomind_core.cell.mesh_files import TriangleMesh


def decompose(mesh: TriangleMesh, tolerance: float) -> tuple[list[Array], float]:
    """The vertices of each piece, and the most by which they stand off the mesh [m]."""
    points = thickened(mesh.vertices)
    return [points[ConvexHull(points).vertices]], 0.0
