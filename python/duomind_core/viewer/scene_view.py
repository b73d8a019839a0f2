"""The cell in 3D. Nodes are numbered, so that any name in a cell works."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import viser

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.mesh_files import TriangleMesh
from duomind_core.cell.robots.link_meshes import track_shapes
from duomind_core.cell.solids import Compound
from duomind_core.cell.values import color_rgb
from duomind_core.poses import xyz_xyzw
from duomind_core.report.charts import arm_color
from duomind_core.viewer.meshes import ball, link_mesh, solid_mesh
from duomind_core.viewer.protocol import CLAIM_SAMPLES, Snapshot

_LINK, _FINGER, _FREE_ZONE = "#f2f2f2", "#333333", "#999999"
_GROUND, _FIXTURE = "#6c727c", "#a08c6e"
_STILL = 2e-4  # what has moved less than this [m, or about as many radians] is not sent again
_DISTINCT = 0.02  # m; a claimed sphere nearer than this to the one before it adds nothing to the picture


class SceneView:
    def __init__(self, server: viser.ViserServer, cell: Cell) -> None:
        scene, self._server, self._cell = server.scene, server, cell
        scene.configure_default_lights(cast_shadow=False)  # Shadows triple the cost where there is no GPU.
        fixtures = sorted(cell.spec.fixtures.values(), key=lambda fixture: -fixture.radius)
        for index, fixture in enumerate(fixtures):  # Without shadows, only colour sets the others off from the largest.
            _compound(scene, f"/fixture{index}", fixture, _FIXTURE if index else _GROUND)
        self._objects: dict[str, tuple[Compound | None, _Node]] = {}
        self._numbers = count()
        self.set_objects(cell.spec.objects)
        self._zones = {
            name: _add_mesh(scene, f"/zone{index}", solid_mesh(zone), _FREE_ZONE, opacity=0.2)
            for index, (name, zone) in enumerate(cell.spec.zones.items())
        }
        self._arms = [_Arm(scene, cell, name) for name in cell.arms]
        points = np.array(
            [pose[:3, 3] for pose in (*cell.bases.values(), *(node.pose for _, node in self._objects.values()))]
        )
        middle = (points.min(0) + points.max(0)) / 2 + (0, 0, 0.2)
        distance = np.linalg.norm(points - middle, axis=1).max() + 0.5
        server.initial_camera.look_at = middle
        server.initial_camera.position = middle + distance * np.array([0.9, -1.0, 0.9])
        server.initial_camera.fov = 0.9

    def set_objects(self, objects: Mapping[str, Compound | None]) -> None:
        """Those whose poses the next snapshots have, in this order. One that is None is not drawn."""
        scene, drawn, self._objects = self._server.scene, self._objects, {}
        with self._server.atomic():
            for name, item in objects.items():
                if name in drawn and drawn[name][0] is item:
                    self._objects[name] = drawn.pop(name)
                else:
                    path = f"/object{next(self._numbers)}"
                    self._objects[name] = item, _compound(scene, path, item) if item else _Node(scene, path, np.eye(4))
            for _, node in drawn.values():
                node.remove()

    def show(self, snapshot: Snapshot, holders: Mapping[str, str | None]) -> None:
        with self._server.atomic():
            for index, arm in enumerate(self._arms):
                arm.show(
                    snapshot.joints[index], snapshot.widths[index], snapshot.ahead[index] if snapshot.ahead else ()
                )
            for (_, node), pose in zip(
                self._objects.values(), () if snapshot.object_poses is None else snapshot.object_poses, strict=False
            ):
                node.move(pose)
            for name, zone in self._zones.items():
                holder = holders.get(name)
                zone.color = _levels(arm_color(self._cell.index(holder)) if holder in self._cell.arms else _FREE_ZONE)


class _Node:
    def __init__(self, scene: viser.SceneApi, path: str, pose: Array) -> None:
        self._handle = scene.add_frame(path, show_axes=False)
        self.pose = np.zeros((4, 4))
        self.move(pose)

    def remove(self) -> None:
        """With all that hangs on it."""
        self._handle.remove()

    def move(self, pose: Array) -> None:
        if np.abs(pose - self.pose).max() > _STILL:  # never for a pose that is not finite
            self.pose, numbers = pose, xyz_xyzw(pose)
            self._handle.position, self._handle.wxyz = numbers[:3], numbers[[6, 3, 4, 5]]


class _Arm:
    def __init__(self, scene: viser.SceneApi, cell: Cell, name: str) -> None:
        index, spec = cell.index(name), cell.spec.arms[name]
        path, color = f"/arm{index}", arm_color(index)
        self._robot, self._X_world_base = cell.robots[name], cell.bases[name]
        build = cell.builds[name]
        bodies = [*build.links, build.hand, *build.fingers]
        self._spheres = np.vstack(bodies[:-2])
        frames = [*range(len(build.links)), len(build.links) - 1]  # The hand moves with the last link.
        self._link_of = np.repeat(frames, list(map(len, bodies[:-2])))
        self._description, self._fingers = description, fingers = build.description, build.gripper
        last = len(description.chain)
        pads = [below for name in fingers.links for below in description.subtree(name)] if fingers else []

        # The collision shapes are drawn, since a vendor's visual meshes can take seconds to load.
        self._links = {}
        for number, (link, shapes) in enumerate((key, own.collisions) for key, own in description.links.items()):
            frame = description.frame_of(link)
            if shapes and (frame or build.mount in (None, name)):
                self._links[link] = _Node(scene, f"{path}/link{number}", self._X_world_base)
                shade = _FINGER if link in pads else color if frame in (int(bool(spec.rail)), last) else _LINK
                _add_mesh(scene, f"{path}/link{number}/mesh", link_mesh(shapes), shade)
        self._tip = _Node(scene, f"{path}/tip", self._X_world_base)
        for number, shape in enumerate(spec.tool.bodies if spec.tool else ()):
            _add_mesh(scene, f"{path}/tip/{number}", solid_mesh(shape), _FINGER)
        if spec.rail:
            _Node(scene, f"{path}/rail", self._X_world_base)
            _add_mesh(scene, f"{path}/rail/mesh", link_mesh(track_shapes(spec.rail)), _FINGER)
        scene.add_label(f"{path}/label", name, position=self._X_world_base[:3, 3], anchor="top-center")

        # Their number never changes, so only positions and sizes are sent; one that is not needed has no size.
        instances, unit = len(self._spheres) * CLAIM_SAMPLES, ball()
        self._claim = scene.add_batched_meshes_simple(
            f"{path}/claim",
            unit.vertices,
            unit.faces,
            batched_wxyzs=np.tile([1.0, 0.0, 0.0, 0.0], (instances, 1)),
            batched_positions=np.zeros((instances, 3)),
            batched_scales=np.zeros(instances),
            batched_colors=_levels(color),
            lod="off",
            opacity=0.1,
            visible=False,
        )

    def show(self, q: Array, width: float, ahead: Array | Sequence[Array]) -> None:
        if not np.isfinite([*q, width]).all():  # The fault says so.
            return
        positions = dict(zip(self._robot.joint_names, q.tolist(), strict=False))
        if self._fingers:
            positions |= zip(self._fingers.joints, self._fingers.joint_positions(width).tolist(), strict=True)
        X_base_links = self._description.poses(positions)
        for link, node in (*self._links.items(), (self._description.tip, self._tip)):
            node.move(self._X_world_base @ X_base_links[link])
        if len(ahead):
            X_world_links = np.array([self._link_poses(joints) for joints in (q, *ahead)])[:, self._link_of]
            centres = (X_world_links[..., :3, :3] @ self._spheres[:, :3, None])[..., 0] + X_world_links[..., :3, 3]
            distinct = np.linalg.norm(np.diff(centres, axis=0), axis=-1) > _DISTINCT
            distinct[-1] = np.linalg.norm(centres[-1] - centres[0], axis=-1) > _DISTINCT
            self._claim.batched_positions = centres[1:].reshape(-1, 3)
            self._claim.batched_scales = (distinct * self._spheres[:, 3]).ravel()
        self._claim.visible = bool(len(ahead))

    def _link_poses(self, q: Array) -> Array:
        return self._X_world_base @ np.array([np.eye(4), *self._robot.joint_poses(q[: len(self._robot.joints)])])


def _compound(scene: viser.SceneApi, path: str, solid: Compound, uncolored: str = _FIXTURE) -> _Node:
    node = _Node(scene, path, solid.start_pose)
    for index, piece in enumerate(solid.pieces):
        _add_mesh(scene, f"{path}/{index}", solid_mesh(piece), piece.color or solid.color or uncolored)
    return node


def _add_mesh(scene: viser.SceneApi, path: str, mesh: TriangleMesh, color: Any, **more: Any) -> viser.MeshHandle:
    return scene.add_mesh_simple(path, mesh.vertices, mesh.faces, color=_levels(color), flat_shading=True, **more)


def _levels(color: Any) -> tuple[int, int, int]:
    red, green, blue = (round(255 * share) for share in color_rgb(color))
    return red, green, blue
