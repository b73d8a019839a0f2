"""The simulator's cameras: those of the cell file, or else one over the cell and one on each hand."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from duomind_core.arrays import Array, Image
from duomind_core.backends.mujoco_render import MujocoRenderer, look_at, overview
from duomind_core.cameras.distortion import SimulatedLens
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cell import fr3
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError
from duomind_core.transport.images import check_size

_GLOBAL_FOVY_DEG, _WRIST_FOVY_DEG = 40.0, 75.0
_GLOBAL_DIRECTION = (0.0, 0.42, -0.9)  # steep, so that the arms hide little; the world's x runs to the right
_REACH = 0.8  # the global camera takes in this much round every base, wherever the objects start [m]
# Beside the hand, facing past the fingertips, which show at the foot of the frame.
_X_HAND_CAMERA = look_at([0.07, 0.0, 0.035], [0.025, 0.0, 0.16], up=[1.0, 0.0, 0.0])


class MujocoCameras:
    """An OpenGL context belongs to one thread, so all drawing is done on a thread of our own, for any caller."""

    def __init__(self, spec: CellSpec) -> None:
        self._spec, self._arms = spec, list(spec.arms)
        ring = [(_REACH * np.cos(angle), _REACH * np.sin(angle), 0.0) for angle in np.arange(16) * np.pi / 8]
        self._workspace = [np.add(arm.xyz, ring) for arm in spec.arms.values()]
        self._thread = ThreadPoolExecutor(1, "cameras")
        self._renderer = self._thread.submit(
            MujocoRenderer, spec, width=512, height=384, shadows=False, detailed=False, smooth=bool(spec.cameras)
        ).result()
        self._state = np.empty(0)
        self._frames: dict[tuple[str | None, int, int], Image] = {}  # of that state
        self._lenses: dict[str, SimulatedLens] = {}

    def image(self, qpos: Array, arm: str | None, width: int, height: int) -> Image:
        check_size(width, height)
        if arm is not None and arm not in self._arms:
            raise InputError(unknown("arm", arm, self._arms))
        return self._thread.submit(self._draw, qpos.copy(), arm, width, height).result()

    def render(self, qpos: Array, name: str) -> Image:
        if name not in self._spec.cameras:
            raise InputError(unknown("camera", name, self._spec.cameras))
        return self._thread.submit(self._draw_declared, qpos.copy(), name).result()

    def close(self) -> None:
        self._thread.submit(self._renderer.close).result()
        self._thread.shutdown()

    def _pose(self, qpos: Array) -> None:
        if not np.array_equal(qpos, self._state):
            self._renderer.pose(qpos)
            self._state, self._frames = qpos, {}

    def _draw_declared(self, qpos: Array, name: str) -> Image:
        self._pose(qpos)
        camera = self._spec.cameras[name]
        X_world_camera = camera.pose
        if camera.arm is not None:
            X_world_camera = self._renderer.hand_pose(self._arms.index(camera.arm)) @ fr3.X_HAND_TCP @ camera.pose
        if name not in self._lenses:
            self._lenses[name] = SimulatedLens(Intrinsics.declared(camera))
        return self._lenses[name].draw(self._renderer.draw_through, X_world_camera)

    def _draw(self, qpos: Array, arm: str | None, width: int, height: int) -> Image:
        renderer, view = self._renderer, (arm, width, height)
        self._pose(qpos)
        if view not in self._frames:
            if arm is None:
                X_world_camera = overview(
                    self._spec, _GLOBAL_FOVY_DEG, width / height, direction=_GLOBAL_DIRECTION, also=self._workspace
                )
                frame = renderer.draw(width, height, _GLOBAL_FOVY_DEG, X_world_camera)
            else:
                X_world_camera = renderer.hand_pose(self._arms.index(arm)) @ _X_HAND_CAMERA
                frame = renderer.draw(width, height, _WRIST_FOVY_DEG, X_world_camera)
            frame.flags.writeable = False
            self._frames[view] = frame
        return self._frames[view]
