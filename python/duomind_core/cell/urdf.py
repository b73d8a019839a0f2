"""Reads the serial chain between a URDF's root and one of its links, through Pinocchio."""

from collections import Counter
from math import inf
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin

from duomind_core.arrays import Array
from duomind_core.cell.joint import Joint
from duomind_core.errors import InputError

MAX_BYTES = 16 * 2**20


def read_chain(
    path: Path, tip: str | None, *, default_speed: float, max_acceleration: float, max_jerk: float
) -> tuple[list[Joint], Array]:
    """The moving joints from the root to `tip`, and the tip's pose in the last one's frame."""
    document = _parse(path)
    model = _build_model(document)
    frame = model.frames[model.getFrameId(_choose_tip(document, tip), pin.BODY)]
    on_the_way = list(model.supports[frame.parentJoint])[1:]
    if not on_the_way:
        raise InputError(f"no moving joint lies between the root and {frame.name!r}")
    mimics = {joint.get("name") for joint in document.iterfind("joint[mimic]")}

    joints = []
    # Our joints move along their own z axis, so each frame is turned from the URDF's, and the next offset undoes that.
    X_ours_urdf = np.eye(4)
    for index in on_the_way:
        name, joint = model.names[index], model.joints[index]
        if name in mimics:
            raise InputError(f"joint {name!r} mimics another, and every joint on the way to the tip must be free")
        prismatic, X_urdf_ours = _motion(model, index)
        # Pinocchio holds a continuous joint as a cosine and a sine.
        limits = (model.lowerPositionLimit[joint.idx_q], model.upperPositionLimit[joint.idx_q])
        lower, upper = map(float, limits) if joint.nq == 1 else (-inf, inf)
        stated_speed = float(model.velocityLimit[joint.idx_v])
        speed = default_speed if stated_speed in (0, inf) else stated_speed
        X_parent_joint = X_ours_urdf @ model.jointPlacements[index].homogeneous @ X_urdf_ours
        joints.append(Joint(name, X_parent_joint, lower, upper, speed, max_acceleration, max_jerk, prismatic))
        X_ours_urdf = X_urdf_ours.T
    return joints, X_ours_urdf @ frame.placement.homogeneous


def _parse(path: Path) -> ElementTree.Element:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a URDF may be at most {MAX_BYTES // 2**20} MiB")
        document = ElementTree.parse(path).getroot()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except ElementTree.ParseError as error:
        raise InputError(f"not XML: {error}") from None
    if any("xacro" in element.tag for element in document.iter()):
        raise InputError("holds xacro macros; expand them first, with `xacro FILE > arm.urdf`")
    return document


def _build_model(document: ElementTree.Element) -> Any:
    # Pinocchio would follow a loop without end.
    for link, parents in Counter(child.get("link") for child in document.iterfind("joint/child")).items():
        if parents > 1:
            raise InputError(f"link {link!r} is the child of {parents} joints, so the links form no tree")
    try:
        return pin.buildModelFromXML(ElementTree.tostring(document, encoding="unicode"))
    except ValueError:
        raise InputError("not a valid URDF; the parser has printed the cause to standard error") from None


def _choose_tip(document: ElementTree.Element, tip: str | None) -> str:
    links = [link.get("name", "") for link in document.iterfind("link")]
    if tip is None:
        parents = {parent.get("link") for parent in document.iterfind("joint/parent")}
        ends = [link for link in links if link not in parents]
        if len(ends) != 1:
            raise InputError(f"it has several ends, so name one link as tip=; the ends are: {', '.join(ends)}")
        return ends[0]
    if tip not in links:
        raise InputError(f"it has no link {tip!r}; its links are: {', '.join(links)}")
    return tip


def _motion(model: Any, index: int) -> tuple[bool, Array]:
    """Whether a joint slides, and a turn that takes its frame's z axis onto its axis of motion."""
    name, joint = model.names[index], model.joints[index]
    if joint.nv != 1:
        raise InputError(f"joint {name!r} is planar or floating; use revolute, continuous, prismatic or fixed joints")
    twists = pin.computeJointJacobian(model, model.createData(), pin.neutral(model), index).reshape(6, -1)
    linear, angular = twists[:, joint.idx_v].reshape(2, 3)
    prismatic = not angular.any()
    z = linear if prismatic else angular
    if not np.isclose(z @ z, 1):
        raise InputError(f"joint {name!r} has an axis of zero length")
    # Starting from the nearer of +z and -z keeps the turn well conditioned.
    sign = 1.0 if z[2] >= 0 else -1.0
    between = z + np.array([0.0, 0.0, sign])
    x = np.array([1.0, 0.0, 0.0]) - between * z[0] / (1 + abs(z[2]))
    X_urdf_ours = np.eye(4)
    X_urdf_ours[:3, :3] = np.column_stack([x, np.cross(z, x), z])
    return prismatic, X_urdf_ours
