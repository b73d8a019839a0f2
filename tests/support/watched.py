"""The MuJoCo back end, keeping every command that it is given."""

import numpy as np

from duomind_core.backends.mujoco import MujocoBackend
from validation.loop import TICK


class Watched(MujocoBackend):
    def __init__(self, spec, *, seed):
        super().__init__(spec, seed=seed)
        self._samples = []

    def advance(self, trajectories):
        stamps = trajectories[0].start + np.arange(20) * (TICK // 20)
        self._samples.append([trajectory.sample(stamps) for trajectory in trajectories])
        super().advance(trajectories)

    @property
    def motion(self):
        """Positions, velocities and accelerations at 1 kHz, each (samples, arms, 7)."""
        samples = np.array(self._samples)
        return samples.transpose(2, 0, 3, 1, 4).reshape(3, -1, samples.shape[1], 7)
