"""One arm of any kind as MuJoCo's bodies, joints and motors."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from math import inf
from typing import Any

import mujoco
import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.mjcf.drives import Drive, drives_of
from duomind_core.backends.mjcf.geoms import Geoms, placed, set_inertial
from duomind_core.backends.mjcf.inertia import spread_evenly
from duomind_core.backends.mjcf.links import add_collisions, add_looks
from duomind_core.backends.mjcf.settings import ARM_GROUP, SOLIMP, SOLREF
from duomind_core.cell.robots.description import Geometry, Inertial, Link
from duomind_core.cell.robots.link_meshes import track_shapes
from duomind_core.cell.robots.robot_model import RobotModel
from duomind_core.cell.schema import ArmSpec, ToolSpec

_LINK_RGB, _FINGER_RGB, _CUP_RGB = (0.95, 0.95, 0.95), (0.2, 0.2, 0.22), (0.15, 0.4, 0.8)
_HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])


class ArmBodies:
    """Adds an arm to `spec`, under `parent`. Its members are elements of that spec, whose `id` compiling sets.

    Args:
        prefix: Goes before the name of each link and joint.
        shared: The bodies of the base's links, if another arm on the same torso has added them.
        detailed: Whether a model that is drawn shows the links' visuals.
    """

    def __init__(
        self,
        spec: mujoco.MjSpec,
        geoms: Geoms,
        parent: mujoco.MjsBody,
        arm: ArmSpec,
        robot_model: RobotModel,
        *,
        prefix: str,
        shared: Mapping[str, Any],
        detailed: bool,
    ) -> None:
        self.robot_model, self.tool_spec, self.prefix = robot_model, arm.tool or ToolSpec(), prefix
        self.description, self.drives = drives_of(robot_model, self.tool_spec)
        self.links: dict[str, Any] = {}
        self.joints: dict[str, Any] = {}
        self.hulls: list[tuple[Any, Geometry]] = []  # geoms that fill a mesh's hollows
        self._spec, self._geoms, self._detailed = spec, geoms, detailed
        description = self.description
        finger_joints = {name for name, drive in self.drives.items() if drive.coordinate is None}
        self._finger_links = {
            below for name in finger_joints for below in description.subtree(description.child(name).name)
        }
        resting = description.positions({})
        for name, link in description.links.items():
            X_parent_link = link.X_parent_link if link.parent else arm.pose @ link.X_parent_link
            if link.joint and link.joint.name not in self.drives:
                X_parent_link = X_parent_link @ link.joint.motion(resting[link.joint.name])
            above = self.links[link.parent] if link.parent else parent
            self.links[name] = shared.get(name) or self._add_link(above, link, X_parent_link)

        if arm.rail and geoms.drawn:
            track = Link("track", visuals=tuple(track_shapes(arm.rail)))
            add_looks(geoms, self.links[description.base], track, _LINK_RGB, detailed=detailed)

        self.tip, last = self.links[description.tip], self.links[description.chain_links[-1].name]
        # The hand is all that is mounted on the last link, or else that link.
        mounted = [name for name, link in description.links.items() if link.parent == description.chain_links[-1].name]
        self.hand = (
            [self.links[name] for name in mounted] if description.links[description.tip].joint is None else [last]
        )
        self.mount = self.tip.add_body(name=f"{prefix}/mount")
        self.tool = self.mount.add_body(name=f"{prefix}tool", **placed(self.tool_spec.pose))
        self.cup = self._add_tool()
        self.load = last.add_site(name=f"{prefix}load", rgba=(0, 0, 0, 0))
        self.X_link_last = description.chain[-1].X_link_joint  # payloads and fingers are given in the joint's frame
        X_link_fingers = self.X_link_last @ robot_model.X_last_fingers
        self.finger_frames = [last.add_body(**placed(X)) for X in (X_link_fingers, X_link_fingers @ _HALF_TURN)]

        roots = (name for name in description.links if name in self._finger_links)
        self.fingers = [self.links[name] for name in roots if description.links[name].parent not in self._finger_links]
        self.gripping = [*self.fingers, self.cup] if self.cup else self.fingers  # with all that hangs on them
        self._couple_joints()
        pairs = [
            (self.links[near], self.links[far])
            for near, far in (*self._unchecked_pairs(), *robot_model.bodies.may_touch)
        ]
        pairs += [(self.links[name], own) for name in self._finger_links for own in (self.mount, self.cup) if own]
        for near, far in sorted({tuple(sorted(body.name for body in pair)) for pair in pairs}):
            spec.add_exclude(bodyname1=near, bodyname2=far)

    def base_links(self) -> dict[str, Any]:
        return {name: body for name, body in self.links.items() if self.description.frame_of(name) == 0}

    def _add_link(self, parent: mujoco.MjsBody, link: Link, X_parent_link: Array) -> Any:
        name = "/tool" if link.name == "tool" else link.name  # That name is the tool point's.
        body = parent.add_body(name=self.prefix + name, **placed(X_parent_link))
        if link.inertial:
            set_inertial(body, link.inertial)
        if link.joint and link.joint.name in self.drives:
            self.joints[link.joint.name] = self._add_joint(body, self.drives[link.joint.name])
        if self._geoms.drawn:
            rgb = _FINGER_RGB if link.name in self._finger_links else _LINK_RGB
            add_looks(self._geoms, body, link, rgb, detailed=self._detailed)
        else:
            grips = bool(self.robot_model.gripper and link.name in self.robot_model.gripper.links)
            self.hulls += add_collisions(self._geoms, body, link, grips=grips)
        return body

    def _add_joint(self, body: mujoco.MjsBody, drive: Drive) -> Any:
        stated = drive.joint
        joint = body.add_joint(
            name=self.prefix + stated.name,
            type=mujoco.mjtJoint.mjJNT_SLIDE if stated.prismatic else mujoco.mjtJoint.mjJNT_HINGE,
            axis=stated.axis,
            armature=stated.rotor,
            damping=stated.damping,
            frictionloss=stated.friction,
        )
        if not stated.mimic and -inf < stated.lower < stated.upper < inf:
            joint.range = stated.lower, stated.upper
        if stated.max_torque < inf:
            joint.actfrcrange = -stated.max_torque, stated.max_torque
        if drive.coordinate is None:
            joint.solref_limit, joint.solimp_limit = SOLREF, SOLIMP
        return joint

    def _add_tool(self) -> Any:
        """Returns the cup's body, if there is one."""
        tool = self.tool_spec
        cup = self.mount.add_body(name=f"{self.prefix}/cup") if tool.cup else None
        for solid in tool.bodies:
            is_cup = cup and solid is tool.bodies[-1]
            for geom in self._geoms.solid(cup if is_cup else self.mount, solid):
                geom.group, geom.rgba = ARM_GROUP, (*(_CUP_RGB if is_cup else geom.rgba[:3]), 1)
        if tool.mass:
            at_point = Inertial(tool.mass, np.array(tool.xyz), 1e-6 * np.eye(3))
            set_inertial(self.mount, spread_evenly(tool.mass, tool.bodies) if tool.bodies else at_point)
        return cup

    def _couple_joints(self) -> None:
        """Each joint has its own motor. Constraints keep those of one coordinate in step under a load."""
        leaders: dict[int | None, Drive] = {}
        for drive in sorted(self.drives.values(), key=lambda drive: bool(drive.joint.mimic) or not drive.multiplier):
            if (leader := leaders.setdefault(drive.coordinate, drive)) is not drive:
                ratio = drive.multiplier / leader.multiplier
                names = {"name1": self.prefix + drive.joint.name, "name2": self.prefix + leader.joint.name}
                coupling = self._spec.add_equality(
                    type=mujoco.mjtEq.mjEQ_JOINT, objtype=mujoco.mjtObj.mjOBJ_JOINT, **names
                )
                coupling.data[:5] = drive.offset - ratio * leader.offset, ratio, 0, 0, 0

    def _unchecked_pairs(self) -> Iterator[tuple[str, str]]:
        """Adjacent links, and those that one frame of the chain carries, such as the parts of a gripper."""
        description = self.description
        yield from description.adjacent_links()
        frames = {name: description.frame_of(name) for name, link in description.links.items() if link.collisions}
        moving = {
            name
            for name in frames
            if any(link.joint and link.joint.name in self.drives for link in description.branch(name))
        }
        for near, far in combinations(frames, 2):
            if frames[near] == frames[far] and {near, far} & moving:
                yield near, far
