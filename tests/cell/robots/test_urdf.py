"""Arms loaded from URDF, judged by Pinocchio."""

import numpy as np
import pytest

import duomind_core as dm
from support.pinocchio_arm import FR3_URDF, SIX_JOINT_URDF, PinocchioArm
from support.urdf_writer import joint_xml, write_odd_arm, write_urdf

KINDS = {"R": "revolute", "C": "continuous", "P": "prismatic", "F": "fixed"}
FIRST = joint_xml("first", "revolute", "link0", "link1")


def check_kinematics(path, tip):
    robot = dm.Robot.from_urdf(path, tip=tip)
    oracle = PinocchioArm(path, tip, robot.joint_names)
    Q = np.random.default_rng(0).uniform(robot.lower.clip(-9), robot.upper.clip(None, 9), (50, len(robot.ready)))
    targets = np.array([oracle.fk(q) for q in Q])
    for ours, expected in ((robot.fk, targets), (robot.jacobian, [oracle.jacobian(q) for q in Q])):
        np.testing.assert_allclose(ours(Q), expected, rtol=0, atol=1e-12)
        np.testing.assert_allclose(ours(Q[0]), expected[0], rtol=0, atol=1e-12)

    solution = robot.ik(targets)
    assert solution.solved.all()
    assert oracle.reaches(solution.q, targets).all()
    assert (solution.q.clip(robot.lower, robot.upper) == solution.q).all()

    q = (Q + 0.05).clip(robot.lower, robot.upper)
    for _ in range(100):
        q, before = robot.ik_step(q, targets), q
        assert (np.abs(q - before) <= 0.02 * robot.max_speed).all()
    assert oracle.reaches(q, targets).mean() > 0.9
    return robot


def test_the_vendors_fr3_matches_ours():
    robot = check_kinematics(FR3_URDF, "fr3_hand_tcp")
    assert robot.joint_names == dm.Robot.fr3().joint_names
    np.testing.assert_allclose(robot.joint_poses(robot.ready), dm.Robot.fr3().joint_poses(robot.ready), atol=1e-12)


def test_six_joints_and_their_limits():
    robot = check_kinematics(SIX_JOINT_URDF, "tool0")
    assert robot.upper.tolist() == [6.28, 3.1, 2.8, 3.1, 3.1, 6.28]
    assert robot.max_speed.tolist() == [3.1, 3.1, 3.1, 3.5, 3.5, 3.5]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("letters", ["R", "P", "PPP", "FRRPRF", "CCCCCC", "PFRCFFRRCRF", "RCP" * 4, "R" * 32])
def test_odd_arms(tmp_path, letters, seed):
    tip = write_odd_arm(tmp_path / "arm.urdf", [KINDS[letter] for letter in letters], seed=seed)
    robot = check_kinematics(tmp_path / "arm.urdf", tip)
    assert robot.joint_names == tuple(f"joint{number}" for number, kind in enumerate(letters, 1) if kind != "F")


@pytest.mark.parametrize("size", [0.05, 20])
def test_tiny_and_huge_arms(tmp_path, size):
    tip = write_odd_arm(tmp_path / "arm.urdf", ["revolute"] * 6, seed=0, size=size)
    check_kinematics(tmp_path / "arm.urdf", tip)


def test_continuous_joints_stay_on_the_seeds_turn(tmp_path):
    tip = write_odd_arm(tmp_path / "arm.urdf", ["continuous"] * 6, seed=0)
    robot = dm.Robot.from_urdf(tmp_path / "arm.urdf", tip=tip)
    solution = robot.ik(robot.fk(np.random.default_rng(0).uniform(-3, 3, (200, 6))), np.full(6, 1e5))
    assert solution.solved.all()
    assert np.abs(solution.q - 1e5).max() < 2 * np.pi


def test_options_fill_what_a_urdf_cannot_say(tmp_path):
    path = write_urdf(tmp_path / "bras é.urdf", FIRST, joint_xml("poignée", "continuous", "link1", "link2"))
    path.write_text(path.read_text("utf-8"), "utf-8-sig")
    robot = dm.Robot.from_urdf(str(path), ready=[0.5, 7], default_speed=0.4, max_acceleration=3, max_jerk=50)
    assert robot.joint_names == ("first", "poignée")
    assert robot.upper.tolist() == [2.5, np.inf]
    assert robot.ready.tolist() == [0.5, 7]
    assert np.c_[robot.max_speed, robot.max_acceleration, robot.max_jerk].tolist() == [[2, 3, 50], [0.4, 3, 50]]


def second(kind="revolute", **options):
    return joint_xml("second", kind, "link1", "link2", **options)


@pytest.mark.parametrize(
    ("rest", "options", "message"),
    [
        (second(), {"tip": "tool0"}, "no link 'tool0'; its links are: link0, link1, link2"),
        (second(), {"tip": "link0"}, "no moving joint"),
        (joint_xml("side", "fixed", "link0", "camera"), {}, "the ends are: link1, camera"),
        (second("floating"), {}, "'second' is planar or floating"),
        (second(axis=(0, 0, 0)), {}, "'second' has an axis of zero length"),
        (second(limits=(0, 0)), {}, "'second': its lower limit must be below"),
        (second(), {"ready": [0, 3]}, "'second': its ready position lies outside"),
        (second(), {"ready": [0]}, r"ready must have shape \(2,\)"),
        (second(), {"max_acceleration": 0}, "must be positive"),
        (
            second() + '<joint name="back"><parent link="link2"/><child link="link1"/></joint>',
            {},
            "'link1' is the child of 2 joints",
        ),
        (second("hinge"), {}, "'second' has the type 'hinge'"),
        ("<link", {}, "not XML.*line 1"),
        ('<x:arm xmlns:x="http://www.ros.org/wiki/xacro"/>', {}, "xacro macros"),
        ("".join(joint_xml(f"j{n}", "revolute", f"link{n}", f"link{n + 1}") for n in range(1, 33)), {}, "1 to 32"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_an_unusable_file_is_refused_with_its_name_and_the_cause(tmp_path, rest, options, message):
    with pytest.raises(dm.InputError, match=rf"arm\.urdf: .*{message}"):
        dm.Robot.from_urdf(write_urdf(tmp_path / "arm.urdf", FIRST, rest), **options)


def test_missing_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(dm.InputError, match=r"arm\.urdf: cannot be read: No such file"):
        dm.Robot.from_urdf(tmp_path / "arm.urdf")
    with pytest.raises(dm.InputError, match="at most 16 MiB"):
        dm.Robot.from_urdf(write_urdf(tmp_path / "arm.urdf", FIRST, " " * 2**24))
