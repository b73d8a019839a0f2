"""The skills whose geometry a routine has worked out: a grasp from any side, bringing a load, and working a joint."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import UPRIGHT, SceneState
from duomind_core.execution.move_request import Corridor, MoveRequest, Touches
from duomind_core.planning.goal_checks import joint_position
from duomind_core.planning.grasps import load_clearance
from duomind_core.planning.gripper import FINGER_GAP, hands
from duomind_core.planning.instructions import Swing, TakeHold
from duomind_core.planning.routines.grips import Grip, way_out
from duomind_core.planning.routines.joints import hand_path

_ARC_STEP = 0.04  # rad
_SWING_PACE = 0.4  # a joint does not give way to an arm that strays at speed
_SAME_POSTURE = 0.3  # rad
_REGRASP = 0.04  # m
_YIELDED, _LIFT_OFF = 0.001, 0.02  # m
_PINCH = 0.003  # a point this near a piece is taken to be in it [m]
_SWING_FORCE = 50.0  # N, or the back end's limit: a joint's friction and inertia are no obstacle to yield to


def corridor(back: Array, touches: Touches, width: float | None = None) -> Corridor:
    length = float(np.linalg.norm(back))
    x, y, z = (back / length).tolist() if length else (0.0, 0.0, 1.0)
    return Corridor(length, touches, width, (x, y, z))


def off_contact(X_world_commanded: Array, X_world_measured: Array, touches: Touches) -> Corridor:
    """Straight off what the tool presses on: the way that it has yielded, or else back along itself."""
    shift = X_world_measured[:3, 3] - X_world_commanded[:3, 3]
    depth = float(np.linalg.norm(shift))
    direction = shift / depth if depth > _YIELDED else -X_world_measured[:3, 2]
    return corridor(direction * (depth + _LIFT_OFF), touches)


def take_hold(
    scene: SceneState, arm: str, told: TakeHold, grazed: Callable[[Array, float], Touches], *, shared: bool
) -> list[MoveRequest]:
    """`grazed` says what the gripper comes near at a pose and an opening."""
    X_object_tcp = np.eye(4)
    X_object_tcp[:3, :3], X_object_tcp[:3, 3] = told.R_object_tcp, told.at
    hand, name = hands(scene.cell)[arm], told.object
    grip = Grip(hand, X_object_tcp, told.width)
    poses = grip.hands(scene.pose(name))
    back, tools, joints = way_out(scene, hand, name, poses[0], shared=shared), poses @ hand.X_tcp_tool, None
    if told.postures:
        seeds, X_base_tool = np.repeat(told.postures, 2, axis=0), np.linalg.solve(scene.cell.bases[arm], tools)
        solution = scene.cell.robots[arm].ik(np.tile(X_base_tool, (len(told.postures), 1, 1)), seeds)
        near = solution.solved & (np.abs(solution.q - seeds).max(1) < _SAME_POSTURE)
        joints = solution.q[near] if near.any() else None
    return [
        MoveRequest(
            poses=tools if joints is None else None,
            joints=joints,
            approach=corridor(
                back, grazed(poses[0], grip.width) | {name: "gripper"}, hand.opening(grip.opened + 2 * room)
            ),
            width=grip.opened,
            final_width=grip.width,
            grip="grasp",
            object=None if told.swivels else name,
            relies_on={name: scene.pose(name)},
        )
        for room in (FINGER_GAP, 0.0)
    ]


def regrasp(request: MoveRequest, X_world_tool: Array) -> list[MoveRequest]:
    """For fingers that are still around the object, and have no room to back off: straight to a grip close by."""
    if request.poses is None or request.approach is None:
        return []
    offsets = np.linalg.solve(X_world_tool, request.poses)
    near = (np.linalg.norm(offsets[:, :3, 3], axis=1) < _REGRASP) & (offsets[:, [0, 1], [0, 1]] > UPRIGHT).all(1)
    contact = Corridor(0, request.approach.touches)
    return [replace(request, poses=X, straight=True, departure=None, approach=contact) for X in request.poses[near]]


def swing(scene: SceneState, arm: str, X_world_tcp: Array, told: Swing) -> MoveRequest:
    name, item = told.object, scene.cell.spec.objects[told.object]
    now = joint_position(scene, name)
    count = 1 + int(abs(told.position - now) / _ARC_STEP) if item.joint and item.joint.hinge else 1
    path = hand_path(scene, name, X_world_tcp, np.linspace(now, told.position, count + 1)[1:], told.turn)
    # Its joint, not the guard, keeps it clear of the furniture that it belongs to.
    reach = item.radius + load_clearance(scene.cell) + float(np.linalg.norm(path[-1, :3, 3] - X_world_tcp[:3, 3]))
    around = scene.select(~scene.is_object & (scene.distances(scene.xy(name)) < reach))
    touches: Touches = dict.fromkeys(around + scene.floor_near(name, load_clearance(scene.cell)), "load")
    if item.joint and item.joint.to:
        touches[item.joint.to] = "load"
    approach = Corridor(0, touches | dict.fromkeys([name, *scene.contents(name)], "gripper"))
    return MoveRequest(
        poses=path @ hands(scene.cell)[arm].X_tcp_tool,
        straight=True,
        pace=_SWING_PACE,
        approach=approach,
        max_force=_SWING_FORCE,
    )


def pinched_piece(scene: SceneState, X_world_tcp: Array, within: float = _PINCH) -> str | None:
    """The object that the point between the fingertips lies in, or that near to."""
    for name, item in scene.cell.spec.objects.items():
        X_world = scene.pose(name)
        offset, near = X_world_tcp[:3, 3] - X_world[:3, 3], np.abs(X_world_tcp[:3, 3] - scene.centre(name)).max() < 1
        if near and item.piece_at(offset @ X_world[:3, :3], within=within):
            return name
    return None
