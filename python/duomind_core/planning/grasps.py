"""How the fingers can take an object, and how it can be set down."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import atan2, cos, degrees, pi, prod, sin
from typing import NamedTuple

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.cell import Cell
from duomind_core.cell.fr3 import PAD_REACH
from duomind_core.cell.scene_state import SceneState
from duomind_core.cell.solids import ObjectSpec, Solid
from duomind_core.planning.gripper import runs_into_itself

FINGERTIP = 0.0125  # how far the fingers' shapes reach past the point between them [m]
MAX_GRASP_WIDTH = fr3.MAX_WIDTH - 0.006
# The arm's rated 3 kg, less the hand [kg].
PAYLOAD = 3.0 - 0.73
# With no more than this about the line between the fingertips, a load does not swivel [Nm].
GRIP_TORQUE = 0.25
# What the simulated fingers bear about each axis of the hand, when it moves slowly. They close along y [Nm].
_SLIP_TORQUES = (1.2, 0.55, 1.2)
_MAX_DEPTH = 0.025  # below an object's top; any deeper and the palm would touch it
_PALM = 0.033  # no corner of the object may come further than this from the fingertips toward the palm
_MIN_OVERLAP = 0.004
_MAX_OFF_CENTRE = 0.025
_YAWS = np.linspace(0, 2 * pi, 12, endpoint=False, dtype=np.float64)
HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])  # of the hand, which then grasps just the same
_DOWN = np.diag([1.0, -1.0, -1.0])
# Taken at this slant and set down at the opposite one, a lying cylinder stands up.
_SLANT = pi / 4
_SLANTS = (0.0, _SLANT / 2, _SLANT, 1.3 * _SLANT)
_MAX_SLANT = _SLANTS[-1] + 0.05
# From this rank on, a grasp may let the object turn, and serves only to move it somewhere roomier.
ASKEW_RANK = len(_SLANTS) + 1
# Last of all the fingertips take only the top of an object, which keeps the hand above walls around it.
_SHALLOW_RANK, _SHALLOW = 100, 0.002
_PINCH_SLANTS = np.radians([12, 22, 35, 45, 58]).tolist()
# A slanted fingertip needs this much more height [m].
_SLANT_RISE = 0.006


@dataclass(frozen=True, slots=True)
class Grasps:
    """Poses for the point between the fingertips, all of which close on the object across the same width."""

    X_world_tcp: Array
    width: float
    span: float  # that the open fingers must pass; more than the width if they are askew
    up: Array  # the direction from which the fingers slide onto it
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


def fingertip_clearance(cell: Cell) -> float:
    """The least height above a surface at which the point between the fingertips may be."""
    return FINGERTIP + cell.spec.margins.fixtures + cell.spec.tracking.at_rest + 0.0015


def load_clearance(cell: Cell, name: str) -> float:
    """What a carried object keeps from others. The spheres around it bulge out by about a sixth of its size."""
    clearance = cell.spec.margins.fixtures + cell.spec.tracking.at_rest + 0.003
    return clearance + 0.3 * float(prod(cell.solids[name].half_extents) ** (1 / 3))


def declared_grasps(item: ObjectSpec) -> Iterator[tuple[Array, float]]:
    """Each as the pose of the point between the fingertips in the object's frame, and a width."""
    for grasp in item.grasps:
        xyz, across = np.array(grasp.xyz), np.array(grasp.across)
        piece = item.piece_at(xyz)
        assert piece is not None
        centred = xyz + across * (across @ (piece.xyz - xyz))
        rotation = _frame(np.cross(across, grasp.approach), np.array(grasp.approach))
        yield poses(rotation[None], centred)[0], 2 * piece.half_extent(across @ piece.pose[:3, :3])


def why_ungraspable(scene: SceneState, name: str) -> str | None:
    item = scene.cell.spec.objects[name]
    if item.joint:
        return "it has a joint, so it can only be opened and closed"
    if item.grasps:
        return None if any(grasps(scene, name)) else "none of its `grasps` is from above and fits the fingers"
    height = scene.height(name)
    least_height = fingertip_clearance(scene.cell) - FINGERTIP + 0.003 + _MIN_OVERLAP
    if height < least_height:
        return f"it is {height * 1e3:.0f} mm tall, and the fingers need {least_height * 1e3:.0f} mm"
    if not _closings(scene.cell.solids[name], scene.pose(name)[:3, :3])[1]:
        return f"it is too wide every way: the fingers take at most {MAX_GRASP_WIDTH * 1e3:.0f} mm"
    if item.parts and not any(grasps(scene, name)):
        return "its `parts` leave the hand no room on its main shape; give it `grasps`"
    return None


def why_too_heavy(cell: Cell, arm: str, name: str) -> str | None:
    mass, tool = cell.spec.objects[name].mass, cell.spec.arms[arm].tool
    limit = PAYLOAD - (tool.mass if tool else 0.0)
    if mass > limit:
        carried = "the hand and its tool" if tool and tool.mass else "the hand"
        return f"too heavy: it weighs {mass:g} kg, and the arm's 3 kg payload, less {carried}, is {limit:.2f} kg"
    return None


def twists_out(scene: SceneState, name: str, X_object_tcp: Array) -> bool:
    """Whether the weight of the object, and of all that goes with it, would turn it in a hand that holds it there."""
    X_world_tcp, torque = scene.pose(name) @ X_object_tcp, np.zeros(3)
    for each in (name, *scene.contents(name)):
        item = scene.cell.spec.objects[each]
        centre = np.average([piece.xyz for piece in item.pieces], 0, [piece.volume for piece in item.pieces])
        torque += np.cross((scene.pose(each) @ [*centre, 1] - X_world_tcp[:, 3])[:3], [0, 0, -9.81 * item.mass])
    return bool(np.linalg.norm(torque @ X_world_tcp[:3, :3] / _SLIP_TORQUES) > 1)


def is_unwieldy(scene: SceneState, name: str) -> bool:
    """Whether it would twist out of one hand at each of its declared grasps."""
    item = scene.cell.spec.objects[name]
    return bool(item.grasps) and not item.joint and all(twists_out(scene, name, X) for X, _ in declared_grasps(item))


def is_toppled(scene: SceneState, name: str) -> bool:
    """Whether it is a cylinder that stands in the cell file and lies on its side now."""
    solid = scene.cell.solids[name]
    return solid.kind == "cylinder" and bool(abs(scene.pose(name)[2, 2]) < 0.7 < abs(solid.pose[2, 2]))


def grasps(scene: SceneState, name: str, *, askew: bool = True) -> Iterator[Grasps]:
    """By rank, and narrowest first: from above, then slanted, and last with the fingers askew to the object's sides.

    A toppled cylinder is first offered the slant that stands it up.
    """
    solid, X_world_object = scene.cell.solids[name], scene.pose(name)
    if (item := scene.cell.spec.objects[name]).grasps:
        for X_object_tcp, width in declared_grasps(item):
            X_world_tcp = X_world_object @ X_object_tcp
            if -X_world_tcp[2, 2] > cos(_MAX_SLANT) and width <= MAX_GRASP_WIDTH:
                yield Grasps(np.array([X_world_tcp, X_world_tcp @ HALF_TURN]), width, width, np.array([0.0, 0, 1]), 0)
        return
    upright, square = _closings(solid, X_world_object[:3, :3])
    toppled, centre = is_toppled(scene, name), X_world_object[:3, 3]
    rise = half_extent(solid, X_world_object, upright[:, 2])
    clearance, weight = fingertip_clearance(scene.cell), 9.81 * scene.cell.spec.objects[name].mass

    def slanted(closing: _Closing, slant: float, rank: int, deepest: float = _MAX_DEPTH) -> Iterator[Grasps]:
        lowest = scene.bottom(name) + clearance + _SLANT_RISE * bool(slant)
        depth = min(rise, deepest, centre[2] + rise - lowest)
        frames = upright @ about_z(closing.yaws)
        # The hand leans toward its own +x, and so takes a long object nearer to that end.
        length = half_extent(solid, X_world_object, frames[0, :, 0])
        shift = max(0.0, length - (_PALM - depth * cos(slant)) / sin(slant)) if slant else 0.0
        if toppled and rank == 0:
            shift = max(shift, clearance + _SLANT_RISE - length)
        if slant and (depth < 0 or shift > min(_MAX_OFF_CENTRE, length, GRIP_TORQUE / weight)):
            return
        position = centre + upright[:, 2] * (rise - depth) + frames[..., 0] * shift
        found = poses(frames @ _about_y(slant) @ _DOWN, position)
        if slant:
            found = np.concatenate((found, found @ HALF_TURN))
        if solid.parts:
            own = np.linalg.solve(X_world_object, found)
            found = found[[not runs_into_itself(solid, X_object_tcp, closing.span) for X_object_tcp in own]]
        if len(found):
            yield Grasps(found, closing.width, closing.span, upright[:, 2], rank)

    if toppled:
        for closing in square:
            if closing.yaws[0] == 0:
                yield from slanted(closing, _SLANT, 0)
    for rank, slant in enumerate(_SLANTS, start=toppled):
        for closing in square:
            yield from slanted(closing, slant, rank)
    if askew and solid.kind != "sphere" and (solid.kind == "box" or abs(X_world_object[2, 2]) < 0.7):
        sides = [half_extent(solid, X_world_object, upright[:, axis]) for axis in (0, 1)]
        for rank, (slant, closing) in enumerate(product(_SLANTS, _askew_closings(*sides)), start=ASKEW_RANK):
            yield from slanted(closing, slant, rank)
    if askew and scene.is_flat(name):
        for closing in square:
            yield from slanted(closing, 0.0, _SHALLOW_RANK, _SHALLOW)


def pinches(scene: SceneState, name: str) -> Iterator[Grasps]:
    """The fingertips on an upper edge of a plain shape, from many sides: enough to draw it out of a tight corner."""
    solid, X_world_object = scene.cell.solids[name], scene.pose(name)
    upright, closings = _closings(solid, X_world_object[:3, :3])
    halves = [half_extent(solid, X_world_object, upright[:, axis]) for axis in range(3)]
    if solid.kind == "box":
        closings += _askew_closings(*halves[:2])
    centre = X_world_object[:3, 3] + upright[:, 2] * (halves[2] - _SHALLOW if scene.is_flat(name) else 0.0)
    if centre[2] < scene.bottom(name) + fingertip_clearance(scene.cell):
        return
    for closing, share, slant in product(closings, (0.0, 0.35, 0.7), _PINCH_SLANTS):
        frames = upright @ about_z(closing.yaws)
        length = half_extent(solid, X_world_object, frames[0, :, 0])
        # Askew, the pads meet the object only near its middle.
        shift = share * min(length, _MAX_OFF_CENTRE) * (1.0 if closing.span == closing.width else 0.5)
        if (length - shift) * sin(slant) < _PALM - _SHALLOW and not (solid.kind == "sphere" and share):
            found = poses(frames @ _about_y(slant) @ _DOWN, centre + frames[..., 0] * shift)
            yield Grasps(found, closing.width, closing.span, upright[:, 2], _SHALLOW_RANK)


def _askew_closings(half_x: float, half_y: float) -> Iterator[_Closing]:
    """For a rectangular outline. The pads' edges meet its sides, or their faces its corners."""
    for yaw in np.radians([45, -45, 10, -10, 80, -80, 22, -22, 68, -68, 34, -34, 56, -56]).tolist():
        along_x, along_y = abs(sin(yaw)), cos(yaw)
        span = 2 * (half_x * along_x + half_y * along_y)
        width = min(span, 2 * (half_x + PAD_REACH * along_y) / along_x, 2 * (half_y + PAD_REACH * along_x) / along_y)
        if span <= MAX_GRASP_WIDTH:
            yield _Closing(np.array([yaw, yaw + pi]), width, span)


def _closings(solid: Solid, R_world_object: Array) -> tuple[Array, list[_Closing]]:
    """The object's upright frame, and the ways in which the fingers fit it squarely."""
    upright, half = _level_axes(solid, R_world_object), solid.half_extents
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
    return upright, [_Closing(yaws, width, width) for yaws, width in options if width <= MAX_GRASP_WIDTH]


def half_extent(solid: Solid, X_world_object: Array, direction: Array) -> float:
    """How far the solid reaches from its centre in a direction of the world."""
    return solid.half_extent(direction @ X_world_object[:3, :3])


def set_down_poses(
    scene: SceneState, name: str, R_world_tcp: Array, xyz_surface: Array, *, yaws: Array | None = None
) -> Array:
    """Poses of an object, held by a hand that points this way, when it rests on the surface point at each heading."""
    solid, rotation = scene.cell.solids[name], scene.pose(name)[:3, :3]
    R_object_tcp = rotation.T @ R_world_tcp
    if is_toppled(scene, name) and ends_upright(scene, name, R_world_tcp):
        rotation = _stood_up(rotation, R_world_tcp)
    if -_level_axes(solid, rotation)[:, 2] @ rotation @ R_object_tcp[:, 2] < cos(_MAX_SLANT):
        # The arm has stopped in mid-swing, so the face that is now lowest is not the one to rest on.
        rotation = _DOWN @ R_object_tcp.T
    return _resting_poses(solid, rotation, xyz_surface, _YAWS if yaws is None else yaws)


def heading_deg(scene: SceneState, name: str) -> float:
    """The yaw for which `set_down_poses` gives the object's present heading."""
    x, y, _ = _level_axes(scene.cell.solids[name], scene.pose(name)[:3, :3])[:, 0]
    return round(degrees(atan2(y, x)), 6)


def ends_upright(scene: SceneState, name: str, R_world_tcp: Array) -> bool:
    """False for a toppled cylinder that this hand can only lay down again."""
    _, across, along = np.abs(scene.pose(name)[:3, 2] @ R_world_tcp).tolist()
    return not is_toppled(scene, name) or (along > 0.6 and across < 0.1)


def _resting_poses(solid: Solid, R_world_object: Array, xyz_surface: Array, yaws: Array) -> Array:
    """The object set level on a surface point, on the face that is now lowest, at each heading."""
    R_level_object = _level_axes(solid, R_world_object).T @ R_world_object
    half_height = half_extent(solid, R_level_object, np.array([0.0, 0.0, 1.0]))
    return poses(about_z(yaws) @ R_level_object, xyz_surface + np.array([0, 0, half_height]))


def _stood_up(R_world_object: Array, R_world_tool: Array) -> Array:
    """A lying cylinder turned onto the end that leaves the hand above it."""
    axis = R_world_object[:, 2] * -np.sign(R_world_object[:, 2] @ R_world_tool[:, 2] or 1.0)
    return _frame(np.cross(axis, [0.0, 0.0, 1.0]), axis).T @ R_world_object


def _level_axes(solid: Solid, R_world_object: Array) -> Array:
    """A frame whose z axis is the object's most nearly upright one, and whose x axis is another of its own."""
    if solid.kind == "sphere":
        return np.eye(3)
    if solid.kind == "cylinder" and abs(R_world_object[2, 2]) < 0.7:
        axis = R_world_object[:, 2]
        return _frame(axis, np.array([0.0, 0.0, 1.0]) - axis * axis[2])
    up = 2 if solid.kind == "cylinder" else int(np.abs(R_world_object[2]).argmax())
    return _frame(R_world_object[:, (up + 1) % 3], R_world_object[:, up] * np.sign(R_world_object[2, up]))


def _frame(x: Array, z: Array) -> Array:
    x, z = x / np.linalg.norm(x), z / np.linalg.norm(z)
    return np.array((x, z[[1, 2, 0]] * x[[2, 0, 1]] - z[[2, 0, 1]] * x[[1, 2, 0]], z)).T


def _about_y(angle: float) -> Array:
    return np.array([[cos(angle), 0, sin(angle)], [0, 1, 0], [-sin(angle), 0, cos(angle)]])
