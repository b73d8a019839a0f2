"""Triangles for solids and for the bodies of an arm."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import trimesh

from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.fr3 import vendor_assets
from duomind_core.cell.meshes import Mesh
from duomind_core.cell.solids import Solid

_HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])
_MAX_TRIANGLES, _GRID_CELLS = 200_000, 128


def solid_mesh(solid: Solid) -> trimesh.Trimesh:
    """In the frame that the solid's pose is given in."""
    x, _, z = solid.half_extents
    if solid.geometry:
        mesh = _drawn(solid.geometry)
    elif solid.box:
        mesh = trimesh.creation.box(solid.box)
    else:
        mesh = trimesh.creation.cylinder(x, 2 * z) if solid.cylinder else trimesh.creation.icosphere(2, x)
    return _moved(mesh, solid.pose)


def _drawn(geometry: Mesh) -> trimesh.Trimesh:
    """A browser is slow to take a dense mesh, so its vertices are gathered in a grid."""
    vertices, faces, _ = geometry.surface
    if len(faces) > _MAX_TRIANGLES:
        vertices, faces, _ = geometry.surface.thinned(_GRID_CELLS)
    return trimesh.Trimesh(vertices, faces, process=False)


def ball() -> trimesh.Trimesh:
    """Of radius 1, and coarse, as hundreds are drawn."""
    mesh: trimesh.Trimesh = trimesh.creation.icosphere(1)
    return mesh


def spheres_mesh(spheres: Array) -> trimesh.Trimesh:
    """From rows of x, y, z and radius."""
    unit = ball()
    vertices = spheres[:, None, :3] + spheres[:, None, 3:] * unit.vertices
    faces = unit.faces + len(unit.vertices) * np.arange(len(spheres))[:, None, None]
    return trimesh.Trimesh(vertices.reshape(-1, 3), faces.reshape(-1, 3), process=False)


@cache
def fr3_meshes() -> Sequence[trimesh.Trimesh]:
    """Each link in its frame, then the hand and both closed fingers in the last link's.

    These are the vendor's collision meshes. Its visual ones are 35 MB, and would take seconds to load.
    """

    def read(name: str) -> trimesh.Trimesh:
        return trimesh.load_mesh(vendor_assets() / "meshes" / name, skip_materials=True)

    finger, X_link7_fingers = read("finger_0_vis.obj"), fr3.X_LINK7_HAND @ fr3.X_HAND_FINGERS
    return (
        *(read(f"link{link}_coll.stl") for link in range(len(fr3.JOINTS) + 1)),
        _moved(read("hand_coll.stl"), fr3.X_LINK7_HAND),
        _moved(finger, X_link7_fingers),
        _moved(finger, X_link7_fingers @ _HALF_TURN),
    )


def _moved(mesh: trimesh.Trimesh, X_parent_mesh: Array) -> trimesh.Trimesh:
    return trimesh.Trimesh(trimesh.transform_points(mesh.vertices, X_parent_mesh), mesh.faces, process=False)
