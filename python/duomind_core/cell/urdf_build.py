"""Makes an arm for a cell out of a URDF."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pinocchio as pin
from scipy.spatial.distance import cdist

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.build import USABLE_TORQUE, Build, Inertia, placed
from duomind_core.cell.quick_cover import cover
from duomind_core.cell.robot import Robot, middles
from duomind_core.cell.robot_spec import GripperSpec, UrdfSpec
from duomind_core.cell.urdf import Urdf
from duomind_core.cell.urdf_bodies import Bodies
from duomind_core.cell.values import MAX_JOINTS, unknown
from duomind_core.errors import CellError, InputError

# How far the spheres should stick out at most [m].
LINK_ALLOWANCE, HAND_ALLOWANCE, FINGER_ALLOWANCE = 0.015, 0.01, 0.004
_NO_TORQUE_LIMIT = 1e9
# Bodies that are too near in over this share of all postures are neighbours: to keep them apart would jam the arm.
_NEIGHBOURLY, _POSTURES = 0.25, 64
_HAND, _LEFT, _RIGHT = (_core.GRIPPER_BODIES[name] for name in ("hand", "left_finger", "right_finger"))


class _Finger(NamedTuple):
    joint: int  # Pinocchio's number
    X_last_closed: Array
    opening: Array  # how far it slides, in the last joint's frame
    speed: float


def urdf_build(spec: UrdfSpec, *, self_distance: float) -> Build:
    """`self_distance` is what the guard keeps between an arm's own bodies. Raises CellError, with a key of `spec`."""
    path = spec.path()
    try:
        return _build(spec, Urdf(path, base=spec.base, tip=spec.tip), self_distance)
    except CellError:
        raise
    except InputError as error:
        raise CellError("urdf", f"{path}: {error}") from None


def _build(spec: UrdfSpec, urdf: Urdf, self_distance: float) -> Build:
    if len(urdf.chain) > MAX_JOINTS:
        raise InputError(f"it has {len(urdf.chain)} joints up to the tip, and an arm in a cell may have {MAX_JOINTS}")
    robot = _robot(spec, urdf)
    fingers = _fingers(spec.gripper, urdf) if spec.gripper else []
    bodies, links_of = _bodies(urdf, fingers)
    stated = [float(urdf.model.effortLimit[urdf.model.joints[joint].idx_v]) for joint in urdf.chain]
    torques = _per_joint(spec, "max_torque", len(stated)) or [
        torque if 0 < torque < _NO_TORQUE_LIMIT else _NO_TORQUE_LIMIT for torque in stated
    ]
    return Build(
        robot=robot,
        links=[bodies[link] for link in range(len(urdf.chain) + 1)],
        hand=bodies[_HAND],
        fingers=(bodies[_LEFT], bodies[_RIGHT]),
        X_last_fingers=_finger_frame(robot.X_last_tool, fingers),
        finger_names=spec.gripper.fingers if spec.gripper else (),
        max_width=round(sum(float(np.linalg.norm(finger.opening)) for finger in fingers), 9),
        finger_speed=min((finger.speed for finger in fingers), default=fr3.FINGER_SPEED),
        self_pairs=_self_pairs(robot, bodies, _exempt(spec, links_of), self_distance),
        inertias=[_inertia(urdf, joint) for joint in urdf.chain],
        rotors=[0.0] * len(stated),
        torques=[USABLE_TORQUE * torque for torque in torques],
    )


def _per_joint(spec: UrdfSpec, key: str, count: int) -> list[float]:
    given = getattr(spec, key) or ()
    if len(given) not in (0, 1, count):
        raise CellError(key, f"expected one number, or one for each of the {count} joints, got {len(given)}")
    return list(given) * (count if len(given) == 1 else 1)


def _robot(spec: UrdfSpec, urdf: Urdf) -> Robot:
    read, X_last_tip = urdf.joints(default_speed=0.0, max_acceleration=0.0, max_jerk=0.0)
    speeds = _per_joint(spec, "max_speed", len(read)) or [joint.max_speed for joint in read]
    if not all(speeds):
        raise CellError("max_speed", f"needed, as the URDF states none for {read[speeds.index(0)].name}")
    limits = zip(speeds, *(_per_joint(spec, key, len(read)) for key in ("max_acceleration", "max_jerk")), strict=True)
    joints = [
        joint._replace(max_speed=speed, max_acceleration=acceleration, max_jerk=jerk)
        for joint, (speed, acceleration, jerk) in zip(read, limits, strict=True)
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
        closed, opened = sorted(urdf.limits(joint), key=abs)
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


def _bodies(urdf: Urdf, fingers: Sequence[_Finger]) -> tuple[dict[int, Array], dict[int, set[str]]]:
    """By the core's number for a body, its spheres, and the names of the links that they enclose."""
    shapes, separate = Bodies(urdf), [*urdf.chain, *(finger.joint for finger in fingers)]
    pieces = {body: shapes.pieces(joint, without=separate) for body, joint in enumerate([0, *urdf.chain])}
    X_ours_urdf = dict(enumerate([np.eye(4), *(urdf.motion(joint)[1].T for joint in urdf.chain)]))
    # The hand is all that is mounted on the last link, or else that link itself.
    last, own = len(urdf.chain), urdf.child_link(urdf.chain[-1])
    mounted = [piece for piece in pieces[last] if piece[0] != own]
    pieces[last], pieces[_HAND] = ([p for p in pieces[last] if p[0] == own], mounted) if mounted else ([], pieces[last])
    X_ours_urdf[_HAND] = X_ours_urdf[last]
    for body, finger in zip((_LEFT, _RIGHT), fingers, strict=False):
        pieces[body], X_ours_urdf[body] = shapes.pieces(finger.joint, without=()), finger.X_last_closed
    allowances = {_HAND: HAND_ALLOWANCE, _LEFT: FINGER_ALLOWANCE, _RIGHT: FINGER_ALLOWANCE}
    spheres = dict.fromkeys((_LEFT, _RIGHT), np.empty((0, 4))) | {
        body: placed(cover([points for _, points in own], allowances.get(body, LINK_ALLOWANCE)), X_ours_urdf[body])
        for body, own in pieces.items()
    }
    return spheres, {body: {link for link, _ in own} for body, own in pieces.items()}


def _exempt(spec: UrdfSpec, links_of: dict[int, set[str]]) -> set[frozenset[int]]:
    body_of = {link: body for body, links in links_of.items() for link in sorted(links)}
    for index, pair in enumerate(spec.may_touch):
        for link in pair:
            if link not in body_of:
                raise CellError(f"may_touch.{index}", unknown("link with a collision shape", link, body_of))
    return {frozenset(body_of[link] for link in pair) for pair in spec.may_touch}


def _self_pairs(
    robot: Robot, bodies: dict[int, Array], exempt: set[frozenset[int]], distance: float
) -> list[tuple[int, int]]:
    """All bodies with two joints or more between them, except neighbours."""
    last = len(robot.joints)
    postures = np.random.default_rng(0).uniform(*np.nan_to_num([robot.lower, robot.upper], posinf=3, neginf=-3), (_POSTURES, last))
    frames = np.array([[np.eye(4), *robot.joint_poses(q)] for q in postures])
    pairs = []
    for near, far in combinations(sorted(body for body, spheres in bodies.items() if len(spheres)), 2):
        if min(far, last) - near < 2 or {near, far} in exempt:
            continue
        ours, theirs = bodies[near], bodies[far]
        radii = ours[:, 3:] + theirs[:, 3]
        X_near_far = np.linalg.solve(frames[:, near], frames[:, min(far, last)])
        centres = theirs[:, :3] @ X_near_far[:, :3, :3].transpose(0, 2, 1) + X_near_far[:, None, :3, 3]
        gaps = cdist(ours[:, :3], centres.reshape(-1, 3)).reshape(len(ours), _POSTURES, -1) - radii[:, None]
        if (gaps.min(axis=(0, 2)) < distance).mean() <= _NEIGHBOURLY:
            pairs.append((near, far))
    return pairs


def _inertia(urdf: Urdf, joint: int) -> Inertia:
    """With what hangs on joints off the chain, as it lies when they are at zero."""
    model = urdf.model

    def carried(index: int) -> pin.Inertia:
        children = (child for child in range(index + 1, model.njoints) if model.parents[child] == index)
        branches = (model.jointPlacements[child].act(carried(child)) for child in children if child not in urdf.chain)
        return sum(branches, start=model.inertias[index])

    inertia = pin.SE3(urdf.motion(joint)[1].T).act(carried(joint))
    return inertia.mass, inertia.lever.tolist(), inertia.inertia[np.triu_indices(3)].tolist()
