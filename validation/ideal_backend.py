"""A back end without physics, whose arms do exactly as told. Objects stay where the file puts them."""

import numpy as np
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.backends.protocol import Measurement, Traits
from duomind_core.transport.cdr import TfEncoder
from validation.loop import TICK


class IdealBackend:
    traits = Traits(simulated=True, shows_everything=True)

    def __init__(self, spec, *, seed=0, start=None):
        self.cell = spec if isinstance(spec, dm.Cell) else dm.Cell(spec)
        self.Q = np.array(self.cell.start if start is None else start)
        self.widths = np.full(len(self.Q), 0.08)
        self.history = [self.Q]
        self.stamp = 0
        self.closed = False
        self._encoder = TfEncoder([("world", frame) for frame in self.cell.frames])
        self._bases = np.array(list(self.cell.bases.values()))
        self._objects = np.array([[*item.xyz, *item.quaternion] for item in self.cell.spec.objects.values()]).reshape(
            -1, 7
        )

    def measure(self):
        tools = self._bases @ self.cell.robots[self.cell.arms[0]].fk(self.Q)
        frames = np.empty((len(tools), 3, 7))
        frames[:, :, 3:] = Rotation.from_matrix(tools[:, :3, :3], assume_valid=True).as_quat()[:, None]
        roots, strokes = tools[:, :3, 3] - 0.045 * tools[:, :3, 2], tools[:, :3, 1] * self.widths[:, None] / 2
        frames[:, 0, :3], frames[:, 1, :3], frames[:, 2, :3] = tools[:, :3, 3], roots + strokes, roots - strokes
        tf = self._encoder.encode(self.stamp, np.concatenate((self._objects, frames.reshape(-1, 7))))
        return Measurement(self.stamp, self.Q, np.zeros_like(self.Q), self.widths, (tf,))

    def advance(self, trajectories):
        self.stamp += TICK
        self.Q = np.array([trajectory.sample(self.stamp)[0] for trajectory in trajectories])
        self.widths = np.concatenate([trajectory.widths(self.stamp) for trajectory in trajectories])
        self.history.append(self.Q)

    def close(self):
        self.closed = True
