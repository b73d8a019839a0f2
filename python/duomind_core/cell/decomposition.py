"""Encloses a mesh in convex pieces, with a proved bound on how far they stand off it.

Space is divided by planes, and each piece is a hull around the mesh's volume in one region. The piece that stands off
most is split next, along the plane that leaves the least volume. Neighbours whose common hull still fits are joined.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from duomind_core._core import TriangleTree
from duomind_core.arrays import Array
from duomind_core.cell.convex import THINNEST, convex_hull, enclosing_hull, hull_mesh
from duomind_core.cell.mesh_files import TriangleMesh
from duomind_core.cell.mesh_regions import ON_PLANE, Region

MAX_PIECES = 256
# Up to this many pieces are spent on a closer fit than the tolerance asks for, so that bores keep their clearance.
_SPARE_PIECES = 64
_FINE = 2.5e-4  # that closer fit [m]
_FINE_SHARE = 1 / 2000  # of the mesh's size, if that is more
_HULL_CELLS, _TRIAL_CELLS = 32, 12  # along a region's side, when a dense mesh is thinned for a hull or a trial cut
_LARGEST_FACES, _FACE_CUTS = 64, 6  # the triangles that are looked at, and how many of them are tried as cuts
_PARALLEL = 0.995


class _Piece(NamedTuple):
    region: Region
    corners: Array
    excess: float  # no point of its surface is farther from the mesh [m]
    concavity: float  # the part of that which is not from leaving out faces, and which a cut can therefore remove
    farthest: Array  # the point that stands off most
    on_mesh: Array  # the mesh's nearest point to it
    outward: Array  # the piece's normal there


def decompose(mesh: TriangleMesh, tolerance: float) -> tuple[list[Array], float]:
    """The corners of each piece, and a bound on how far their surfaces stand off the mesh [m].

    The bound exceeds `tolerance` only if the pieces have run out. The mesh's vertices must be welded.
    """
    fine = min(max(_FINE, _FINE_SHARE * float(np.ptp(mesh.vertices, axis=0).max())), tolerance / 2)
    whole = Region.around(mesh)
    pieces, final = [_fit(whole, tolerance, fine)], list[_Piece]()
    while pieces and (count := len(pieces) + len(final)) < MAX_PIECES:
        index = max(range(len(pieces)), key=lambda at: (pieces[at].excess > tolerance, pieces[at].concavity))
        if pieces[index].excess <= tolerance and (pieces[index].concavity <= fine or count >= _SPARE_PIECES):
            break
        piece = pieces.pop(index)
        if plane := _best_plane(piece):
            halves = (half.reduced() for half in piece.region.split(*plane))
            pieces += [_fit(half, tolerance, fine) for half in halves if len(half.points)]
        else:
            final.append(piece)
    pieces += final
    exact = [piece.corners for piece in pieces if piece.excess <= fine]
    joined = _joined(exact, whole.tree, fine)
    excess = max([piece.excess for piece in pieces] + ([fine] if len(joined) < len(exact) else []))
    return joined + [piece.corners for piece in pieces if piece.excess > fine], excess


def _fit(region: Region, tolerance: float, fine: float) -> _Piece:
    corners, rounding = enclosing_hull(region.points, region.coarse(_HULL_CELLS).points, tolerance / 4)
    allowed = min(1.5 * rounding, tolerance / 2)  # A corner is farther from a hull than from any of its planes.
    triangles = hull_mesh(corners).triangles
    excess, farthest, on_mesh, face = region.tree.farthest(triangles, fine + allowed)
    outward = np.cross(*(triangles[face, 1:] - triangles[face, 0]))
    return _Piece(region, corners, excess, excess - allowed, farthest, on_mesh, _unit(outward))


def _best_plane(piece: _Piece) -> tuple[Array, float] | None:
    """The cut that leaves the least volume.

    No first cut through a bore or a pocket gains any. One that runs into the hollow opens it up, and so has a bonus.
    """
    region = piece.region.coarse(_TRIAL_CELLS)
    bonus = 0.2 * min(piece.excess**3, 0.1 * convex_hull(piece.corners).volume)
    best, least, tried = None, np.inf, list[tuple[Array, float]]()
    for normal, point in _candidates(piece, region):
        offset = float(normal @ point)
        heights = piece.region.points @ normal - offset
        if min(heights.max(), -heights.min()) < THINNEST:
            continue
        if any(abs(normal @ other) > _PARALLEL and abs(point @ other - at) < THINNEST for other, at in tried):
            continue
        tried.append((normal, offset))
        volume = sum(convex_hull(half.points).volume for half in region.split(normal, offset) if len(half.points))
        if point is piece.farthest:
            volume -= bonus * (1 - abs(normal @ piece.outward))
        if volume < least:
            best, least = (normal, offset), volume
    return best


def _candidates(piece: _Piece, region: Region) -> Iterator[tuple[Array, Array]]:
    """Planes, each as a normal and a point: the mesh's own faces, and some through the deepest hollow."""
    # A face with points before it borders on a hollow, and a machined part falls apart along such faces.
    areas = np.linalg.norm(region.area_vectors, axis=1)
    large = np.argsort(-areas, kind="stable")[:_LARGEST_FACES]
    large = large[areas[large] > ON_PLANE**2]
    normals, points = _unit(region.area_vectors[large]), region.mesh.vertices[region.mesh.faces[large, 0]]
    inner = (normals @ region.points.T).max(1, initial=-np.inf) - (normals * points).sum(1) > piece.excess / 2
    yield from zip(normals[inner][:_FACE_CUTS], points[inner], strict=False)

    away, middle = _unit(piece.farthest - piece.on_mesh), piece.corners.mean(0)
    longest = np.linalg.eigh((piece.corners - middle).T @ (piece.corners - middle))[1][:, -1]
    across = np.cross(piece.outward, longest)
    if away.any():
        yield away, piece.on_mesh
    for normal in (*np.eye(3), across, np.cross(across, piece.outward), np.cross(piece.outward, away)):
        if np.linalg.norm(normal) > 0.1:
            yield _unit(normal), piece.farthest
    yield longest, middle


def _joined(hulls: list[Array], tree: TriangleTree, limit: float) -> list[Array]:
    """Replaces neighbours by their common hull, wherever that is within `limit` of the mesh."""
    kept = dict(enumerate(hulls))
    bounds = {index: (hull.min(0) - THINNEST, hull.max(0)) for index, hull in kept.items()}
    pairs = list(combinations(kept, 2))
    for first, second in pairs:  # The list grows.
        if first not in kept or second not in kept:
            continue
        if (bounds[first][0] > bounds[second][1]).any() or (bounds[second][0] > bounds[first][1]).any():
            continue
        surface = hull_mesh(np.concatenate((kept[first], kept[second]))).compact()
        triangles = surface.triangles
        if tree.point_distances(triangles.mean(1)).max() > limit or tree.farthest(triangles, limit)[0] > limit:
            continue
        del kept[first], kept[second]
        index = len(bounds)
        pairs += [(other, index) for other in kept]
        kept[index], bounds[index] = surface.vertices, (surface.vertices.min(0) - THINNEST, surface.vertices.max(0))
    return list(kept.values())


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))
