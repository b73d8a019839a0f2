"""The MuJoCo back end with the drawbacks of real arms: a slow gripper, and late or no sight of the objects."""

from collections import deque
from dataclasses import replace

import numpy as np

from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.protocol import Traits

GRIPPER_DELAY = 15  # ticks for which a command must stand before the fingers start


class _Fingers:
    def __init__(self):
        self.width, self.squeezing = 0.08, False
        self._asked, self._for = None, 0

    def following(self, trajectory):
        asked = round(float(trajectory.widths([trajectory.end])[0]), 5), trajectory.squeezing
        self._asked, self._for = asked, self._for + 1 if asked == self._asked else 0
        if self._for >= GRIPPER_DELAY:
            self.width, self.squeezing = asked
        self.sample, self.payload, self.compliance = trajectory.sample, trajectory.payload, trajectory.compliance
        return self

    def widths(self, stamps):
        return np.full(len(stamps), self.width)


class HardwareLike(MujocoBackend):
    traits = Traits(
        simulated=True, speed=0.25, max_speed=0.8, stop_reaction=0.02, stop_braking=0.13, stepwise_fingers=True
    )

    def __init__(self, spec, *, seed=0, sight_delay=None):
        """`sight_delay` is in ticks. Without it, /tf is silent."""
        super().__init__(spec, seed=seed)
        self.faults, self.jammed = {}, False
        self._fingers = [_Fingers() for _ in spec.arms]
        self._pictures = deque(maxlen=(sight_delay or 0) + 1)
        self._sees = sight_delay is not None

    def measure(self):
        measurement = super().measure()
        self._pictures.append(measurement.tf)
        return replace(measurement, tf=self._pictures[0] if self._sees else (), faults=dict(self.faults))

    def advance(self, trajectories):
        for fingers, trajectory in zip(self._fingers, trajectories, strict=True):
            fingers.following(trajectory)
            if self.jammed:
                fingers.width, fingers.squeezing = 0.08, False
        super().advance(self._fingers)

    def recover(self):
        self.faults.clear()
