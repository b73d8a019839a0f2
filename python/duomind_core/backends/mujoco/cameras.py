"""The simulator's cameras: those of the cell file, or else one over the cell and one on each hand."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array, Image
from duomind_core.backends.mujoco_render import MujocoRenderer, look_at
from duomind_core.cameras.distortion import SimulatedLens
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cell.floor import Floor
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.solids import Compound
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError
from duomind_core.transport.images import check_size

_GLOBAL_FOVY_DEG, _WRIST_FOVY_DEG = 40.0, 75.0
_GLOBAL_DIRECTION = (0.0, 0.42, -0.9)  # steep, so that the arms hide little; the world's x runs to the right
_RING = np.array([(np.cos(angle), np.sin(angle), 0.0) for angle in np.arange(16) * np.pi / 8])
# Beside the hand, facing past the fingertips, which show at the foot of the frame.
_X_GRASP_CAMERA = look_at([0.07, 0.0, -0.0684], [0.025, 0.0, 0.0566], up=[1.0, 0.0, 0.0])


class MujocoCameras:
    """An OpenGL context belongs to one thread, so all drawing is done on a thread of our own, for any caller."""

    def __init__(self, spec: CellSpec, unlisted: Mapping[str, Compound], floor: Floor) -> None:
        self._spec, self._arms = spec, list(spec.arms)
        self._thread = ThreadPoolExecutor(1, "cameras")
        quality = {"shadows": False, "detailed": False, "smooth": bool(spec.cameras)}
        self._renderer = self._thread.submit(
            lambda: MujocoRenderer(spec, width=512, height=384, unlisted=unlisted, floor=floor, **quality)
        ).result()
        # The global camera takes in all that the arms reach, wherever the objects start.
        self._workspace = [base + reach * _RING for base, reach in self._renderer.workspaces()]
        self._state = np.empty(0)
        self._frames: dict[tuple[str | None, int, int], Image] = {}  # of that state
        self._lenses: dict[str, SimulatedLens] = {}

    def image(self, data: mujoco.MjData, arm: str | None, width: int, height: int) -> Image:
        check_size(width, height)
        if arm is not None and arm not in self._arms:
            raise InputError(unknown("arm", arm, self._arms))
        return self._thread.submit(self._draw, _state(data), arm, width, height).result()

    def render(self, data: mujoco.MjData, name: str) -> Image:
        lens, state = self._lens(name), _state(data)
        return self._thread.submit(lambda: lens.draw(self._renderer.draw_through, self._aim(state, name))).result()

    def render_depth(self, data: mujoco.MjData, name: str) -> NDArray[np.float32]:
        lens, state = self._lens(name), _state(data)
        return self._thread.submit(
            lambda: lens.draw_depth(self._renderer.depth_through, self._aim(state, name))
        ).result()

    def close(self) -> None:
        self._thread.submit(self._renderer.close).result()
        self._thread.shutdown()

    def _lens(self, name: str) -> SimulatedLens:
        if name not in self._spec.cameras:
            raise InputError(unknown("camera", name, self._spec.cameras))
        if name not in self._lenses:
            self._lenses[name] = SimulatedLens(Intrinsics.declared(self._spec.cameras[name]))
        return self._lenses[name]

    def _pose(self, state: tuple[Array, Array]) -> None:
        if not np.array_equal(flat := np.append(*state), self._state):
            self._renderer.pose(*state)
            self._state, self._frames = flat, {}

    def _aim(self, state: tuple[Array, Array], name: str) -> Array:
        """Poses the cell, and gives the world pose of the file's camera `name`."""
        self._pose(state)
        camera = self._spec.cameras[name]
        if camera.arm is None:
            return camera.pose
        return self._renderer.tip_pose(self._arms.index(camera.arm)) @ camera.pose

    def _draw(self, state: tuple[Array, Array], arm: str | None, width: int, height: int) -> Image:
        renderer, view = self._renderer, (arm, width, height)
        self._pose(state)
        if view not in self._frames:
            if arm is None:
                X_world_camera = renderer.overview(
                    _GLOBAL_FOVY_DEG, width / height, direction=_GLOBAL_DIRECTION, also=self._workspace
                )
                frame = renderer.draw(width, height, _GLOBAL_FOVY_DEG, X_world_camera)
            else:
                X_world_camera = renderer.grasp_pose(self._arms.index(arm)) @ _X_GRASP_CAMERA
                frame = renderer.draw(width, height, _WRIST_FOVY_DEG, X_world_camera)
            frame.flags.writeable = False
            self._frames[view] = frame
        return self._frames[view]


def _state(data: mujoco.MjData) -> tuple[Array, Array]:
    return data.qpos.copy(), np.hstack((data.mocap_pos, data.mocap_quat))
