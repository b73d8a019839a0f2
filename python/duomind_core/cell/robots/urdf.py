"""Reads the serial chain between two links of a URDF, through Pinocchio."""

from collections import Counter, defaultdict
from math import inf, isfinite, pi
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import pinocchio as pin

from duomind_core.arrays import Array
from duomind_core.errors import InputError

MAX_BYTES = 16 * 2**20


class Travel(NamedTuple):
    """Where a joint can go. Joints with the same `leader` go from `start` to `end` in step."""

    leader: str | int
    start: float
    end: float


class Urdf:
    """The part of a file that hangs on the link `base`. Joints go by Pinocchio's numbers."""

    def __init__(self, path: Path, *, base: str | None, tip: str | None) -> None:
        self.path, self.document = path, _parse(path)
        self.model = self._whole_model = _build_model(self.document)
        # Of the whole file, since a joint may mimic one that does not hang on `base`.
        self._mimic_of = {joint.get("name", ""): joint.find("mimic") for joint in self.document.iterfind("joint")}
        if base is not None:
            _keep_below(self.document, _link(self.document, base))
            self.model = _build_model(self.document)
        self._tip = self.model.frames[self.model.getFrameId(_choose_tip(self.document, tip), pin.BODY)]
        self.chain: list[int] = list(self.model.supports[self._tip.parentJoint])[1:]
        if not self.chain:
            raise InputError(f"no moving joint lies between the root and {self._tip.name!r}")

    def travel(self, index: int) -> Travel:
        """A mimic joint goes where its leader takes it, whatever limits it states: files often repeat the leader's."""
        whole, followed, scale, offset = self._whole_model, [self.model.names[index]], 1.0, 0.0
        while (mimic := self._mimic_of[followed[-1]]) is not None and (
            leader := mimic.get("joint", "")
        ) in self._mimic_of:
            if leader in followed:
                raise InputError(f"joints mimic each other in a circle: {', '.join(followed)}")
            followed.append(leader)
            offset += scale * float(mimic.get("offset", 0))
            scale *= float(mimic.get("multiplier", 1))
        leader = followed[-1]
        ends = _limits(whole, whole.getJointId(leader)) if scale and whole.existJointName(leader) else (0.0, 0.0)
        start, end = (offset + scale * position for position in ends)
        if self.motion(index)[0]:
            return Travel(leader, start, end) if isfinite(start) else Travel(index, *_limits(self.model, index))
        return Travel(leader, start, end) if abs(end - start) <= 2 * pi else Travel(index, 0.0, 2 * pi)

    def adjacent_links(self) -> list[tuple[str, str]]:
        """Each link that has a shape, with the first such link above it, if at most one joint between them moves."""
        shaped = {link.get("name", "") for link in self.document.iterfind("link[collision]")}
        joint_above = {_end(joint, "child"): joint for joint in self.document.iterfind("joint")}
        pairs = []
        for link in shaped:
            above, moving = link, 0
            while (above == link or above not in shaped) and (joint := joint_above.get(above)) is not None:
                above, moving = _end(joint, "parent"), moving + (joint.get("type") != "fixed")
            if moving <= 1:
                pairs.append((above, link))
        return pairs

    def speed(self, index: int) -> float:
        """0 if the file states no limit."""
        stated = float(self.model.velocityLimit[self.model.joints[index].idx_v])
        return 0.0 if stated == inf else stated

    def motion(self, index: int) -> tuple[bool, Array]:
        """Whether a joint slides, and a turn that takes its frame's z axis onto its axis of motion."""
        model = self.model
        name, joint = model.names[index], model.joints[index]
        if joint.nv != 1:
            raise InputError(
                f"joint {name!r} is planar or floating; use revolute, continuous, prismatic or fixed joints"
            )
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

    def child_link(self, index: int) -> str:
        frames = self.model.frames
        return str(next(frame.name for frame in frames if frame.type == pin.BODY and frame.parentJoint == index))


def _parse(path: Path) -> ElementTree.Element:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"a URDF may be at most {MAX_BYTES // 2**20} MiB")
        # Without namespaces, as ROS reads it: files for Drake and Gazebo use prefixes that they never declare.
        parser, tree = expat.ParserCreate(), ElementTree.TreeBuilder()
        parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
        parser.Parse(path.read_bytes(), True)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except expat.ExpatError as error:
        raise InputError(f"not XML: {error}") from None
    document = tree.close()
    prefixes = {
        key[6:] for part in document.iter() for key, uri in part.items() if key[:6] == "xmlns:" and "xacro" in uri
    }
    if any(part.tag.partition(":")[0] in {"xacro", *prefixes} for part in document.iter()):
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


def _end(joint: ElementTree.Element, which: str) -> str:
    return next(joint.iterfind(which)).get("link", "")


def _limits(model: Any, index: int) -> tuple[float, float]:
    joint = model.joints[index]
    if joint.nq != 1:  # Pinocchio holds a continuous joint as a cosine and a sine.
        return -inf, inf
    return float(model.lowerPositionLimit[joint.idx_q]), float(model.upperPositionLimit[joint.idx_q])


def _keep_below(document: ElementTree.Element, base: str) -> None:
    joints_on = defaultdict(list)
    for joint in document.iterfind("joint"):
        joints_on[_end(joint, "parent")].append(joint)
    links, joints = [base], set()
    for link in links:  # grows as it is read
        joints.update(joints_on[link])
        links += [_end(joint, "child") for joint in joints_on[link]]
    names = set(links)
    document[:] = [part for part in document if part in joints or (part.tag == "link" and part.get("name") in names)]


def _links(document: ElementTree.Element) -> list[str]:
    return [link.get("name", "") for link in document.iterfind("link")]


def _link(document: ElementTree.Element, name: str) -> str:
    if name not in (links := _links(document)):
        raise InputError(f"it has no link {name!r}; its links are: {', '.join(links)}")
    return name


def _choose_tip(document: ElementTree.Element, tip: str | None) -> str:
    if tip is not None:
        return _link(document, tip)
    parents = {parent.get("link") for parent in document.iterfind("joint/parent")}
    ends = [link for link in _links(document) if link not in parents]
    if len(ends) != 1:
        raise InputError(f"it has several ends, so name one link as the `tip`; the ends are: {', '.join(ends)}")
    return ends[0]
