"""Between MuJoCo's joints and the arms' own coordinates: their free joints, and the opening of their fingers."""

from collections.abc import Sequence

import mujoco
import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.arm import ArmBodies
from duomind_core.backends.mjcf.drives import stroke_rates

_SPACING = 2.0  # between the arms' tables, each of which runs over a share of the stroke from 0 to 1


class JointMap:
    """The arms' joints are the first `count` of qpos, qvel and ctrl. All arms are converted at once.

    Coordinates are an array (..., arms, `columns` + 1): the free joints, zeros after those of a shorter arm, and last
    the share of their travel by which the fingers' joints are open.
    """

    def __init__(self, model: mujoco.MjModel, arms: Sequence[ArmBodies]) -> None:
        self._model = model
        self.lengths = [len(arm.robot_model.robot.joints) for arm in arms]
        self.columns = max(self.lengths)
        rows = sorted(
            (
                (joint.id, index, arm.drives[name])
                for index, arm in enumerate(arms)
                for name, joint in arm.joints.items()
            )
        )
        drives = [drive for _, _, drive in rows]
        self.count = len(drives)
        self.arm_of = np.array([index for _, index, _ in rows])
        self.column_of = np.array([self.columns if drive.coordinate is None else drive.coordinate for drive in drives])
        self.is_finger = self.column_of == self.columns
        self.multipliers = np.array([drive.multiplier for drive in drives])
        self.offsets = np.array([drive.offset for drive in drives])
        self._sources = self.arm_of * (self.columns + 1) + self.column_of

        self._free = np.zeros((len(arms), self.columns), int)
        self._is_used = np.arange(self.columns) < np.array(self.lengths)[:, None]
        self._free[self._is_used] = [arm.joints[name].id for arm in arms for name in arm.robot_model.robot.joint_names]

        self._fingers = [arm.robot_model.gripper for arm in arms]
        self.strokes = np.array([fingers.stroke if fingers else 0.0 for fingers in self._fingers])
        self.speeds = np.array([2 * fingers.speed if fingers else 0.0 for fingers in self._fingers])  # of the opening
        # The mean of the driven joints' shares gives each arm's place in one table of all arms' widths and rates.
        self._to_place, self._place_at_zero = np.zeros((len(arms), self.count)), _SPACING * np.arange(len(arms))
        tables = []
        for index, (arm, fingers) in enumerate(zip(arms, self._fingers, strict=True)):
            table = np.array([[0.0, 0.0, 1.0]])
            if fingers:
                for name in fingers.joints:
                    weight = 1 / (len(fingers.joints) * arm.drives[name].multiplier)
                    self._to_place[index, arm.joints[name].id] = weight
                    self._place_at_zero[index] -= weight * arm.drives[name].offset
                leader = fingers.positions[:, 0]
                shares = (leader - leader[0]) / (leader[-1] - leader[0])
                table = np.column_stack((shares, fingers.widths, stroke_rates(fingers)))
            table = np.vstack(([-0.25, *table[0, 1:]], table, [1.25, *table[-1, 1:]]))
            tables.append(table + np.array([_SPACING * index, 0, 0]))
        self._tables = tables
        self._places, self._widths, self._rates = np.vstack(tables).T.copy()
        self._linked = np.flatnonzero(
            self.is_finger & np.array([np.ptp(table[:, 2]) > 1e-6 for table in tables])[self.arm_of]
        )
        open_rates = np.array([table[-1, 2] for table in tables])
        self._inertias = model.dof_armature[self._linked] * open_rates[self.arm_of[self._linked]] ** 2

    def of_free_joints(self, values: Array) -> Array:
        """(arms, columns), from qpos or qvel."""
        return np.where(self._is_used, values.take(self._free), 0.0)

    def widths(self, qpos: Array) -> Array:
        return np.asarray(np.interp(self._place(qpos), self._places, self._widths))

    def rates(self, qpos: Array) -> Array:
        """The share of each gripper's travel that a metre of opening takes here.

        A linkage's changes over the stroke, so its rotors are set anew, which keeps the grip force the same.
        """
        rates: Array = np.asarray(np.interp(self._place(qpos), self._places, self._rates))
        if len(self._linked):
            self._model.dof_armature[self._linked] = self._inertias / rates[self.arm_of[self._linked]] ** 2
        return rates

    def changes(self, coordinates: Array) -> Array:
        """Of MuJoCo's joints, (..., count). For positions, add `offsets`."""
        return np.asarray(coordinates.reshape(*coordinates.shape[:-2], -1).take(self._sources, -1) * self.multipliers)

    def place(self, qpos: Array, positions: Array, widths: Array) -> None:
        """Writes the free joints, (arms, columns), and the openings [m] into `qpos`."""
        places = [
            np.interp(width, table[1:-1, 1], table[1:-1, 0]) for width, table in zip(widths, self._tables, strict=True)
        ]
        shares = np.array(places) - _SPACING * np.arange(len(places))
        qpos[: self.count] = self.offsets + self.changes(np.column_stack((positions, shares)))

    def _place(self, qpos: Array) -> Array:
        return np.asarray(self._to_place @ qpos[: self.count] + self._place_at_zero)
