"""Fit spheres around the FR3's collision hulls, and write python/duomind_core/cell/robots/fr3_shapes.json.

Run `python -m scripts.fit_fr3_shapes`. It is seeded. Lengths are mm here and metres in the file.
"""

import importlib.resources
import json
import re
import xml.etree.ElementTree as ElementTree
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path

import coal
import numpy as np
import pinocchio
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from duomind_core.arrays import Array
from duomind_core.cell.robots.sphere_cover import (
    Hull,
    convex_hull,
    distance_gradient,
    enclosing_spheres,
    first_centres,
    in_compact_runs,
    point_gaps,
    settle,
    soft_minimum,
    spread_points,
    with_worst_corners,
)

OUTPUT = Path(__file__).parents[1] / "python/duomind_core/cell/robots/fr3_shapes.json"
ASSETS = Path(str(importlib.resources.files("franky_sim") / "assets"))
MODEL = pinocchio.buildModelFromUrdf(str(ASSETS / "fr3.urdf"))
DATA = MODEL.createData()
CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))

# Seven joints and two fingers. The limits are those of franka_description 1.0.1; the URDF's are wider.
LOWER = np.array([-2.7437, -1.7837, -2.9007, -3.0421, -2.8065, 0.5445, -3.0159, 0, 0])
UPPER = np.array([2.7437, 1.7837, 2.9007, -0.1518, 2.8065, 4.5169, 3.0159, 0.04, 0.04])
READY = np.array([0, -np.pi / 4, 0, -3 * np.pi / 4, 0, np.pi / 2, np.pi / 4, 0.04, 0.04])

# For each body: how many spheres, and how far they may stick out.
BUDGETS = {
    "link0": (32, 14.5),
    "link1": (16, 14.5),
    "link2": (16, 14.5),
    "link3": (16, 14.5),
    "link4": (16, 14.5),
    "link5": (24, 14.5),
    "link6": (16, 14.5),
    "link7": (16, 14.5),
    "hand": (32, 10.0),
    "finger": (40, 3.0),
}
PALM_ALLOWANCE = 5.0
HAND_SIDE_ALLOWANCE = 7.0
SELF_MARGIN = 5.0
LINK7_SHARE = 0.6
JOINT6_WORKING_RANGE = (1.0, 4.2)
PAIR_DISTANCE = 3.0
ATTEMPTS = 4
MOVES = 150
SHARPNESSES = (25, 25, 25, 50, 50, 50, 100, 100, 200, 200)


@dataclass
class HullBesideBalls(Hull):
    """A hull whose spheres may not enter the balls `keep_out`, rows of (x, y, z, r)."""

    keep_out: Array

    def radius_bounds(self, centres: Array) -> Array:
        to_balls = cdist(centres, self.keep_out[:, :3]) - self.keep_out[:, 3]
        return np.hstack([super().radius_bounds(centres), to_balls])

    def shrinkage(self, weights: Array, centres: Array) -> Array:
        planes, balls = np.split(weights, [len(self.normals)], axis=1)
        return super().shrinkage(planes, centres) - distance_gradient(balls, centres, self.keep_out[:, :3])


def numbers(text: str) -> Array:
    return np.array(text.split(), dtype=float)


def collision_points(body: str) -> Array:
    """Points whose hull is all that collides for the body, in the MJCF model and in the URDF, in mm."""
    if body != "finger":
        facet = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
        facets = np.fromfile(ASSETS / f"meshes/{body}_coll.stl", facet, offset=84)
        return 1e3 * facets["corners"].reshape(-1, 3).astype(float)
    lines = (ASSETS / "meshes/finger_0_vis.obj").read_text().splitlines()
    parts = [np.array([numbers(line[2:])[:3] for line in lines if line.startswith("v ")])]
    for pad in ElementTree.parse(ASSETS / "fr3.xml").findall(".//default/geom[@type='box']"):
        parts.append(numbers(pad.attrib["pos"]) + CORNERS * numbers(pad.attrib["size"]))
    for box in ElementTree.parse(ASSETS / "fr3.urdf").findall("link[@name='fr3_leftfinger']/collision"):
        fields = {key: numbers(value) for part in box.iter() for key, value in part.attrib.items()}
        parts.append(fields["xyz"] + Rotation.from_euler("xyz", fields["rpy"]).apply(CORNERS * fields["size"] / 2))
    return 1e3 * np.vstack(parts)


def pose(body: str, q: Array) -> Array:
    pinocchio.framesForwardKinematics(MODEL, DATA, q)
    return np.array(DATA.oMf[MODEL.getFrameId("fr3_leftfinger" if body == "finger" else f"fr3_{body}")].homogeneous)


def seen_from(body: str, other: str, points_other: Array, q: Array) -> Array:
    X_body_other = np.linalg.solve(pose(body, q), pose(other, q))
    return points_other @ X_body_other[:3, :3].T + 1e3 * X_body_other[:3, 3]


def wrist_sweep(body: str, other: str, points_other: Array, steps: int) -> Array:
    """Where points of the other body go, seen from this one, as joints 6 and 7 cover their working range."""
    wrists = product(np.linspace(*JOINT6_WORKING_RANGE, steps), np.linspace(LOWER[6], UPPER[6], steps))
    return np.vstack([seen_from(body, other, points_other, np.r_[READY[:5], wrist, READY[7:]]) for wrist in wrists])


def face_points(hull: Hull) -> Array:
    return np.random.default_rng(0).dirichlet([0.5] * 3, 60) @ hull.triangles


def leave_room_for_link5(link7: Hull, link5: Hull) -> None:
    swept = wrist_sweep("link7", "link5", spread_points(link5, 300, np.random.default_rng(0)), 25)
    room = KDTree(swept).query(face_points(link7), distance_upper_bound=40)[0].min(axis=1) - SELF_MARGIN
    link7.allowances = np.minimum(link7.allowances, LINK7_SHARE * room)


def keep_clear_of_link7(link5: Hull, link7_spheres: Array) -> Hull:
    centres = wrist_sweep("link5", "link7", link7_spheres[:, :3], 60)
    # The extra half millimetre covers the postures between those swept.
    radii = np.resize(link7_spheres[:, 3], len(centres)) + SELF_MARGIN + 0.5
    nearest = set()
    for points in face_points(link5):
        gaps = cdist(points, centres) - radii
        nearest.update(gaps.argmin(axis=1)[gaps.min(axis=1) < link5.allowances.max()])
    return HullBesideBalls(**vars(link5), keep_out=np.column_stack([centres, radii])[sorted(nearest)])


def search_centres(hull: Hull, count: int, points: Array, rng: np.random.Generator) -> Array:
    """Keep moving a little-needed sphere to a wide gap while that helps."""
    middle, scale = hull.vertices.mean(axis=0), hull.scale

    def score(centres: Array) -> float:
        return -float(soft_minimum(-point_gaps(hull, centres, points).min(axis=0), scale / 30)[0])

    best = first_centres(hull, count, points, rng)
    for move in range(MOVES):
        if move % 10 == 0:
            points = with_worst_corners(hull, best, points, count)
            best = min(best, settle(hull, best, points), key=score)
        gaps = point_gaps(hull, best, points)
        first, second = np.sort(gaps, axis=0)[:2]
        need = np.bincount(gaps.argmin(axis=0), np.exp(second / scale), count)
        target = points[(first + rng.gumbel(0, scale / 8, len(points))).argmax()]
        trial = best.copy()
        trial[rng.choice(need.argsort()[: count // 2])] = target + rng.uniform(0.02, 0.3) * (middle - target)
        best = min(best, settle(hull, trial, points), key=score)
    return best


def fit_spheres(hull: Hull, count: int, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    points = spread_points(hull, 700, rng)
    return enclosing_spheres(hull, search_centres(hull, count, points, rng), points, SHARPNESSES)


def fit_body(body: str, hull: Hull) -> Array:
    for seed in range(ATTEMPTS):
        spheres = fit_spheres(hull, BUDGETS[body][0], seed)
        centres, radii = spheres[:, :3], spheres[:, 3]
        if (radii <= hull.largest_radii(centres)).all():
            outside = (radii - hull.slack(centres).min(axis=1)).max()
            print(f"{body}: {len(spheres)} spheres, at most {outside:.2f} mm outside the hull (seed {seed})")
            return in_compact_runs(spheres)
    raise SystemExit(f"no fit of {body} stayed inside its allowance; give it more spheres")


def fit_bodies(hulls: dict[str, Hull]) -> dict[str, Array]:
    # A grasped object faces the palm, and its neighbours face the broad sides.
    hand = hulls["hand"]
    hand.allowances[(np.abs(hand.normals[:, 0]) > 0.95) & (np.abs(hand.normals[:, 1]) < 0.05)] = HAND_SIDE_ALLOWANCE
    hand.allowances[hand.normals[:, 2] > 0.99] = PALM_ALLOWANCE
    # Links 5 and 7 are only about 20 mm apart in every posture: link 7 takes a share of that, link 5 what is left.
    leave_room_for_link5(hulls["link7"], hulls["link5"])
    link7 = fit_body("link7", hulls["link7"])
    hulls = hulls | {"link5": keep_clear_of_link7(hulls["link5"], link7)}
    return {body: link7 if body == "link7" else fit_body(body, hull) for body, hull in hulls.items()}


class Pair:
    """Two bodies of one arm. The left finger stands for both: half a turn of joint 7 swaps them."""

    def __init__(self, bodies: tuple[str, str], hulls: dict[str, Hull]) -> None:
        self.bodies = bodies
        self.solids = []
        for body in bodies:
            vertices = coal.StdVec_Vec3s()
            vertices.extend(hulls[body].vertices / 1e3)
            self.solids.append(coal.Convex.convexHull(vertices, True, "Qt"))

    def hull_distance(self, q: Array) -> float:
        first, second = (coal.Transform3s(X[:3, :3], X[:3, 3]) for X in (pose(body, q) for body in self.bodies))
        query = coal.DistanceRequest(), coal.DistanceResult()
        return 1e3 * float(coal.distance(self.solids[0], first, self.solids[1], second, *query))

    def least_hull_distance(self, samples: Array) -> float:
        """Over the position limits: descend from the nearest samples."""
        starts = sorted(samples, key=self.hull_distance)[:5]
        bounds, options = np.column_stack([LOWER, UPPER]), {"eps": 1e-3, "maxfun": 200}
        return float(min(minimize(self.hull_distance, q, bounds=bounds, options=options).fun for q in starts))

    def sphere_distance(self, spheres: dict[str, Array], q: Array) -> float:
        first, second = (spheres[body] for body in self.bodies)
        centres = seen_from(*self.bodies, second[:, :3], q)
        return float((cdist(first[:, :3], centres) - first[:, 3:] - second[:, 3]).min())


def self_pairs(hulls: dict[str, Hull], spheres: dict[str, Array]) -> list[tuple[str, str]]:
    """The bodies that can meet, leaving out those that one joint or none connects."""
    joints_before = {body: min(index, 7) + (body == "finger") for index, body in enumerate(BUDGETS)}
    samples = np.random.default_rng(0).uniform(LOWER, UPPER, (4000, len(LOWER)))
    kept = []
    for bodies in combinations(BUDGETS, 2):
        if joints_before[bodies[1]] - joints_before[bodies[0]] < 2:
            continue
        pair = Pair(bodies, hulls)
        least = pair.least_hull_distance(samples)
        if least > PAIR_DISTANCE:
            print(f"{bodies}: never nearer than {least:.0f} mm")
            continue
        free = [q for q in samples if pair.hull_distance(q) > 0]
        refused = np.mean([pair.sphere_distance(spheres, q) < SELF_MARGIN for q in free])
        ready = pair.sphere_distance(spheres, READY)
        print(f"{bodies}: kept; spheres {ready:.1f} mm apart when ready, refuse {refused:.2%} of free postures")
        kept.append(bodies)
    return kept


def main() -> None:
    hulls = {body: convex_hull(collision_points(body), allowance) for body, (_, allowance) in BUDGETS.items()}
    spheres = fit_bodies(hulls)
    bodies = {body: (rows / 1e3).round(5).tolist() for body, rows in spheres.items()}
    text = json.dumps({"version": 1, "bodies": bodies, "self_pairs": self_pairs(hulls, spheres)}, indent=1)
    one_row_a_line = re.sub(r"\[([^][]*)\]", lambda row: f"[{' '.join(row[1].split())}]", text)
    OUTPUT.write_text(one_row_a_line + "\n")


if __name__ == "__main__":
    main()
