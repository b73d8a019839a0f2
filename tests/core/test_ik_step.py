"""The 20 ms damped least-squares step. Every run here is also checked against the vendor's limits."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from support.pinocchio_arm import PinocchioArm
from validation import fr3_limits

ROBOT = dm.Robot.fr3()
ORACLE = PinocchioArm.fr3()
TICK = 0.02
STRETCHED = np.array([0, 0, 0, -0.467, 0, 3.0, 0.8])


def follow(q, X, ticks):
    path = [np.asarray(q, float)]
    for _ in range(ticks):
        path.append(ROBOT.ik_step(path[-1], X))
    path = np.array(path)
    assert (path[1:] >= fr3_limits.LOWER).all()
    assert (path[1:] <= fr3_limits.UPPER).all()
    speeds = np.diff(path, axis=0) / TICK
    least, greatest = fr3_limits.speed_bounds(path[1:])
    np.testing.assert_array_less(np.abs(speeds - speeds.clip(least, greatest)), 1e-9)
    return path


def shake(path):
    """The size of the largest step that the next one reverses."""
    steps = np.diff(path, axis=0)
    return np.sqrt(np.maximum(0, -(steps[1:] * steps[:-1]).sum(axis=-1)).max(axis=0))


def sample(count, *, seed=0):
    return np.random.default_rng(seed).uniform(ROBOT.lower, ROBOT.upper, (count, 7))


def test_nearby_targets_are_reached():
    Q = sample(300)
    starts = np.clip(Q + np.random.default_rng(1).uniform(-0.3, 0.3, Q.shape), ROBOT.lower, ROBOT.upper)
    assert ORACLE.reaches(follow(starts, ROBOT.fk(Q), 100)[-1], ROBOT.fk(Q)).mean() > 0.98


def test_an_arm_on_its_target_stays_still():
    Q = sample(300)
    np.testing.assert_allclose(ROBOT.ik_step(Q, ROBOT.fk(Q)), Q, rtol=0, atol=1e-12)


def test_a_moving_target_is_tracked_within_a_millimetre():
    q, X = ROBOT.ready, ROBOT.fk(ROBOT.ready)
    centre = X[:3, 3] + [0.1, 0, 0]
    for angle in np.arange(200) * 0.05:
        X[:3, 3] = centre + 0.1 * np.array([-np.cos(angle), np.sin(angle), 0])
        q = ROBOT.ik_step(q, X)
        assert np.linalg.norm(ORACLE.fk(q)[:3, 3] - X[:3, 3]) < 1e-3


def test_a_step_at_full_speed_still_heads_straight_for_the_target():
    X = ROBOT.fk(ROBOT.ready)
    direction = np.array([2, 2, -1]) / 3
    X[:3, 3] += 0.3 * direction
    step = ROBOT.ik_step(ROBOT.ready, X) - ROBOT.ready
    assert np.abs(step / TICK / ROBOT.max_speed).max() > 0.99
    twist = ORACLE.jacobian(ROBOT.ready) @ step
    assert twist[:3] @ direction / np.linalg.norm(twist) > 0.98


def test_spare_freedom_returns_to_the_ready_posture_as_the_tool_works():
    here, there = ROBOT.fk([ROBOT.ready, np.add(ROBOT.ready, [0, 0.4, 0, 0.3, 0, 0.1, 0])])
    q = ROBOT.ik(here, np.add(ROBOT.ready, [0.9, 0, -0.6, 0, -0.5, 0, 0.5])).q
    assert np.linalg.norm(q - ROBOT.ready) > 1
    for X in [there, here] * 10:
        q = follow(q, X, 30)[-1]
    assert np.linalg.norm(q - ROBOT.ready) < 0.2


def test_the_limits_are_the_fr3s_and_not_the_pandas():
    q = ROBOT.ready.copy()
    q[5] = 4.2
    assert ORACLE.reaches(follow(ROBOT.ready, ROBOT.fk(q), 200)[-1:], [ROBOT.fk(q)]).all()
    np.testing.assert_allclose(ROBOT.ik_step(q, ROBOT.fk(q)), q)
    q[5] = 0.2
    with pytest.raises(dm.InputError, match=r"'fr3_joint6' is at 0\.2.*0\.5445.* to 4\.5169"):
        ROBOT.ik_step(q, ROBOT.fk(q))


@pytest.mark.parametrize("end", [ROBOT.lower, ROBOT.upper], ids=["lower", "upper"])
def test_each_joint_driven_at_its_end_keeps_inside_the_speed_envelope(end):
    outward = np.sign(end - ROBOT.ready) * np.eye(7)
    q = np.where(outward != 0, end, sample(40)[:, None] / 2 + ROBOT.ready / 2) - 0.6 * outward
    q, outward = q.reshape(-1, 7), np.tile(outward, (40, 1))
    for _ in range(80):
        q = follow(q, ROBOT.fk(q + 0.3 * outward), 1)[-1]
    assert (np.abs(q - end).min(axis=0) < 0.01).all()


@pytest.mark.parametrize("start", [ROBOT.ready, STRETCHED], ids=["ready", "stretched"])
@pytest.mark.parametrize("distance", [0.86, 1.0, 2.0, 1e9])
def test_a_target_out_of_reach_is_approached_calmly_and_then_left(start, distance):
    home = ROBOT.fk(ROBOT.ready)
    far = home.copy()
    far[:3, 3] = distance, 0, 0.333
    path = follow(start, far, 500)
    assert shake(path[200:]) < 1e-6
    assert np.abs(path[-1] - path[-2]).max() < 1e-4
    assert ORACLE.fk(path[-1])[0, 3] > 0.75
    assert ORACLE.reaches(follow(path[-1], home, 200)[-1:], [home]).all()


def test_no_arm_shakes_wherever_it_gets_stuck():
    targets = ROBOT.fk(sample(500))
    targets[:, :3, 3] *= np.linspace(1, 3, 500)[:, None]
    assert shake(follow(sample(500, seed=1), targets, 500)[-20:]).max() < 1e-3


@pytest.mark.parametrize("joint", range(7))
@pytest.mark.parametrize("side", [-1, 1])
def test_a_hair_past_a_limit_the_only_way_is_in(joint, side):
    outward = side * np.eye(7)[joint]
    q = np.where(outward != 0, ROBOT.upper if side > 0 else ROBOT.lower, ROBOT.ready) + 1e-4 * outward
    for X in ROBOT.fk([q, q + 0.2 * outward]):
        assert (follow(q, X, 1)[-1] - q) @ outward < 0
    inside = ROBOT.fk(q - 0.2 * outward)
    assert ORACLE.reaches(follow(q, inside, 100)[-1:], [inside]).all()


def test_pushing_on_a_limit_with_lag_and_noise_does_not_chatter():
    random = np.random.default_rng(0)
    start = np.array([0, -0.3, 0, -2.8, 0, 2.5, 0.8])
    X = ROBOT.fk(start - 0.45 * np.eye(7)[3])
    commands = [start] * 3
    for _ in range(1500):
        commands.append(ROBOT.ik_step(commands[-3] + random.normal(0, 1e-5, 7), X))
    settled = np.array(commands[-100:])
    assert settled[:, 3].max() < ROBOT.lower[3] + 0.01
    assert np.abs(np.diff(settled, axis=0)).max() < 1e-3


@pytest.mark.parametrize("angle", [0, 1e-12, np.pi - 1e-9, np.pi])
@pytest.mark.parametrize("axis", [(1, -1, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_no_turn_and_half_turns_give_a_turn_about_the_right_axis(angle, axis):
    axis = np.divide(axis, np.linalg.norm(axis))
    X = ROBOT.fk(ROBOT.ready)
    X[:3, :3] = Rotation.from_rotvec(angle * axis).as_matrix() @ X[:3, :3]
    turn = (ORACLE.jacobian(ROBOT.ready) @ (follow(ROBOT.ready, X, 1)[-1] - ROBOT.ready))[3:]
    if angle < 1:
        assert np.linalg.norm(turn) < 1e-11
    else:
        assert abs(turn @ axis) > max(0.02, 0.95 * np.linalg.norm(turn))
