"""Makes an arm for a cell out of a URDF."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.robots.description import Description
from duomind_core.cell.robots.quick_cover import cover
from duomind_core.cell.robots.ready_posture import ready_posture
from duomind_core.cell.robots.robot import Robot, chain_of, middles
from duomind_core.cell.robots.robot_model import USABLE_TORQUE, RobotModel, placed
from duomind_core.cell.robots.srdf import srdf_exemptions
from duomind_core.cell.robots.urdf import Urdf
from duomind_core.cell.robots.urdf_bodies import Bodies, Surface
from duomind_core.cell.robots.urdf_description import UrdfTree
from duomind_core.cell.robots.urdf_fingers import measure_fingers
from duomind_core.cell.robots.urdf_pairs import LinkShapes, SelfPairs
from duomind_core.cell.urdf_spec import UrdfSpec
from duomind_core.cell.values import MAX_JOINTS, unknown
from duomind_core.errors import CellError, InputError

# How far the spheres should stick out at most [m].
LINK_ALLOWANCE, HAND_ALLOWANCE, FINGER_ALLOWANCE = 0.015, 0.01, 0.004
_NO_TORQUE_LIMIT = 1e9
MAX_LINKS = 256  # with collision shapes
_HAND, _LEFT, _RIGHT = (_core.GRIPPER_BODIES[name] for name in ("hand", "left_finger", "right_finger"))


class _Finger(NamedTuple):
    joint: int  # Pinocchio's number
    X_last_closed: Array
    opening: Array  # how far it slides, in the last joint's frame


def urdf_robot_model(spec: UrdfSpec, *, self_distance: float, other_tips: Sequence[str | None] = ()) -> RobotModel:
    """Raises CellError, with a key of `spec`.

    Args:
        self_distance: What the guard keeps between an arm's own bodies.
        other_tips: Of the cell's other arms on the same base of this URDF, whose links are theirs to guard.
    """
    key, path = "urdf", spec.path()
    try:
        description = _with_limits(spec, UrdfTree(path, spec.xacro_args).describe(spec.base, spec.tip))
        description = _without_arms(description, other_tips)
        if spec.srdf:
            key = "srdf"
            exempt = srdf_exemptions(spec.path(spec.srdf), description)
            key, spec = "urdf", spec.model_copy(update={"may_touch": (*spec.may_touch, *exempt)})
        return _robot_model(spec, description, Urdf(path, base=spec.base, tip=spec.tip), self_distance)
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


def _robot_model(spec: UrdfSpec, description: Description, urdf: Urdf, self_distance: float) -> RobotModel:
    if len(urdf.chain) > MAX_JOINTS:
        raise InputError(f"it has {len(urdf.chain)} joints up to the tip, and an arm in a cell may have {MAX_JOINTS}")
    robot = _robot(spec, description)
    gripper = measure_fingers(description, spec.gripper) if spec.gripper else None
    fingers = _slides(gripper, description, urdf) if gripper and len(gripper.joints) == 2 else []
    bodies, links = _bodies(urdf, fingers)
    _check_links(spec, links)
    openings = {body: finger.opening for body, finger in zip((_LEFT, _RIGHT), fingers, strict=False)}
    pairs = SelfPairs(urdf, robot, links, openings=openings, may_touch=spec.may_touch, distance=self_distance)
    return RobotModel(
        description=description,
        robot=robot,
        gripper=gripper,
        links=[bodies[link] for link in range(len(urdf.chain) + 1)],
        hand=bodies[_HAND],
        fingers=(bodies[_LEFT], bodies[_RIGHT]),
        X_last_fingers=robot.X_last_tool @ gripper.X_tip_tcp if gripper else robot.X_last_tool,
        finger_names=gripper.joints if gripper else (),
        max_width=gripper.stroke if gripper else 0.0,
        finger_speed=gripper.speed if gripper else fr3.FINGER_SPEED,
        self_pairs=sorted({(links[near].body, links[far].body) for near, far in pairs.guarded}),
        meshes=[(link.body, link.mesh) for link in links],
        mesh_pairs=pairs.guarded,
        tight_pairs=pairs.tight,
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


def _slides(gripper: Fingers, description: Description, urdf: Urdf) -> list[_Finger]:
    closed, opened = (
        description.poses_in_frames(dict(zip(gripper.joints, row, strict=True))) for row in gripper.positions
    )
    links = [description.child(name).name for name in gripper.joints]
    return [
        _Finger(urdf.model.getJointId(name), closed[link], (opened[link] - closed[link])[:3, 3])
        for name, link in zip(gripper.joints, links, strict=True)
    ]


def _bodies(urdf: Urdf, fingers: Sequence[_Finger]) -> tuple[dict[int, Array], list[LinkShapes]]:
    """The spheres of each body, by the core's number for it, and the links that they enclose, from the base outward."""
    shapes, separate = Bodies(urdf), [*urdf.chain, *(finger.joint for finger in fingers)]
    parts = {body: shapes.surfaces(joint, without=separate) for body, joint in enumerate([0, *urdf.chain])}
    X_ours_urdf = dict(enumerate([np.eye(4), *(urdf.motion(joint)[1].T for joint in urdf.chain)]))
    # The hand is all that is mounted on the last link, or else that link itself.
    last, own = len(urdf.chain), urdf.child_link(urdf.chain[-1])
    mounted = [part for part in parts[last] if part.link != own]
    parts[last], parts[_HAND] = ([p for p in parts[last] if p.link == own], mounted) if mounted else ([], parts[last])
    X_ours_urdf[_HAND] = X_ours_urdf[last]
    for body, finger in zip((_LEFT, _RIGHT), fingers, strict=False):
        parts[body], X_ours_urdf[body] = shapes.surfaces(finger.joint, without=()), finger.X_last_closed
    allowances = {_HAND: HAND_ALLOWANCE, _LEFT: FINGER_ALLOWANCE, _RIGHT: FINGER_ALLOWANCE}
    spheres = dict.fromkeys((_LEFT, _RIGHT), np.empty((0, 4))) | {
        body: placed(cover([part.hull for part in own], allowances.get(body, LINK_ALLOWANCE)), X_ours_urdf[body])
        for body, own in parts.items()
    }
    return spheres, [
        _link(body, [part for part in own if part.link == name], X_ours_urdf[body])
        for body, own in parts.items()
        for name in dict.fromkeys(part.link for part in own)
    ]


def _link(body: int, surfaces: Sequence[Surface], X_ours_urdf: Array) -> LinkShapes:
    hulls, triangles, solids = [], [], []
    for surface in surfaces:
        hulls.append(placed(surface.hull, X_ours_urdf))
        if surface.triangles is None:
            solid = ConvexHull(hulls[-1])
            triangles.append(solid.points[solid.simplices])
            solids.append(solid.equations)
        else:
            triangles.append(placed(surface.triangles, X_ours_urdf).reshape(-1, 3, 3))
    return LinkShapes(surfaces[0].link, body, _core.Mesh(np.vstack(triangles)), hulls, solids, surfaces[0].swept)


def _check_links(spec: UrdfSpec, links: Sequence[LinkShapes]) -> None:
    if len(links) > MAX_LINKS:
        raise InputError(f"it has {len(links)} links with collision shapes, and an arm in a cell may have {MAX_LINKS}")
    names = [link.name for link in links]
    for index, pair in enumerate(spec.may_touch):
        for name in pair:
            if name not in names:
                raise CellError(f"may_touch.{index}", unknown("link with a collision shape", name, names))
