"""The simulated robots' sense of force, and how they yield to it."""

from collections.abc import Sequence

import mujoco
import numpy as np

from duomind_core._core import Admittance, Compliance
from duomind_core.arrays import Array
from duomind_core.backends.mjcf.cell_model import CellModel
from duomind_core.backends.mjcf.drives import STIFFNESS
from duomind_core.backends.mjcf.settings import STEP
from duomind_core.backends.protocol import Trajectory

# Gains on the acceleration from the first yield until the tool is free. They make it about as stiff as the real arms
# that the admittance is tuned for; the servo's own are twenty times stiffer.
_STIFFNESS = 1600.0  # 1/s²
_DAMPING = 60.0  # 1/s
_TUNED_MASS = 20.0  # kg; a joint that carries more gets smaller gains, or it would ring against a hard surface
_FREE = 0.5  # N
_FREE_STEPS = 50
# The servo takes over during the last of them. At once, it would snap up the error, and jolt a load off a cup.
_FADE_STEPS = 45


class ForceSensor:
    """The net force of all that touches each arm, less what it takes to carry the load that the arm was told of."""

    def __init__(self, scene: CellModel, data: mujoco.MjData, arms: Sequence[str]) -> None:
        self.masses = np.zeros((len(arms), 1))
        self._model, self._sites = scene.model, [arm.load.id for arm in scene.arms]
        self._turns = [arm.X_link_last[:3, :3] for arm in scene.arms]
        self._bodies = np.array([[owner == arm for owner in scene.owners] for arm in arms], float)
        self._on_bodies = data.cfrc_ext[:, 3:]
        self._load_accelerations = data.sensordata[scene.contact_counts :].reshape(-1, 3)  # gravity included

    def set_loads(self, trajectories: Sequence[Trajectory]) -> None:
        for arm, trajectory in enumerate(trajectories):
            payload = trajectory.payload
            self.masses[arm] = payload.mass
            if payload.mass:
                self._model.site_pos[self._sites[arm]] = self._turns[arm] @ payload.centre

    def forces(self) -> Array:
        """Over the last physics step, in the world, (arms, 3)."""
        return np.asarray(self._bodies @ self._on_bodies + self.masses * self._load_accelerations)


class CompliantArm:
    """Runs the core's admittance for one arm, and takes over from the servo while that arm is in contact."""

    def __init__(self, scene: CellModel, data: mujoco.MjData, index: int) -> None:
        joints, arm = scene.joints, scene.arms[index]
        self.dofs = np.flatnonzero((joints.arm_of == index) & ~joints.is_finger)  # its free joints and their mimics
        self._free = np.array([arm.joints[name].id for name in arm.robot_model.robot.joint_names])
        self._gearing = np.eye(len(self._free))[joints.column_of[self.dofs]] * joints.multipliers[self.dofs, None]
        carried = scene.model.body_subtreemass[scene.model.dof_bodyid[self.dofs]]
        self._scales = np.sqrt(np.minimum(1.0, _TUNED_MASS / carried))
        self._accelerations, self._torques = np.zeros((2, scene.model.nv))
        self._model, self._data = scene.model, data
        self._tool, self._load = arm.tool.id, arm.load.id
        self._admittance, self._compliance, self._bound = Admittance(), Compliance(), 0.0
        self._jacobian = np.zeros((6, scene.model.nv))
        self._offset = self._offset_velocity = np.zeros(len(self._free))
        self._soft_steps = 0  # for which it stays soft

    def continue_from(self, earlier: "CompliantArm") -> None:
        """That was the same arm in another model."""
        self._admittance, self._compliance, self._bound = earlier._admittance, earlier._compliance, earlier._bound
        self._offset, self._offset_velocity = earlier._offset, earlier._offset_velocity
        self._soft_steps = earlier._soft_steps

    def comply(self, compliance: Compliance) -> bool:
        """Takes the next tick's `compliance`, and says whether the arm may yield in it."""
        if compliance.restarts != self._compliance.restarts:
            self._admittance, self._soft_steps = Admittance(), 0
            self._offset = self._offset_velocity = np.zeros(len(self._free))
        self._compliance, self._bound = compliance, compliance.max_force
        return bool(self._bound or self._soft_steps)

    @property
    def is_soft(self) -> bool:
        return self._soft_steps > 0

    @property
    def share(self) -> float:
        """Of `command` in what drives the arm. The rest is the servo's, so that the stiffness grows geometrically."""
        stiffness = _STIFFNESS * (STIFFNESS / _STIFFNESS) ** max(1 - self._soft_steps / _FADE_STEPS, 0.0)
        return float((STIFFNESS - stiffness) / (STIFFNESS - _STIFFNESS))

    def feel(self, force: float) -> bool:
        """Takes the size of this step's force, and says whether the arm is soft in it."""
        if self._admittance.yielding or (self._bound and force > (_FREE if self._soft_steps else self._bound)):
            self._soft_steps = _FREE_STEPS
        elif self._soft_steps:
            self._soft_steps -= 1
        return self.is_soft

    def command(self, reference: Array, force: Sequence[float]) -> tuple[Array, Array]:
        """For `dofs`: the accelerations in `reference` (positions, velocities, accelerations), and torques to add."""
        data, jacobian = self._data, self._jacobian
        q, v, a = reference
        mujoco.mj_jacBody(self._model, data, jacobian[:3], jacobian[3:], self._tool)
        offset = self._admittance.step(STEP, self._compliance, jacobian[:, self.dofs] @ self._gearing, force, v)
        velocity = (offset - self._offset) / STEP
        wanted = (velocity - self._offset_velocity) / STEP
        wanted += _STIFFNESS * (q + self._offset - data.qpos[self._free])
        wanted += _DAMPING * (v - STEP / 2 * a + self._offset_velocity - data.qvel[self._free])
        self._offset, self._offset_velocity = offset, velocity
        # Scaling both sides of the inertia keeps the stiffness symmetric, as a spring's is, so it adds no energy.
        self._accelerations[self.dofs] = self._scales * (self._gearing @ wanted)
        mujoco.mj_mulM(self._model, data, self._torques, self._accelerations)
        return self._gearing @ a, self._scales * self._torques[self.dofs]

    def load_torques(self, mass: float) -> Array:
        """Those that carry the load's weight."""
        mujoco.mj_jacSite(self._model, self._data, self._jacobian[:3], None, self._load)
        return np.asarray(-mass * self._model.opt.gravity @ self._jacobian[:3, self.dofs])
