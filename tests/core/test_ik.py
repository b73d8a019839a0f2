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


# For each joint, its axis and its origin in the link before, with all frames parallel at zero.
LAYOUTS = {
    "spherical wrist": "z 0 0 .4, y .15 0 0, -y 0 .05 .6, x .2 0 .1, y .4 0 0, x .1 0 0",
    "skew wrist": "z 0 0 .4, y .15 0 0, y 0 0 .6, x .2 0 .1, xy .4 0 0, x 0 0 0",
    "meeting shoulder": "z 0 0 .3, y 0 0 .1, xy .05 0 .5, z .1 0 .2, y 0 0 .3, z 0 0 .1",
    "three parallel": "z 0 0 .2, y .05 .1 0, -y 0 0 .4, y .4 0 0, z .03 .1 0, y 0 0 .1",
    "spherical shoulder": "z 0 0 .3, y 0 0 .1, z 0 0 .2, y .08 0 .2, z -.08 0 .3, y 0 0 .1",
}
SPARE_JOINTS = {"none": "{}", "rail": "slide-y 0 0 0, {}", "turntable": "x 0 0 0, {}", "last": "{}, xy .08 0 .1"}


def arm_of(layout, folder):
    joints = []
    for index, joint in enumerate(layout.split(", ")):
        kind, origin = joint.split(" ", 1)
        slides, names = kind.startswith("slide-"), kind.removeprefix("slide-")
        axis = np.array([name in names for name in "xyz"]) * (-1.0 if "-" in names else 1.0)
        lower, upper = (-0.5, 1) if slides else (-2.9, 2.4) if index % 2 else (-3, 5)
        joints.append(
            f'<link name="l{index + 1}"/><joint name="j{index}" type="{"prismatic" if slides else "revolute"}">'
            f'<parent link="l{index}"/><child link="l{index + 1}"/><origin xyz="{origin}"/>'
            f'<axis xyz="{" ".join(map(str, axis / np.linalg.norm(axis)))}"/>'
            f'<limit lower="{lower}" upper="{upper}" velocity="2" effort="100"/></joint>'
        )
    urdf = folder / "arm.urdf"
    urdf.write_text(f'<robot name="arm"><link name="l0"/>{"".join(joints)}</robot>')
    robot = dm.Robot.from_urdf(urdf)
    return robot, PinocchioArm(urdf, f"l{len(joints)}", robot.joint_names)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("spare", SPARE_JOINTS)
def test_axes_that_meet_or_are_parallel_give_the_nearest_branch_from_a_far_seed(layout, spare, tmp_path):
    robot, oracle = arm_of(SPARE_JOINTS[spare].format(LAYOUTS[layout]), tmp_path)
    Q, seeds = sample(robot, 1000), sample(robot, 1000, seed=1)
    targets = robot.fk(Q)
    solution = robot.ik(targets, seeds)
    assert solution.solved.mean() >= 0.999
    assert oracle.reaches(solution.q[:50], targets[:50]).all()
    assert (np.clip(solution.q, robot.lower, robot.upper) == solution.q).all()
    beyond_known = np.linalg.norm(solution.q - seeds, axis=1) - np.linalg.norm(Q - seeds, axis=1)
    assert (beyond_known > (0.01 if spare == "none" else 0.2)).mean() < 0.02


@pytest.mark.parametrize("gap", [5e-4, 0.02])
def test_axes_that_miss_each_other_are_solved_as_exactly(gap, tmp_path):
    robot, oracle = arm_of(LAYOUTS["spherical wrist"].replace("x .1 0 0", f"x .1 0 {gap}"), tmp_path)
    targets = robot.fk(sample(robot, 500))
    solution = robot.ik(targets)
    assert solution.solved.all()
    assert oracle.reaches(solution.q[:100], targets[:100]).all()
