"""Shapes and masses, as geoms and inertias of MuJoCo's bodies."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.inertia import principal
from duomind_core.cell.mesh_files import TriangleMesh
from duomind_core.cell.robots.description import Inertial
from duomind_core.cell.robots.link_meshes import coarse
from duomind_core.cell.solids import Solid
from duomind_core.poses import xyz_xyzw

_TYPES = {kind: getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}") for kind in ("box", "cylinder", "capsule", "sphere")}


def placed(X_parent_child: Array) -> dict[str, Array]:
    """A pose as the keywords of a body or a geom."""
    numbers = xyz_xyzw(X_parent_child)
    return {"pos": numbers[:3], "quat": numbers[[6, 3, 4, 5]]}


class Geoms:
    """Adds geoms to the bodies of `spec`. Meshes with equal keys are read and stored once."""

    def __init__(self, spec: mujoco.MjSpec, *, drawn: bool) -> None:
        self.drawn = drawn
        self._spec = spec
        self._meshes: dict[Hashable, list[tuple[str, tuple[float, ...] | None]]] = {}

    def primitive(self, body: mujoco.MjsBody, kind: str, half_extents: Sequence[float], X_body: Array) -> Any:
        size = half_extents if kind == "box" else (half_extents[0], 0 if kind == "sphere" else half_extents[2], 0)
        return body.add_geom(type=_TYPES[kind], size=size, **placed(X_body))

    def solid(self, body: mujoco.MjsBody, solid: Solid) -> list[Any]:
        """A mesh collides as its convex pieces, and is drawn as its own triangles."""
        if (mesh := solid.geometry) is None:
            return [self.primitive(body, solid.kind, solid.half_extents, solid.pose)]
        if self.drawn:
            return self.surfaces(body, mesh, lambda: [coarse(mesh.surface)], solid.pose)
        return self.hulls(body, mesh, lambda: mesh.hulls, solid.pose)

    def hulls(
        self, body: mujoco.MjsBody, key: Hashable, read: Callable[[], Sequence[Array]], X_body: Array
    ) -> list[Any]:
        """One geom round each array of vertices that `read` gives."""
        if key not in self._meshes:
            self._meshes[key] = [(self._mesh(uservert=vertices.ravel()), None) for vertices in read()]
        return self._instances(body, key, X_body)

    def surfaces(
        self, body: mujoco.MjsBody, key: Hashable, read: Callable[[], Sequence[TriangleMesh]], X_body: Array
    ) -> list[Any]:
        """To be drawn. They may be open or flat."""
        if key not in self._meshes:
            self._meshes[key] = [(self._surface(mesh), mesh.rgb) for mesh in read()]
        return self._instances(body, key, X_body)

    def file(self, body: mujoco.MjsBody, path: Path, X_body: Array) -> list[Any]:
        """A mesh that was made for MuJoCo, which reads it several times quicker than we do."""
        if path not in self._meshes:
            self._meshes[path] = [(self._mesh(file=str(path)), None)]
        return self._instances(body, path, X_body)

    def _surface(self, mesh: TriangleMesh) -> str:
        # Each face has its own normal, so that a part's edges stay sharp.
        a, b, c = mesh.triangles.swapaxes(0, 1)
        normals = np.cross(b - a, c - a)
        areas = np.linalg.norm(normals, axis=1, keepdims=True)
        return self._mesh(
            uservert=np.vstack((mesh.vertices, mesh.vertices[:1])).ravel(),  # MuJoCo wants four or more.
            userface=mesh.faces.ravel(),
            usernormal=np.divide(normals, areas, out=np.ones_like(normals), where=areas > 0).ravel(),
            userfacenormal=np.arange(len(normals)).repeat(3),
            inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
        )

    def _mesh(self, **contents: Any) -> str:
        name = f"mesh{len(self._spec.meshes)}"
        self._spec.add_mesh(name=name, **contents)
        return name

    def _instances(self, body: mujoco.MjsBody, key: Hashable, X_body: Array) -> list[Any]:
        pose, geoms = placed(X_body), []
        for name, rgb in self._meshes[key]:
            geoms.append(body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, **pose))
            if rgb:
                geoms[-1].rgba[:3] = rgb
        return geoms


def set_inertial(body: mujoco.MjsBody, inertial: Inertial) -> None:
    moments, X_body_axes = principal(inertial)
    body.explicitinertial, body.mass, body.inertia = True, inertial.mass, moments
    body.ipos, body.iquat = placed(X_body_axes).values()
