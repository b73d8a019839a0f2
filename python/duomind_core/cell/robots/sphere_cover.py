"""Enclose a convex body in a given number of spheres that stick out as little as can be found.

A sphere centred at depth d inside a convex hull sticks out by exactly r - d. So each centre gets the largest radius
that the tolerance allows, and the centres move until no point of the hull is left out. Enclosure is then proved,
not sampled: the power diagram cuts the hull into one convex cell a sphere, and each sphere holds its cell's corners.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import ConvexHull, HalfspaceIntersection
from scipy.spatial.distance import cdist

from duomind_core.arrays import Array

LANES = 8
_TIE = 0.01  # mm; far more than the error in a corner


@dataclass
class Hull:
    """A convex body in mm: inside where normals @ x <= offsets. Spheres may pass each plane by its allowance."""

    vertices: Array
    triangles: Array
    normals: Array
    offsets: Array
    allowances: Array

    @property
    def scale(self) -> float:
        return float(self.allowances.mean())

    def slack(self, points: Array) -> Array:
        return self.offsets - points @ self.normals.T

    def radius_bounds(self, centres: Array) -> Array:
        """For each centre, the radius that each plane permits."""
        return self.slack(centres) + self.allowances

    def shrinkage(self, weights: Array, centres: Array) -> Array:
        """For each centre, the negated gradient of its weighted sum of `radius_bounds`."""
        return weights @ self.normals

    def largest_radii(self, centres: Array) -> Array:
        return np.asarray(self.radius_bounds(centres).min(axis=1))


def convex_hull(points: Array, allowance: float) -> Hull:
    hull = ConvexHull(points)
    normals, offsets = hull.equations[:, :3], -hull.equations[:, 3]
    return Hull(points[hull.vertices], points[hull.simplices], normals, offsets, np.full(len(offsets), allowance))


def spread_points(hull: Hull, count: int, rng: np.random.Generator, per_face: int = 200) -> Array:
    """The vertices, then evenly spaced points of the edges, the faces and the inside."""
    edges = np.vstack([weights @ hull.triangles for weights in rng.dirichlet([0.5] * 3, per_face)])
    box = rng.uniform(hull.vertices.min(axis=0), hull.vertices.max(axis=0), (count, 3))
    inside = box[hull.slack(box).min(axis=1) > 0][: count // 8]
    chosen = list(hull.vertices)
    nearest = cdist(edges, hull.vertices).min(axis=1)
    while len(chosen) < count:
        chosen.append(edges[nearest.argmax()])
        nearest = np.minimum(nearest, cdist(chosen[-1][None], edges)[0])
    return np.vstack([chosen, inside])


def soft_minimum(values: Array, softness: float) -> tuple[Array, Array]:
    """The smoothed minimum along the first axis, and its gradient."""
    least = values.min(axis=0)
    weights = np.exp(np.maximum((least - values) / softness, -40).astype(np.float32))
    total = weights.sum(axis=0, dtype=float)
    return least - softness * np.log(total), weights / total


def distance_gradient(weights: Array, centres: Array, points: Array) -> Array:
    """The gradient, for each centre, of its weighted sum of distances to the points."""
    pull = weights / (cdist(centres, points) + 1e-9)
    return np.asarray(pull.sum(axis=1)[:, None] * centres - pull @ points)


def relax(hull: Hull, centres: Array, points: Array, softness: float, steps: int) -> Array:
    """Move the centres to shrink a smoothed form of the widest gap between a point and its nearest sphere."""

    def widest_gap(flat: Array) -> tuple[float, Array]:
        trial = flat.reshape(-1, 3)
        radii, bounds = soft_minimum(hull.radius_bounds(trial).T, softness / 4)
        gaps, spheres = soft_minimum(cdist(trial, points) - radii[:, None], softness)
        value, worst = soft_minimum(-gaps, softness)
        shares = spheres * worst
        gradient = distance_gradient(shares, trial, points) + shares.sum(axis=1)[:, None] * hull.shrinkage(
            bounds.T, trial
        )
        return -float(value), gradient.ravel()

    options = {"maxfun": steps, "maxiter": steps}
    found = minimize(widest_gap, centres.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x).reshape(-1, 3)


def point_gaps(hull: Hull, centres: Array, points: Array) -> Array:
    return np.asarray(cdist(centres, points) - hull.largest_radii(centres)[:, None])


def power_cells(hull: Hull, centres: Array, radii: Array) -> list[Array]:
    """The corners of each sphere's share of the hull; the shares fill the hull.

    Less |x|^2, each sphere's power is a plane over x. The shares are the upper faces of the solid under all of them.
    """
    middle, size = hull.vertices.mean(axis=0), np.ptp(hull.vertices, axis=0).max()
    slopes, heights = -2 * (centres - middle) / size, (((centres - middle) ** 2).sum(axis=1) - radii**2) / size
    floor = ((hull.vertices - middle) @ slopes.T + heights).min() - size
    planes = np.vstack(
        [
            np.column_stack([hull.normals, np.zeros(len(hull.normals)), -hull.slack(middle)]),
            np.column_stack([-slopes, np.ones(len(centres)), -heights]),
            [0, 0, 0, -1, floor],
        ]
    )
    inside = np.array([0, 0, 0, floor + size / 2])
    corners = HalfspaceIntersection(planes, inside, qhull_options="QJ").intersections
    corners = corners[corners[:, 3] > inside[3], :3]
    powers = slopes @ corners.T + heights[:, None]
    return [middle + corners[own] for own in powers <= powers.min(axis=0) + _TIE]


def with_worst_corners(hull: Hull, centres: Array, points: Array, count: int) -> Array:
    """The points, and those of the whole hull that the spheres cover worst."""
    gap = point_gaps(hull, centres, points).min(axis=0).max()
    corners = np.vstack(power_cells(hull, centres, hull.largest_radii(centres) + gap))
    corners = np.unique(corners.round(6), axis=0)
    return np.vstack([points, corners[point_gaps(hull, centres, corners).min(axis=0).argsort()[-count:]]])


def first_centres(hull: Hull, count: int, points: Array, rng: np.random.Generator) -> Array:
    """Place spheres greedily, and let them settle."""
    middle, scale = hull.vertices.mean(axis=0), hull.scale
    candidates = middle + (points - middle) * rng.uniform(0.2, 0.97, (len(points), 1))
    costs = np.exp(point_gaps(hull, candidates, points).clip(max=8 * scale) / scale / 2)
    chosen, current = [], costs.max(axis=0)
    for _ in range(count):
        chosen.append(np.minimum(costs, current).sum(axis=1).argmin())
        current = np.minimum(current, costs[chosen[-1]])
    return settle(hull, candidates[chosen], points)


def settle(hull: Hull, centres: Array, points: Array) -> Array:
    return relax(hull, relax(hull, centres, points, hull.scale / 12, 25), points, hull.scale / 30, 35)


def enclosing_spheres(hull: Hull, centres: Array, points: Array, sharpnesses: Sequence[int]) -> Array:
    """Rows of (x, y, z, r) in mm that enclose the hull and keep as far inside its allowances as was found.

    The centres first move for one round for each of `sharpnesses`, which say how sharply it aims at the widest gap.
    """
    for softness in hull.scale / np.array(sharpnesses):
        points = with_worst_corners(hull, centres, points, 2 * len(centres))
        centres = relax(hull, centres, points, softness, 80)
    gap = point_gaps(hull, centres, points).min(axis=0).max()
    centres = centres.round(2)
    radii = hull.largest_radii(centres) + gap
    for _ in range(3):
        cells = power_cells(hull, centres, radii)
        radii = np.array([cdist([centre], cell).max(initial=0) for centre, cell in zip(centres, cells, strict=True)])
    return np.column_stack([centres[radii > 0], (radii[radii > 0] + 0.01).round(2)])


def in_compact_runs(spheres: Array) -> Array:
    """Order the spheres by halving along the longest axis, so that each run of LANES lies close together."""
    if len(spheres) <= LANES:
        return spheres
    centred = spheres[:, :3] - spheres[:, :3].mean(axis=0)
    ordered = spheres[(centred @ np.linalg.svd(centred)[2][0]).argsort()]
    half = max(len(spheres) // LANES // 2, 1) * LANES
    return np.vstack([in_compact_runs(ordered[:half]), in_compact_runs(ordered[half:])])
