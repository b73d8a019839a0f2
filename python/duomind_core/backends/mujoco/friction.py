"""Supplies two terms that MuJoCo leaves out of its contacts.

A contact's acceleration is J a + J' v, and MuJoCo drops the second part, the centripetal one. An object in a turning
hand then drifts outwards, by about a centimetre in a few fast swings, however hard the grip. Only the acceleration that
friction aims for is corrected here. The forces stay inside the friction cone, so too heavy a load still slips.
"""

from collections.abc import Sequence

import mujoco
import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.cell_model import CellModel, subtree
from duomind_core.backends.mjcf.settings import CONTACT_TIME, STEP

# Over a step, the contact's own damping (2 / CONTACT_TIME) already makes up the rest of the term.
_SHARE = 1 - STEP / CONTACT_TIME


def keep_sliding_contacts_down(model: mujoco.MjModel, data: mujoco.MjData, holding: Sequence[int]) -> None:
    """Applies de Saxcé's correction before a solve, which turns MuJoCo's friction into Coulomb's.

    Without it, a contact that slides is driven apart as fast as it slides, so a tool that wipes would hop. The
    bodies `holding`, which are fingers with a load, are left out: it would let a load slip that is merely jolted.
    """
    in_grip = np.isin(model.geom_bodyid[data.contact.geom], holding).any(axis=1)
    acting = ~in_grip & (data.contact.efc_address >= 0)
    normals, aim = data.contact.efc_address[acting], data.efc_aref
    aim[normals] -= data.contact.friction[acting, 0] * np.hypot(aim[normals + 1], aim[normals + 2])


class CentripetalTerm:
    """`update` works the term out once a tick; `apply` adds it before each solve."""

    def __init__(self, scene: CellModel, data: mujoco.MjData) -> None:
        self._model, self._data = scene.model, data
        free = (body for body in scene.objects.bodies.values() if scene.model.body_dofnum[body] == 6)
        self._first_dofs = {body: int(scene.model.body_dofadr[body]) for body in free}
        self._pads: dict[int, int] = {}  # by arm, the body of one
        self._arm_of_geom = np.full(scene.model.ngeom, -1)
        for index, arm in enumerate(scene.arms):
            if fingers := arm.robot_model.gripper:
                self._pads[index] = arm.links[fingers.links[0]].id
                bodies = [body for root in arm.fingers for body in subtree(root)]
                self._arm_of_geom[np.isin(scene.model.geom_bodyid, bodies)] = index
        self._jacobian_rate = np.zeros((2, 3, scene.model.nv))
        # The term differs from hand to hand, so a second hand on an object corrects it for its own contacts.
        self._acceleration = np.zeros(scene.model.nv)
        self._corrections: dict[int, Array] = {}

    def update(self) -> bool:
        """Whether a finger touches any object, so that there is something to apply."""
        model, data = self._model, self._data
        geoms = data.contact.geom
        bodies, arms = model.geom_bodyid[geoms[:, ::-1]].ravel().tolist(), self._arm_of_geom[geoms].ravel().tolist()
        grips = {(body, arm) for body, arm in zip(bodies, arms, strict=True) if arm >= 0 and body in self._first_dofs}
        self._acceleration.fill(0.0)
        self._corrections.clear()
        last_body = None
        for body, arm in sorted(grips):
            mujoco.mj_jacDot(model, data, *self._jacobian_rate, data.xpos[body], self._pads[arm])
            linear, angular = _SHARE * (self._jacobian_rate @ data.qvel)
            first = self._first_dofs[body]
            dofs = slice(first, first + 6)
            term = np.concatenate((linear, angular @ data.xmat[body].reshape(3, 3)))  # it turns in its own frame
            if body == last_body:
                self._corrections.setdefault(arm, np.zeros(model.nv))[dofs] = term - self._acceleration[dofs]
            else:
                self._acceleration[dofs] = term
            last_body = body
        return bool(grips)

    def apply(self) -> None:
        data = self._data
        aim = data.efc_aref
        term = np.empty(len(aim))
        mujoco.mj_mulJacVec(self._model, data, term, self._acceleration)
        aim += term
        for arm, correction in self._corrections.items():
            mujoco.mj_mulJacVec(self._model, data, term, correction)
            # The term is zero in rows that are not contacts, whatever their ids point at.
            own = (self._arm_of_geom[data.contact.geom] == arm).any(axis=1)
            aim += term * own.take(data.efc_id, mode="clip") if len(own) else 0
