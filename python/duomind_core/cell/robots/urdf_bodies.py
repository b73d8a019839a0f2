"""An arm's collision shapes, as the pieces of the bodies that the guard keeps apart."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product
from math import ceil, cos, pi
from typing import Any, NamedTuple

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.cell.cache import Arrays, cached_by_content
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.robots.description import Description, Geometry, Link, LinkJoint
from duomind_core.cell.robots.link_hulls import collision_mesh, shape_vertices
from duomind_core.cell.robots.robot_model import placed
from duomind_core.errors import InputError

MAX_SHAPES, MAX_LINKS = 1024, 256
MAX_EXTENT = 5.0  # m
HAND, LEFT, RIGHT = (_core.GRIPPER_BODIES[name] for name in ("hand", "left_finger", "right_finger"))
_CUBE_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_SWEEP_STEP = 0.15  # rad
_SWEEP_TOLERANCE = 0.01  # of the radius
_WIDTH_STEPS = 96  # over a linkage's stroke
_WIDTH_TOLERANCE = 0.0015  # how far a linkage's shape moves within one range of widths [m]


class Piece(NamedTuple):
    """A solid in the frame of its body, as plain data, so that it can be part of a cache key."""

    kind: Any  # a primitive's, "hull" or "mesh"
    X_body_piece: Array
    data: tuple[Any, ...]  # the half extents; or the hull's corners, and then a mesh's vertices and faces
    widths: tuple[float, float] = (-np.inf, np.inf)  # the openings at which it is there

    def solid(self) -> _core.Solid:
        if self.kind == "mesh":
            corners, vertices, faces = self.data
            return _core.Solid.mesh(corners, vertices, faces, self.X_body_piece)
        if self.kind == "hull":
            return _core.Solid.hull(self.data[0], self.X_body_piece)
        return _core.Solid(self.kind, self.data, self.X_body_piece)

    def corners(self) -> Array:
        """Their hull holds it."""
        return placed(self.data[0] if self.kind in ("hull", "mesh") else _CUBE_CORNERS * self.data, self.X_body_piece)


class LinkPieces(NamedTuple):
    name: str
    body: int  # the core's number
    pieces: Sequence[Piece]
    swept: bool = False  # it hangs on a joint that the arm does not drive, so this is all that it can pass through


class LinkSolids:
    """The links' pieces in the core, where a mesh's tree is built once for all the bodies that hold it."""

    def __init__(self, links: Sequence[LinkPieces]) -> None:
        self._links, self._solids = links, [[piece.solid() for piece in link.pieces] for link in links]

    def body(self, numbers: Sequence[int]) -> _core.Body:
        """Of the links with these indices, which its pieces carry as tags."""
        tags = [(number, *piece.widths) for number in numbers for piece in self._links[number].pieces]
        return _core.Body([solid for number in numbers for solid in self._solids[number]], tags)


def link_pieces(description: Description, gripper: Fingers | None, X_last_fingers: Array) -> list[LinkPieces]:
    """Each link that has a collision shape, from the base outward. Raises InputError."""
    links = [link for link in description.links.values() if link.collisions]
    if not 0 < (count := sum(len(link.collisions) for link in links)) <= MAX_SHAPES:
        raise InputError(f"it has {count:,} collision shapes, and an arm in a cell needs 1 to {MAX_SHAPES:,}")
    if len(links) > MAX_LINKS:
        raise InputError(f"it has {len(links)} links with collision shapes, and an arm in a cell may have {MAX_LINKS}")
    sorter = _Sorter(description, gripper, X_last_fingers)
    found = [sorter.pieces_of(link) for link in links]
    # The hand is all that is mounted on the last link, or else that link itself.
    last, own = len(description.chain), description.chain_links[-1].name
    mounted = [link.name for link in found if link.body == last and link.name != own] or [own]
    return sorted(
        (link._replace(body=HAND) if link.name in mounted else link for link in found), key=lambda at: at.body
    )


class _Sorter:
    """Tells links that are fixed to a frame of the chain from fingers, and from those that may be anywhere."""

    def __init__(self, description: Description, gripper: Fingers | None, X_last_fingers: Array) -> None:
        self._description, self._X_last_fingers = description, X_last_fingers
        self._driven = gripper.joints if gripper else ()
        self._is_linkage = len(self._driven) == 1
        self._widths = gripper.widths if gripper else np.zeros(1)
        if self._is_linkage:  # A shape's way bends at each row of the gripper's table.
            self._widths = np.union1d(self._widths, np.linspace(0, self._widths[-1], _WIDTH_STEPS + 1))
        rows = gripper.joint_positions(self._widths) if gripper else [()]
        self._poses = [description.poses_in_frames(dict(zip(self._driven, row, strict=True))) for row in rows]

    def pieces_of(self, link: Link) -> LinkPieces:
        description, branch = self._description, self._description.branch(link.name)
        for shape in link.collisions:
            if not np.abs(shape_vertices(shape)).max() <= MAX_EXTENT:
                cause = f"is empty or over {MAX_EXTENT:g} m; a mesh in mm needs `scale`"
                raise InputError(f"a shape of link {link.name!r} {cause}")
        joints = [(index, above.joint) for index, above in enumerate(branch) if above.joint]
        body = description.frame_of(link.name)
        leaders = {description.travel(joint.name).leader for _, joint in joints}
        if self._is_linkage and leaders == set(self._driven):
            return self._of_linkage(link)
        if joints and not self._is_linkage and joints[0][1].name in self._driven:
            finger = branch[joints.pop(0)[0]].name
            opening = (self._poses[-1][finger] - self._poses[0][finger])[:3, 3]
            body = LEFT if opening @ self._X_last_fingers[:3, 1] > 0 else RIGHT
        if not joints:
            X_body_link = self._poses[0][link.name]
            return LinkPieces(
                link.name, body, [at for shape in link.collisions for at in shape_pieces(shape, X_body_link)]
            )
        return LinkPieces(link.name, body, self._swept(link, branch[joints[0][0] :]), swept=True)

    def _of_linkage(self, link: Link) -> LinkPieces:
        """The core slides a finger by half of the width, and each piece covers what is left over a range of widths."""
        origin, opening = self._X_last_fingers[:3, 3], self._X_last_fingers[:3, 1]
        places = [
            np.array([placed(_corners(shape), poses[link.name]) for poses in self._poses]) for shape in link.collisions
        ]
        side = 1 if (np.vstack([place[-1] for place in places]).mean(0) - origin) @ opening > 0 else -1
        limits, pieces = np.r_[-np.inf, self._widths[1:-1], np.inf], []
        for place in places:
            points, first = place - side * self._widths[:, None, None] / 2 * opening, 0
            while first < len(points) - 1:
                too_far = np.linalg.norm(points[first + 2 :] - points[first], axis=2).max(1) > _WIDTH_TOLERANCE
                last = first + 1 + int(np.append(too_far, True).argmax())
                corners = points[first : last + 1].reshape(-1, 3)
                pieces.append(Piece("hull", np.eye(4), (corners,), (limits[first], limits[last])))
                first = last
        return LinkPieces(link.name, LEFT if side > 0 else RIGHT, pieces)

    def _swept(self, link: Link, branch: Sequence[Link]) -> list[Piece]:
        """`branch` runs from the first link that may be anywhere, down to this one."""
        moves, X_above = [], self._poses[0][branch[0].parent or ""]
        for below in branch:
            X_above = X_above @ below.X_parent_link
            if joint := below.joint:
                leader, start, end = self._description.travel(joint.name)
                if joint.prismatic and not abs(end - start) <= MAX_EXTENT:
                    raise InputError(f"joint {joint.name!r} slides over {MAX_EXTENT:g} m")
                moves.append((leader, X_above, joint.axis, joint.prismatic, start, end))
                X_above = np.eye(4)
        shapes = [placed(_corners(shape), X_above) for shape in link.collisions]
        return [Piece("hull", np.eye(4), (corners,)) for corners in _sweep(shapes, moves[::-1]).values()]


def shape_pieces(shape: Geometry, X_body_link: Array) -> Iterator[Piece]:
    """One, or three for a capsule."""
    X_body_shape = X_body_link @ shape.X_link_shape
    if shape.path:
        mesh = collision_mesh(shape)
        if len(mesh["faces"]):
            yield Piece("mesh", X_body_shape, (mesh["corners"], mesh["vertices"], mesh["faces"]))
        else:
            yield Piece("hull", X_body_shape, (mesh["corners"],))
        return
    radius = shape.half_extents[0]
    if shape.kind != "capsule":
        yield Piece(shape.kind, X_body_shape, (radius,) * 3 if shape.kind == "sphere" else tuple(shape.half_extents))
        return
    yield Piece("cylinder", X_body_shape, tuple(shape.half_extents))
    for end in (-1, 1):
        X_body_cap = X_body_shape.copy()
        X_body_cap[:3, 3] += end * shape.half_extents[2] * X_body_shape[:3, 2]
        yield Piece("sphere", X_body_cap, (radius,) * 3)


def _corners(shape: Geometry) -> Array:
    """Their hull holds the shape, in its link's frame."""
    across = 1 / cos(pi / 16)  # A round shape's vertices lie on its surface, at every sixteenth of a turn.
    growth = {"cylinder": (across, across, 1.0), "sphere": (across**2,) * 3, "capsule": (across**2,) * 3}
    return placed(shape_vertices(shape) * growth.get(shape.kind, (1.0,) * 3), shape.X_link_shape)


@cached_by_content
def _sweep(shapes: Sequence[Array], moves: Sequence[tuple[str, Array, Array, bool, float, float]]) -> Arrays:
    """Around each shape's points, as the joints go through their travel. Those with one leader move in step."""
    hulls = {}
    for index, shape in enumerate(shapes):
        points = shape
        for _, coupled in groupby(moves, key=lambda move: move[0]):
            points = _sweep_in_step(points, [move[1:] for move in coupled])
        hulls[str(index)] = points
    return hulls


def _sweep_in_step(points: Array, moves: Sequence[tuple[Array, Array, bool, float, float]]) -> Array:
    from duomind_core.cell.convex import convex_hull, enclosing_hull  # SciPy is slow to import.

    turn, slide = (sum(abs(end - start) for *_, slides, start, end in moves if slides == kind) for kind in (0, 1))
    steps = max(ceil(turn / _SWEEP_STEP), 1)
    places, radius = [], 0.0
    for share in np.linspace(0, 1, steps + 1):
        moved = points
        for X_parent_zero, axis, prismatic, start, end in moves:
            radius = max(radius, float(np.linalg.norm(moved, axis=1).max()))
            moved = placed(moved, X_parent_zero @ LinkJoint("", axis, prismatic).motion(start + share * (end - start)))
        places.append(moved)
    hull = convex_hull(np.vstack(places))
    corners = hull.points[hull.vertices]
    if not turn:
        return np.asarray(corners)
    # A curve strays from its chord by an eighth of its second derivative at most. Taking a quarter also covers a
    # radius that peaks between two steps.
    off_chord = (radius * turn**2 + 2 * slide * turn) / steps**2 / 4
    # Each joint of a branch would otherwise multiply the corners.
    corners, _ = enclosing_hull(corners, corners, _SWEEP_TOLERANCE * radius)
    hull = convex_hull((corners[:, None] + off_chord * _CUBE_CORNERS).reshape(-1, 3))
    return np.asarray(hull.points[hull.vertices])
