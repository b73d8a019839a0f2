"""The FR3's description, forward kinematics, and how the calls take their arguments."""

import copy
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.cell import fr3
from support.pinocchio_arm import PinocchioArm

ROBOT = dm.Robot.fr3()
ORACLE = PinocchioArm.fr3()
Q = np.random.default_rng(0).uniform(ROBOT.lower, ROBOT.upper, (203, 7))
X_READY = ROBOT.fk(ROBOT.ready)


def assert_same(ours, expected, tolerance=1e-12):
    np.testing.assert_allclose(ours, np.array(expected), rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("method", ["fk", "jacobian"])
def test_single_and_batched_calls_agree_with_pinocchio(method):
    ours, expected = getattr(ROBOT, method), [getattr(ORACLE, method)(q) for q in Q]
    assert_same([ours(q) for q in Q], expected)
    assert_same(ours(Q), expected)


@pytest.mark.parametrize("size", [1e-9, 1e3, 1e5, 1e9])
def test_angles_of_any_size_agree_with_pinocchio(size):
    assert_same(ROBOT.fk(Q[:20] * size), [ORACLE.fk(q) for q in Q[:20] * size])


def test_frames_are_the_vendors():
    links = ROBOT.joint_poses(Q[0])
    assert_same(links, [ORACLE.fk(Q[0], f"fr3_link{number}") for number in range(1, 8)])
    assert_same(links[-1] @ fr3.X_LINK7_HAND, ORACLE.fk(Q[0], "fr3_hand"))
    assert_same(links[-1] @ fr3.X_LINK7_HAND @ fr3.X_HAND_FINGERS, ORACLE.fk(Q[0], "fr3_leftfinger"))


def test_limits_lie_inside_the_vendors_newer_ones():
    model = ORACLE.model
    assert tuple(model.names[1:]) == ROBOT.joint_names + fr3.FINGER_NAMES
    gaps = np.r_[ROBOT.lower - model.lowerPositionLimit[:7], model.upperPositionLimit[:7] - ROBOT.upper]
    assert gaps.min() >= 0
    assert gaps.max() < 0.16
    assert_same(ROBOT.max_speed, model.velocityLimit[:7])
    assert_same(fr3.MAX_TORQUE, model.effortLimit[:7])
    assert model.upperPositionLimit[7:].sum() == fr3.MAX_WIDTH


def test_the_fr3_needs_no_pinocchio():
    script = "import sys, duomind_core as dm; dm.Robot.fr3(); sys.exit('pinocchio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_tool_moves_the_tool_point_and_leaves_the_original():
    X_tool_tip = np.eye(4)
    X_tool_tip[:3] = np.c_[Rotation.from_rotvec([0.3, -0.2, 0.9]).as_matrix(), [0.02, -0.05, 0.2]]
    assert_same(ROBOT.with_tool(X_tool_tip).fk(Q), ROBOT.fk(Q) @ X_tool_tip)
    assert_same(ROBOT.fk(Q[0]), ORACLE.fk(Q[0]))
    with pytest.raises(dm.InputError, match="X_tool_newtool must have shape"):
        ROBOT.with_tool([0, 0, 0.1])


def test_a_robot_can_be_copied_but_not_edited():
    assert_same(copy.deepcopy(ROBOT).fk(Q), ROBOT.fk(Q))
    with pytest.raises(ValueError, match="read-only"):
        ROBOT.upper[0] = 0
    with pytest.raises(AttributeError):
        ROBOT.max_speed = ROBOT.max_speed / 2


@pytest.mark.parametrize("rows", [0, slice(3)], ids=["single", "batch"])
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        list,
        np.asfortranarray,
        lambda array: array.astype(np.float32),
        lambda array: array.astype(">f8"),
        lambda array: np.stack([array, array + 1], axis=-1)[..., 0],
        lambda array: np.flip(np.flip(array).copy()),
    ],
    ids=["lists", "list of arrays", "fortran", "float32", "big-endian", "strided", "reversed"],
)
def test_every_form_of_array_gives_the_same_answer(convert, rows):
    q, X = (values[rows].astype(np.float32).astype(float) for values in (Q, ROBOT.fk(Q + 0.01)))
    assert_same(ROBOT.ik_step(convert(q), convert(X)), ROBOT.ik_step(q, X), 0)


def test_integers_are_numbers_too():
    expected = ORACLE.fk([0, 0, 0, -2, 0, 2, 1])
    assert_same(ROBOT.fk((0, 0, 0, -2, 0, 2.0, 1)), expected)
    assert_same(ROBOT.fk(np.array([0, 0, 0, -2, 0, 2, 1])), expected)


@pytest.mark.parametrize(
    ("q", "message"),
    [
        (np.zeros(6), r"q must have shape \(7,\) or \(N, 7\), not \(6,\)"),
        (np.zeros((7, 1)), r"not \(7, 1\)"),
        (np.zeros((2, 2, 7)), r"not \(2, 2, 7\)"),
        (None, "not None"),
        ("ready", "q must be an array of real numbers"),
        ([[0] * 7, [0] * 6], "q must be an array of real numbers"),
        (np.zeros(7, complex), "q must be an array of real numbers"),
        ([10**400] * 7, "q must be an array of real numbers"),
        ([0.0] * 6 + [np.nan], "q must be finite.* nan"),
        (np.r_[Q[:2], np.full((1, 7), -np.inf)], r"q\[2\] must be finite.* -inf"),
    ],
)
def test_a_bad_configuration_is_named(q, message):
    with pytest.raises(dm.InputError, match=message):
        ROBOT.fk(q)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (X_READY[:3], r"X must have shape \(4, 4\)"),
        (X_READY.T, "last row"),
        (np.diag([0, 0, 0, 1]), "unit axes"),
        (np.diag([1.01, 1, 1, 1]), "unit axes"),
        (np.diag([1, 1, -1, 1]), "reflection"),
        ([X_READY, X_READY.T], r"X\[1\] is not a rigid pose"),
        (X_READY * np.nan, "finite"),
    ],
)
def test_a_bad_pose_is_named(X, message):
    with pytest.raises(dm.InputError, match=message):
        ROBOT.ik(X, ROBOT.ready)
    with pytest.raises(dm.InputError, match=message):
        ROBOT.ik_step(ROBOT.ready, X)


def test_batches_broadcast_a_single_item_and_must_otherwise_match():
    assert_same(ROBOT.ik_step(Q, X_READY), [ROBOT.ik_step(q, X_READY) for q in Q])
    assert_same(ROBOT.ik(X_READY, Q).q, [ROBOT.ik(X_READY, q).q for q in Q])
    assert ROBOT.fk(Q[:0]).shape == (0, 4, 4)
    assert ROBOT.ik(ROBOT.fk(Q[:0])).q.shape == (0, 7)
    with pytest.raises(dm.InputError, match="as many rows as each other, not 3 and 2"):
        ROBOT.ik_step(Q[:3], ROBOT.fk(Q[:2]))


def test_arguments_follow_pythons_rules():
    assert_same(ROBOT.ik_step(X=X_READY, q=Q[0]), ROBOT.ik_step(Q[0], X_READY))
    assert_same(ROBOT.ik(X_READY, **{"SEED".lower(): Q[0]}).q, ROBOT.ik(X_READY, Q[0]).q)
    assert str(inspect.signature(ROBOT.ik)) == "(X, seed=None)"
    for message, call in {
        "at most 2 positional": lambda: ROBOT.ik_step(Q[0], X_READY, True),
        "no argument 'sead'; it takes: X, seed": lambda: ROBOT.ik(X_READY, sead=Q[0]),
        "two values for 'q'": lambda: ROBOT.fk(Q[0], q=Q[0]),
        "needs the argument 'X'": lambda: ROBOT.ik_step(Q[0]),
        "never called": lambda: dm.Robot.__new__(dm.Robot).fk(Q[0]),
    }.items():
        with pytest.raises(TypeError, match=message):
            call()


def test_calls_leave_their_arguments_alone_and_hold_no_reference():
    q, X = Q[0].copy(), X_READY.copy()
    references = sys.getrefcount(q), sys.getrefcount(X)
    ROBOT.ik(X, q), ROBOT.ik_step(q, X), ROBOT.fk(q)
    assert (sys.getrefcount(q), sys.getrefcount(X)) == references
    assert_same(q, Q[0], 0)


def test_threads_sharing_a_robot_get_the_answers_of_single_calls():
    many = np.tile(Q, (50, 1))
    targets = ROBOT.fk(many)
    assert_same(targets, np.tile(ROBOT.fk(Q), (50, 1, 1)), 0)
    expected = np.tile([ROBOT.ik(X).q for X in targets[: len(Q)]], (50, 1))
    with ThreadPoolExecutor(3) as pool:
        for solution in pool.map(ROBOT.ik, [targets] * 3):
            assert_same(solution.q, expected, 0)
