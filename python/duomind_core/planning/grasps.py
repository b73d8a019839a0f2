"""How a gripper can take an object from above where it lies, and how that can be set down."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, product
from math import cos, pi, sin
from typing import NamedTuple

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.grippers.protocol import Grasp
from duomind_core.cell.grippers.sides import centre_of_mass, resting_normals
from duomind_core.cell.scene_state import UP, UPRIGHT, SceneState
from duomind_core.cell.solids import Solid
from duomind_core.planning.gripper import Hand, hands
from duomind_core.planning.payload import GRAVITY, explain_payload, payload

# The share of a grip's strength that the weight may take. The rest is for acceleration, and to spare.
MAX_STATIC_LOAD = 0.5
_MAX_OFFERS = 12  # places on an object, of those that a gripper offers from above
_LINKAGE_OVERLAP = 0.012  # of the pads with an object, before room is left for them to close past it [m]
_MAX_OFF_CENTRE = 0.025
_YAWS = np.linspace(0, 2 * pi, 12, endpoint=False, dtype=np.float64)
HALF_TURN: Array = np.diag([-1.0, -1.0, 1.0, 1.0])  # of the hand, which then grasps just the same
_DOWN = np.diag([1.0, -1.0, -1.0])
# Taken at 45 degrees and set down at the opposite slant, an object lies on its next side.
_SLANTS = np.radians([0, 22.5, 45, 58.5]).tolist()
_MAX_SLANT = _SLANTS[-1] + 0.05
# Next the fingertips take only the top of an object, which keeps the hand above its neighbours.
_SHALLOW_RANK, _SHALLOW = len(_SLANTS), 0.002
SIDE_RANK = _SHALLOW_RANK + 1
# From this rank on, a grasp may let the object turn, and serves only to move it somewhere roomier.
ASKEW_RANK = SIDE_RANK + 1
_PINCH_SLANTS = np.radians([12, 22, 35, 45, 58]).tolist()
# A slanted fingertip needs this much more height [m].
_SLANT_RISE = 0.006


@dataclass(frozen=True, slots=True)
class Grasps:
    """Poses for the gripper's frame, all of which close on the object at the same opening. Half turns do too."""

    X_world_tcp: Array
    width: float
    span: float  # that the open fingers must pass; more than the width if they are askew
    rank: int  # 0 for the usual way; a higher one is for when the lower have no room


class _Closing(NamedTuple):
    yaws: Array  # of the hand, in the object's upright frame
    width: float
    span: float


def about_z(angles: Array) -> Array:
    rotations = np.tile(np.eye(3), (len(angles), 1, 1))
    rotations[:, 0, 0] = rotations[:, 1, 1] = np.cos(angles)
    rotations[:, 1, 0] = np.sin(angles)
    rotations[:, 0, 1] = -rotations[:, 1, 0]
    return rotations


def poses(rotations: Array, position: Array) -> Array:
    result = np.tile(np.eye(4), (len(rotations), 1, 1))
    result[:, :3, :3] = rotations
    result[:, :3, 3] = position
    return result


def surface_clearance(cell: Cell) -> float:
    """What a hand keeps from a surface that it may not touch [m]."""
    return cell.spec.margins.fixtures + cell.spec.tracking.at_rest + 0.0015


def load_clearance(cell: Cell) -> float:
    """What a carried object keeps from others [m]. The guard's shape of it may be 2 mm larger."""
    return cell.spec.margins.fixtures + cell.spec.tracking.at_rest + 0.005


def why_ungraspable(scene: SceneState, name: str, arm: str | None = None) -> str | None:
    """By that arm's gripper, or else by any, wherever the arms are."""
    if scene.cell.spec.objects[name].joint:
        return "it has a joint, so it can only be opened and closed"
    reasons = []
    for hand in dict.fromkeys(hand for other, hand in hands(scene.cell).items() if arm in (None, other)):
        if (reason := _why_not_from_above(scene, hand, name)) is None:
            return None
        reasons.append(reason)
    return "; ".join(dict.fromkeys(reasons))


def _why_not_from_above(scene: SceneState, hand: Hand, name: str) -> str | None:
    item, fingers = scene.cell.spec.objects[name], hand.fingers
    if fingers and item.grasps:
        return None if any(grasps(scene, hand, name)) else "none of its `grasps` is from above and fits the fingers"
    if fingers and (reason := fingers.too_thin(scene.height(name))):
        return reason
    if fingers is None or item.mesh:
        if any(_from_above(scene, hand, name)):
            return None
        return hand.refusal(name) or (fingers.too_wide(item) if fingers else "as it lies, no grasp of it is from above")
    if not _closings(fingers, item, scene.pose(name)[:3, :3])[1]:
        return fingers.too_wide(item)
    if item.parts and not any(grasps(scene, hand, name)):
        return "its `parts` leave the hand no room on its main shape; give it `grasps`"
    return None


def why_too_heavy(scene: SceneState, arm: str, name: str) -> str | None:
    """For the arm, or for its gripper's best grasp from above."""
    cell = scene.cell
    item, tool, hand = cell.spec.objects[name], cell.spec.arms[arm].tool, hands(cell)[arm]
    if item.mass > payload(cell, arm) - (tool.mass if tool else 0.0):
        return f"too heavy: it weighs {item.mass:g} kg, and {explain_payload(cell, arm)}"
    if hand.fingers and (item.grasps or not item.mesh):
        load = hand.fingers.load(GRAVITY * item.mass * UP, np.zeros(3))
    else:
        offers = _from_above(scene, hand, name)
        load = min((static_load(scene, hand, name, one.X_object_tcp) for one in offers), default=0)
    if load > MAX_STATIC_LOAD:
        return (
            f"too heavy: it weighs {item.mass:g} kg, and at its best grasp the gripper holds "
            f"{item.mass * MAX_STATIC_LOAD / load:.2f} kg with a safety factor of {1 / MAX_STATIC_LOAD:g}"
        )
    return None


def static_load(scene: SceneState, hand: Hand, name: str, X_object_tcp: Array, cargo: Sequence[str] = ()) -> float:
    """The share of the grip's strength that the weight of the object and its cargo takes up."""
    X_world_tcp, force, moment = scene.pose(name) @ X_object_tcp, np.zeros(3), np.zeros(3)
    for each in (name, *cargo):
        item = scene.cell.spec.objects[each]
        force += (weight := -GRAVITY * item.mass * UP)
        moment += np.cross(scene.pose(each)[:3] @ (*centre_of_mass(item), 1) - X_world_tcp[:3, 3], weight)
    return hand.gripper.load(force @ X_world_tcp[:3, :3], moment @ X_world_tcp[:3, :3])


def is_unwieldy(scene: SceneState, name: str) -> bool:
    """Whether it declares grasps, and would twist out of any one hand at each."""
    if not (item := scene.cell.spec.objects[name]).grasps or item.joint:
        return False
    offers = ((hand, grasp) for hand in dict.fromkeys(hands(scene.cell).values()) for grasp in hand.grasps(name))
    loads = [static_load(scene, hand, name, grasp.X_object_tcp, scene.contents(name)) for hand, grasp in offers]
    return min(loads, default=0.0) > 1


def is_toppled(scene: SceneState, name: str) -> bool:
    """Whether it is a cylinder that stands in the cell file and lies on its side now."""
    solid = scene.cell.solids[name]
    return solid.kind == "cylinder" and bool(abs(scene.pose(name)[2, 2]) < 0.7 < abs(solid.pose[2, 2]))


def grasps(scene: SceneState, hand: Hand, name: str, *, askew: bool = False) -> Iterator[Grasps]:
    """By rank. Fingers adapt theirs to how a primitive lies; all others are chosen from what the gripper offers."""
    item = scene.cell.spec.objects[name]
    if hand.fingers and not (item.grasps or item.mesh):
        return _finger_grasps(scene, hand, hand.fingers, name, askew)
    return _offered_grasps(scene, hand, name)


def _from_above(scene: SceneState, hand: Hand, name: str) -> Iterator[Grasp]:
    """Those of the gripper's that come from above and end over the object's support, the upright ones first."""
    height, lowest = scene.pose(name)[2], scene.cell.solids[name].lowest(scene.pose(name))
    declared = _is_declared(scene, hand, name)
    found = [grasp for grasp in hand.grasps(name) if -height @ grasp.X_object_tcp[:, 2] > cos(_MAX_SLANT)]
    if not declared:
        found.sort(key=lambda grasp: bool(-height @ grasp.X_object_tcp[:, 2] < UPRIGHT))
    for grasp in found:
        tip = height @ grasp.X_object_tcp @ (0.0, 0.0, hand.reach(grasp.width), 1.0)
        if (declared or tip > lowest) and hand.has_room(name, grasp):
            yield grasp


def _is_declared(scene: SceneState, hand: Hand, name: str) -> bool:
    return bool(hand.fingers and scene.cell.spec.objects[name].grasps)


def _offered_grasps(scene: SceneState, hand: Hand, name: str) -> Iterator[Grasps]:
    """Grasps that differ only by a turn about the hand's axis go together. Overloaded ones are left out."""
    declared = _is_declared(scene, hand, name)
    alike = groupby(_from_above(scene, hand, name), lambda grasp: (grasp.width, *grasp.X_object_tcp[:3, 2:].flat))
    for (width, *_), group in islice(alike, None if declared else _MAX_OFFERS):
        own = np.array([grasp.X_object_tcp for grasp in group])
        if declared or static_load(scene, hand, name, own[0]) <= MAX_STATIC_LOAD:
            found = scene.pose(name) @ own
            yield Grasps(found, width, width, int(not declared and -found[0, 2, 2] < UPRIGHT))


def _finger_grasps(scene: SceneState, hand: Hand, fingers: Fingers, name: str, askew: bool) -> Iterator[Grasps]:
    """Narrowest first: from above, then slanted, then shallow, and last with the fingers askew to its sides."""
    solid, X_world_object = scene.cell.spec.objects[name], scene.pose(name)
    upright, square = _closings(fingers, solid, X_world_object[:3, :3])
    centre, height = X_world_object[:3, 3], scene.height(name)
    rise, clearance = half_extent(solid, X_world_object, upright[:, 2]), hand.length + surface_clearance(scene.cell)
    if height < clearance - fingers.length + fingers.least_overlap:  # The fingertips may then touch its support.
        clearance = fingers.length + fingers.least_clearance

    def slanted(closing: _Closing, slant: float, rank: int, deepest: float = fingers.depth) -> Iterator[Grasps]:
        width, span = closing.width - fingers.gap, closing.span - fingers.gap
        # A linkage that misses the object closes on, and its pads advance.
        advance = min(fingers.retreat(width), max(height - clearance + fingers.length - _LINKAGE_OVERLAP, 0.0))
        lowest = scene.bottom(name) + clearance + advance + _SLANT_RISE * bool(slant)
        depth = min(rise, deepest, centre[2] + rise - lowest)
        frames = upright @ about_z(closing.yaws)
        # The hand leans toward its own +x, and so takes a long object nearer to that end.
        length = half_extent(solid, X_world_object, frames[0, :, 0])
        shift = max(0.0, length - (fingers.palm - depth * cos(slant)) / sin(slant)) if slant else 0.0
        if slant and (
            depth < 0 or shift > min(_MAX_OFF_CENTRE, length, fingers.swivel_moment / (GRAVITY * solid.mass))
        ):
            return
        position = centre + upright[:, 2] * (rise - depth) + frames[..., 0] * shift
        found = fingers.tcp_poses(poses(frames @ about_y(slant) @ _DOWN, position), width)
        if solid.parts:
            own = np.linalg.solve(X_world_object, found)
            found = found[[not hand.runs_into(name, X_object_tcp, span) for X_object_tcp in own]]
        if len(found):
            yield Grasps(found, width, span, rank)

    for rank, slant in enumerate(_SLANTS):
        for closing in square:
            yield from slanted(closing, slant, rank)
    for closing in square if scene.is_flat(name) else ():
        yield from slanted(closing, 0.0, _SHALLOW_RANK, _SHALLOW)
    if askew and solid.kind != "sphere" and (solid.kind == "box" or abs(X_world_object[2, 2]) < 0.7):
        sides = [half_extent(solid, X_world_object, upright[:, axis]) for axis in (0, 1)]
        for rank, (slant, closing) in enumerate(product(_SLANTS, _askew_closings(fingers, *sides)), start=ASKEW_RANK):
            yield from slanted(closing, slant, rank)


def pinches(scene: SceneState, hand: Hand, name: str) -> Iterator[Grasps]:
    """The fingertips on an upper edge of a plain shape, from many sides: enough to draw it out of a tight corner."""
    if (fingers := hand.fingers) is None:
        return
    solid, X_world_object = scene.cell.solids[name], scene.pose(name)
    upright, closings = _closings(fingers, solid, X_world_object[:3, :3])
    halves = [half_extent(solid, X_world_object, upright[:, axis]) for axis in range(3)]
    askew = _askew_closings(fingers, *halves[:2]) if solid.kind == "box" else ()
    # Askew, the pads meet the object only near its middle.
    options = [*product(closings, (0.0, 0.35, 0.7)), *product(askew, (0.0, 0.15))]
    centre = X_world_object[:3, 3] + upright[:, 2] * (halves[2] - _SHALLOW if scene.is_flat(name) else 0.0)
    if centre[2] < scene.bottom(name) + hand.length + surface_clearance(scene.cell):
        return
    for (closing, share), slant in product(options, _PINCH_SLANTS):
        frames = upright @ about_z(closing.yaws)
        length = half_extent(solid, X_world_object, frames[0, :, 0])
        shift = share * min(length, _MAX_OFF_CENTRE)
        if (length - shift) * sin(slant) < fingers.palm - _SHALLOW and not (solid.kind == "sphere" and share):
            width, span = closing.width - fingers.gap, closing.span - fingers.gap
            found = poses(frames @ about_y(slant) @ _DOWN, centre + frames[..., 0] * shift)
            yield Grasps(fingers.tcp_poses(found, width), width, span, ASKEW_RANK)


def _askew_closings(fingers: Fingers, half_x: float, half_y: float) -> Iterator[_Closing]:
    """For a rectangular outline. The pads' edges meet its sides, or their faces its corners."""
    pad = fingers.pad_width / 2
    for yaw in np.radians([45, -45, 10, -10, 80, -80, 22, -22, 68, -68, 34, -34, 56, -56]).tolist():
        along_x, along_y = abs(sin(yaw)), cos(yaw)
        span = 2 * (half_x * along_x + half_y * along_y)
        width = min(span, 2 * (half_x + pad * along_y) / along_x, 2 * (half_y + pad * along_x) / along_y)
        if fingers.fits(span):
            yield _Closing(np.array([yaw, yaw + pi]), width, span)


def _closings(fingers: Fingers, solid: Solid, R_world_object: Array) -> tuple[Array, list[_Closing]]:
    """The object's upright frame, and the ways in which the fingers fit it squarely."""
    upright, half = level_axes(solid, R_world_object), solid.half_extents
    along, across = np.array([0, pi]), np.array([pi / 2, -pi / 2])
    if solid.kind == "box":
        x, y, _ = (2 * np.abs(upright.T @ R_world_object) @ half).tolist()
        options = sorted([(along, y), (across, x)], key=lambda option: option[1])
    elif solid.kind == "cylinder" and abs(R_world_object[2, 2]) < 0.7:
        options = [(along, 2 * half[0]), (across, 2 * half[2])]
    else:
        options = [(_YAWS, 2 * half[0])]
    if solid.kind == "box" and abs(x - y) < 1e-6:
        options = [(np.concatenate((along, across)), x)]
    return upright, [_Closing(yaws, width, width) for yaws, width in options if fingers.fits(width)]


def half_extent(solid: Solid, X_world_object: Array, direction: Array) -> float:
    """How far the solid reaches from its origin in a direction of the world."""
    return solid.half_extent(direction @ X_world_object[:3, :3])


def level_axes(solid: Solid, R_world_object: Array) -> Array:
    """A frame whose z axis is the object's most nearly upright one, and whose x axis is another of its own."""
    if solid.kind == "sphere":
        return np.eye(3)
    if solid.geometry:
        normals = resting_normals(solid.geometry)
        normal = -normals[(normals @ R_world_object[2]).argmin()]
        own = np.eye(3)[(int(np.abs(normal).argmax()) + 1) % 3]
        return R_world_object @ frame_from(own - normal * (own @ normal), normal)
    if solid.kind == "cylinder" and abs(R_world_object[2, 2]) < 0.7:
        axis = R_world_object[:, 2]
        return frame_from(axis, np.array([0.0, 0.0, 1.0]) - axis * axis[2])
    up = 2 if solid.kind == "cylinder" else int(np.abs(R_world_object[2]).argmax())
    return frame_from(R_world_object[:, (up + 1) % 3], R_world_object[:, up] * np.sign(R_world_object[2, up]))


def frame_from(x: Array, z: Array) -> Array:
    x, z = x / np.linalg.norm(x), z / np.linalg.norm(z)
    return np.array((x, z[[1, 2, 0]] * x[[2, 0, 1]] - z[[2, 0, 1]] * x[[1, 2, 0]], z)).T


def about_y(angle: float) -> Array:
    return np.array([[cos(angle), 0, sin(angle)], [0, 1, 0], [-sin(angle), 0, cos(angle)]])
