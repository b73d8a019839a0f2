"""Finds solids that a cell file puts inside one another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from duomind_core import _core
from duomind_core.cell.cell import Cell
from duomind_core.cell.robots.link_hulls import frame_hulls
from duomind_core.cell.urdf_spec import UrdfSpec
from duomind_core.errors import CellError
from duomind_core.runtime.object_checks import ROUNDING, overlap_tolerance

# A calibrated base may lie a little under the table's top, and neither of the two can move [m].
_MOUNTING = 0.01


class _Overlap(NamedTuple):
    name: str
    other: str
    depth: float
    piece: int
    other_piece: int


def check_overlaps(cell: Cell) -> None:
    """Raises CellError for an object that lies in an object, a fixture or a base, and for a base in a fixture.

    Fixtures may overlap each other, as may an object and the one that it is joined to.
    """
    spec = cell.spec
    fixtures = [(name, cell.shapes[name]) for name in spec.fixtures]
    objects = [(name, cell.shapes[name]) for name in spec.objects]
    bases = [(arm, _core.Shape(piece)) for arm in cell.arms for piece in _base_pieces(cell, arm)]

    rank = {name: index for index, name in enumerate(spec.objects)}
    for overlap in _overlaps(objects, [*fixtures, *bases, *objects], ROUNDING):
        name, other = overlap.name, overlap.other
        if rank.get(other, -1) < rank[name] and not _are_joined(cell, name, other):
            _check(
                cell,
                "objects",
                overlap,
                overlap_tolerance(*(cell.solids[n] for n in (name, other) if n in cell.solids)),
            )

    # A URDF may hold the very table or stand that the file lists as a fixture.
    built_in = [(arm, shape) for arm, shape in bases if not isinstance(spec.arms[arm].robot, UrdfSpec)]
    for overlap in _overlaps(built_in, fixtures, _MOUNTING):
        _check(cell, "arms", overlap, _MOUNTING)


def _overlaps(
    ours: Sequence[tuple[str, _core.Shape]], others: Sequence[tuple[str, _core.Shape]], depth: float
) -> list[_Overlap]:
    first, second = (_core.ShapeSet([shape for _, shape in named]) for named in (ours, others))
    return [_Overlap(ours[pair[0]][0], others[pair[1]][0], *pair[2:]) for pair in first.overlaps(second, depth)]


def _check(cell: Cell, section: str, overlap: _Overlap, tolerance: float) -> None:
    name, other, depth, piece, other_piece = overlap
    if depth <= tolerance + 1e-6:
        return
    subject = _label(cell, name, piece)
    cause = (
        f"{'it' if subject == name else subject} overlaps {_label(cell, other, other_piece)} by {depth * 1e3:.0f} mm"
    )
    # The usual slip is to give the height at which a solid stands, or that of a table's top.
    for solid in (cell.solids[owner] for owner in (name, other) if owner in cell.solids):
        if any(abs(depth - solid.half_extent(way * solid.pose[2, :3])) < ROUNDING for way in (1, -1)):
            cause += "; `xyz` is a mesh's own origin" if solid.mesh else "; `xyz` is a shape's centre"
            break
    raise CellError(f"{section}.{name}.xyz", cause)


def _label(cell: Cell, owner: str, piece: int) -> str:
    """Names one of the convex pieces of a solid or a base."""
    if owner not in cell.solids:
        return f"the base of {owner}"
    solid = cell.solids[owner]
    labels = ["the bottom of ", *["the wall of "] * (len(solid.walls) - 1)] if solid.wall else [""]
    labels += [f"part {index} of " for index in range(len(solid.parts))]
    counts = [len(part.geometry.hulls) if part.geometry else 1 for part in solid.pieces]
    return f"{np.repeat(labels, counts)[piece]}{owner}"


def _are_joined(cell: Cell, first: str, second: str) -> bool:
    objects = cell.spec.objects
    pairs = ((objects[child].joint, parent) for child, parent in ((first, second), (second, first)) if child in objects)
    return any(joint and joint.to == parent for joint, parent in pairs)


def _base_pieces(cell: Cell, arm: str) -> list[_core.Solid]:
    """On a rail, those of the carriage where it starts."""
    frame, X_world_frame = 0, cell.bases[arm]
    if cell.spec.arms[arm].rail:
        frame, X_world_frame = 1, X_world_frame @ cell.robots[arm].joint_poses(cell.row(arm, cell.start))[0]
    return [_core.Solid.hull(points, X_world_frame) for points in frame_hulls(cell.builds[arm].description, frame)]
