"""The simulated robots' own controller: computed torque for the joints, a speed loop for the fingers.

It uses what a real one has: its model of the arm, the measured joints and force, and the trajectory with its load.
"""

from collections.abc import Sequence
from math import hypot

import mujoco
import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.cell_model import CellModel, subtree
from duomind_core.backends.mjcf.drives import FULL_PULL, STIFFNESS
from duomind_core.backends.mjcf.settings import STEP, STEP_NS
from duomind_core.backends.mujoco.compliance import CompliantArm, ForceSensor
from duomind_core.backends.mujoco.friction import keep_sliding_contacts_down
from duomind_core.backends.protocol import Trajectory
from duomind_core.errors import BackendError

SUBSTEPS = 10

# With the stiffness, it stays damped under an unknown load of several times a joint's own inertia.
_DAMPING = 400.0  # 1/s
_PAST_SHUT = -1.0  # an opening that the fingers never reach, so they press on
_FRICTION_SPEED = 0.002  # rad/s, over which the friction feed-forward changes sign


class Servo:
    """`plan` does a tick's work at once, which leaves `drive` a few array operations per physics step."""

    def __init__(self, scene: CellModel, data: mujoco.MjData, names: Sequence[str]) -> None:
        model, arms = scene.model, len(names)
        self.sensor = ForceSensor(scene, data, names)
        self._arms = [CompliantArm(scene, data, arm) for arm in range(arms)]
        self._compliant: list[int] = []
        self._joints = joints = scene.joints
        self._has_cup = [arm.cup is not None for arm in scene.arms]
        dofs = joints.count
        self._model, self._data = model, data
        self._q, self._v = data.qpos[:dofs], data.qvel[:dofs]
        self._bias, self._ctrl = data.qfrc_bias[:dofs], data.ctrl
        self._stiffness = np.where(joints.is_finger, 0.0, STIFFNESS)
        # A finger reaches its commanded speed in one step and never overshoots it.
        self._damping = np.where(joints.is_finger, 1 / STEP, _DAMPING)
        self._full_pull = FULL_PULL * np.abs(joints.multipliers)
        self._friction, self._viscosity = model.dof_frictionloss[:dofs], model.dof_damping[:dofs]

        self._offsets = np.arange(SUBSTEPS, dtype=np.int64) * STEP_NS
        self._finger_reach: Array = joints.speeds * STEP * np.arange(1, SUBSTEPS + 1, dtype=np.float64)[:, None]
        self._finger_path = np.zeros((SUBSTEPS + 1, arms))  # the change in the opening since the tick began
        self._reference = np.zeros((3, SUBSTEPS, arms, joints.columns + 1))
        self._demand, self._losses = np.zeros((2, SUBSTEPS, dofs))
        self._fingers = [[body for root in arm.fingers for body in subtree(root)] for arm in scene.arms]
        self._acceleration, self._torque = np.zeros((2, model.nv))
        self._arm_acceleration, self._arm_torque = self._acceleration[:dofs], self._torque[:dofs]

    def continue_from(self, earlier: "Servo") -> None:
        """That drove the same arms in another model."""
        self.sensor.masses[:] = earlier.sensor.masses
        for arm, same in zip(self._arms, earlier._arms, strict=True):
            arm.continue_from(same)
        self._model.site_pos[:] = earlier._model.site_pos  # the centres of the loads
        self._model.dof_armature[: self._joints.count] = earlier._model.dof_armature[: self._joints.count]

    def plan(self, stamp: int, trajectories: Sequence[Trajectory]) -> None:
        """Prepares each physics step of the tick that starts at `stamp`."""
        self.sensor.set_loads(trajectories)
        self._compliant = [arm for arm, one in enumerate(trajectories) if self._arms[arm].comply(one.compliance)]
        stamps = stamp + self._offsets
        ends = stamps + STEP_NS
        joints, reference, path = self._joints, self._reference, self._finger_path
        for arm, trajectory in enumerate(trajectories):
            reference[:, :, arm, : joints.lengths[arm]] = trajectory.sample(stamps)
            presses = trajectory.squeezing and not self._has_cup[arm]
            path[1:, arm] = _PAST_SHUT if presses else np.maximum(trajectory.widths(ends), 0.0)
        path[1:] = _within(np.minimum(path[1:], joints.strokes) - joints.widths(self._q), self._finger_reach)
        reference[1, :, :, -1] = _within((path[1:] - path[:-1]) / STEP, joints.speeds) * joints.rates(self._q)
        for arm in self._compliant:
            if self._arms[arm].is_soft:  # Fingers that made up their error in one step would kick what they press on.
                reference[1, :, arm, -1] = reference[1, :, arm, -1].mean()

        q, v, a = joints.changes(reference)
        q += joints.offsets
        error = q[0] - self._q
        excess = error - _within(error, self._full_pull)
        # The integrator's velocity is that of the step before, so it lags the trajectory's by half a step.
        demand = a + self._stiffness * (q - excess) + self._damping * (v - STEP / 2 * a)
        if not np.isfinite(demand).all():
            raise BackendError(f"a trajectory is not finite at {stamp * 1e-9:.2f} s")
        self._demand = demand
        self._losses = self._viscosity * v + self._friction * np.tanh((v + STEP / 2 * a) / _FRICTION_SPEED)

    def drive(self, step: int) -> None:
        """Sets the motors for that step of the tick. The present inertia and bias forces must be computed."""
        np.subtract(self._demand[step], self._stiffness * self._q + self._damping * self._v, out=self._arm_acceleration)
        if self._compliant:
            self._yield(step)
        mujoco.mj_mulM(self._model, self._data, self._torque, self._acceleration)
        np.add(self._arm_torque + self._losses[step], self._bias, out=self._ctrl)

    def _yield(self, step: int) -> None:
        forces = self.sensor.forces().tolist()
        soft = [index for index in self._compliant if self._arms[index].feel(hypot(*forces[index]))]
        if soft:
            holding = [body for arm in np.flatnonzero(self.sensor.masses) for body in self._fingers[arm]]
            keep_sliding_contacts_down(self._model, self._data, holding)
        for index in soft:
            arm, reference = self._arms[index], self._reference[:, step, index, : self._joints.lengths[index]]
            (acceleration, torques), share = arm.command(reference, forces[index]), arm.share
            self._acceleration[arm.dofs] = share * acceleration + (1 - share) * self._acceleration[arm.dofs]
            self._losses[step, arm.dofs] += share * (torques + arm.load_torques(self.sensor.masses[index, 0]))


def _within(values: Array, bound: Array | float) -> Array:
    """Clips to ±bound, without the overhead of `np.clip`."""
    return np.maximum(np.minimum(values, bound), -bound)
