"""Whether a goal of any kind holds, judged from poses and from what the fingers touch."""

from collections.abc import Mapping
from math import cos, dist, radians

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import HEAD, Goal, Held, Hung, Inside, Near, Struck
from duomind_core.cell.scene_state import CONTACT, UPRIGHT, SceneState
from duomind_core.cell.scene_state import UP as UP
from duomind_core.cell.solids import Compound
from duomind_core.planning.hooks import is_hooked
from duomind_core.planning.placement_checks import in_place
from duomind_core.poses import relative

Holding = Mapping[str, str | None]  # by arm

_SHUT = {"slide": 0.005, "hinge": 0.01}  # m and rad
_OPEN_SHARE = 0.8  # of a joint's travel
_LID_OFF_CENTRE = 0.015  # m
_OVERTURNED = -0.5  # the upward part of a container's axis, below which it covers a thing rather than holds it
_FACE_STEPS = 2048
_ON_SURFACE = 1e-6  # m
_CORNERS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])


def failing(scene: SceneState, goal: Goal, holding: Holding) -> list[str]:
    """The goal's objects that are not as it wants them."""
    held = holding.values()
    if goal.stack or goal.put:
        done = in_place(scene, goal, held)
        if goal.put and goal.put.count is not None:
            return [] if len(done) == goal.put.count else list(goal.objects)
    elif goal.inside:
        done = [name for name in goal.objects if name not in held and is_inside(scene, name, goal.inside)]
    else:
        done = list(goal.objects) if _holds(scene, goal, holding) else []
    return [name for name in goal.objects if name not in done]


def is_inside(scene: SceneState, name: str, inside: Inside) -> bool:
    near = dist(scene.xy(name), scene.xy(inside.of)) <= (inside.within or np.inf)
    return near and scene.is_inside(name, inside.of) and bool(scene.pose(inside.of)[2, 2] > _OVERTURNED)


def joint_position(scene: SceneState, name: str) -> float:
    joint = scene.cell.spec.objects[name].joint
    assert joint is not None
    return joint.position(relative(scene.closed_pose(name), scene.pose(name)))


def is_closed(scene: SceneState, name: str) -> bool:
    item = scene.cell.spec.objects[name]
    if item.joint:
        return joint_position(scene, name) < _SHUT["slide" if item.joint.slide else "hinge"]
    assert item.covers
    on_rim = abs(scene.bottom(name) - scene.top(item.covers)) <= CONTACT and scene.pose(name)[2, 2] > UPRIGHT
    centred = dist(scene.xy(name), scene.xy(item.covers)) <= _LID_OFF_CENTRE
    return bool(on_rim and centred and _spans(scene, name, item.covers))


def _spans(scene: SceneState, lid: str, container: str) -> bool:
    """Whether it reaches all round the opening, as an oblong lid that lies crosswise does not."""
    shape = scene.cell.solids[container]
    corners = _CORNERS * shape.opening / (1 if shape.box else np.sqrt(2))
    outline = scene.xy(container) + corners @ scene.pose(container)[:2, :2].T
    return bool(scene.distances_to(lid, outline).max() <= _LID_OFF_CENTRE)


def is_open(scene: SceneState, name: str) -> bool:
    item = scene.cell.spec.objects[name]
    if item.joint:
        return joint_position(scene, name) >= _OPEN_SHARE * item.joint.open
    assert item.covers
    return bool(scene.distances_to(item.covers, scene.xy(name)) > scene.inner_radius(name))


def top_centre(scene: SceneState, name: str) -> Array:
    return np.array([*scene.xy(name), scene.top(name)])


def _holds(scene: SceneState, goal: Goal, holding: Holding) -> bool:
    if goal.open:
        return is_open(scene, goal.open)
    if goal.closed:
        return is_closed(scene, goal.closed)
    if goal.hung:
        return goal.hung.object not in holding.values() and _hangs(scene, goal.hung)
    if goal.held:
        return list(holding.values()).count(goal.held.object) >= goal.held.by and _is_held_up(scene, goal.held)
    if goal.struck:
        return goal.struck.tool in holding.values() and _is_struck(scene, goal.struck)
    if goal.near:
        return _is_near(scene, goal.near)
    if goal.upright:
        name = goal.upright.object
        return bool(
            scene.pose(name)[2, :3] @ scene.cell.solids[name].pose[2, :3] > cos(radians(goal.upright.within_deg))
        )
    return goal.released not in holding.values()


def striking_face(tool: Compound) -> Array:
    """In the tool's frame: its `head`, moved along the blow to the tool's surface if the file has it inside."""
    X_tool_face = tool.points[HEAD].pose
    head, blow = X_tool_face[:3, 3], -X_tool_face[:3, 2]
    points = head + np.linspace(0, 2 * tool.radius, _FACE_STEPS)[:, None] * blow
    X_tool_face[:3, 3] = points[max(int((tool.gaps(points) > _ON_SURFACE).argmax()) - 1, 0)]
    return X_tool_face


def _is_struck(scene: SceneState, struck: Struck) -> bool:
    """The face is down on the top: not beside the object, and not in the air over it."""
    tool, X_world_tool = scene.cell.spec.objects[struck.tool], scene.pose(struck.tool)
    face, mark = (X_world_tool @ striking_face(tool))[:3, 3], top_centre(scene, struck.object)
    if dist(face, mark) > struck.within or abs(face[2] - mark[2]) > CONTACT:
        return False
    # A face that is wider than the object may cover it while its own middle is off to one side.
    covers_mark = tool.piece_at((mark - X_world_tool[:3, 3]) @ X_world_tool[:3, :3], within=CONTACT) is not None
    return covers_mark or bool(scene.distances_to(struck.object, face[:2]) <= 0)


def _hangs(scene: SceneState, hung: Hung) -> bool:
    """Nothing else keeps it up, and its loop is around the hook."""
    support = scene.support(hung.object)
    stands = support is not None and scene.rests_on(hung.object, support)
    return not stands and is_hooked(scene, hung.object, hung.on)


def _is_held_up(scene: SceneState, held: Held) -> bool:
    item = scene.cell.solids[held.object]
    risen = scene.centre(held.object)[2] - item.pose[2] @ (*item.centre, 1)
    over = held.over is None or dist(scene.xy(held.object), scene.xy(held.over)) <= held.within
    return over and (not held.raised or risen >= held.raised)


def _is_near(scene: SceneState, near: Near) -> bool:
    point = scene.point(near.object, near.point)[:3, 3] if near.point else scene.centre(near.object)
    offset = point - scene.centre(near.to) - near.offset
    least, most = near.height or (-np.inf, np.inf)
    within = np.linalg.norm(offset) <= (near.within or np.inf) and np.linalg.norm(offset[:2]) <= (
        near.within_xy or np.inf
    )
    return bool(within and least <= offset[2] <= most)
