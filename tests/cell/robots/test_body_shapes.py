"""The FR3's spheres against the vendor's hulls, by other means than the script that fitted them."""

import json
from itertools import combinations, product
from pathlib import Path

import coal
import numpy as np
import pinocchio
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from validation import fr3_hulls
from validation.fr3_limits import LOWER, READY, UPPER

SHAPES = json.loads((Path(__file__).parents[3] / "python/duomind_core/cell/robots/fr3_shapes.json").read_text())
SPHERES = {body: np.array(rows) for body, rows in SHAPES["bodies"].items()}
TOLERANCES = dict.fromkeys(fr3_hulls.LINKS, 0.0145) | {"hand": 0.010, "finger": 0.003}
DATA = fr3_hulls.model().createData()


def encloses(spheres, simplices):
    """A proof: halve each triangle or tetrahedron until one sphere holds all the corners of each piece."""
    while len(simplices):
        inside = (cdist(simplices.reshape(-1, 3), spheres[:, :3]) <= spheres[:, 3]).reshape(*simplices.shape[:2], -1)
        if not inside.any(axis=2).all():
            return False
        simplices = simplices[~inside.all(axis=1).any(axis=1)]
        edges = np.array(list(combinations(range(simplices.shape[1]), 2)))
        lengths = np.linalg.norm(simplices[:, edges[:, 0]] - simplices[:, edges[:, 1]], axis=2)
        rows, (start, end) = np.arange(len(simplices)), edges[lengths.argmax(axis=1)].T
        first, second = simplices.copy(), simplices.copy()
        first[rows, start] = second[rows, end] = (simplices[rows, start] + simplices[rows, end]) / 2
        simplices = np.concatenate([first, second])
    return True


def body_poses(q):
    model = fr3_hulls.model()
    pinocchio.framesForwardKinematics(model, DATA, np.r_[q, 0.04, 0.04])
    return {body: DATA.oMf[model.getFrameId(f"fr3_{body.replace('finger', 'leftfinger')}")] for body in SPHERES}


def least_sphere_distance(q):
    centres = {body: fr3_hulls.transformed(X.homogeneous, SPHERES[body][:, :3]) for body, X in body_poses(q).items()}
    pairs = SHAPES["self_pairs"]
    return min((cdist(centres[a], centres[b]) - SPHERES[a][:, 3:] - SPHERES[b][:, 3]).min() for a, b in pairs)


def test_every_body_fills_whole_runs_of_eight():
    assert list(SPHERES) == list(TOLERANCES)
    assert {len(spheres) for spheres in SPHERES.values()} <= set(range(8, 65, 8))


@pytest.mark.parametrize("body", TOLERANCES)
def test_spheres_enclose_the_surface_and_the_inside(body):
    hull = ConvexHull(fr3_hulls.hull_vertices()[body])
    triangles = hull.points[hull.simplices]
    tetrahedra = np.insert(triangles, 0, hull.points.mean(axis=0), axis=1)
    assert encloses(SPHERES[body], triangles)
    assert encloses(SPHERES[body], tetrahedra)
    assert not encloses(SPHERES[body] - [0, 0, 0, 0.0002], triangles)


@pytest.mark.parametrize("body", TOLERANCES)
def test_spheres_stay_near_the_hull(body):
    """A sphere whose centre is at depth d in a convex body sticks out by r - d."""
    planes = ConvexHull(fr3_hulls.hull_vertices()[body]).equations
    depths = -(SPHERES[body][:, :3] @ planes[:, :3].T + planes[:, 3]).max(axis=1)
    assert (SPHERES[body][:, 3] - depths).max() <= TOLERANCES[body]


def test_the_palm_is_tight():
    palm = fr3_hulls.hull_vertices()["hand"][:, 2].max()
    assert (SPHERES["hand"][:, 2] + SPHERES["hand"][:, 3]).max() - palm <= 0.0055


def test_self_pairs_are_those_that_can_meet():
    hulls = {body: fr3_hulls.convex(vertices) for body, vertices in fr3_hulls.hull_vertices().items()}
    bodies = list(SPHERES)
    pairs = {(a, b) for index, a in enumerate(bodies) for b in bodies[index + 2 :]}
    met, rng = set(), np.random.default_rng(0)
    for share in rng.uniform(-0.2, 1.2, (2000, 7)).clip(0, 1):  # bodies meet most often at the limits
        X = body_poses(LOWER + share * (UPPER - LOWER))
        for a, b in pairs - met:
            if coal.distance(hulls[a], X[a], hulls[b], X[b], coal.DistanceRequest(), coal.DistanceResult()) < 0.003:
                met.add((a, b))
    assert met == set(map(tuple, SHAPES["self_pairs"]))


def test_top_down_postures_clear_a_5_mm_margin():
    """With joints 3 and 5 at zero the hand points down when joint 6 is joint 2 less joint 4."""
    assert least_sphere_distance(READY) > 0.005
    for q2, q4, q7 in product(np.linspace(-0.4, 1, 6), np.linspace(-2.4, -1.4, 6), np.linspace(-3, 3, 25)):
        assert least_sphere_distance([0, q2, 0, q4, 0, q2 - q4, q7]) > 0.005, (q2, q4, q7)
