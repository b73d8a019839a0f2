"""The mesh oracle that other tests trust sees each kind of contact, and agrees with a search of every row."""

from itertools import combinations, product

import coal
import numpy as np
import pinocchio
import pytest

from validation import fr3_hulls
from validation.fr3_limits import LOWER, READY, UPPER
from validation.mesh_oracle import CHUNK, MeshOracle

BODIES = [*fr3_hulls.LINKS, "hand", "leftfinger", "rightfinger"]
TOOL_X, TOOL_Z = 0.3069, 0.4869  # the tool point in the ready pose


def pose(x=0.0, y=0.0, z=0.0, yaw=0.0):
    return pinocchio.SE3(pinocchio.rpy.rpyToMatrix(0, 0, yaw), np.array([x, y, z], dtype=float)).homogeneous


def turning(*angles, arms=1):
    """Arm 0 turns its first joint from the ready pose; the others stay in it."""
    Q = np.tile(READY, (len(angles), arms, 1))
    Q[:, 0, 0] = angles
    return Q


@pytest.fixture(scope="module")
def distances():
    """The distance of every pair of bodies, by Pinocchio's kinematics and with no culling."""
    model, vertices = fr3_hulls.model(), fr3_hulls.hull_vertices()
    data = model.createData()
    shapes = [fr3_hulls.convex(vertices["finger" if "finger" in body else body]) for body in BODIES]

    def placed(base, q, width):
        pinocchio.framesForwardKinematics(model, data, np.r_[q, width / 2, width / 2])
        poses = [pinocchio.SE3(base) * data.oMf[model.getFrameId(f"fr3_{body}")] for body in BODIES]
        return list(zip(shapes, poses, strict=True))

    def distance(first, second):
        return max(coal.distance(*first, *second, coal.DistanceRequest(), coal.DistanceResult()), 0)

    def between_and_within_arms(bases, Q, widths):
        arms = [placed(*arm) for arm in zip(bases, Q, widths, strict=True)]
        between = [distance(*pair) for two in combinations(arms, 2) for pair in product(*two)]
        apart = [(a, b) for a, b in combinations(range(len(BODIES)), 2) if b > a + 1 and a < 8]
        return min(between), min(distance(arm[a], arm[b]) for arm in arms for a, b in apart)

    return between_and_within_arms


def test_arm_distance_is_the_least_of_all_pairs(distances):
    rng = np.random.default_rng(0)
    bases = [pose(), pose(0.7, 0.1, 0.05, yaw=3), pose(0.3, 0.7, yaw=-1)]
    Q, widths = rng.uniform(LOWER, UPPER, (40, 3, 7)), rng.uniform(0, 0.08, (40, 3))
    expected = [distances(bases, *row)[0] for row in zip(Q, widths, strict=True)]
    assert min(expected) == 0 < max(expected)
    np.testing.assert_allclose(MeshOracle(bases).arm_distance(Q, widths), expected, atol=1e-5)
    assert MeshOracle(bases[:1]).arm_distance([READY]) == np.inf


def test_first_contact_is_the_first_of_all_rows(distances):
    rng = np.random.default_rng(1)
    bases = [pose(), pose(0.85, yaw=np.pi)]
    oracle, rows = MeshOracle(bases), []
    for _ in range(25):
        Q = np.linspace([READY, READY], rng.uniform(LOWER, UPPER, (2, 7)) * [0.2, 1, 0.3, 1, 1, 1, 1], 45)
        widths = rng.uniform(0, 0.08, (45, 2))
        touching = (row for row in range(45) if min(distances(bases, Q[row], widths[row])) <= 1e-6)
        contact = oracle.first_contact(Q, widths)
        rows.append(next(touching, None))
        assert (contact.row if contact else None) == rows[-1]
    assert None in rows
    assert len(set(rows)) > 5


@pytest.mark.parametrize(("kind", "size"), [("box", (0.1, 0.1, 0.04)), ("cylinder", (0.06, 0.04)), ("sphere", 0.02)])
def test_closed_fingertips_touch_an_obstacle_within_a_millimetre(kind, size):
    def contact(gap):
        obstacle = kind, size, pose(TOOL_X, 0, TOOL_Z - 0.0095 - 0.02 - gap)
        return MeshOracle([pose()], [obstacle]).first_contact(turning(1, 0.5, 0, 0), np.zeros((4, 1)))

    assert contact(0.0005) is None
    assert contact(-0.0005) == (2, "arm0/leftfinger", "obstacle0")


def test_closing_fingers_touch_what_is_between_them():
    oracle = MeshOracle([pose()], [("box", (0.04, 0.04, 0.02), pose(TOOL_X, 0, TOOL_Z))])
    assert oracle.first_contact(turning(0, 0, 0, 0), [[0.08], [0.041], [0.039], [0]]).row == 2


def test_only_link0_may_touch_an_obstacle():
    def contact(top):
        return MeshOracle([pose()], [("box", (2, 2, 1), pose(z=top - 0.5))]).first_contact(turning(0))

    assert contact(0.1) is None
    assert contact(0.2) == (0, "arm0/link1", "obstacle0")


def test_an_arm_touches_itself():
    folded = [0, 0, 0, -1.5, 0, 0.5445, -0.5]
    assert MeshOracle([pose()]).first_contact([[READY], [folded]]) == (1, "arm0/link5", "arm0/hand")


def test_a_load_touches_obstacles_other_arms_other_loads_and_its_own_arm():
    def contact(length, bases, obstacles=(), loaded=1):
        loads = [((length, 0.04, 0.04), pose(z=0.03))] * loaded + [None] * (len(bases) - loaded)
        return MeshOracle(bases, obstacles, loads).first_contact(turning(0, arms=len(bases)))

    assert contact(0.2, [pose()]) is None
    assert contact(0.2, [pose()], [("sphere", 0.02, pose(0.41, 0, 0.46))]) == (0, "arm0/load", "obstacle0")
    assert contact(0.2, [pose(), pose(0.8, yaw=np.pi)]) is None
    assert contact(0.2, [pose(), pose(0.8, yaw=np.pi)], loaded=2) == (0, "arm0/load", "arm1/load")
    assert contact(0.2, [pose(), pose(0.7, z=-0.1, yaw=np.pi)]).second.startswith("arm1/link")
    assert contact(0.8, [pose()]) == (0, "arm0/link2", "arm0/load")


def test_a_contact_between_rows_is_seen_when_asked_for():
    wire = "cylinder", (0.0005, 0.1), pose(TOOL_X, 0, TOOL_Z - 0.0095 - 0.05 + 0.001)
    oracle, Q = MeshOracle([pose()], [wire]), turning(-1, -0.9, 0.77, 1)
    assert oracle.first_contact(Q) is None
    assert oracle.first_contact(Q, between_rows=True).row == 2
    assert oracle.first_contact(Q[2:], between_rows=True) is None


@pytest.mark.parametrize("row", [0, 1, CHUNK - 1, CHUNK, CHUNK + 1, CHUNK + 40])
def test_one_bad_row_in_a_long_run_is_found(row):
    oracle = MeshOracle([pose(), pose(0.62, yaw=np.pi)])
    Q = turning(*np.where(np.arange(CHUNK + 41) == row, 0, 1.5), arms=2)
    contact = oracle.first_contact(Q)
    assert (contact.row, contact.first[:4], contact.second[:4]) == (row, "arm0", "arm1")


def test_nan_is_not_taken_for_free_space():
    with pytest.raises(AssertionError, match="not finite"):
        MeshOracle([pose()]).first_contact(turning(0, np.nan))
