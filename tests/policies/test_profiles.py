"""What a policy's numbers mean, and what it is shown."""

import numpy as np
import pinocchio as pin
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.policies.actions import joint_path
from duomind_core.policies.profile import load_profile
from support.pinocchio_arm import PinocchioArm
from support.policy_rig import BARE, POSITIONS, TOOL, VELOCITIES, Log, Scripted, steady
from validation.loop import READY, ring


@pytest.mark.parametrize("horizon", [10, 15])
def test_droids_half_is_an_offset_of_a_tenth_of_a_radian_and_one_closes(horizon):
    chunk = steady(0.5, gripper=1, steps=horizon)
    path = joint_path(chunk, load_profile("droid"), dm.Robot.fr3(), READY, 0)
    np.testing.assert_allclose(np.diff([READY, *path], axis=0), [[0.045, 0, 0, 0, 0, 0, 0]] * horizon, atol=1e-12)
    profile = {"extends": "droid", "images": {}}
    with dm.Workcell(BARE, policy=Scripted(chunk), policy_profile=profile, policy_latency=0) as team:
        log = Log(team)
        team["left"].act("turn", seconds=1.4).wait()
        assert log.speeds(0.8, 1.4).mean() == pytest.approx(0.045 * 15, rel=0.03)
        assert team["left"].state.width < 0.001


def test_droids_response_is_the_share_of_an_offset_that_its_controller_covers():
    """Its joint and Cartesian springs pull towards the measured joints plus the offset, which is renewed each step."""
    arm, profile = PinocchioArm.fr3(), load_profile("droid")
    J, q = arm.jacobian(READY), np.pad(READY, (0, arm.model.nq - 7))
    M = pin.crba(arm.model, arm.data, q)[:7, :7]
    K = np.diag([40, 30, 50, 25, 35, 25, 10]) + J.T @ np.diag([400] * 3 + [15] * 3) @ J
    D = np.diag([4, 6, 5, 5, 3, 2, 1]) + J.T @ np.diag([37] * 3 + [2] * 3) @ J
    dynamics = np.block([[np.zeros((7, 7)), np.eye(7)], [-np.linalg.solve(M, K), -np.linalg.solve(M, D)]])
    step, offsets, velocities = expm(dynamics * profile.period), np.eye(7), np.zeros((7, 7))
    for _ in range(100):
        errors, velocities = np.split(step @ np.vstack([-offsets, velocities]), 2)
    shares = np.diag(offsets + errors)
    assert profile.response == pytest.approx(shares.mean(), abs=0.03)


def spoilt(value, column=3):
    chunk = steady(0.5)
    chunk[-1, column] = value
    return chunk


@pytest.mark.parametrize(
    ("chunk", "profile", "cause"),
    [
        (steady(0.5, columns=7), VELOCITIES, r"shape \(15, 7\); the profile needs \(1 to 512, 8\)"),
        (steady(0.5, steps=0), VELOCITIES, r"shape \(0, 8\)"),
        (spoilt(np.nan), VELOCITIES, "NaN"),
        (spoilt(1e6), VELOCITIES, r"action 14, column 3 is 1e\+06"),
        (spoilt(255, column=7), VELOCITIES, "column 7 is 255"),
        (steady(0.5), POSITIONS, "column 3 is 0, outside"),
        ([["left"] * 8], VELOCITIES, "not numbers"),
        (lambda observation: observation["image"], VELOCITIES, "KeyError: 'image'"),
    ],
)
def test_a_bad_chunk_is_refused_whole(chunk, profile, cause):
    with dm.Workcell(BARE, policy=Scripted(chunk), policy_profile=profile, policy_latency=0) as team:
        log = Log(team)
        with pytest.raises(dm.PolicyError, match=f"left cannot turn: its policy failed 3 times in a row: .*{cause}"):
            team["left"].act("turn").wait()
        assert not log.motion[1].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policy_profile": None}, "needs a profile, which says what its numbers mean: droid, libero, robo"),
        ({"policy_profile": "driod"}, "did you mean 'droid'"),
        ({"policy_profile": VELOCITIES | {"rate": 3}}, "unknown key 'rate'; did you mean 'rate_hz'"),
        ({"policy_profile": {"action": "joint_deltas", "rate_hz": 10}}, "gripper: this key is required"),
        ({"policy_execute": 0}, "execute"),
        ({"policy_latency": float("nan")}, "latency"),
        ({"policy": None}, "but no policy"),
        ({"policy": object()}, "has no method `infer`"),
        ({"policy": "pi05"}, "neither ws://HOST:PORT nor module:factory"),
        ({"policy": "http://127.0.0.1"}, "must be ws://HOST:PORT"),
        ({"policy": {"lift": Scripted(None)}}, "unknown arm 'lift'"),
    ],
)
def test_mistaken_options_are_named_before_anything_starts(options, cause, tmp_path):
    with pytest.raises(dm.InputError, match=cause):
        dm.Workcell(BARE, out=tmp_path / "run", **{"policy": Scripted(None), "policy_profile": VELOCITIES} | options)
    assert not (tmp_path / "run").exists()


def test_a_sentence_needs_a_policy():
    with dm.Workcell(BARE) as team, pytest.raises(dm.StepRefusedError, match="only a learned policy"):
        team["left"].act("wave")


def test_liberos_offsets_are_along_and_about_the_bases_axes():
    robot, profile = dm.Robot.fr3(), load_profile("libero")
    path = joint_path(steady(1, 0, -0.5, 0, 0, 0.4, columns=7, steps=5), profile, robot, READY, 0)
    start, end = robot.fk(READY), robot.fk(path[-1])
    np.testing.assert_allclose(end[:3, 3] - start[:3, 3], 5 * 0.27 * 0.05 * np.array([1, 0, -0.5]), atol=1e-3)
    turn = Rotation.from_matrix(end[:3, :3] @ start[:3, :3].T).as_rotvec()
    np.testing.assert_allclose(turn, [0, 0, 5 * 0.27 * 0.5 * 0.4], atol=2e-3)


def test_liberos_state_is_in_the_bases_frame_and_its_minus_one_is_open():
    policy = Scripted(steady(0.1, 0, 0, 0.02, columns=7, gripper=-1))
    with dm.Workcell(ring(3), policy={"B": policy}, policy_profile=TOOL, policy_latency=0) as team:
        team["B"].act("reach", seconds=1).wait()
    states = np.array([observation["observation/state"] for observation in policy.observations])
    np.testing.assert_allclose(states[0, :3], dm.Robot.fr3().fk(READY)[:3, 3], atol=1e-4)
    np.testing.assert_allclose(np.diff(states[1:, :3], axis=0), [[5 * 0.005, 0, 0]] * (len(states) - 2), atol=2e-3)
    np.testing.assert_allclose(np.diff(states[1:, 3]), 5 * 0.01, atol=5e-3)  # on through half a turn
    np.testing.assert_allclose(states[-1, 6:], [0.04, -0.04], atol=1e-4)


def test_one_joint_policy_drives_all_arms_and_holds_those_without_a_prompt():
    policy = Scripted(np.hstack([steady(0.1), steady(-0.1), steady(0.1)]))
    with dm.Workcell(ring(3, 1.5), policy=policy, policy_profile=VELOCITIES | {"all_arms": True}) as team:
        team.wait(team["A"].act("left", seconds=1), team["B"].act("right", seconds=1))
        assert [arm.state.q[0] for arm in team] == pytest.approx([0.3, -0.3, 0], abs=0.04)
    assert policy.observations[0]["prompt"] == "A: left; B: right"
    np.testing.assert_allclose(policy.observations[0]["observation/joint_position"], np.tile(READY, 3), atol=1e-4)


def test_each_arm_may_have_its_own_policy_and_profile():
    policies = {"A": Scripted(steady(0.1)), "B": Scripted([-0.2, *READY[1:], 1])}
    profiles = {"A": VELOCITIES, "B": POSITIONS}
    with dm.Workcell(ring(2, 1.5), policy=policies, policy_profile=profiles, policy_latency=0) as team:
        team.wait(*(arm.act("turn", seconds=1) for arm in team))
        assert [arm.state.q[0] for arm in team] == pytest.approx([0.3, -0.2], abs=0.02)
