"""The FR3's bodies against the vendor's hulls, which coal and Pinocchio read by themselves."""

from itertools import combinations

import coal
import numpy as np
import pinocchio
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

import duomind_core as dm
from duomind_core import _core
from duomind_core.cell import fr3
from duomind_core.cell.robots.fr3_shapes import fr3_robot_model
from validation import fr3_hulls
from validation.fr3_limits import LOWER, READY, UPPER
from validation.urdf_vendors import accepts

OURS = fr3_robot_model().bodies
BODIES = dict(zip(fr3_hulls.LINKS, OURS.links, strict=True)) | {
    "hand": OURS.hand.moved(np.linalg.inv(fr3.X_LINK7_HAND)),
    "finger": OURS.fingers[0].moved(np.linalg.inv(fr3.X_LINK7_HAND @ fr3.X_HAND_FINGERS)),
}
HULLS = {body: fr3_hulls.convex(vertices) for body, vertices in fr3_hulls.hull_vertices().items()}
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
    return {body: DATA.oMf[model.getFrameId(f"fr3_{body.replace('finger', 'leftfinger')}")] for body in BODIES}


def distance(X, first, second):
    return coal.distance(
        HULLS[first], X[first], HULLS[second], X[second], coal.DistanceRequest(), coal.DistanceResult()
    )


@pytest.mark.parametrize("body", BODIES)
def test_a_body_is_the_vendor_s_hull(body):
    directions = np.random.default_rng(0).normal(size=(500, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    expected = (directions @ fr3_hulls.hull_vertices()[body].T).max(1)
    assert BODIES[body].extents(directions) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("body", BODIES)
def test_spheres_enclose_the_surface_and_the_inside_closely(body):
    hull, spheres = ConvexHull(fr3_hulls.hull_vertices()[body]), BODIES[body].spheres
    triangles = hull.points[hull.simplices]
    assert encloses(spheres, np.insert(triangles, 0, hull.points.mean(axis=0), axis=1))
    # A sphere whose centre is at depth d in a convex body sticks out by r - d.
    depths = -(spheres[:, :3] @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
    assert (spheres[:, 3] - depths).max() < 0.03


def test_self_pairs_are_those_that_can_meet():
    bodies = list(BODIES)
    pairs = {(a, b) for index, a in enumerate(bodies) for b in bodies[index + 2 :]}
    met, rng = set(), np.random.default_rng(0)
    for share in rng.uniform(-0.2, 1.2, (2000, 7)).clip(0, 1):  # bodies meet most often at the limits
        X = body_poses(LOWER + share * (UPPER - LOWER))
        met |= {pair for pair in pairs - met if distance(X, *pair) < 0.003}
    names = dict(enumerate(fr3_hulls.LINKS)) | {at: name.split("_")[-1] for name, at in _core.GRIPPER_BODIES.items()}
    assert met == {(names[near], names[far]) for near, far in OURS.self_pairs}


def test_a_wrist_posture_is_accepted_if_and_only_if_it_keeps_the_margin():
    cell, verdicts = dm.Cell.load({"version": 1, "arms": {"a": {"xyz": [0, 0, 0]}}}), []
    for sixth in (*np.linspace(LOWER[5], 1, 8), *np.linspace(4.2, UPPER[5], 8)):
        for seventh in np.linspace(LOWER[6], UPPER[6], 25):
            q = np.r_[READY[:5], sixth, seventh]
            gap = min(distance(body_poses(q), "link5", other) for other in ("link7", "hand"))
            verdicts.append(accepts(cell, q))
            assert verdicts[-1] == (gap > 0.005) or abs(gap - 0.005) < 1e-5, (sixth, seventh, gap)
    assert 0.8 < np.mean(verdicts) < 1
