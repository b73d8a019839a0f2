"""Mounts a gripper from a URDF of its own on an arm's tip."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from duomind_core.cell.grippers.spec import GripperSpec
from duomind_core.cell.robots.description import Description, Link
from duomind_core.cell.robots.urdf_description import UrdfTree
from duomind_core.errors import CellError, InputError

_PREFIX = "gripper_"


def with_gripper(arm: Description, spec: GripperSpec | None) -> Description:
    """The same arm, if the gripper has no file of its own. Raises CellError, with a key under `gripper`."""
    if spec is None or (path := spec.path()) is None:
        return arm
    try:
        own = UrdfTree(path).links()
    except InputError as error:
        raise CellError("gripper.urdf", f"{path}: {error}") from None
    link_names = _renamed(own, arm.links)
    joint_names = _renamed([link.joint.name for link in own.values() if link.joint], arm.joints)

    def mounted(link: Link) -> Link:
        if joint := link.joint:
            mimic = joint.mimic and joint.mimic._replace(leader=joint_names[joint.mimic.leader])
            joint = joint._replace(name=joint_names[joint.name], mimic=mimic)
        link = replace(link, name=link_names[link.name], joint=joint)
        if link.parent is None:
            return replace(link, parent=arm.tip, X_parent_link=spec.mount.pose if spec.mount else np.eye(4))
        return replace(link, parent=link_names[link.parent])

    return replace(arm, links={**arm.links, **{link.name: link for link in map(mounted, own.values())}})


def _renamed(names: Collection[str], taken: Collection[str]) -> Mapping[str, str]:
    """Only those that the arm has too get the prefix, so that the gripper's joints keep their driver's names."""
    renamed, used = {name: name for name in names}, {*names, *taken}
    for name in names:
        if name in taken:
            while renamed[name] in used:
                renamed[name] = _PREFIX + renamed[name]
            used.add(renamed[name])
    return renamed
