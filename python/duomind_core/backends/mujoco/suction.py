"""A suction cup in physics: a weld that forms where the cup seals, and breaks under more than the seal bears."""

import mujoco
import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.cell_model import CellModel
from duomind_core.cell.scene_state import UPRIGHT

_TORQUE_SCALE = 1.0  # m; how the weld weighs an angle against a distance
# A lip flexes as its load leaves a surface. The weld levers it on an edge instead, and then rings for this long [s].
_LIFT_OFF = 0.07


class Vacuum:
    """The cup of one arm. `sealed` is what a vacuum sensor would say, also of a cup that lies on a fixture."""

    def __init__(self, scene: CellModel, data: mujoco.MjData, index: int) -> None:
        arm, seal = scene.arms[index], scene.seals[index]
        assert arm.tool_spec.cup
        assert seal
        self.sealed = False
        self._cup, self._frame, self._weld = arm.tool_spec.cup, arm.tool.id, seal.id
        self._model, self._data = scene.model, data
        self._geom = arm.cup.geoms[0].id
        self._objects = set(scene.objects.bodies.values())
        self._solids, self._bodies = scene.solids, np.array(list(scene.solids), int)
        self._reaches = np.array([solid.radius + np.linalg.norm(solid.centre) for solid in scene.solids.values()])
        self._held: int | None = None
        self._torn = False  # A seal that broke does not form again until the lip has left, or the suction stops.
        self._stood_at = -np.inf  # when its load last stood on something
        self._wrench, self._steps = np.zeros(6), 0

    @property
    def held(self) -> int | None:
        """The body that it is welded to."""
        return self._held

    def continue_from(self, earlier: "Vacuum", held: int | None) -> None:
        """That was the same cup in another model. `held` is the body here of what it held, unless that has gone."""
        self._torn, self._stood_at = earlier._torn, earlier._stood_at
        self.sealed = earlier.sealed and (held is None) == (earlier.held is None)
        if held is not None:
            self._held = self._model.eq_obj1id[self._weld] = held
            self._model.eq_data[self._weld] = earlier._model.eq_data[earlier._weld]
            self._wrench, self._steps = earlier._wrench, earlier._steps
            self._switch(welded=True)

    def update(self, *, on: bool) -> bool:
        """Once a tick. Says whether the constraints have changed."""
        if self._held is not None:
            force, moment = self._mean_load()
            if self._rests(self._held):
                self._stood_at = self._data.time
            if force[2] > 0 and self._data.time - self._stood_at < _LIFT_OFF:
                moment[:2] = 0.0
            if on and self._cup.load(force, moment) <= 1:
                return False
            self.release()
            # A load that is pressed into the cup, as when it is set down, slides on the lip and stays sealed.
            self.sealed = on and bool(force[2] < 0)
            self._torn = on and not self.sealed
            return True
        body = self._body_under_lip() if on else None
        self._torn &= body is not None
        self.sealed = body is not None and not self._torn
        if self.sealed and body is not None and body in self._objects:
            self._attach(body)
            return True
        return False

    def feel(self) -> None:
        """After each solve. The load is averaged over a tick, since a vacuum outlasts a shorter jolt."""
        if self._held is not None:
            data = self._data
            row = int(np.searchsorted(data.efc_id[: data.ne], self._weld))
            self._wrench += data.efc_force[row : row + 6]
            self._steps += 1

    def release(self) -> None:
        self._held, self.sealed = None, False
        self._switch(welded=False)

    def _mean_load(self) -> tuple[Array, Array]:
        """The force and the moment on the object, other than the seal's, in the cup's frame."""
        # The rows are the force on the object in the world, and then twice the moment, in the cup's frame.
        force, moment = np.split(self._wrench / max(self._steps, 1), 2)
        self._wrench[:], self._steps = 0.0, 0
        return -force @ self._rotation(), -moment * _TORQUE_SCALE / 2

    def _rests(self, body: int) -> bool:
        """Whether it touches a level surface."""
        contact = self._data.contact
        touching = (self._model.geom_bodyid[contact.geom] == body).any(1)
        return bool((np.abs(contact.frame[touching, 2]) > UPRIGHT).any())

    def _rotation(self) -> Array:
        return np.asarray(self._data.xmat[self._frame].reshape(3, 3))

    def _body_under_lip(self) -> int | None:
        """By the true surfaces, in which a mesh has holes that its convex pieces may fill. Objects come first."""
        cup, data, rotation = self._cup, self._data, self._rotation()
        centre, ahead, behind = data.xpos[self._frame], rotation[:, 2], 1.01 * cup.give
        origins = centre + cup.lip @ rotation.T - behind * ahead
        near = np.linalg.norm(data.xpos[self._bodies] - centre, axis=1) < self._reaches + cup.give
        for body in sorted(self._bodies[near].tolist(), key=lambda body: body not in self._objects):
            turn = data.xmat[body].reshape(3, 3)
            distances, _ = self._solids[body].cast_rays((origins - data.xpos[body]) @ turn, ahead @ turn)
            if cup.seals(distances - behind):
                return int(body)
        return None

    def _attach(self, body: int) -> None:
        """Holds it where it lies."""
        data, settings, back = self._data, self._model.eq_data[self._weld], np.empty(4)
        self._held = self._model.eq_obj1id[self._weld] = body
        settings[:3] = 0.0
        settings[3:6] = (data.xpos[self._frame] - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
        mujoco.mju_negQuat(back, data.xquat[body])
        mujoco.mju_mulQuat(settings[6:10], back, data.xquat[self._frame])
        settings[10] = _TORQUE_SCALE
        self._wrench[:], self._steps, self._stood_at = 0.0, 0, data.time if self._rests(body) else -np.inf
        self._switch(welded=True)

    def _switch(self, *, welded: bool) -> None:
        """A cup that also collided would take a part of the load that the weld does not show."""
        self._data.eq_active[self._weld] = welded
        self._model.geom_contype[self._geom] = self._model.geom_conaffinity[self._geom] = not welded
