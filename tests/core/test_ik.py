"""Full inverse kinematics, judged by Pinocchio."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from support.pinocchio_arm import SIX_JOINT_URDF, PinocchioArm

FR3 = dm.Robot.fr3()
SIX_JOINTS = dm.Robot.from_urdf(SIX_JOINT_URDF)
ORACLES = {FR3: PinocchioArm.fr3(), SIX_JOINTS: PinocchioArm(SIX_JOINT_URDF, "tool0", SIX_JOINTS.joint_names)}
both_arms = pytest.mark.parametrize("robot", ORACLES, ids=["fr3", "six joints"])


def sample(robot, count, *, seed=0):
    return np.random.default_rng(seed).uniform(robot.lower, robot.upper, (count, len(robot.lower)))


def assert_solves(robot, targets, seeds, *, checked=300):
    solution = robot.ik(targets, seeds)
    assert solution.solved.all()
    assert (solution.q >= robot.lower).all()
    assert (solution.q <= robot.upper).all()
    assert solution.position_error.max() <= 1e-5
    assert solution.rotation_error.max() <= 1e-4
    assert ORACLES[robot].reaches(solution.q[:checked], targets[:checked]).all()
    return solution.q


@both_arms
def test_every_reachable_pose_is_solved_from_any_seed(robot):
    targets = robot.fk(sample(robot, 10_000))
    assert_solves(robot, targets, None)
    assert_solves(robot, targets, sample(robot, 10_000, seed=1))


@both_arms
@pytest.mark.parametrize("offset", [0.05, 0.4])
def test_the_solution_is_the_one_near_the_seed(robot, offset):
    Q = sample(robot, 5000)
    seeds = Q + np.random.default_rng(1).uniform(-offset, offset, Q.shape)
    distances = np.linalg.norm(assert_solves(robot, robot.fk(Q), seeds) - seeds, axis=1)
    assert (distances > np.linalg.norm(Q - seeds, axis=1) + 0.4).mean() < 0.01


@both_arms
def test_a_seed_that_already_solves_is_returned_even_on_a_limit(robot):
    Q = np.clip(1.2 * sample(robot, 500), robot.lower, robot.upper)
    np.testing.assert_array_equal(assert_solves(robot, robot.fk(Q), Q), Q)


@pytest.mark.parametrize(
    ("robot", "singular"),
    [(FR3, {1: 0}), (FR3, {3: -0.467, 4: 0}), (SIX_JOINTS, {2: 0}), (SIX_JOINTS, {4: 0}), (SIX_JOINTS, {2: 0, 4: 0})],
)
def test_singular_poses_are_solved(robot, singular):
    Q = sample(robot, 300)
    Q[:, list(singular)] = list(singular.values())
    assert_solves(robot, robot.fk(Q), None)


@pytest.mark.parametrize("angle", [0, 1e-12, np.pi - 1e-9, np.pi, -np.pi])
@pytest.mark.parametrize("axis", [(1, -1, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_no_turn_and_half_turns_are_solved(angle, axis):
    X = FR3.fk(FR3.ready)
    X[:3, :3] = Rotation.from_rotvec(angle * np.divide(axis, np.linalg.norm(axis))).as_matrix() @ X[:3, :3]
    assert_solves(FR3, X[None], FR3.ready)


@pytest.mark.parametrize("position", [(2, 0, 0.3), (1.0, 0, 0.333), (1e12, 0, 0)])
def test_an_unreachable_pose_gives_a_miss_inside_the_limits_and_its_size(position):
    X = FR3.fk(FR3.ready)
    X[:3, 3] = position
    solution = FR3.ik(X, FR3.ready)
    assert solution.solved is False
    assert (np.clip(solution.q, FR3.lower, FR3.upper) == solution.q).all()
    errors = ORACLES[FR3].errors([solution.q], [X])[:, 0]
    np.testing.assert_allclose([solution.position_error, solution.rotation_error], errors, rtol=1e-7)
    assert FR3.fk(solution.q)[0, 3] > 0.75


def test_a_seed_outside_the_limits_is_only_a_hint():
    assert_solves(FR3, FR3.fk(sample(FR3, 100)), np.full(7, 100.0))
