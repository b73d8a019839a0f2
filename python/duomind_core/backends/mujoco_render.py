"""Draws any state of a cell, without a display."""

import os
import sys
from collections.abc import Mapping
from ctypes.util import find_library
from functools import cached_property
from importlib import import_module
from itertools import product
from typing import Any, Self

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.arrays import Array, Image
from duomind_core.backends.mjcf.cell_model import CellModel
from duomind_core.backends.mjcf.objects import finite_array, free_joint_position
from duomind_core.backends.mjcf.settings import DECOR_GROUP
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cell.floor import Floor
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.solids import Compound
from duomind_core.errors import BackendError, InputError
from duomind_core.poses import facing
from duomind_core.transport.images import check_size

_STYLING = """
<mujoco>
  <visual>
    <headlight ambient="0.38 0.38 0.38" diffuse="0.25 0.25 0.25" specular="0 0 0"/>
    <quality shadowsize="4096" offsamples="4"/>
    <map znear="0.01" shadowclip="0.9"/>
  </visual>
  <asset><texture type="skybox" builtin="gradient" rgb1="0.80 0.85 0.92" rgb2="1 1 1" width="64" height="64"/></asset>
  <worldbody>
    <camera name="view"/>
    <light type="directional" dir="0.25 0.35 -1" diffuse="0.45 0.44 0.42" specular="0.15 0.15 0.15"/>
    <light type="directional" dir="-1 -0.4 -0.5" diffuse="0.16 0.17 0.19" specular="0 0 0" castshadow="false"/>
  </worldbody>
</mujoco>
"""
_NEAREST = 0.01  # what a wrist camera can still see [m]
_VIEW_DIRECTION = np.array([-0.72, 0.48, -0.50])
# As shares of an arm's length: how far it usually works from its base, and the room that the default view leaves there.
_REACH_SHARE, _ROOM_SHARE = 0.75, 0.375


def look_at(eye: ArrayLike, target: ArrayLike, *, up: ArrayLike = (0.0, 0.0, 1.0)) -> Array:
    """The 4x4 pose of a camera at `eye` [m] that faces `target` [m], with `up` toward the top of its image."""
    position = finite_array("eye", eye, (3,))
    forward = finite_array("target", target, (3,)) - position
    if not forward.any():
        raise InputError("a camera's eye and target must differ")
    return facing(position, position + forward, finite_array("up", up, (3,)))


class MujocoRenderer:
    """Draws a cell, live or recorded, from a model of its own. Use it from the thread that made it.

    Args:
        spec: The cell.
        width, height, fovy_deg: The size [pixels] and vertical field of view of what `render` gives.
        shadows: Whether to draw them.
        detailed: False draws arms from their collision meshes and does not smooth edges, which is much quicker.
        smooth: Smooths edges all the same, for images that are measured to a fraction of a pixel.
        floor: That of the cell as it started, if it has other objects by now.
        unlisted: Bodies to draw that the cell file does not have.
    """

    def __init__(
        self,
        spec: CellSpec,
        *,
        width: int = 1280,
        height: int = 720,
        fovy_deg: float = 35.0,
        shadows: bool = True,
        detailed: bool = True,
        smooth: bool = False,
        unlisted: Mapping[str, Compound] | None = None,
        floor: Floor | None = None,
    ) -> None:
        check_size(width, height)
        if not 0 < fovy_deg < 180:
            raise InputError(f"fovy_deg must lie between 0 and 180, got {fovy_deg}")
        self._gl = open_gl(width, height)
        self._scene = scene = CellModel(spec, unlisted=unlisted, floor=floor, styling=_STYLING, detailed=detailed)
        self._model, self._data = model, data = scene.model, scene.new_data()
        self._start = data.qpos.copy()
        self._spec, self._size, self._fovy_deg = spec, (width, height), fovy_deg
        # Only what is ahead of a light casts shadows.
        model.light_pos[0] = model.stat.center - model.stat.extent * model.light_dir[0]
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height

        self._camera, self._options = mujoco.MjvCamera(), mujoco.MjvOption()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        if not shadows:
            model.vis.quality.shadowsize = 0
        if not detailed:
            _simplify(model, smooth)
        self._view = mujoco.MjvScene(model, model.ngeom + 16)
        self._view.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadows
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        self._depth_context: mujoco.MjrContext | None = None

    def render(
        self,
        positions: ArrayLike,
        widths: ArrayLike,
        objects: Mapping[str, ArrayLike] | None = None,
        *,
        X_world_camera: ArrayLike | None = None,
    ) -> Image:
        """An RGB image, (height, width, 3), of one state of the cell.

        Args:
            positions, widths: The joints [rad], (arms, joints), and the openings of the fingers [m], (arms,).
            objects: Poses in the world, by name. The other objects are drawn where the cell file puts them.
            X_world_camera: The optical frame: x right, y down, z forward. By default it takes in the whole cell.
        """
        self._data.qpos[:] = self._start
        self._scene.place_arms(self._data, positions, widths)
        self._scene.objects.place(self._data, objects or {})
        self.pose(self._data.qpos)
        return self.draw(*self._size, self._fovy_deg, X_world_camera)

    def pose(self, qpos: Array, mocap: Array | None = None) -> None:
        """Sets what `draw` shows to the `qpos` of a simulation. `mocap` has each unlisted body's xyz and wxyz."""
        self._data.qpos[:] = qpos
        if mocap is not None:
            self._data.mocap_pos, self._data.mocap_quat = np.hsplit(mocap, [3])
        mujoco.mj_kinematics(self._model, self._data)

    def tip_pose(self, arm_index: int) -> Array:
        """The world pose, as last set, of the tip of the arm in row `arm_index`: its tool point before any `tool`."""
        tip, X_world_tip = self._scene.arms[arm_index].tip.id, np.eye(4)
        X_world_tip[:3, :3], X_world_tip[:3, 3] = self._data.xmat[tip].reshape(3, 3), self._data.xpos[tip]
        return X_world_tip

    def grasp_pose(self, arm_index: int) -> Array:
        """The world pose of the point between the fingers of arm `arm_index` or, without any, of its tool point."""
        arm = self._scene.arms[arm_index]
        fingers = arm.robot_model.gripper
        return self.tip_pose(arm_index) @ (fingers.X_tip_tcp if fingers else arm.tool_spec.pose)

    def workspaces(self) -> list[tuple[Array, float]]:
        """Each place at which an arm's base can stand, with how far the arm usually works from there [m]."""
        found = []
        for arm, bodies in zip(self._spec.arms.values(), self._scene.arms, strict=True):
            description = bodies.description
            links = description.lineage(description.tip)
            shoulder = links.index(description.chain_links[min(3 if arm.rail else 2, len(description.chain))])
            offsets = [np.linalg.norm(link.X_parent_link[:3, 3]) for link in links[shoulder + 1 :]]
            reach = max(round(_REACH_SHARE * float(sum(offsets)), 1), 0.3)
            found.append((np.array(arm.xyz), reach))
            if arm.rail:
                found.append((arm.xyz + arm.pose[:3, :3] @ description.chain[0].axis * arm.rail.travel, reach))
        return found

    def overview(
        self, fovy_deg: float, aspect: float, *, direction: ArrayLike = _VIEW_DIRECTION, also: ArrayLike = ()
    ) -> Array:
        """The nearest camera pose, facing along `direction`, that sees every arm and object and the points `also`.

        The lens has the vertical field of view `fovy_deg`, and is `aspect` times as wide as high.
        """
        room = np.array(
            [[x, y, z] for x in (-_ROOM_SHARE, _ROOM_SHARE) for y in (-_ROOM_SHARE, _ROOM_SHARE) for z in (0, 1)]
        )
        arms = [base + reach * room for base, reach in self.workspaces()]
        centres = [item.pose[:3] @ (*item.centre, 1) for item in self._spec.objects.values()]
        points = np.vstack([*arms, *centres, np.reshape(also, (-1, 3))])
        axes = look_at([0, 0, 0], direction)[:3, :3]
        seen = points @ axes
        centre = (seen.min(axis=0) + seen.max(axis=0)) / 2
        seen -= centre
        slopes = 0.92 * np.tan(np.radians(fovy_deg) / 2) * np.array([aspect, 1.0])
        distance = ((np.abs(seen[:, :2]) / slopes).max(axis=1) - seen[:, 2]).max()
        return look_at(axes @ (centre - [0, 0, distance]), axes @ centre)

    @cached_property
    def _task_points(self) -> Array:
        """Points around the objects, and around where the goals bring them. A long table counts only within reach."""
        spec, goals = self._spec, (*self._spec.goal, *self._spec.success)
        ends = [base + sign * reach / _REACH_SHARE for base, reach in self.workspaces() for sign in (-1, 1)]
        named = {goal.destination for goal in goals}
        places = [_corners(fixture) for name, fixture in spec.fixtures.items() if name in named]
        objects = [_corners(item) for item in spec.objects.values()]
        level = min((corners[:, 2].min() for corners in objects), default=0.0)
        for stack in (goal.stack for goal in goals if goal.stack):
            height = sum(2 * spec.objects[name].half_extents[2] for name in stack.objects)
            places.append(np.array([[*stack.xy, level], [*stack.xy, level + height]]))
        return np.vstack([np.empty((0, 3)), *objects, *(np.clip(p, np.min(ends, 0), np.max(ends, 0)) for p in places)])

    def default_view(self) -> Array:
        """The camera pose that `render` takes if it is given none."""
        return self.overview(self._fovy_deg, self._size[0] / self._size[1], also=self._task_points)

    def draw(self, width: int, height: int, fovy_deg: float, X_world_camera: ArrayLike | None = None) -> Image:
        """Another view of the last pose: `width` by `height` pixels, spanning `fovy_deg`, from `X_world_camera`."""
        check_size(width, height)
        if X_world_camera is None:
            X_world_camera = self.overview(fovy_deg, width / height, also=self._task_points)
        return self.draw_through(Intrinsics.from_fov(width, height, fovy_deg), X_world_camera)

    def draw_through(self, pinhole: Intrinsics, X_world_camera: ArrayLike) -> Image:
        """The last pose, as a camera at `X_world_camera` with the intrinsics `pinhole` and no distortion sees it."""
        viewport = self._draw(pinhole, X_world_camera, self._context, decor=True)
        image = np.empty((pinhole.height, pinhole.width, 3), np.uint8)
        mujoco.mjr_readPixels(image, None, viewport, self._context)
        return image[::-1].copy()

    def depth_through(self, pinhole: Intrinsics, X_world_camera: ArrayLike) -> NDArray[np.float32]:
        """Distances [m] along the z axis of a `pinhole` camera at `X_world_camera`, and inf where it sees nothing."""
        if self._depth_context is None:
            self._make_current()
            self._model.vis.quality.offsamples = 0  # A smoothed pixel's depth is not that of its centre.
            self._depth_context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_100)
            self._depth_context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        viewport = self._draw(pinhole, X_world_camera, self._depth_context, decor=False)
        levels = np.empty((pinhole.height, pinhole.width), np.float32)
        mujoco.mjr_readPixels(None, levels, viewport, self._depth_context)
        near, far = self._view.camera[0].frustum_near, self._view.camera[0].frustum_far
        return np.where(levels > 0, near * far / (near + levels * (far - near)), np.float32(np.inf))[::-1].copy()

    def _make_current(self) -> None:
        if self._gl is None:
            raise InputError("the renderer is closed")
        self._gl.make_current()

    def _draw(
        self, pinhole: Intrinsics, X_world_camera: ArrayLike, context: mujoco.MjrContext, *, decor: bool
    ) -> mujoco.MjrRect:
        self._make_current()
        check_size(width := pinhole.width, height := pinhole.height)
        model, data = self._model, self._data
        self._options.geomgroup[DECOR_GROUP] = self._view.flags[mujoco.mjtRndFlag.mjRND_SKYBOX] = decor
        camera = free_joint_position(X_world_camera)
        model.cam_pos[0] = camera[:3]
        mujoco.mju_mulQuat(model.cam_quat[0], camera[3:], [0.0, 1.0, 0.0, 0.0])  # MuJoCo's cameras face -z, with y up
        mujoco.mj_camlight(model, data)
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._view)
        for eye in self._view.camera:
            across, down = eye.frustum_near / pinhole.fx, eye.frustum_near / pinhole.fy  # a pixel, on the near plane
            eye.frustum_center, eye.frustum_width = across * ((width - 1) / 2 - pinhole.cx), across * width / 2
            eye.frustum_top, eye.frustum_bottom = down * (pinhole.cy + 0.5), down * (pinhole.cy + 0.5 - height)

        if width > context.offWidth or height > context.offHeight:
            mujoco.mjr_resizeOffscreen(max(width, context.offWidth), max(height, context.offHeight), context)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        viewport = mujoco.MjrRect(0, 0, width, height)
        mujoco.mjr_render(viewport, self._view, context)
        return viewport

    def close(self) -> None:
        """Frees the OpenGL context."""
        if self._gl is not None:
            self._gl.make_current()
            for context in filter(None, (self._context, self._depth_context)):
                context.free()
            self._gl.free()
            self._gl = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_gl(width: int, height: int) -> Any:
    """A current OpenGL context. MuJoCo's own choice would need a display, and is fixed when it is imported."""
    platform = os.environ.get("MUJOCO_GL", "").lower()
    if platform not in ("egl", "osmesa", "glfw", "cgl"):
        platform = {"darwin": "cgl", "win32": "glfw"}.get(sys.platform) or ("egl" if find_library("EGL") else "osmesa")
    try:
        context = import_module(f"mujoco.{platform}").GLContext(width, height)
        context.make_current()
    except Exception as error:  # PyOpenGL reports a missing library as whatever breaks first
        raise BackendError(
            f"cannot render through {platform} ({error}); install libegl1 or libosmesa6, and choose with MUJOCO_GL"
        ) from error
    return context


def _corners(solid: Compound) -> Array:
    """Of the bounding box of each of its pieces, in the world, where the cell file has it."""
    signs, corners = np.array(list(product((-1, 1), repeat=3))), []
    for piece in solid.pieces:
        X_world_piece = solid.start_pose @ piece.pose
        corners.append((piece.centre + signs * piece.half_extents) @ X_world_piece[:3, :3].T + X_world_piece[:3, 3])
    return np.vstack(corners)


def _simplify(model: mujoco.MjModel, smooth: bool) -> None:
    """Spends few triangles on round shapes."""
    quality = model.vis.quality
    quality.offsamples, quality.numquads, quality.numslices, quality.numstacks = 4 * smooth, 1, 16, 8
    model.vis.map.znear = _NEAREST / model.stat.extent
