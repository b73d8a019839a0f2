"""An arm's motors, and estimates of what a URDF leaves out: masses, and the inertia of the drives."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from duomind_core.backends.mjcf.settings import STEP
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.joint import Mimic
from duomind_core.cell.robots.description import Description, Inertial, Link, LinkJoint
from duomind_core.cell.robots.link_hulls import link_hulls
from duomind_core.cell.robots.robot_model import RobotModel
from duomind_core.cell.schema import ToolSpec

# The servo's gains are on the acceleration, so the response is the same for every arm and pose.
STIFFNESS = 40_000.0  # 1/s²
FULL_PULL = 0.004  # rad or m; a larger error pulls no harder, so the joint returns at a speed from which it can stop

_LEAST_MASS = 1e-3  # kg; less is a placeholder
_PLACEHOLDER = Inertial(_LEAST_MASS, np.zeros(3), 1e-7 * np.eye(3))
_DENSITY = 500.0  # of the box round a link [kg/m³]
_GRAVITY = 9.81
# An arm is taken to be built for this share of its own mass, or this many kilograms, held this far past its tool [m].
_LOAD_SHARE, _LEAST_LOAD, _LOAD_LEVER = 0.2, 3.0, 0.1


class Drive(NamedTuple):
    """A simulated joint. It belongs at `offset` plus `multiplier` times one of the arm's coordinates."""

    joint: LinkJoint  # with the rotor and the torque limit that are simulated
    coordinate: int | None  # the index of a free joint, or None for the share of its stroke that the gripper is open
    multiplier: float = 1.0
    offset: float = 0.0


def drives_of(robot_model: RobotModel, tool: ToolSpec) -> tuple[Description, dict[str, Drive]]:
    """The description with all its masses, and a drive for each joint that the arm moves. Other joints stay at rest."""
    description, estimated = _with_masses(robot_model.description)
    robot, drives = robot_model.robot, {}
    rotors = _rotors(description, float(np.linalg.norm(tool.xyz)))
    chain = {joint.name: frame for frame, joint in enumerate(description.chain, 1)}
    for name, joint in description.joints.items():
        leader, multiplier, offset = joint.mimic or Mimic(name)
        if leader not in robot.joint_names:
            continue
        index = robot.joint_names.index(leader)
        if not joint.rotor:
            # Moves are timed by the stated torque and masses alone, so the motor gives what else it needs on top.
            rotor = rotors.get(name, rotors[leader])
            losses = abs(multiplier) * (rotor * robot.max_acceleration[index] + joint.damping * robot.max_speed[index])
            limit = joint.max_torque + joint.friction + losses if chain.get(name, 0) > estimated else inf
            joint = joint._replace(rotor=rotor, max_torque=limit)
        drives[name] = Drive(joint, index, multiplier, offset)
    return description, drives | (_finger_drives(description, robot_model.gripper) if robot_model.gripper else {})


def stroke_rates(fingers: Fingers) -> np.ndarray:
    """At each of its `widths`, the share of the driven joints' travel that one metre of opening takes."""
    leader = fingers.positions[:, 0]
    return np.asarray(np.gradient(leader, fingers.widths) / (leader[-1] - leader[0]))


def _finger_drives(description: Description, fingers: Fingers) -> dict[str, Drive]:
    """Their rotors are what lets a speed servo stall at the grip force. `JointMap` keeps them so over the stroke."""
    shut, opened = (
        description.positions(dict(zip(fingers.joints, row, strict=True))) for row in fingers.positions[[0, -1]]
    )
    leaders = {(description.joints[name].mimic or Mimic(name)).leader for name in fingers.joints}
    joints = [joint for name, joint in description.joints.items() if (joint.mimic or Mimic(name)).leader in leaders]
    travels = np.array([opened[joint.name] - shut[joint.name] for joint in joints])
    rates = stroke_rates(fingers)
    rotor = fingers.force * STEP / (2 * fingers.speed * travels @ travels * rates[-1] ** 2)
    limit = 2 * fingers.force * np.abs(travels).max() / (travels @ travels * rates.min())
    drives = {}
    for joint, travel in zip(joints, travels, strict=True):
        lower, upper = sorted((shut[joint.name], opened[joint.name])) if joint.name in fingers.joints else (-inf, inf)
        simulated = joint._replace(lower=lower, upper=upper, rotor=rotor, max_torque=limit, mimic=None)
        drives[joint.name] = Drive(simulated, None, travel, shut[joint.name])
    return drives


def _with_masses(description: Description) -> tuple[Description, int]:
    """Also the last frame of the chain whose mass is estimated from its shapes, or 0."""
    stated = [np.inf, *(inertial.mass for inertial in description.inertials())]
    links, estimated = dict(description.links), 0
    for name, link in links.items():
        if link.inertial and link.inertial.mass >= _LEAST_MASS:
            continue
        if link.collisions and stated[frame := description.frame_of(name)] < 2 * _LEAST_MASS:
            links[name], estimated = replace(link, inertial=_estimate(link)), max(estimated, frame)
        else:
            links[name] = replace(link, inertial=_PLACEHOLDER if link.joint else None)
    return replace(description, links=links), estimated


def _estimate(link: Link) -> Inertial:
    points = np.vstack(link_hulls(link, np.eye(4)))
    sides = np.ptp(points, axis=0)
    mass = max(_DENSITY * float(sides.prod()), _LEAST_MASS)
    return Inertial(mass, points.min(0) + sides / 2, mass / 12 * np.diag(sides @ sides - sides**2))


def _rotors(description: Description, tool_length: float) -> Mapping[str, float]:
    """For each joint of the chain, the inertia at which the servo's full pull holds the arm's load at arm's length.

    Real drives have about as much, and without it a wrist would be too soft for any load.
    """
    weight = _GRAVITY * max(_LOAD_SHARE * sum(inertial.mass for inertial in description.inertials()), _LEAST_LOAD)
    rotors, lever = {}, tool_length + _LOAD_LEVER
    for link in description.lineage(description.tip)[::-1]:
        if link.joint:
            rotors[link.joint.name] = weight * (1.0 if link.joint.prismatic else lever) / (STIFFNESS * FULL_PULL)
        lever += float(np.linalg.norm(link.X_parent_link[:3, 3]))
    return rotors
