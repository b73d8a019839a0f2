"""Draws any state of a cell, without a display."""

import os
import sys
from collections.abc import Mapping
from ctypes.util import find_library
from importlib import import_module
from typing import Any, Self

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Array, Image
from duomind_core.backends.mjcf.cell_model import ARM_DOFS, JOINTS, CellModel
from duomind_core.backends.mjcf.objects import finite_array, free_joint_position
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cell.schema import CellSpec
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
_FLOOR_RGB = (0.88, 0.89, 0.91)
_ARM_RGB, _FINGER_RGB = (0.95, 0.95, 0.95), (0.2, 0.2, 0.22)
_NEAREST = 0.01  # what a wrist camera can still see [m]
_LOW_FIXTURE_RGB, _HIGH_FIXTURE_RGB = np.array([[0.42, 0.46, 0.52], [0.72, 0.68, 0.61]])
_VIEW_DIRECTION = np.array([-0.72, 0.48, -0.50])
_ARM_RADIUS, _ARM_HEIGHT = 0.3, 0.8  # the room that the default view leaves around a base [m]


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
    ) -> None:
        check_size(width, height)
        if not 0 < fovy_deg < 180:
            raise InputError(f"fovy_deg must lie between 0 and 180, got {fovy_deg}")
        self._gl = open_gl(width, height)
        scene = CellModel(spec, styling=_STYLING, visual_meshes=detailed)
        self._model, self._data = model, data = scene.model, scene.new_data()
        self._arms = data.qpos[: scene.arm_dofs].reshape(-1, ARM_DOFS)
        self._objects = scene.objects
        self._start = data.qpos.copy()
        self._spec, self._size, self._fovy_deg = spec, (width, height), fovy_deg
        _paint(spec, model)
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
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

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
            positions, widths: The joints [rad], (arms, 7), and the openings of the fingers [m], (arms,).
            objects: Poses in the world, by name. The other objects are drawn where the cell file puts them.
            X_world_camera: The optical frame: x right, y down, z forward. By default it takes in all arms and objects.
        """
        self._data.qpos[:] = self._start
        self._arms[:, :JOINTS] = finite_array("positions", positions, (len(self._arms), JOINTS))
        self._arms[:, JOINTS:] = finite_array("widths", widths, (len(self._arms),))[:, None] / 2
        self._objects.place(self._data, objects or {})
        self.pose(self._data.qpos)
        return self.draw(*self._size, self._fovy_deg, X_world_camera)

    def pose(self, qpos: Array) -> None:
        """Sets what `draw` shows, from the `qpos` of a simulation of the same cell."""
        self._data.qpos[:] = qpos
        mujoco.mj_kinematics(self._model, self._data)

    def hand_pose(self, arm_index: int) -> Array:
        """The world pose, as last set, of the hand of the arm in row `arm_index`."""
        hand = self._data.body(f"arm{arm_index}/hand")
        X_world_hand = np.eye(4)
        X_world_hand[:3, :3], X_world_hand[:3, 3] = hand.xmat.reshape(3, 3), hand.xpos
        return X_world_hand

    def draw(self, width: int, height: int, fovy_deg: float, X_world_camera: ArrayLike | None = None) -> Image:
        """Another view of the last pose: `width` by `height` pixels, spanning `fovy_deg`, from `X_world_camera`."""
        check_size(width, height)
        if X_world_camera is None:
            X_world_camera = overview(self._spec, fovy_deg, width / height)
        return self.draw_through(Intrinsics.from_fov(width, height, fovy_deg), X_world_camera)

    def draw_through(self, pinhole: Intrinsics, X_world_camera: ArrayLike) -> Image:
        """The last pose, as a camera at `X_world_camera` with the intrinsics `pinhole` and no distortion sees it."""
        if self._gl is None:
            raise InputError("the renderer is closed")
        check_size(width := pinhole.width, height := pinhole.height)
        model, data, context = self._model, self._data, self._context
        camera = free_joint_position(X_world_camera)
        model.cam_pos[0] = camera[:3]
        mujoco.mju_mulQuat(model.cam_quat[0], camera[3:], [0.0, 1.0, 0.0, 0.0])  # MuJoCo's cameras face -z, with y up
        mujoco.mj_camlight(model, data)
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._view)
        for eye in self._view.camera:
            across, down = eye.frustum_near / pinhole.fx, eye.frustum_near / pinhole.fy  # a pixel, on the near plane
            eye.frustum_center, eye.frustum_width = across * ((width - 1) / 2 - pinhole.cx), across * width / 2
            eye.frustum_top, eye.frustum_bottom = down * (pinhole.cy + 0.5), down * (pinhole.cy + 0.5 - height)

        self._gl.make_current()
        if width > context.offWidth or height > context.offHeight:
            mujoco.mjr_resizeOffscreen(max(width, context.offWidth), max(height, context.offHeight), context)
            mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        image, viewport = np.empty((height, width, 3), np.uint8), mujoco.MjrRect(0, 0, width, height)
        mujoco.mjr_render(viewport, self._view, context)
        mujoco.mjr_readPixels(image, None, viewport, context)
        return image[::-1].copy()

    def close(self) -> None:
        """Frees the OpenGL context."""
        if self._gl is not None:
            self._gl.make_current()
            self._context.free()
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


def _paint(spec: CellSpec, model: mujoco.MjModel) -> None:
    """Higher fixtures are lighter, which tells a table from the bench under it."""
    model.geom("floor").rgba[:3] = _FLOOR_RGB
    heights = sorted({fixture.xyz[2] for fixture in spec.fixtures.values()})
    for index, fixture in enumerate(spec.fixtures.values()):
        share = heights.index(fixture.xyz[2]) / max(1, len(heights) - 1)
        pieces = np.flatnonzero(model.geom_bodyid == model.body(f"fixture{index}").id)
        plain = [geom for geom, piece in zip(pieces, fixture.pieces, strict=True) if not (piece.color or fixture.color)]
        model.geom_rgba[plain, :3] = (1 - share) * _LOW_FIXTURE_RGB + share * _HIGH_FIXTURE_RGB


def _simplify(model: mujoco.MjModel, smooth: bool) -> None:
    """Shows the collision shapes, which the vendor hides, and spends few triangles on the rest."""
    hidden = model.geom_group > 0
    model.geom_group[hidden], model.geom_rgba[hidden, :3] = 0, _ARM_RGB
    for geom in np.flatnonzero(hidden):
        if model.body(model.geom_bodyid[geom]).name.endswith("_finger"):
            model.geom_rgba[geom, :3] = _FINGER_RGB
    quality = model.vis.quality
    quality.offsamples, quality.numquads, quality.numslices, quality.numstacks = 4 * smooth, 1, 16, 8
    model.vis.map.znear = _NEAREST / model.stat.extent


def overview(
    spec: CellSpec, fovy_deg: float, aspect: float, *, direction: ArrayLike = _VIEW_DIRECTION, also: ArrayLike = ()
) -> Array:
    """The nearest camera pose, facing along `direction`, that sees every arm and object and the points `also`."""
    around = [
        [x, y, z] for x in (-_ARM_RADIUS, _ARM_RADIUS) for y in (-_ARM_RADIUS, _ARM_RADIUS) for z in (0, _ARM_HEIGHT)
    ]
    arms = [np.add(arm.xyz, around) for arm in spec.arms.values()]
    points = np.vstack([*arms, *(item.xyz for item in spec.objects.values()), np.reshape(also, (-1, 3))])
    axes = look_at([0, 0, 0], direction)[:3, :3]
    seen = points @ axes
    centre = (seen.min(axis=0) + seen.max(axis=0)) / 2
    seen -= centre
    slopes = 0.92 * np.tan(np.radians(fovy_deg) / 2) * np.array([aspect, 1.0])
    distance = ((np.abs(seen[:, :2]) / slopes).max(axis=1) - seen[:, 2]).max()
    return look_at(axes @ (centre - [0, 0, distance]), axes @ centre)
