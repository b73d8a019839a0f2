"""Turns a URDF into a Description."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import inf, isfinite
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.joint import Mimic
from duomind_core.cell.robots.description import Description, Geometry, Inertial, Link, LinkJoint
from duomind_core.cell.robots.ros_packages import HOW_TO_POINT, Packages
from duomind_core.cell.robots.urdf_file import read_xml
from duomind_core.cell.section import quaternion_pose
from duomind_core.errors import InputError
from duomind_core.poses import about_axis

MAX_LINKS = 2048
_MOVING = ("revolute", "continuous", "prismatic")


class UrdfTree:
    """A file's links and joints. A part is checked only when it is described, so an unused one may be faulty."""

    def __init__(self, path: Path, args: Mapping[str, str] | None = None) -> None:
        self.document, self._packages = read_xml(path, args), Packages(path)
        self._links, self._joints = _by_name(self.document, "link"), _by_name(self.document, "joint")
        if not 0 < len(self._links) <= MAX_LINKS:
            raise InputError(f"it has {len(self._links):,} links, and needs 1 to {MAX_LINKS:,}")
        self._joint_above: dict[str, Element] = {}
        self._children = defaultdict(list)
        for joint in self._joints.values():
            if (child := self._end(joint, "child")) in self._joint_above:
                raise InputError(f"link {child!r} is the child of 2 joints, so the links form no tree")
            self._joint_above[child] = joint
            self._children[self._end(joint, "parent")].append(child)

    def describe(self, base: str | None, tip: str | None, *, shapes: bool = True) -> Description:
        """What hangs on `base`, by default the root. Without `shapes`, only the bare way to the tip."""
        names = self._subtree(base)
        ends = [name for name in names if not self._children[name]]
        if tip is None and len(ends) != 1:
            raise InputError(f"it has several ends, so name one link as the `tip`; the ends are: {', '.join(ends)}")
        way = [ends[0] if tip is None else _one_of(tip, names)]
        while way[0] != names[0]:
            way.insert(0, self._end(self._joint_above[way[0]], "parent"))
        names = names if shapes else way
        description = Description(self._described(names, shapes), way[-1])
        if not description.chain:
            raise InputError(f"no moving joint lies between the root and {description.tip!r}")
        on_chain = {joint.name for joint in description.chain}
        for name in on_chain:
            if (mimic := self._mimic(name)) and mimic.leader not in on_chain:
                raise InputError(f"joint {name!r} mimics {mimic.leader!r}, which is not on the way to the tip")
        return description

    def links(self) -> dict[str, Link]:
        """All of them, from the root outward."""
        return self._described(self._subtree(None), shapes=True)

    def mesh_files(self) -> dict[str, Path]:
        """By each name that `document` gives a mesh, the file, if there is one."""
        names = {mesh.get("filename", "") for mesh in self.document.iter("mesh")}
        return {name: path for name in sorted(names) if (path := self._packages.file(name.strip()))}

    def _subtree(self, base: str | None) -> list[str]:
        names = [self._root() if base is None else _one_of(base, list(self._links))]
        for name in names:  # grows as it is read
            names += [child for child in self._children[name] if child != names[0]]
        return names

    def _described(self, names: list[str], shapes: bool) -> dict[str, Link]:
        moving = {self._joint_above[name].get("name", "") for name in names[1:]} & {
            name for name, joint in self._joints.items() if joint.get("type") != "fixed"
        }
        return {name: self._link(name, name == names[0], moving, shapes) for name in names}

    def _end(self, joint: Element, which: str) -> str:
        if (name := _part(joint, which).get("link")) not in self._links:
            raise InputError(f"the {which} of joint {joint.get('name')!r} is {name!r}, which is no link")
        return str(name)

    def _root(self) -> str:
        if len(roots := [name for name in self._links if name not in self._joint_above]) != 1:
            raise InputError(f"its links must form one tree, and these hang on no joint: {', '.join(roots) or 'none'}")
        return roots[0]

    def _link(self, name: str, is_base: bool, moving: set[str], shapes: bool) -> Link:
        link, above = self._links[name], None if is_base else self._joint_above[name]
        joint = None if above is None else self._joint(above, moving)
        try:
            return Link(
                name,
                None if above is None else self._end(above, "parent"),
                np.eye(4) if above is None else _origin(above),
                joint,
                collisions=tuple(map(self._geometry, link.iterfind("collision"))) if shapes else (),
                visuals=tuple(self._visuals(link)) if shapes else (),
                inertial=_inertial(link.find("inertial")) if shapes else None,
            )
        except InputError as error:
            raise InputError(f"link {name!r}: {error}") from None

    def _joint(self, element: Element, moving: set[str]) -> LinkJoint | None:
        name, kind = element.attrib["name"], element.get("type")
        if kind == "fixed":
            return None
        if kind not in _MOVING:
            found = "is planar or floating" if kind in ("planar", "floating") else f"has the type {kind!r}"
            raise InputError(f"joint {name!r} {found}; use revolute, continuous, prismatic or fixed joints")
        axis = np.array(_numbers(_part(element, "axis"), "xyz", 3, "1 0 0"))
        if not axis.any():
            raise InputError(f"joint {name!r} has an axis of zero length")
        stated = (("limit", "velocity"), ("limit", "effort"), ("dynamics", "damping"), ("dynamics", "friction"))
        speed, torque, damping, friction = (abs(_number(_part(element, tag), key)) for tag, key in stated)
        joint = LinkJoint(name, axis / np.linalg.norm(axis), kind == "prismatic", *_range(element))
        joint = joint._replace(max_speed=speed or inf, max_torque=torque or inf, damping=damping, friction=friction)
        if (mimic := self._mimic(name)) is None or mimic.leader in moving:
            return joint._replace(mimic=mimic)
        # Its leader is fixed or left out, so all that remains of it is the range that it gives.
        ends = _range(self._joints[mimic.leader]) if mimic.multiplier else (0.0, 0.0)
        lower, upper = sorted(mimic.offset + mimic.multiplier * end for end in ends)
        return joint if joint.prismatic and not isfinite(lower) else joint._replace(lower=lower, upper=upper)

    def _mimic(self, name: str) -> Mimic | None:
        """Through any number of joints that follow each other."""
        followed, multiplier, offset = [name], 1.0, 0.0
        while (leader := (mimic := _part(self._joints[followed[-1]], "mimic")).get("joint")) in self._joints:
            if leader in followed:
                raise InputError(f"joints mimic each other in a circle: {', '.join(followed)}")
            followed.append(str(leader))
            offset += multiplier * _number(mimic, "offset")
            multiplier *= _number(mimic, "multiplier", "1")
        return Mimic(followed[-1], multiplier, offset) if followed[1:] else None

    def _geometry(self, element: Element) -> Geometry:
        shape, X_link_shape = _part(element, "geometry/*"), _origin(element)
        match shape.tag.rpartition(":")[2]:
            case "box":
                return Geometry("box", X_link_shape, tuple(side / 2 for side in _numbers(shape, "size", 3)))
            case "sphere":
                return Geometry("sphere", X_link_shape, _numbers(shape, "radius", 1) * 3)
            case "cylinder" | "capsule" as kind:
                return Geometry(
                    kind, X_link_shape, (*_numbers(shape, "radius", 1) * 2, _number(shape, "length", "") / 2)
                )
            case "mesh":
                if (path := self._packages.file(name := shape.get("filename", "").strip())) is None:
                    raise InputError(f"cannot find its mesh {name}; if that lies elsewhere, {HOW_TO_POINT}")
                # Some exporters write one number for all three axes.
                uniform = len(shape.get("scale", "").split()) == 1
                scale = _numbers(shape, "scale", 1) * 3 if uniform else _numbers(shape, "scale", 3, "1 1 1")
                return Geometry("mesh", X_link_shape, path=path, scale=scale)
        raise InputError(f"its shape <{shape.tag}> is no box, cylinder, capsule, sphere or mesh")

    def _visuals(self, link: Element) -> Iterator[Geometry]:
        """One that cannot be read is left out: nothing but pictures depends on it."""
        for visual in link.iterfind("visual"):
            name = _part(visual, "material").get("name")
            named = (material for material in self.document.iter("material") if name and material.get("name") == name)
            colors = (color for material in (_part(visual, "material"), *named) for color in material.iterfind("color"))
            try:
                yield self._geometry(visual)._replace(rgba=next((_numbers(color, "rgba", 4) for color in colors), None))
            except InputError:
                continue


def _by_name(document: Element, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in document.iterfind(tag):
        if not (name := element.get("name")) or found.setdefault(name, element) is not element:
            raise InputError(f"two {tag}s are called {name!r}" if name else f"a {tag} has no name")
    return found


def _one_of(name: str, links: list[str]) -> str:
    if name not in links:
        raise InputError(f"it has no link {name!r}; its links are: {', '.join(links)}")
    return name


def _part(element: Element, tag: str) -> Element:
    """An empty one, if there is none."""
    return Element(tag) if (part := element.find(tag)) is None else part


def _numbers(element: Element, key: str, count: int, default: str = "") -> tuple[float, ...]:
    text = element.get(key, "").strip() or default
    try:
        numbers = tuple(map(float, text.split()))
    except ValueError:
        numbers = ()
    if len(numbers) != count or not (all(map(isfinite, numbers)) or (element.tag == "limit" and numbers[0] >= -inf)):
        raise InputError(f"<{element.tag}> needs {count} finite number{'s' * (count > 1)} as `{key}`, and has {text!r}")
    return numbers


def _number(element: Element, key: str, default: str = "0") -> float:
    return _numbers(element, key, 1, default)[0]


def _range(joint: Element) -> tuple[float, float]:
    if joint.get("type") == "continuous":
        return -inf, inf
    if joint.get("type") == "fixed":
        return 0.0, 0.0
    if (limit := joint.find("limit")) is None:
        raise InputError(f"joint {joint.get('name')!r} has no <limit>")
    return _number(limit, "lower"), _number(limit, "upper")


def _origin(element: Element) -> Array:
    origin = _part(element, "origin")
    xyzw = np.array(_numbers(origin, "quat_xyzw", 4, "0 0 0 1"))
    pose = quaternion_pose(_numbers(origin, "xyz", 3, "0 0 0"), xyzw / (np.linalg.norm(xyzw) or 1.0))
    for axis, angle in zip(np.eye(3), _numbers(origin, "rpy", 3, "0 0 0"), strict=True):
        if angle:
            pose[:3, :3] = about_axis(axis, angle) @ pose[:3, :3]
    return pose


def _inertial(element: Element | None) -> Inertial | None:
    if element is None:
        return None
    xx, xy, xz, yy, yz, zz = (
        _number(_part(element, "inertia"), f"i{key}") for key in ("xx", "xy", "xz", "yy", "yz", "zz")
    )
    axes, centre = np.hsplit(_origin(element)[:3], [3])
    about_centre = axes @ np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]) @ axes.T
    return Inertial(_number(_part(element, "mass"), "value"), centre[:, 0], about_centre)
