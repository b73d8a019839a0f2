"""MuJoCo as a real perception system shows it: object poses with Gaussian noise, a few times a second."""

from collections import deque
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.protocol import TICK, Traits
from duomind_core.poses import xyz_xyzw
from duomind_core.transport.cdr import TfEncoder


class NoisyBackend(MujocoBackend):
    """`mm` and `deg` are standard deviations about each axis. A sighting arrives `delay` seconds after its stamp."""

    traits = Traits(simulated=True)

    def __init__(self, spec, *, seed=0, mm=3.0, deg=1.0, hz=10.0, delay=0.0):
        super().__init__(spec, seed=seed)
        self.mm, self.deg, self.publishing = mm, deg, True
        self._period, self._delay = round(1e9 / hz / TICK) * TICK, round(delay * 1e9)
        self._random = np.random.default_rng([seed, 1])
        self._names = list(spec.objects)
        self._sighting_encoder = TfEncoder([("world", name) for name in self._names])
        self._under_way = deque()

    def true_pose(self, name):
        body, X_world = self.data.body(f"object{self._names.index(name)}"), np.eye(4)
        X_world[:3, :3], X_world[:3, 3] = body.xmat.reshape(3, 3), body.xpos
        return X_world

    def noisy_pose(self, name):
        X_world = self.true_pose(name)
        turn = Rotation.from_rotvec(self._random.normal(size=3) * self.deg, degrees=True)
        X_world[:3, :3] = turn.as_matrix() @ X_world[:3, :3]
        X_world[:3, 3] += self._random.normal(size=3) * self.mm * 1e-3
        return X_world

    def measure(self):
        measurement, arrived = super().measure(), []
        if self.publishing and measurement.stamp % self._period == 0:
            poses = xyz_xyzw(np.array([self.noisy_pose(name) for name in self._names]))
            self._under_way.append((measurement.stamp, self._sighting_encoder.encode(measurement.stamp, poses)))
        while self._under_way and self._under_way[0][0] + self._delay <= measurement.stamp:
            arrived.append(self._under_way.popleft()[1])
        return replace(measurement, tf=arrived)
