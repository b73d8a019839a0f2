"""The MuJoCo back end, with rendered images as the only source of object poses."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from duomind_core.arrays import Array, Image
from duomind_core.backends.mujoco.backend import MujocoBackend
from duomind_core.backends.protocol import Measurement, Traits
from duomind_core.cell.schema import CellSpec
from duomind_core.errors import CellError, InputError

_NOISE_SAMPLES = 1 << 20


class TrackedMujocoBackend(MujocoBackend):
    """It publishes nothing on /tf. `noise` is the standard deviation added to each pixel, in levels out of 255."""

    traits = Traits(simulated=True)

    def __init__(
        self, spec: CellSpec, *, seed: int = 0, noise: float = 3.0, unlisted: Mapping[str, Any] | None = None
    ) -> None:
        if not 0 <= noise <= 255:
            raise InputError(f"the noise must be from 0 to 255 levels, got {noise!r}")
        if not spec.cameras:
            raise CellError("cameras", "there is none, so no object can be seen; tower-tagged is an example")
        if bare := [name for name, item in spec.objects.items() if not item.tag]:
            raise CellError(f"objects.{bare[0]}", "has no `tag`, so the cameras cannot find it")
        super().__init__(spec, seed=seed, unlisted=unlisted)
        self._random = np.random.default_rng(seed)
        # Drawing fresh noise would take as long as the image, so each frame takes another stretch of the same.
        self._noise = self._random.normal(0, noise, _NOISE_SAMPLES).round().astype(np.int16)

    def measure(self) -> Measurement:
        return replace(super().measure(), tf=())

    def render(self, camera: str) -> Image:
        image = super().render(camera)
        noise = np.resize(np.roll(self._noise, self._random.integers(_NOISE_SAMPLES)), image.shape)
        return np.asarray(np.clip(noise + image, 0, 255), np.uint8)

    def true_poses(self) -> Array:
        """Of the objects, (objects, 4, 4). Only for checking a verdict."""
        bodies = list(self._scene.objects.bodies.values())
        poses = np.tile(np.eye(4), (len(bodies), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = self.data.xmat[bodies].reshape(-1, 3, 3), self.data.xpos[bodies]
        return poses
