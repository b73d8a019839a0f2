"""Supplies a term that MuJoCo leaves out of its contacts.

A contact's acceleration is J a + J' v, and MuJoCo drops the second part, the centripetal one. An object in a turning
hand then drifts outwards, by about a centimetre in a few fast swings, however hard the grip. Only the acceleration that
friction aims for is corrected here. The forces stay inside the friction cone, so too heavy a load still slips.
"""

import mujoco
import numpy as np

from duomind_core.backends.mujoco_scene import CONTACT_TIME, STEP, Scene

# Over a step, the contact's own damping (2 / CONTACT_TIME) already makes up the rest of the term.
_SHARE = 1 - STEP / CONTACT_TIME


class CentripetalTerm:
    """`update` works the term out once a tick; `apply` adds it before each solve."""

    def __init__(self, scene: Scene, data: mujoco.MjData) -> None:
        self._model, self._data = scene.model, data
        self._first_object = scene.model.nbody - len(scene.object_bodies)
        self._finger_of_geom = np.where(np.isin(scene.model.geom_bodyid, scene.fingers), scene.model.geom_bodyid, 0)
        self._acceleration = np.zeros(scene.model.nv)
        self._by_object = self._acceleration[scene.arm_dofs :].reshape(-1, 6)
        self._jacobian_rate = np.zeros((2, 3, scene.model.nv))

    def update(self) -> bool:
        """Whether a finger touches any object, so that there is something to apply."""
        model, data = self._model, self._data
        geoms = data.contact.geom
        touches = zip(
            model.geom_bodyid[geoms[:, ::-1]].ravel().tolist(),
            self._finger_of_geom[geoms].ravel().tolist(),
            strict=True,
        )
        carriers = {body: finger for body, finger in touches if finger and body >= self._first_object}
        self._acceleration.fill(0.0)
        for body, finger in carriers.items():
            mujoco.mj_jacDot(model, data, *self._jacobian_rate, data.xpos[body], finger)
            linear, angular = _SHARE * (self._jacobian_rate @ data.qvel)
            row = self._by_object[body - self._first_object]
            row[:3], row[3:] = linear, angular @ data.xmat[body].reshape(3, 3)  # a free body turns in its own frame
        return bool(carriers)

    def apply(self) -> None:
        aim = self._data.efc_aref
        term = np.empty(len(aim))
        mujoco.mj_mulJacVec(self._model, self._data, term, self._acceleration)
        aim += term
