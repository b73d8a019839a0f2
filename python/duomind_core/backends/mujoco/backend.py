"""The MuJoCo back end: torque-limited arms that hold things by friction alone."""

from collections.abc import Sequence
from time import perf_counter

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Image
from duomind_core.backends.mjcf.cell_model import ARM_DOFS, JOINTS, STEP_NS, CellModel
from duomind_core.backends.mujoco.cameras import MujocoCameras
from duomind_core.backends.mujoco.friction import CentripetalTerm
from duomind_core.backends.mujoco.randomize import ease_apart, scatter
from duomind_core.backends.mujoco.servo import SUBSTEPS, Servo
from duomind_core.backends.protocol import Measurement, Traits, Trajectory
from duomind_core.cell.schema import CellSpec
from duomind_core.errors import BackendError, InputError
from duomind_core.transport.cdr import TfEncoder


class MujocoBackend:
    """Simulates the cell `spec` from stamp 0. The same cell, `seed` and trajectories give the same run.

    `contacts` maps each sorted pair of names to the stamp at which they first touched, for an arm against itself,
    another arm, a fixture, the floor or an object. Fingers may touch objects, and a hand the one in its fingers.
    `physics_seconds` is the wall time inside MuJoCo's stepping.
    """

    traits = Traits(simulated=True, shows_everything=True, force_limit=50.0)

    def __init__(self, spec: CellSpec, *, seed: int = 0) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"the seed must be a whole number, zero or more, got {seed!r}")
        self.contacts: dict[tuple[str, str], int] = {}
        self.physics_seconds = 0.0
        self._scene = scene = CellModel(spec)
        self.model, self.data = scene.model, scene.new_data()
        scatter(spec, scene, self.data, int(seed))
        ease_apart(scene, self.data)
        self._servo = Servo(scene, self.data, list(spec.arms))
        self._centripetal = CentripetalTerm(scene, self.data)
        self._stamp = 0
        self._spec = spec
        self._cameras: MujocoCameras | None = None
        self._positions = self.data.qpos[: scene.arm_dofs].reshape(-1, ARM_DOFS)
        self._velocities = self.data.qvel[: scene.arm_dofs].reshape(-1, ARM_DOFS)
        self._warnings = self.data.warning.number
        self._encoder = TfEncoder([("world", frame) for frame in scene.frames])
        self._bodies = np.array(list(scene.frames.values()))
        self._xyzw = self._bodies[:, None] * 4 + [1, 2, 3, 0]
        mujoco.mj_step1(self.model, self.data)

    def measure(self) -> Measurement:
        """The present state, with every object, tool and finger on /tf."""
        poses = np.concatenate((self.data.xpos.take(self._bodies, axis=0), self.data.xquat.take(self._xyzw)), axis=1)
        return Measurement(
            stamp=self._stamp,
            positions=self._positions[:, :JOINTS].copy(),
            velocities=self._velocities[:, :JOINTS].copy(),
            widths=self._positions[:, JOINTS] + self._positions[:, JOINTS + 1],
            tf=(self._encoder.encode(self._stamp, poses),),
            forces=self._servo.sensor.forces(),
        )

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        """Simulates 20 ms of `trajectories`, one for each arm. Raises BackendError if the simulation fails."""
        if len(trajectories) != len(self._positions):
            raise InputError(f"expected one trajectory per arm, {len(self._positions)}, got {len(trajectories)}")
        model, data, drive = self.model, self.data, self._servo.drive
        counts = data.sensordata[: self._scene.contact_counts]
        carrying = self._centripetal.update()
        self._servo.plan(self._stamp, trajectories)
        for step in range(SUBSTEPS):
            drive(step)
            if carrying:
                self._centripetal.apply()
            # Each step ends with the first half of the next, so poses and inertia always belong to the present state.
            started = perf_counter()
            mujoco.mj_step2(model, data)
            with_structure, with_anything, *of_fingers = counts.tolist()  # far quicker than reading the contacts
            if with_structure or with_anything > sum(of_fingers):
                self._note_contacts()
            mujoco.mj_step1(model, data)
            self.physics_seconds += perf_counter() - started
            self._stamp += STEP_NS
        if self._warnings.any():  # MuJoCo would reset the state or drop contacts, and carry on
            cause = mujoco.mju_warningText(int(self._warnings.argmax()), 0)
            raise BackendError(f"the simulation failed at {self._stamp * 1e-9:.2f} s: {cause}")

    def image(self, arm: str | None, width: int, height: int) -> Image:
        """An RGB image, (`height`, `width`, 3), from the wrist of `arm` or, for None, of the whole cell."""
        self._cameras = self._cameras or MujocoCameras(self._spec)
        return self._cameras.image(self.data.qpos, arm, width, height)

    def render(self, camera: str) -> Image:
        """An RGB image through the cell file's `camera`."""
        self._cameras = self._cameras or MujocoCameras(self._spec)
        return self._cameras.render(self.data.qpos, camera)

    def close(self) -> None:
        """Releases the renderer."""
        if self._cameras:
            self._cameras.close()
            self._cameras = None

    def move_object(self, name: str, X_world: ArrayLike) -> None:
        """A disturbance: puts the object `name` at the 4x4 pose `X_world`, at rest."""
        self._scene.objects.place(self.data, {name: X_world})
        mujoco.mj_step1(self.model, self.data)

    def push_object(self, name: str, velocity: ArrayLike) -> None:
        """A disturbance: adds `velocity` [m/s, in the world] to that of the object `name`, as a knock would."""
        self._scene.objects.push(self.data, name, velocity)
        mujoco.mj_step1(self.model, self.data)

    def _note_contacts(self) -> None:
        scene, arms, objects = self._scene, self._spec.arms, self._spec.objects
        pairs = self.model.geom_bodyid[self.data.contact.geom].tolist()
        touches = {
            (body, scene.owners[body], scene.owners[other])
            for pair in pairs
            for body, other in (pair, pair[::-1])
            if scene.owners[body] in arms
        }
        gripped = {(arm, name) for body, arm, name in touches if body in scene.fingers and name in objects}
        for body, arm, name in sorted(touches):
            if not (body in scene.grippers and (arm, name) in gripped):
                self.contacts.setdefault((min(arm, name), max(arm, name)), self._stamp)
