"""Makes an arm for a cell out of a URDF."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from duomind_core.cell.file_warnings import warn_once
from duomind_core.cell.robots.description import Description
from duomind_core.cell.robots.mounting import with_gripper
from duomind_core.cell.robots.ready_posture import ready_posture
from duomind_core.cell.robots.robot import Robot, chain_of, middles
from duomind_core.cell.robots.robot_model import USABLE_TORQUE, ArmBodies, RobotModel
from duomind_core.cell.robots.srdf import srdf_exemptions
from duomind_core.cell.robots.urdf_bodies import HAND, LEFT, RIGHT, LinkPieces, link_pieces
from duomind_core.cell.robots.urdf_description import UrdfTree
from duomind_core.cell.robots.urdf_fingers import measure_fingers
from duomind_core.cell.robots.urdf_pairs import SelfPairs
from duomind_core.cell.urdf_spec import UrdfSpec
from duomind_core.cell.values import MAX_JOINTS, unknown
from duomind_core.errors import CellError, InputError

_NO_TORQUE_LIMIT = 1e9
_IDLE_FINGER_SPEED = 0.05  # m/s; the core wants one even of an arm without fingers


def urdf_robot_model(spec: UrdfSpec, *, self_distance: float, other_tips: Sequence[str | None] = ()) -> RobotModel:
    """Raises CellError, with a key of `spec`.

    Args:
        self_distance: What the guard keeps between an arm's own bodies.
        other_tips: Of the cell's other arms on the same base of this URDF, whose links are theirs to guard.
    """
    key, path = "urdf", spec.path()
    try:
        description = _with_limits(spec, UrdfTree(path, spec.xacro_args).describe(spec.base, spec.tip))
        description = with_gripper(_without_arms(description, other_tips), spec.gripper)
        if spec.srdf:
            key = "srdf"
            exempt = srdf_exemptions(spec.path(spec.srdf), description)
            key, spec = "urdf", spec.model_copy(update={"may_touch": (*spec.may_touch, *exempt)})
        return _robot_model(spec, description, self_distance)
    except CellError:
        raise
    except InputError as error:
        raise CellError(key, f"{spec.path(getattr(spec, key))}: {error}") from None


def _without_arms(description: Description, tips: Sequence[str | None]) -> Description:
    # A tip that is no link is reported by its own arm.
    for tip in (tip or description.tip for tip in tips if tip is None or tip in description.links):
        first = next((link for link in description.lineage(tip) if link.joint), None)
        if first and first.joint and first in description.chain_links:
            cause = f"another arm at the same pose drives {first.joint.name} too; name a link below it as the `base`"
            raise CellError("base", cause)
        description = description.without([first.name] if first else [])
    return description


def _robot_model(spec: UrdfSpec, description: Description, self_distance: float) -> RobotModel:
    if (count := len(description.chain)) > MAX_JOINTS:
        raise InputError(f"it has {count} joints up to the tip, and an arm in a cell may have {MAX_JOINTS}")
    robot = _robot(spec, description)
    gripper = measure_fingers(description, spec.gripper) if spec.gripper else None
    X_last_fingers = robot.X_last_tool @ gripper.X_tip_tcp if gripper else robot.X_last_tool
    links = link_pieces(description, gripper, X_last_fingers)
    _check_links(spec, description, links)
    pairs = SelfPairs(
        robot.chain,
        links,
        opening=X_last_fingers[:3, 1] * (gripper.stroke if gripper else 0.0),
        adjacent=description.adjacent_links(),
        may_touch=spec.may_touch,
        distance=self_distance,
    )
    robot = Robot(robot.chain, robot.X_last_tool, pairs.free_near(robot.ready))
    *of_chain, hand, left, right = map(pairs.body, (*range(count + 1), HAND, LEFT, RIGHT))
    return RobotModel(
        description=description,
        robot=robot,
        gripper=gripper,
        bodies=ArmBodies(
            links=of_chain,
            hand=hand,
            fingers=(left, right),
            self_pairs=sorted({(links[near].body, links[far].body) for near, far in pairs.guarded}),
            exempt_links=pairs.exempt,
            tight_links=pairs.tight,
            may_touch=pairs.touching,
        ),
        X_last_fingers=X_last_fingers,
        finger_names=gripper.joints if gripper else (),
        max_width=gripper.stroke if gripper else 0.0,
        finger_speed=gripper.speed if gripper else _IDLE_FINGER_SPEED,
        self_contact=pairs.contact,
        inertias=[
            (mass, centre.tolist(), about_centre[np.triu_indices(3)].tolist())
            for mass, centre, about_centre in description.inertials()
        ],
        rotors=[joint.rotor for joint in description.chain],
        torques=[USABLE_TORQUE * min(joint.max_torque, _NO_TORQUE_LIMIT) for joint in description.chain],
    )


def _per_joint(spec: UrdfSpec, key: str, description: Description) -> dict[str, float]:
    """By free joint of the chain. Empty if the key is left out."""
    given, names = getattr(spec, key) or (), [joint.name for joint in description.chain if not joint.mimic]
    if len(given) not in (0, 1, len(names)):
        raise CellError(key, f"expected one number, or one for each of the {len(names)} joints, got {len(given)}")
    return dict(zip(names, given * len(names), strict=False))


def _with_limits(spec: UrdfSpec, description: Description) -> Description:
    """The cell file's take the place of the URDF's."""
    speeds, torques = (_per_joint(spec, key, description) for key in ("max_speed", "max_torque"))
    links = dict(description.links)
    for joint in description.chain:
        speed, torque = speeds.get(joint.name, joint.max_speed), torques.get(joint.name, joint.max_torque)
        if speed == inf and not joint.mimic:
            raise CellError("max_speed", f"needed, as the URDF states none for {joint.name}")
        link = description.child(joint.name)
        links[link.name] = replace(link, joint=joint._replace(max_speed=speed, max_torque=torque))
    return replace(description, links=links)


def _robot(spec: UrdfSpec, description: Description) -> Robot:
    accelerations, jerks = (_per_joint(spec, key, description) for key in ("max_acceleration", "max_jerk"))
    read, X_last_tip = chain_of(description, max_acceleration=inf, max_jerk=inf)
    joints = [
        joint._replace(max_acceleration=accelerations.get(joint.name, inf), max_jerk=jerks.get(joint.name, inf))
        for joint in read
    ]
    return Robot(joints, X_last_tip, ready_posture(Robot(joints, X_last_tip, middles(joints))))


def _check_links(spec: UrdfSpec, description: Description, links: Sequence[LinkPieces]) -> None:
    if bare := [name for name, link in description.links.items() if link.visuals and not link.collisions]:
        warn_once(f"{spec.path()}: not guarded, for lack of a collision shape: {', '.join(bare)}")
    names = [link.name for link in links]
    for index, pair in enumerate(spec.may_touch):
        for name in pair:
            if name not in names:
                raise CellError(f"may_touch.{index}", unknown("link with a collision shape", name, names))
