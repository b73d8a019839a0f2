"""The MuJoCo back end: torque-limited arms that hold things by friction or by suction."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.arrays import Image
from duomind_core.backends.mjcf.cell_model import CellModel
from duomind_core.backends.mjcf.settings import STEP_NS
from duomind_core.backends.mujoco.cameras import MujocoCameras
from duomind_core.backends.mujoco.contacts import ContactLog, HullFilter
from duomind_core.backends.mujoco.friction import CentripetalTerm
from duomind_core.backends.mujoco.randomize import ease_apart, scatter
from duomind_core.backends.mujoco.servo import SUBSTEPS, Servo
from duomind_core.backends.mujoco.suction import Vacuum
from duomind_core.backends.protocol import Measurement, Traits, Trajectory
from duomind_core.cell.loading import parse_spec
from duomind_core.cell.object_changes import changed_spec
from duomind_core.cell.scene_state import CONTACT
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.solids import Compound
from duomind_core.cell.values import unknown
from duomind_core.errors import BackendError, CellError, InputError
from duomind_core.transport.cdr import TfEncoder


class MujocoBackend:
    """Simulates the cell `spec` from stamp 0. The same cell, `seed` and trajectories give the same run.

    `contacts` maps each sorted pair of names to the stamp at which they first touched, for an arm against itself,
    another arm, a fixture, the floor or an object. Fingers and cups may touch objects, and a hand the one that they
    touch. `contact_links` has the links that touched, for the same pairs, as in `("left/wrist_2_link", "table")`.
    `physics_seconds` is the wall time inside MuJoCo's stepping.

    Args:
        unlisted: By name, the keys of fixtures that the cell file does not have. They collide and show in images, and
            nothing else knows of them. `move_object` moves them.
    """

    traits = Traits(simulated=True, shows_everything=True, force_limit=50.0)

    def __init__(self, spec: CellSpec, *, seed: int = 0, unlisted: Mapping[str, Any] | None = None) -> None:
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"the seed must be a whole number, zero or more, got {seed!r}")
        self.physics_seconds = 0.0
        self._unlisted = _checked_unlisted(spec, unlisted) if unlisted else {}
        scene = CellModel(spec, unlisted=self._unlisted)
        scatter(spec, scene, data := scene.new_data(), int(seed))
        ease_apart(scene, data, spec.objects)
        self.contacts: dict[tuple[str, str], int] = {}
        self.contact_links: dict[tuple[str, str], tuple[str, str]] = {}
        self._stamp = 0
        self._cameras: MujocoCameras | None = None
        self._use_model(spec, scene, data)
        mujoco.mj_step1(self.model, self.data)

    def _use_model(self, spec: CellSpec, scene: CellModel, data: mujoco.MjData) -> None:
        self._spec, self._scene, self.model, self.data = spec, scene, scene.model, data
        self._servo = Servo(scene, self.data, list(spec.arms))
        self._centripetal = CentripetalTerm(scene, self.data)
        self._vacuums = {index: Vacuum(scene, self.data, index) for index, arm in enumerate(scene.arms) if arm.cup}
        self._hulls = HullFilter(scene, self.data)
        self._log = ContactLog(scene, self.data, spec.arms, self._unlisted)
        self._log.stamps, self._log.links = self.contacts, self.contact_links
        self._warnings = self.data.warning.number
        self._encoder = TfEncoder([("world", frame) for frame in scene.frames])
        self._bodies = np.array(list(scene.frames.values()))
        self._xyzw = self._bodies[:, None] * 4 + [1, 2, 3, 0]
        # The last rows are each arm's tool and then its two fingers, whose frames move apart along their y axes.
        self._finger_axes = self._bodies[len(spec.objects) :].reshape(-1, 3)[:, 1:, None] * 9 + [1, 4, 7]

    def measure(self) -> Measurement:
        """The present state, with every object, tool and finger on /tf."""
        data, joints, arms = self.data, self._scene.joints, list(self._spec.arms)
        poses = np.concatenate((data.xpos.take(self._bodies, axis=0), data.xquat.take(self._xyzw)), axis=1)
        widths = joints.widths(data.qpos)
        of_fingers = poses[len(self._spec.objects) :].reshape(-1, 3, 7)[:, 1:, :3]
        of_fingers += data.xmat.take(self._finger_axes) * (widths[:, None, None] / 2)
        return Measurement(
            stamp=self._stamp,
            positions=joints.of_free_joints(data.qpos),
            velocities=joints.of_free_joints(data.qvel),
            widths=widths,
            tf=(self._encoder.encode(self._stamp, poses),),
            forces=self._servo.sensor.forces(),
            gripping={arms[index]: vacuum.sealed for index, vacuum in self._vacuums.items()},
        )

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        """Simulates 20 ms of `trajectories`, one for each arm. Raises BackendError if the simulation fails."""
        if len(trajectories) != (arms := len(self._spec.arms)):
            raise InputError(f"expected one trajectory per arm, {arms}, got {len(trajectories)}")
        model, data, drive, hulls = self.model, self.data, self._servo.drive, self._hulls
        changed = [vacuum.update(on=trajectories[index].squeezing) for index, vacuum in self._vacuums.items()]
        if any(changed):
            mujoco.mj_step1(model, data)
        carrying = self._centripetal.update()
        self._servo.plan(self._stamp, trajectories)
        for step in range(SUBSTEPS):
            if hulls.is_needed:
                hulls.apply()
            drive(step)
            if carrying:
                self._centripetal.apply()
            # Each step ends with the first half of the next, so poses and inertia always belong to the present state.
            started = perf_counter()
            mujoco.mj_step2(model, data)
            self._log.check(self._stamp, hulls.dropped)
            for vacuum in self._vacuums.values():
                vacuum.feel()
            mujoco.mj_step1(model, data)
            self.physics_seconds += perf_counter() - started
            self._stamp += STEP_NS
        if self._warnings.any():  # MuJoCo would reset the state or drop contacts, and carry on
            cause = mujoco.mju_warningText(int(self._warnings.argmax()), 0)
            raise BackendError(f"the simulation failed at {self._stamp * 1e-9:.2f} s: {cause}")

    def image(self, arm: str | None, width: int, height: int) -> Image:
        """An RGB image, (`height`, `width`, 3), from the wrist of `arm` or, for None, of the whole cell."""
        return self._open_cameras().image(self.data, arm, width, height)

    def render(self, camera: str) -> Image:
        """An RGB image through the cell file's `camera`."""
        return self._open_cameras().render(self.data, camera)

    def render_depth(self, camera: str) -> NDArray[np.float32]:
        """Distances [m] along the z axis of the cell file's `camera`, (height, width). Where it sees nothing, inf."""
        return self._open_cameras().render_depth(self.data, camera)

    def close(self) -> None:
        """Releases the renderer."""
        self._close_cameras()

    def set_joints(self, positions: ArrayLike, widths: ArrayLike) -> None:
        """Puts the arms at rest at `positions`, (arms, joints), with their fingers open by `widths` [m]."""
        self._scene.place_arms(self.data, positions, widths)
        self.data.qvel[: self._scene.joints.count] = 0.0
        mujoco.mj_step1(self.model, self.data)

    def move_object(self, name: str, X_world: ArrayLike) -> None:
        """A disturbance: puts the object or unlisted body `name` at the 4x4 pose `X_world`, at rest and off any cup."""
        self._scene.objects.place(self.data, {name: X_world})
        for vacuum in self._vacuums.values():
            if vacuum.held is not None and self._scene.owners[vacuum.held] == name:
                vacuum.release()
        mujoco.mj_step1(self.model, self.data)

    def push_object(self, name: str, velocity: ArrayLike) -> None:
        """A disturbance: adds `velocity` [m/s, in the world] to that of the object `name`, as a knock would."""
        self._scene.objects.push(self.data, name, velocity)
        mujoco.mj_step1(self.model, self.data)

    def add_object(self, name: str, spec: CellSpec) -> None:
        """Puts the object `name` of the cell `spec` into the physics. `model` and `data` are new ones afterwards."""
        if name in self._unlisted:
            raise CellError(f"objects.{name}", "the name is already that of an unlisted body")
        item, floor = spec.objects[name], self._scene.floor
        if not (floor.guarded or item.joint) and item.lowest(item.pose) < floor.height - CONTACT:
            cause = f"it reaches below z = {floor.height:z.3f}, where the simulator catches what falls"
            raise CellError(f"objects.{name}.xyz", cause)
        self._rebuild(changed_spec(self._spec, (), {name: item}), added=[name])

    def remove_object(self, name: str) -> None:
        """Takes the object `name` out of the physics. `model` and `data` are new ones afterwards."""
        if name not in self._spec.objects:
            raise InputError(unknown("object", name, self._spec.objects))
        self._rebuild(changed_spec(self._spec, [name], {}))

    def _rebuild(self, spec: CellSpec, *, added: Sequence[str] = ()) -> None:
        """A compiled model cannot take another body, so the state moves over to a new one."""
        earlier, earlier_data, servo, vacuums = self._scene, self.data, self._servo, self._vacuums
        scene = CellModel(spec, unlisted=self._unlisted, floor=earlier.floor)
        scene.copy_state(data := scene.new_data(), earlier, earlier_data)
        ease_apart(scene, data, added)
        scene.copy_state(data, earlier, earlier_data)
        self._close_cameras()
        self._use_model(spec, scene, data)
        self._servo.continue_from(servo)
        for index, vacuum in vacuums.items():
            held = None if vacuum.held is None else scene.objects.bodies.get(earlier.owners[vacuum.held])
            self._vacuums[index].continue_from(vacuum, held)
        mujoco.mj_step1(self.model, self.data)

    def _close_cameras(self) -> None:
        if self._cameras:
            self._cameras.close()
            self._cameras = None

    def _open_cameras(self) -> MujocoCameras:
        self._cameras = self._cameras or MujocoCameras(self._spec, self._unlisted, self._scene.floor)
        return self._cameras


def _checked_unlisted(spec: CellSpec, given: Mapping[str, Any]) -> dict[str, Compound]:
    if taken := [name for name in given if name in (*spec.arms, *spec.fixtures, *spec.objects)]:
        raise CellError(f"unlisted.{taken[0]}", "the cell file already uses this name")
    arms = {name: {"xyz": [0, 0, 0]} for name in spec.arms}  # A cell needs some.
    try:
        return parse_spec({"version": spec.version, "arms": arms, "fixtures": given}).fixtures
    except CellError as error:
        raise CellError(error.key.replace("fixtures", "unlisted", 1), error.cause) from None
