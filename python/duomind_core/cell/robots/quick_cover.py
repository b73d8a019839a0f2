"""Encloses a body's collision shapes in spheres, fast enough to do it whenever a cell is loaded."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, product
from math import ceil

import numpy as np
from scipy.spatial import ConvexHull, HalfspaceIntersection

from duomind_core.arrays import Array
from duomind_core.cell.robots import sphere_cover
from duomind_core.cell.robots.sphere_cover import LANES, Hull, convex_hull

MAX_SPHERES = 64  # of one body, as in the core
CUBE_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))
_MAX_PIECES = 4
_WORTH_SPLITTING = 1.5  # the volume of two pieces' common hull, over the sum of their own
_FIRST_COUNT = 16
_SPARE = 1.5  # times the count that seems to be needed, since each attempt takes time
_SIMPLIFYING_SHARE = 0.05  # of the allowance, which a hull may grow by as it loses faces
_THINNEST = 1e-4  # m


def hull_points(points: Array) -> Array:
    """The corners of their convex hull. A flat one gets a thickness."""
    if np.linalg.matrix_rank(points - points.mean(axis=0), tol=_THINNEST) < 3:
        points = (points[:, None] + _THINNEST * CUBE_CORNERS).reshape(-1, 3)
    return np.asarray(points[ConvexHull(points).vertices])


def coarse_hull(points: Array, tolerance: float) -> Array:
    """The corners of a hull around the points, with no more faces than it needs to stay within about `tolerance`."""
    return _simplified(convex_hull(points, tolerance / _SIMPLIFYING_SHARE)).vertices


def cover(pieces: Sequence[Array], allowance: float) -> Array:
    """Spheres around each piece's hull. They stick out by more than `allowance` [m] only where they run out."""
    groups = _merged(list(pieces))
    most = MAX_SPHERES // max(len(groups), 1) // LANES * LANES
    return np.vstack([np.empty((0, 4)), *(_cover(group.tobytes(), allowance, most) for group in groups)])


def _merged(pieces: list[Array]) -> list[Array]:
    """Joins the two pieces whose common hull adds least, while that is little or the pieces are many."""
    hulls = dict(enumerate(map(ConvexHull, pieces)))
    joined: dict[tuple[int, int], ConvexHull] = {}

    def added(pair: tuple[int, int]) -> float:
        if pair not in joined:
            joined[pair] = ConvexHull(np.vstack([hulls[index].points[hulls[index].vertices] for index in pair]))
        return float(joined[pair].volume / sum(hulls[index].volume for index in pair))

    while len(hulls) > 1:
        # Among many, only neighbours in the file are tried, so that the work grows with their number and no faster.
        keys = list(hulls)
        pair = min(combinations(keys[-2 * _MAX_PIECES :], 2), key=added)
        if added(pair) > _WORTH_SPLITTING and len(hulls) <= _MAX_PIECES:
            break
        del hulls[pair[0]], hulls[pair[1]]
        hulls[keys[-1] + 1] = joined[pair]
    return [hull.points[hull.vertices] for hull in hulls.values()]


@lru_cache(maxsize=1024)
def _cover(corners: bytes, allowance: float, most: int) -> Array:
    hull = _simplified(convex_hull(1e3 * np.frombuffer(corners).reshape(-1, 3), 1e3 * allowance))
    count = min(_FIRST_COUNT, most)
    while True:
        rng = np.random.default_rng(0)
        points = sphere_cover.spread_points(hull, 400, rng, 3000 // len(hull.triangles) + 1)
        centres = sphere_cover.first_centres(hull, count, points, rng)
        spheres = sphere_cover.enclosing_spheres(hull, centres, points, sharpnesses=(25, 50))
        excess = (spheres[:, 3] - hull.slack(spheres[:, :3]).min(axis=1)).max() / 1e3 / allowance
        if excess + _SIMPLIFYING_SHARE <= 1 or count == most:
            return sphere_cover.in_compact_runs(spheres) / 1e3
        count = min(LANES * ceil(_SPARE * count * (excess + _SIMPLIFYING_SHARE) ** 1.5 / LANES), most)


def _simplified(hull: Hull) -> Hull:
    """A hull around this one, made of its bounding box and as many of its faces as matter."""
    allowance, middle = float(hull.allowances[0]), hull.vertices.mean(axis=0)
    sides = np.concatenate([hull.vertices.max(axis=0), -hull.vertices.min(axis=0)])
    planes = np.column_stack([np.vstack([np.eye(3), -np.eye(3)]), -sides])
    while True:
        corners = HalfspaceIntersection(planes, middle).intersections
        slack = hull.slack(corners)
        faces = np.unique(slack.argmin(axis=1)[slack.min(axis=1) < -_SIMPLIFYING_SHARE * allowance])
        if not len(faces):
            return convex_hull(corners, allowance)
        planes = np.vstack([planes, np.column_stack([hull.normals[faces], -hull.offsets[faces]])])
