"""Opening and closing what has a joint: drawers, doors and hinged lids."""

from collections.abc import Iterator
from itertools import product, takewhile

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import UPRIGHT, SceneState
from duomind_core.cell.solids import JointSpec
from duomind_core.errors import CellError
from duomind_core.planning.causes import cannot_hold
from duomind_core.planning.goal_checks import is_closed, is_open, joint_position
from duomind_core.planning.gripper import hands
from duomind_core.planning.instructions import GoHome, Swing
from duomind_core.planning.routines.grips import Grip, all_grips
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.postures import ROOMS, postures_along
from duomind_core.planning.routines.sweeps import first_met
from duomind_core.poses import about_axis, relative

# Fingers that close along a hinge's axis let the object turn between them, so the hand need not follow all of it.
_TURNS = (1.0, 0.5, 0.0, -0.25)
_STEPS, _MAX_MOVES = 32, 6
_WRIST_BEHIND, _WRIST_RADIUS = 0.14, 0.08  # from the fingertips, and with room to spare [m]
_ROUND_THE_HINGE = np.radians([25, -25, 50, -50, 75, -75, 100, -100, 125, -125]).tolist()
_FURNITURE = 0.02  # a fixture this near the closed object belongs to it [m]
_STOP_GAP = {"slide": 0.001, "hinge": 0.004}  # the hand ends this short of an end stop [m, rad]
# A lid is left to fall only where gravity has this share of its greatest leverage.
_TIPPED = 0.15
_NEARLY_OPEN = (0.92, 0.84)  # shares of the travel that still count as open
_STILL = np.zeros(3)


def swing(plan_state: PlanState, name: str, key: str, *, opening: bool) -> None:
    scene, joint = plan_state.scene, plan_state.cell.spec.objects[name].joint
    assert joint is not None
    if (is_open if opening else is_closed)(scene, name):
        return
    if not plan_state.cell.spec.objects[name].grasps:
        raise CellError(f"objects.{name}.grasps", "an object with a `joint` needs one to be opened or closed by")
    gap = _STOP_GAP["slide" if joint.slide else "hinge"]
    ends, now = [joint.open - gap if opening else gap], joint_position(scene, name)
    if opening and abs(_leverage(scene, name, joint, np.array(ends))[0]) < _TIPPED / 10:
        ends += [share * joint.open for share in _NEARLY_OPEN]  # It stays where it is left.
    words = f"{'open' if opening else 'close'} {name}", f"{name} is {'open' if opening else 'closed'}"
    if obstacle := _obstacle(scene, name, np.linspace(now, ends[0], 4 * _STEPS), scene.contents(name)):
        raise CellError(key, f"{obstacle} as {name} {'opens' if opening else 'closes'}")
    if not any(_follow(plan_state, name, np.linspace(now, end, _STEPS + 1), words) for end in ends):
        raise cannot_hold(
            scene, name, key, f"no free arm can take hold of {name}, follow its joint far enough and back off"
        )


def _follow(plan_state: PlanState, name: str, positions: Array, words: tuple[str, str]) -> bool:
    """Adds the steps, if some arm can take the joint through these positions."""
    scene, joint = plan_state.scene, plan_state.cell.spec.objects[name].joint
    assert joint is not None
    moving = [name, *scene.contents(name)]
    for room, as_declared, arm in product(ROOMS, (True, False), plan_state.free_arms(name)):
        grips = plan_state.ways_to_take(arm, name) if as_declared else _ways_round_the_hinge(plan_state, arm, name)
        for grip, turn in product(grips, _TURNS):
            if turn != 1 and not (joint.hinge and abs(grip.X_object_tcp[:3, 1] @ joint.axis) > UPRIGHT):
                continue
            path = hand_path(scene, name, scene.pose(name) @ grip.X_object_tcp, positions, turn)
            last = _last_needed(plan_state, arm, name, grip.width, path, positions)
            if not (last and _can_leave(plan_state, arm, name, grip, path[last], positions[last])):
                continue
            if postures := postures_along(scene, arm, path[: last + 1], grip.opened, moving, room):
                _clear_the_way(plan_state, arm, name, words[1])
                plan_state.take(arm, name, grip, words, swivels=turn != 1, postures=postures)
                for stop in _stops(scene, path[: last + 1], moving[1:]):
                    plan_state.add(arm, Swing(name, words[0], float(positions[stop]), turn), name, words)
                plan_state.let_go(arm, words)
                plan_state.move(name, scene.closed_pose(name) @ joint.motion(positions[-1]), moving[1:])
                return True
    return False


def _ways_round_the_hinge(plan_state: PlanState, arm: str, name: str) -> Iterator[Grip]:
    """Fingers that close along the hinge pinch the same two faces from whichever side the hand comes."""
    item = plan_state.cell.spec.objects[name]
    assert item.joint is not None
    for angle, declared in product(
        _ROUND_THE_HINGE if item.joint.hinge else (), all_grips(hands(plan_state.cell)[arm], name)
    ):
        if abs(declared.X_object_tcp[:3, 1] @ item.joint.axis) > UPRIGHT:
            grip = Grip(declared.hand, declared.X_object_tcp.copy(), declared.width)
            grip.X_object_tcp[:3, :3] = about_axis(item.joint.axis, angle) @ declared.X_object_tcp[:3, :3]
            if not grip.hand.runs_into(name, grip.X_object_tcp, grip.width) and plan_state.can_take(arm, name, grip):
                yield grip


def _stops(scene: SceneState, path: Array, contents: list[str]) -> Iterator[int]:
    """The points at which moves end. Each is planned around the contents as they lie when it begins.

    So a wrist that follows a drawer in must stop before it comes to where they were.
    """
    wrists, begun = path[:, :3, 3] - _WRIST_BEHIND * path[:, :3, 2], 0
    for index in range(2, len(path)):
        lagging = wrists[index] - (path[begun, :3, 3] - path[0, :3, 3])
        gaps = (np.linalg.norm(lagging - scene.centre(name)) - scene.cell.solids[name].radius for name in contents)
        if index - begun > len(path) // _MAX_MOVES and min(gaps, default=np.inf) < _WRIST_RADIUS:
            yield (begun := index - 1)
    yield len(path) - 1


def _can_leave(plan_state: PlanState, arm: str, name: str, grip: Grip, X_world_tcp: Array, position: float) -> bool:
    scene, joint = plan_state.scene, plan_state.cell.spec.objects[name].joint
    assert joint is not None
    X_world = scene.closed_pose(name) @ joint.motion(position)
    swivelled = Grip(grip.hand, relative(X_world, X_world_tcp), grip.width)
    return plan_state.can_leave(arm, name, swivelled, X_world, ignoring=scene.contents(name))


def _obstacle(scene: SceneState, name: str, positions: Array, contents: list[str]) -> str | None:
    """What would run into what. The object's own furniture is for its joint to keep it clear of."""
    joint, X_world_closed = scene.cell.spec.objects[name].joint, scene.closed_pose(name)
    assert joint is not None
    path = np.array([X_world_closed @ joint.motion(position) for position in positions])
    others = [other for other in scene.names if other != name and other not in contents]
    for each in contents:
        if met := first_met(scene, each, path @ relative(scene.pose(name), scene.pose(each)), others):
            return f"{each} would run into {met}"
    furniture = (other for other in others if other in scene.cell.spec.fixtures)
    own = {other for other in furniture if first_met(scene, name, X_world_closed[None], [other], gap=_FURNITURE)}
    met = first_met(scene, name, path, (other for other in others if other != joint.to and other not in own))
    return met and f"{met} would be struck"


def hand_path(scene: SceneState, name: str, X_world_tcp: Array, positions: Array, turn: float) -> Array:
    """The poses of a hand that holds the object now, as the joint goes through these positions."""
    joint, X_world_closed = scene.cell.spec.objects[name].joint, scene.closed_pose(name)
    assert joint is not None
    now = joint_position(scene, name)
    X_object_tcp = np.linalg.solve(X_world_closed @ joint.motion(now), X_world_tcp)
    path = np.array([X_world_closed @ joint.motion(position) @ X_object_tcp for position in positions])
    if joint.hinge:
        axis = X_world_closed[:3, :3] @ joint.axis
        path[:, :3, :3] = [about_axis(axis, turn * (position - now)) @ X_world_tcp[:3, :3] for position in positions]
    return path


def _last_needed(plan_state: PlanState, arm: str, name: str, width: float, path: Array, positions: Array) -> int | None:
    """The path's end if the hand has room all the way, or else the first point from which the object falls the rest."""
    scene, joint = plan_state.scene, plan_state.cell.spec.objects[name].joint
    assert joint is not None
    hand, along = Grip(hands(plan_state.cell)[arm], np.eye(4), width), scene.contents(name)
    reached = len(list(takewhile(lambda X: plan_state.reaches(arm, name, hand, X, _STILL, ignoring=along), path)))
    if reached == len(path):
        return reached - 1
    falling = _leverage(scene, name, joint, positions) * np.sign(positions[-1] - positions[0]) > _TIPPED
    return next((index for index in range(1, reached) if falling[index:].all()), None)


def _leverage(scene: SceneState, name: str, joint: JointSpec, positions: Array) -> Array:
    """How hard gravity turns a hinged object toward larger positions, from -1 to 1."""
    offset = scene.solids[name].centroid - joint.at
    if not joint.hinge or not offset.any():
        return np.zeros(len(positions))
    R_world, lever = scene.closed_pose(name)[:3, :3], offset / np.linalg.norm(offset)
    levers = np.array([R_world @ about_axis(joint.axis, position) @ lever for position in positions])
    leverage: Array = np.cross(levers, [0, 0, -1]) @ (R_world @ joint.axis)
    return leverage


def _clear_the_way(plan_state: PlanState, worker: str, name: str, subgoal: str) -> None:
    """No claim covers an object that falls or swivels, so hands that have been at work around it go home first."""
    joint = plan_state.cell.spec.objects[name].joint
    for arm in dict.fromkeys(step.arm for step in plan_state.steps) if joint and joint.hinge else ():
        if arm != worker and arm not in plan_state.hands:
            plan_state.add(arm, GoHome(), name, ("go home", subgoal), early=True)
