"""A simulation whose bench is not where the file says, and a log of MuJoCo's own contact forces."""

import mujoco
import numpy as np

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from support.small_cells import ONE_ARM

PLATE = {"box": [0.5, 0.8, 0.1], "xyz": [0.55, 0, 0.05]}
TOP = 0.1
FINGERTIP = 0.009  # below the tool point [m]


class Weighed(MujocoBackend):
    """Keeps, for each physics step, the net force of all contacts with the body `weighed`."""

    weighed = "fixture0"

    def __init__(self, spec, *, seed=0):
        super().__init__(spec, seed=seed)
        self.forces = []
        geoms, drive = (
            set(np.flatnonzero(self.model.geom_bodyid == self.model.body(self.weighed).id)),
            self._servo.drive,
        )
        wrench = np.zeros(6)

        def weighing(step):
            drive(step)
            total = np.zeros(3)
            pairs = self.data.contact.geom.tolist()
            if touching := [index for index, pair in enumerate(pairs) if geoms.intersection(pair)]:
                mujoco.mj_copyData(scratch, self.model, self.data)
                mujoco.mj_step2(self.model, scratch)  # Forces are known only in the middle of a step.
                for index in touching:
                    mujoco.mj_contactForce(self.model, scratch, index, wrench)
                    sign = 1 if pairs[index][0] in geoms else -1
                    total += sign * wrench[:3] @ scratch.contact.frame[index].reshape(3, 3)
            self.forces.append(total)

        scratch = mujoco.MjData(self.model)
        self._servo.drive = weighing

    def take(self):
        """The forces with which that body has pushed since the last call, (steps, 3)."""
        forces, self.forces = np.array(self.forces), []
        return forces


def plate_cell(*, higher=0.0, backend=Weighed, content=None, **options):
    """A workcell whose one arm stands before a plate, which is really `higher` than its file says."""
    told = {"version": 1, "arms": ONE_ARM, "fixtures": {"plate": PLATE}} | (content or {})
    true = dm.Cell.load(told | {"fixtures": {"plate": PLATE | {"xyz": [0.55, 0, 0.05 + higher]}}})

    def build(_, *, seed):
        return backend(true.spec, seed=seed)

    build.traits = backend.traits
    return dm.Workcell(told, backend=build, **options)
