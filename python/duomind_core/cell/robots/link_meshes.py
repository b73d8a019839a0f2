"""A link's shapes as triangles, for pictures and for the simulator."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.mesh_files import TriangleMesh, read_colored_meshes, read_mesh
from duomind_core.cell.robots.description import Geometry

_SIDES = 48  # of the polygon that stands for a circle


def primitive_mesh(kind: str, half_extents: Sequence[float]) -> TriangleMesh:
    """A box, cylinder, capsule or sphere, sized as in `Geometry`. Its vertices lie on the true surface."""
    from trimesh import creation  # slow to import

    radius, length = half_extents[0], 2 * half_extents[-1]
    mesh: Any
    match kind:
        case "box":
            mesh = creation.box(2 * np.array(half_extents))
        case "cylinder":
            mesh = creation.cylinder(radius, length, sections=_SIDES)
        case "capsule":
            mesh = creation.capsule(length, radius)
        case _:
            mesh = creation.icosphere(3, radius)
    return TriangleMesh(np.asarray(mesh.vertices), np.asarray(mesh.faces))


def shape_mesh(shape: Geometry) -> TriangleMesh:
    """In the link's frame. Raises InputError if its file cannot be read."""
    mesh = read_mesh(shape.path, scale=shape.scale) if shape.path else primitive_mesh(shape.kind, shape.half_extents)
    return moved(mesh, shape.X_link_shape)


def colored_meshes(shape: Geometry) -> Iterator[TriangleMesh]:
    """Of a visual mesh, in the link's frame. The file's own colours come before the URDF's, as in RViz."""
    assert shape.path
    for mesh in read_colored_meshes(shape.path, scale=shape.scale):
        yield moved(mesh._replace(rgb=mesh.rgb or (shape.rgba and shape.rgba[:3])), shape.X_link_shape)


def moved(mesh: TriangleMesh, X_parent_mesh: Array) -> TriangleMesh:
    return mesh._replace(vertices=mesh.vertices @ X_parent_mesh[:3, :3].T + X_parent_mesh[:3, 3])
