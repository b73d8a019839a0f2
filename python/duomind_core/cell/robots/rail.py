"""Mounts any arm on a linear rail, which becomes the first joint of its chain."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from duomind_core import _core
from duomind_core.cell.joint import Joint
from duomind_core.cell.robots.description import Description, Inertial, Link, LinkJoint
from duomind_core.cell.robots.robot import Robot
from duomind_core.cell.robots.robot_model import USABLE_TORQUE, RobotModel
from duomind_core.cell.schema import ArmSpec, RailSpec
from duomind_core.cell.solids import Solid
from duomind_core.cell.values import MAX_JOINTS
from duomind_core.errors import CellError

_FLUSH = 1e-4  # m
_FLIPPED = np.diag([1.0, -1.0, -1.0, 1.0])


def described_on_rail(arm: Description, rail: RailSpec) -> Description:
    if len(arm.chain) >= MAX_JOINTS:
        raise CellError("rail", f"the arm has {len(arm.chain)} joints already, and an arm in a cell may have no more")
    if rail.joint in arm.joints or rail.joint in arm.links:
        raise CellError("rail.joint", f"the arm already has a joint or a link {rail.joint!r}; give another name")
    axis = np.array(rail.axis) / np.linalg.norm(rail.axis)
    slide = LinkJoint(rail.joint, axis, True, 0.0, rail.travel, rail.max_speed, rail.max_force)
    # It never turns, so only its mass matters.
    mass = rail.mass + (own.mass if (own := arm.links[arm.base].inertial) else 0.0)
    inertial = Inertial(mass, np.zeros(3), 0.01 * mass * np.eye(3))
    carriage = replace(arm.links[arm.base], parent=rail.joint, joint=slide, inertial=inertial)
    return replace(arm, links={rail.joint: Link(rail.joint), **arm.links, arm.base: carriage})


def on_rail(arm: RobotModel, rail: RailSpec) -> RobotModel:
    """The arm's base becomes its first link, and the track has no shape."""
    description = described_on_rail(arm.description, rail)
    X_base_slide = description.chain[0].X_link_joint
    limits = 0.0, rail.travel, rail.max_speed, rail.max_acceleration, rail.max_jerk
    first, *others = arm.robot.chain
    chain = [
        Joint(rail.joint, X_base_slide, *limits, prismatic=True),
        first._replace(X_parent_joint=X_base_slide.T @ first.X_parent_joint),
        *others,
    ]
    carriage, (base, *links) = description.inertials()[0], arm.bodies.links

    def shifted(body: int) -> int:
        return body + (body <= len(links))

    return replace(
        arm,
        description=description,
        robot=Robot(chain, arm.robot.X_last_tool, [0.0, *arm.robot.ready]),
        bodies=replace(
            arm.bodies,
            links=[_core.Body(), base.moved(X_base_slide.T), *links],
            self_pairs=[(shifted(near), shifted(far)) for near, far in arm.bodies.self_pairs],
        ),
        self_contact=lambda q: arm.self_contact(q[1:]),
        inertias=[(carriage.mass, (0.0,) * 3, (0.0,) * 6), *arm.inertias],
        rotors=[0.0, *arm.rotors],
        torques=[USABLE_TORQUE * rail.max_force, *arm.torques],
    )


def rail_supports(arm: ArmSpec, model: RobotModel, fixtures: Sequence[Solid]) -> list[int]:
    """The indices of those that the carriage rides on: they lie wholly under it all along its rail, or are level with
    one that it is sunk in."""
    if arm.rail is None:
        return []
    lowest = min(0.0, arm.rail.travel * arm.rail.axis[2] / float(np.linalg.norm(arm.rail.axis)))
    X_base_world = np.linalg.inv(arm.pose)
    tops = [-fixture.lowest(_FLIPPED @ X_base_world @ fixture.pose) - lowest for fixture in fixtures]
    # A base link's shapes may reach below its frame, as on a gantry.
    carriage = model.bodies.links[1].moved(model.robot.chain[0].X_parent_joint)
    underside = -float(carriage.extents([0.0, 0.0, -1.0])[0])

    def is_sunk_in(fixture: Solid) -> bool:
        body = _core.Body(fixture.convex_pieces(np.eye(4)))
        return not carriage.clears(body, X_base_world @ fixture.pose, 0.0)[0]

    levels = [top for top, at in zip(tops, fixtures, strict=True) if underside < top <= _FLUSH and is_sunk_in(at)]
    return [
        index
        for index, top in enumerate(tops)
        if top <= min(underside, 0.0) + _FLUSH or any(abs(top - level) <= _FLUSH for level in levels)
    ]
