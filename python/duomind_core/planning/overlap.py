"""Finds solids that a cell file puts inside one another."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell import fr3
from duomind_core.cell.cell import Cell
from duomind_core.cell.robots.robot_model import placed
from duomind_core.cell.scene_state import CONTACT
from duomind_core.cell.solids import Part
from duomind_core.errors import CellError

# Typed numbers are rounded, so solids may be up to CONTACT deep in each other, and even the thinnest this deep [m].
_ROUNDING = 0.001
# A calibrated base may lie a little under the table's top, and neither of the two can move [m].
_MOUNTING = 0.01
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_STL_HEADER = 84  # bytes


@dataclass(frozen=True)
class _Piece:
    """A convex piece: a primitive, or the hull of points."""

    owner: str
    label: str  # as in "the wall of", or empty for a main shape
    shape: Part | Array
    X_world_piece: Array

    def __str__(self) -> str:
        return f"{self.label} {self.owner}".lstrip()

    @cached_property
    def bounds(self) -> Array:
        """The lowest and the highest corner of a box around it, along the world's axes."""
        if not isinstance(self.shape, Part):
            points = placed(self.shape, self.X_world_piece)
            return np.array([points.min(0), points.max(0)])
        half = [self.shape.half_extent(axis) for axis in self.X_world_piece[:3, :3]]
        return np.array([self.X_world_piece[:3, 3] - half, self.X_world_piece[:3, 3] + half])

    @cached_property
    def _for_coal(self) -> tuple[Any, Any]:
        import coal

        if not isinstance(self.shape, Part):
            points = coal.StdVec_Vec3s()
            points.extend(np.ascontiguousarray(self.shape))
            shape = coal.Convex.convexHull(points, True, "Qt")
        elif self.shape.cylinder:
            shape = coal.Cylinder(self.shape.cylinder.radius, self.shape.cylinder.height)
        else:
            shape = coal.Box(*self.shape.box) if self.shape.box else coal.Sphere(self.shape.sphere)
        return shape, coal.Transform3s(self.X_world_piece[:3, :3].copy(), self.X_world_piece[:3, 3].copy())

    def depth_in(self, other: "_Piece") -> float:
        """The shortest shift that would part the two; negative if they are apart."""
        import coal  # Its import is slow, and the bounds alone settle most cells.

        return -float(coal.distance(*self._for_coal, *other._for_coal, coal.DistanceRequest(), coal.DistanceResult()))


_Pairs = list[tuple[_Piece, _Piece]]


def check_overlaps(cell: Cell) -> None:
    """Raises CellError for an object that lies in an object, a fixture or a base, and for an FR3's base in a fixture.

    Fixtures may overlap each other, as may an object and the one that it is joined to.
    """
    spec = cell.spec
    fixtures = [piece for name in spec.fixtures for piece in _pieces(cell, name)]
    objects = [piece for name in spec.objects for piece in _pieces(cell, name)]
    bases = [piece for arm in cell.arms for piece in _base_pieces(cell, arm)]

    rank = {name: index for index, name in enumerate(spec.objects)}
    for (name, other), pairs in _candidates(objects, [*fixtures, *bases, *objects], _ROUNDING):
        if rank.get(other, -1) < rank[name] and not _are_joined(cell, name, other):
            _check_pairs(cell, "objects", pairs, _tolerance(cell, name, other))

    # A URDF may hold the very table or stand that the file lists as a fixture.
    fr3_bases = [piece for piece in bases if spec.arms[piece.owner].robot == "fr3"]
    for _, pairs in _candidates(fr3_bases, fixtures, _MOUNTING):
        _check_pairs(cell, "arms", pairs, _MOUNTING)


def _check_pairs(cell: Cell, section: str, pairs: _Pairs, tolerance: float) -> None:
    depth, piece, other = max(((piece.depth_in(other), piece, other) for piece, other in pairs), key=itemgetter(0))
    if depth <= tolerance + 1e-6:
        return
    cause = f"{piece if piece.label else 'it'} overlaps {other} by {depth * 1e3:.0f} mm"
    # The usual slip is to give the height at which a solid stands, or that of a table's top.
    solids = [cell.solids[one.owner] for one in (piece, other) if one.owner in cell.solids]
    if any(abs(depth - solid.half_extent(solid.pose[2, :3])) < _ROUNDING for solid in solids):
        cause += "; `xyz` is a shape's centre"
    raise CellError(f"{section}.{piece.owner}.xyz", cause)


def _candidates(
    pieces: Sequence[_Piece], others: Sequence[_Piece], depth: float
) -> Iterator[tuple[tuple[str, str], _Pairs]]:
    """For each two owners, the pairs of their pieces whose bounds overlap by more than `depth`."""
    lows, highs = np.reshape([other.bounds for other in others], (-1, 2, 3)).transpose(1, 2, 0).copy()
    for owner, own in groupby(pieces, attrgetter("owner")):
        found: defaultdict[tuple[str, str], _Pairs] = defaultdict(list)
        for piece in own:
            low, high = piece.bounds[:, :, None]
            for index in np.flatnonzero(((highs > low + depth) & (lows < high - depth)).all(0)).tolist():
                found[owner, others[index].owner].append((piece, others[index]))
        yield from found.items()


def _tolerance(cell: Cell, *owners: str) -> float:
    half_thicknesses = (min(cell.solids[name].half_extents) for name in owners if name in cell.solids)
    return max(min(CONTACT, *half_thicknesses), _ROUNDING)


def _are_joined(cell: Cell, first: str, second: str) -> bool:
    objects = cell.spec.objects
    pairs = ((objects[child].joint, parent) for child, parent in ((first, second), (second, first)) if child in objects)
    return any(joint and joint.to == parent for joint, parent in pairs)


def _pieces(cell: Cell, name: str) -> list[_Piece]:
    solid = cell.solids[name]
    labels = ["the bottom of", *["the wall of"] * (len(solid.walls) - 1)] if solid.wall else [""]
    labels += [f"part {index} of" for index in range(len(solid.parts))]
    X_world_solid = solid.start_pose
    return [
        _Piece(name, label, part, X_world_solid @ part.pose) for label, part in zip(labels, solid.pieces, strict=True)
    ]


def _base_pieces(cell: Cell, arm: str) -> list[_Piece]:
    robot = cell.spec.arms[arm].robot
    if robot == "fr3":
        hulls = [_fr3_base()]
    elif cell.objects:
        from duomind_core.cell.robots.urdf import Urdf
        from duomind_core.cell.robots.urdf_bodies import Bodies

        urdf = Urdf(robot.path(), base=robot.base, tip=robot.tip)
        hulls = [surface.hull for surface in Bodies(urdf).surfaces(0, without=urdf.chain)]
    else:
        hulls = []
    return [_Piece(arm, "the base of", points, cell.bases[arm]) for points in hulls]


@cache
def _fr3_base() -> Array:
    """The corners of the vendor's collision mesh."""
    triangles = np.fromfile(fr3.vendor_assets() / "meshes/link0_coll.stl", _STL_TRIANGLE, offset=_STL_HEADER)
    return np.array(triangles["corners"].reshape(-1, 3), float)
