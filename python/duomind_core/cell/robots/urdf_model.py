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
from duomind_core.cell.robots.description import Description
from duomind_core.cell.robots.quick_cover import cover
from duomind_core.cell.robots.robot import Robot, chain_of, middles
from duomind_core.cell.robots.robot_model import USABLE_TORQUE, RobotModel, placed
from duomind_core.cell.robots.urdf import Urdf
from duomind_core.cell.robots.urdf_bodies import Bodies, Surface
from duomind_core.cell.robots.urdf_description import UrdfTree
from duomind_core.cell.robots.urdf_pairs import LinkShapes, SelfPairs
from duomind_core.cell.urdf_spec import GripperSpec, UrdfSpec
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
    speed: float


def urdf_robot_model(spec: UrdfSpec, *, self_distance: float) -> RobotModel:
    """`self_distance` is what the guard keeps between an arm's own bodies. Raises CellError, with a key of `spec`."""
    path = spec.path()
    try:
        description = _with_limits(spec, UrdfTree(path).describe(spec.base, spec.tip))
        return _robot_model(spec, description, Urdf(path, base=spec.base, tip=spec.tip), self_distance)
    except CellError:
        raise
    except InputError as error:
        raise CellError("urdf", f"{path}: {error}") from None


def _robot_model(spec: UrdfSpec, description: Description, urdf: Urdf, self_distance: float) -> RobotModel:
    if len(urdf.chain) > MAX_JOINTS:
        raise InputError(f"it has {len(urdf.chain)} joints up to the tip, and an arm in a cell may have {MAX_JOINTS}")
    robot = _robot(spec, description)
    fingers = _fingers(spec.gripper, urdf) if spec.gripper else []
    bodies, links = _bodies(urdf, fingers)
    _check_links(spec, links)
    openings = {body: finger.opening for body, finger in zip((_LEFT, _RIGHT), fingers, strict=False)}
    pairs = SelfPairs(urdf, robot, links, openings=openings, may_touch=spec.may_touch, distance=self_distance)
    return RobotModel(
        description=description,
        robot=robot,
        links=[bodies[link] for link in range(len(urdf.chain) + 1)],
        hand=bodies[_HAND],
        fingers=(bodies[_LEFT], bodies[_RIGHT]),
        X_last_fingers=_finger_frame(robot.X_last_tool, fingers),
        finger_names=spec.gripper.fingers if spec.gripper else (),
        max_width=round(sum(float(np.linalg.norm(finger.opening)) for finger in fingers), 9),
        finger_speed=min((finger.speed for finger in fingers), default=fr3.FINGER_SPEED),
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
    return Robot(joints, X_last_tip, middles(joints))


def _fingers(gripper: GripperSpec, urdf: Urdf) -> list[_Finger]:
    model, last, fingers = urdf.model, urdf.chain[-1], []
    on_hand = {model.names[joint]: joint for joint in range(1, model.njoints) if model.parents[joint] == last}
    for index, name in enumerate(gripper.fingers):
        key = f"gripper.fingers.{index}"
        if name not in on_hand:
            raise CellError(key, unknown("joint on the hand", name, on_hand))
        prismatic, X_urdf_ours = urdf.motion(joint := on_hand[name])
        if not prismatic:
            raise CellError(key, f"{name} does not slide; without `gripper`, all that the fingers sweep counts as hand")
        closed, opened = sorted(urdf.travel(joint)[1:], key=abs)
        X_last_closed = urdf.motion(last)[1].T @ model.jointPlacements[joint].homogeneous
        axis = X_last_closed[:3, :3] @ X_urdf_ours[:3, 2]
        X_last_closed[:3, 3] += closed * axis
        speed = gripper.speed or urdf.speed(joint)
        if not speed:
            raise CellError("gripper.speed", f"needed, as the URDF states none for {name}")
        fingers.append(_Finger(joint, X_last_closed, (opened - closed) * axis, speed))
    left, right = (finger.opening for finger in fingers)
    if not left.any() or np.linalg.norm(left + right) > 1e-4:
        raise CellError("gripper.fingers", "they must slide apart along one line, and equally far")
    return fingers


def _finger_frame(X_last_tip: Array, fingers: Sequence[_Finger]) -> Array:
    """As on a Franka Hand, so that the pads lie around the tool point."""
    X_last_pads = X_last_tip.copy()
    if fingers:
        y = fingers[0].opening / np.linalg.norm(fingers[0].opening)
        z = next(axis for axis in X_last_tip[:3, 2::-1].T if abs(axis @ y) < 0.9)
        x = np.cross(y, z) / np.linalg.norm(np.cross(y, z))
        X_last_pads[:3, :3] = np.column_stack([x, y, np.cross(x, y)])
    return X_last_pads @ np.linalg.solve(fr3.X_HAND_TCP, fr3.X_HAND_FINGERS)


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
