"""Notes what the arms touch, and drops the contacts that a link's hull has and the link itself has not."""

import logging
from collections.abc import Collection
from functools import cache

import mujoco
import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.backends.mjcf.cell_model import CellModel, subtree
from duomind_core.cell.mesh_files import TriangleMesh
from duomind_core.cell.robots.link_meshes import primitive_mesh
from duomind_core.cell.robots.urdf_bodies import shape_pieces
from duomind_core.cell.section import quaternion_pose

_TOUCHING = 2e-4  # m between two surfaces, which covers the facets of a round one
_NO_FORCE = -1e9  # an acceleration for a contact to aim at, which it meets by doing nothing
_GROUND = 100.0  # half the side of the box that stands for a plane [m]
_KINDS = {int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")): kind for kind in ("cylinder", "capsule", "sphere")}


class HullFilter:
    """MuJoCo collides a mesh as its convex hull. Where the hull of a link touches, the link's triangles decide."""

    def __init__(self, scene: CellModel, data: mujoco.MjData) -> None:
        self._model, self._data = scene.model, data
        self._shapes = {geom.id: shape for arm in scene.arms for geom, shape in arm.hulls}
        self._is_hull = np.isin(np.arange(scene.model.ngeom), list(self._shapes))
        self._surface = cache(self._read_surface)
        self.is_needed = bool(self._shapes)
        self.dropped: list[int] = []  # the indices of contacts

    def apply(self) -> None:
        """Goes between finding the contacts and solving for their forces."""
        data, self.dropped = self._data, []
        if not data.ncon:
            return
        geoms = data.contact.geom
        if not (is_hull := self._is_hull.take(geoms)).any():
            return
        apart: dict[tuple[int, int], bool] = {}
        for index in np.flatnonzero(is_hull.any(axis=1)).tolist():
            first, second = geoms[index].tolist()
            if (first, second) not in apart:
                X_first_second = np.linalg.solve(self._body_pose(first), self._body_pose(second))
                (apart[first, second],) = self._surface(first).clears(self._surface(second), X_first_second, _TOUCHING)
            contact = data.contact[index]
            if apart[first, second]:
                self.dropped.append(index)
            if (row := contact.efc_address) < 0:
                continue
            if apart[first, second]:
                data.efc_aref[row] = _NO_FORCE
            else:  # The hulls may overlap far more than the surfaces, and would then be thrown apart.
                stiffness, _, impedance, _ = data.efc_KBIP[row]
                data.efc_aref[row] += stiffness * impedance * min(contact.dist + _TOUCHING, 0.0)

    def _body_pose(self, geom: int) -> Array:
        body, X_world_body = self._model.geom_bodyid[geom], np.eye(4)
        X_world_body[:3, :3], X_world_body[:3, 3] = self._data.xmat[body].reshape(3, 3), self._data.xpos[body]
        return X_world_body

    def _read_surface(self, geom: int) -> _core.Body:
        """In its body's frame."""
        if geom in self._shapes:
            return _core.Body([piece.solid() for piece in shape_pieces(self._shapes[geom], np.eye(4))])
        model = self._model
        X_body_geom = quaternion_pose(model.geom_pos[geom], np.roll(model.geom_quat[geom], -1))
        kind, size = int(model.geom_type[geom]), model.geom_size[geom]
        if kind == mujoco.mjtGeom.mjGEOM_MESH:
            asset = model.mesh(model.geom_dataid[geom])
            vertices = model.mesh_vert[asset.vertadr[0] :][: asset.vertnum[0]].astype(float)
            mesh = TriangleMesh(vertices, model.mesh_face[asset.faceadr[0] :][: asset.facenum[0]])
        elif kind == mujoco.mjtGeom.mjGEOM_PLANE:
            mesh = primitive_mesh("box", (_GROUND, _GROUND, 1e-6))
        else:
            mesh = primitive_mesh(_KINDS[kind], size[:2]) if kind in _KINDS else primitive_mesh("box", size)
        return _core.Body([_core.Solid.hull(mesh.vertices, X_body_geom)])


class ContactLog:
    """`stamps` and `links` are by sorted pair of names. A gripper may touch what its fingers or its cup touch."""

    def __init__(self, scene: CellModel, data: mujoco.MjData, arms: Collection[str], others: Collection[str]) -> None:
        """`others` are the unlisted bodies."""
        self.stamps: dict[tuple[str, str], int] = {}
        self.links: dict[tuple[str, str], tuple[str, str]] = {}
        self._scene, self._data, self._arms = scene, data, arms
        self._counts, self._first_finger = data.sensordata[: scene.contact_counts], 2 + len(others)
        self._fingers = {body for arm in scene.arms for root in arm.gripping for body in subtree(root)}
        self._hands = {body for arm in scene.arms for root in arm.hand for body in subtree(root)}

    def check(self, stamp: int, dropped: Collection[int]) -> None:
        """After a solve, but for the contacts that were `dropped` before it."""
        counts, first_finger = self._counts.tolist(), self._first_finger  # far quicker than reading the contacts
        if any(counts[1:first_finger]) or counts[0] > sum(counts[first_finger:]):
            self._note(stamp, dropped)

    def _note(self, stamp: int, dropped: Collection[int]) -> None:
        scene, owners = self._scene, self._scene.owners
        touches = {
            (body, other)
            for index, pair in enumerate(scene.model.geom_bodyid[self._data.contact.geom].tolist())
            if index not in dropped
            for body, other in (pair, pair[::-1])
            if owners[body] in self._arms
        }
        objects = scene.objects.bodies
        gripped = {
            (owners[body], other) for body, other in touches if body in self._fingers and owners[other] in objects
        }
        for body, other in sorted(touches):
            if body in self._hands and (owners[body], other) in gripped:
                continue
            first, second = sorted((body, other), key=owners.__getitem__)
            if (pair := (owners[first], owners[second])) not in self.stamps:
                self.stamps[pair] = stamp
                self.links[pair] = links = self._name(first), self._name(second)
                logging.getLogger(__name__).warning(f"at {stamp * 1e-9:.2f} s, {links[0]} touched {links[1]}")

    def _name(self, body: int) -> str:
        owner, link = self._scene.owners[body], self._scene.link_names.get(body)
        return f"{owner}/{link}" if link else owner
