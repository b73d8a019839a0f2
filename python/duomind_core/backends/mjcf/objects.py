"""Fixtures and objects as MuJoCo's bodies, and their places in its state."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.geoms import Geoms, placed, set_inertial
from duomind_core.backends.mjcf.inertia import spread_evenly
from duomind_core.backends.mjcf.settings import SOLIMP, SOLREF
from duomind_core.cell.section import Posed
from duomind_core.cell.solids import Compound, JointSpec, ObjectSpec
from duomind_core.cell.values import color_rgb, unknown
from duomind_core.errors import InputError
from duomind_core.poses import relative, xyz_xyzw

# Sliding, then twisting and rolling [m], as on a rubber mat. Without the last, a toppled cylinder would roll for ever.
_ROLLING_FRICTION = (1.0, 0.002, 0.002)
# A drawer stays where it is left [N, N s/m]. A lid falls under its own weight, damped so that it does not bounce.
_SLIDE = {"type": mujoco.mjtJoint.mjJNT_SLIDE, "frictionloss": 1.0, "damping": 2.0}
_HINGE = {"type": mujoco.mjtJoint.mjJNT_HINGE, "frictionloss": 0.0005, "damping": 0.01}


def add_objects(geoms: Geoms, world: mujoco.MjsBody, objects: Mapping[str, ObjectSpec]) -> dict[str, Any]:
    """Their bodies, each named `object<index>`."""
    names = {name: f"object{index}" for index, name in enumerate(objects)}
    bodies: dict[str, Any] = {}
    parents = {name: item.joint and item.joint.to for name, item in objects.items()}
    for name in sorted(objects, key=lambda name: bool(parents[name])):
        item = objects[name]
        if parent := parents[name]:
            body = bodies[parent].add_body(name=names[name], **placed(relative(objects[parent].pose, item.pose)))
        else:
            body = world.add_body(name=names[name], **placed(item.pose))
        bodies[name] = body
        if item.joint is None:
            body.add_freejoint()
        else:
            _add_joint(body, item.joint)
        set_inertial(body, spread_evenly(item.mass, item.pieces))
        for geom in add_pieces(geoms, body, item):
            geom.conaffinity *= 3
            if item.kind != "box" and not (item.wall or item.parts):
                geom.condim, geom.friction = 6, _ROLLING_FRICTION
    return bodies


def add_pieces(geoms: Geoms, body: mujoco.MjsBody, shape: Compound, rgb: ArrayLike = (0.5, 0.5, 0.5)) -> list[Any]:
    """In the body's frame, which is the shape's own. `rgb` is for pieces without a colour."""
    added = []
    for piece in shape.pieces:
        color = piece.color or shape.color
        for geom in geoms.solid(body, piece):
            geom.rgba[:3] = color_rgb(color) if color else rgb
            added.append(geom)
    return added


def _add_joint(body: mujoco.MjsBody, joint: JointSpec) -> None:
    stops = {"range": (0, joint.open), "solref_limit": SOLREF, "solimp_limit": SOLIMP}
    body.add_joint(axis=joint.axis, pos=joint.at, armature=1e-4, **stops, **(_SLIDE if joint.slide else _HINGE))


class ObjectStates:
    """Reads and writes objects in a model's state."""

    def __init__(self, model: mujoco.MjModel, objects: Mapping[str, ObjectSpec], unlisted: Sequence[str]) -> None:
        self._objects, self._unlisted = objects, unlisted
        self.bodies = {name: model.body(f"object{index}").id for index, name in enumerate(objects)}
        self.first_position = {name: model.jnt_qposadr[model.body_jntadr[body]] for name, body in self.bodies.items()}
        self.first_dof = {name: model.body_dofadr[body] for name, body in self.bodies.items()}

    def start(self, data: mujoco.MjData) -> None:
        for name, item in self._objects.items():
            if item.joint:
                data.qpos[self.first_position[name]] = item.joint.start

    def place(self, data: mujoco.MjData, poses: Mapping[str, ArrayLike]) -> None:
        """Puts objects at rest at world poses. One with a joint goes as near as that lets it."""
        for name in set(self._unlisted).intersection(poses):
            index = self._unlisted.index(name)
            data.mocap_pos[index], data.mocap_quat[index] = np.split(free_joint_position(poses[name]), [3])
        checked = {self._known(name): _checked_pose(X) for name, X in poses.items() if name not in self._unlisted}
        for name in sorted(checked, key=lambda name: self._objects[name].joint is not None):
            item, position, dof = self._objects[name], self.first_position[name], self.first_dof[name]
            if item.joint is None:
                data.qpos[position : position + 7], data.qvel[dof : dof + 6] = free_joint_position(checked[name]), 0
                continue
            X_world_closed = item.pose
            if parent := item.joint.to:
                X_world_closed = self._pose(data, parent) @ relative(self._objects[parent].pose, item.pose)
            data.qpos[position], data.qvel[dof] = item.joint.position(relative(X_world_closed, checked[name])), 0

    def push(self, data: mujoco.MjData, name: str, velocity: ArrayLike) -> None:
        if self._objects[self._known(name)].joint:
            raise InputError(f"{name} has a joint, and cannot be pushed freely")
        data.qvel[self.first_dof[name] :][:3] += finite_array("velocity", velocity, (3,))

    def _pose(self, data: mujoco.MjData, name: str) -> Array:
        x, y, z, w, *axis = data.qpos[self.first_position[name] :][:7].tolist()
        return Posed(xyz=(x, y, z), xyzw=(*axis, w)).pose

    def _known(self, name: str) -> str:
        if name not in self._objects:
            raise InputError(unknown("object", name, self._objects))
        return name


def finite_array(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Array:
    """`values` as an array, checked, since one NaN would spoil the whole state."""
    array = np.asarray(values, dtype=float)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite and of shape {shape}, got {array.tolist()}")
    return array


def free_joint_position(X_world: ArrayLike) -> Array:
    """A 4x4 pose as MuJoCo keeps it: xyz, then wxyz."""
    return xyz_xyzw(_checked_pose(X_world))[[0, 1, 2, 6, 3, 4, 5]]


def _checked_pose(X_world: ArrayLike) -> Array:
    X = finite_array("a pose", X_world, (4, 4))
    rotation = X[:3, :3]
    if np.abs(rotation @ rotation.T - np.eye(3)).max() > 1e-4 or np.linalg.det(rotation) < 0:
        raise InputError(f"a pose must hold a rotation, got {rotation.tolist()}")
    return X
