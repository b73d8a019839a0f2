"""The FR3's links, from the MuJoCo model of it, which has the fingers' pads and the drives' friction."""

from dataclasses import replace
from functools import cache
from xml.etree.ElementTree import Element, parse

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.joint import Mimic
from duomind_core.cell.robots.description import Description, Geometry, Inertial, Link, LinkJoint
from duomind_core.cell.section import quaternion_pose
from duomind_core.errors import BackendError

# The names in the vendor's URDF.
_LINKS = {"hand": "fr3_hand", "left_finger": "fr3_leftfinger", "right_finger": "fr3_rightfinger"}
_TIP = "fr3_hand_tcp"
_FINGER_FORCE = 70.0  # N


@cache
def fr3_description() -> Description:
    model, links = _Model(), {}

    def add(body: Element, parent: str | None) -> None:
        link = model.link(body, parent)
        links[link.name] = link
        for child in body.iterfind("body"):
            add(child, link.name)

    add(model.one(".//body[@name='fr3_link0']"), None)
    # The file rounds this pose, and the kinematics do not.
    links["fr3_hand"] = replace(links["fr3_hand"], X_parent_link=fr3.X_LINK7_HAND)
    return Description(links | {_TIP: Link(_TIP, "fr3_hand", fr3.X_HAND_TCP)}, _TIP)


class _Model:
    def __init__(self) -> None:
        self._root = parse(fr3.vendor_assets() / "fr3.xml").getroot()
        self._meshes = fr3.vendor_assets() / "meshes"

    def one(self, path: str) -> Element:
        if (element := self._root.find(path)) is None:
            raise BackendError(f"the installed franky-sim has an FR3 model that we do not know: it lacks {path}")
        return element

    def link(self, body: Element, parent: str | None) -> Link:
        name, joint, inertial = body.attrib["name"], body.find("joint"), body.find("inertial")
        shapes = [(geom.get("class") == "visual", self._geometry(geom)) for geom in body.iterfind("geom")]
        return Link(
            _LINKS.get(name, name),
            parent,
            _pose(body),
            None if joint is None else self._joint(joint),
            collisions=tuple(shape for visual, shape in shapes if not visual),
            visuals=tuple(shape for visual, shape in shapes if visual),
            inertial=None if inertial is None else _inertial(inertial),
        )

    def _joint(self, joint: Element) -> LinkJoint:
        stated = self.one("default/default/joint").attrib | joint.attrib
        losses = float(stated["damping"]), float(stated["frictionloss"]), float(stated["armature"])
        for ours, torque in zip(fr3.JOINTS, fr3.MAX_TORQUE, strict=True):
            if ours.name == stated["name"]:
                limits = ours.lower, ours.upper, ours.max_speed, torque
                return LinkJoint(ours.name, np.array([0.0, 0.0, 1.0]), False, *limits, *losses)
        limits = 0.0, fr3.MAX_WIDTH / 2, fr3.FINGER_SPEED, _FINGER_FORCE
        finger = LinkJoint(f"fr3_{stated['name']}", np.array([0.0, 1.0, 0.0]), True, *limits, *losses)
        return finger if finger.name == fr3.FINGER_NAMES[0] else finger._replace(mimic=Mimic(fr3.FINGER_NAMES[0]))

    def _geometry(self, geom: Element) -> Geometry:
        if (mesh := geom.get("mesh")) is None:
            pad = self.one(f".//default[@class='{geom.get('class')}']/geom")
            return Geometry("box", _pose(pad), _numbers(pad, "size"))
        material = geom.get("material")
        rgba = _numbers(self.one(f"asset/material[@name='{material}']"), "rgba") if material else None
        file = self.one(f"asset/mesh[@name='{mesh}']").attrib["file"]
        return Geometry("mesh", np.eye(4), path=self._meshes / file, rgba=rgba, from_mjcf=True)


def _numbers(element: Element, key: str, default: str = "") -> tuple[float, ...]:
    return tuple(map(float, element.get(key, default).split()))


def _pose(element: Element) -> Array:
    w, *xyz = _numbers(element, "quat", "1 0 0 0")
    return quaternion_pose(_numbers(element, "pos", "0 0 0"), np.array([*xyz, w]) / np.linalg.norm([*xyz, w]))


def _inertial(element: Element) -> Inertial:
    axes, centre = np.hsplit(_pose(element)[:3], [3])
    about_centre = axes @ np.diag(_numbers(element, "diaginertia")) @ axes.T
    return Inertial(float(element.attrib["mass"]), centre[:, 0], about_centre)
