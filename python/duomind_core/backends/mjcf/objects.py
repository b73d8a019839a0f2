"""Fixtures and objects as MuJoCo's bodies, and their places in its state."""

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Array
from duomind_core.cell.section import Posed
from duomind_core.cell.solids import Compound, JointSpec, ObjectSpec, Solid
from duomind_core.cell.values import color_rgb, unknown
from duomind_core.errors import InputError
from duomind_core.poses import relative, xyz_xyzw

# Sliding, then twisting and rolling [m], as on a rubber mat. Without the last, a toppled cylinder would roll for ever.
_ROLLING_FRICTION = "1 0.002 0.002"
# A drawer stays where it is left [N, N s/m]. A lid falls under its own weight, damped so that it does not bounce.
_SLIDE = {"frictionloss": "1", "damping": "2"}
_HINGE = {"frictionloss": "0.0005", "damping": "0.01"}


def add_objects(world: Element, objects: Mapping[str, ObjectSpec], stop: Mapping[str, str]) -> None:
    """Names each body `object<index>`. `stop` has the attributes of a joint's end stops."""
    bodies = {
        name: Element("body", placed(item), name=f"object{index}") for index, (name, item) in enumerate(objects.items())
    }
    for name, item in objects.items():
        body = bodies[name]
        if item.joint is None:
            SubElement(body, "freejoint")
        else:
            body.append(_joint(item.joint, stop))
        for geom in add_pieces(body, item, mass=item.mass):
            geom.attrib["conaffinity"] = "3"
            if item.kind != "box" and item.is_plain:
                geom.attrib |= {"condim": "6", "friction": _ROLLING_FRICTION}
        if item.joint and item.joint.to:
            xyzw = xyz_xyzw(relative(objects[item.joint.to].pose, item.pose)).tolist()
            body.attrib |= placed(Posed(xyz=xyzw[:3], xyzw=xyzw[3:]))
            bodies[item.joint.to].append(body)
        else:
            world.append(body)


def add_pieces(body: Element, shape: Compound, *, mass: float | None = None) -> list[Element]:
    """In the body's frame, which is the shape's own. Its mass is spread evenly."""
    pieces, geoms = shape.pieces, []
    volume = sum(piece.volume for piece in pieces)
    for piece in pieces:
        attributes = placed(piece) | ({"mass": str(mass * (piece.volume / volume))} if mass else {})
        if color := piece.color or shape.color:
            attributes["rgba"] = numbers((*color_rgb(color), 1))
        geoms.append(add_geom(body, piece, attributes))
    return geoms


def add_geom(body: Element, solid: Solid, attributes: dict[str, str]) -> Element:
    x, y, z = solid.half_extents
    size = {"box": (x, y, z), "cylinder": (x, z), "sphere": (x,)}[solid.kind]
    return SubElement(body, "geom", attributes, type=solid.kind, size=numbers(size))


def placed(part: Posed) -> dict[str, str]:
    x, y, z, w = part.quaternion.tolist()
    return {"pos": numbers(part.xyz), "quat": numbers((w, x, y, z))}


def numbers(values: Iterable[float]) -> str:
    return " ".join(map(str, values))


def _joint(joint: JointSpec, stop: Mapping[str, str]) -> Element:
    attributes = {"axis": numbers(joint.axis), "pos": numbers(joint.at), "range": f"0 {joint.open}", "armature": "1e-4"}
    kind = {"type": "slide", **_SLIDE} if joint.slide else {"type": "hinge", **_HINGE}
    return Element("joint", {**attributes, **kind, **stop})


class ObjectStates:
    """Reads and writes objects in a model's state."""

    def __init__(self, model: mujoco.MjModel, objects: Mapping[str, ObjectSpec]) -> None:
        self._objects = objects
        self.bodies = {name: model.body(f"object{index}").id for index, name in enumerate(objects)}
        self.first_position = {name: model.jnt_qposadr[model.body_jntadr[body]] for name, body in self.bodies.items()}
        self.first_dof = {name: model.body_dofadr[body] for name, body in self.bodies.items()}

    def start(self, data: mujoco.MjData) -> None:
        for name, item in self._objects.items():
            if item.joint:
                data.qpos[self.first_position[name]] = item.joint.start

    def place(self, data: mujoco.MjData, poses: Mapping[str, ArrayLike]) -> None:
        """Puts objects at rest at world poses. One with a joint goes as near as that lets it."""
        checked = {self._known(name): _checked_pose(X_world) for name, X_world in poses.items()}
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
