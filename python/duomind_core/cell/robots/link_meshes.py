"""A link's shapes as triangles, for pictures and for the simulator."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.mesh_files import TriangleMesh, read_colored_meshes, read_mesh
from duomind_core.cell.robots.description import Geometry
from duomind_core.cell.schema import RailSpec
from duomind_core.poses import facing

_SIDES = 48  # of the polygon that stands for a circle
_MAX_TRIANGLES, _GRID_CELLS = 200_000, 128
_TRACK_GAUGE, _TRACK_OVERHANG, _TRACK_SECTION = 0.12, 0.15, (0.012, 0.004)  # m; the last are half sides
_TRACK_RGBA = (0.25, 0.27, 0.3, 1.0)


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


def track_shapes(rail: RailSpec) -> list[Geometry]:
    """Two bars that show where a rail runs, in its arm's frame. They are only drawn."""
    bars = []
    for side in (-_TRACK_GAUGE / 2, _TRACK_GAUGE / 2):
        X_arm_bar = facing(np.zeros(3), np.array(rail.axis), np.array([0.0, 0.0, 1.0]))
        X_arm_bar[:3, 3] = X_arm_bar[:3, :3] @ (side, 0.0, rail.travel / 2)
        bars.append(Geometry("box", X_arm_bar, (*_TRACK_SECTION, rail.travel / 2 + _TRACK_OVERHANG), rgba=_TRACK_RGBA))
    return bars


def coarse(mesh: TriangleMesh) -> TriangleMesh:
    """A dense mesh is slow to send and to draw, so its vertices are gathered in a grid."""
    return mesh.thinned(_GRID_CELLS) if len(mesh.faces) > _MAX_TRIANGLES else mesh


def moved(mesh: TriangleMesh, X_parent_mesh: Array) -> TriangleMesh:
    return mesh._replace(vertices=mesh.vertices @ X_parent_mesh[:3, :3].T + X_parent_mesh[:3, 3])
