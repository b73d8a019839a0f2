"""Kinematics beside placo, roboticstoolbox, the analytic solvers and Pinocchio. Pinocchio checks every answer."""

import ctypes
import json
import subprocess
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distribution
from math import isnan
from pathlib import Path
from xml.etree import ElementTree

import frankik
import ik_geo
import numpy as np
import pinocchio as pin
import pytest
import roboticstoolbox as rtb
from eaik.pybindings import EAIK
from ur_analytic_ik import ur3e

import duomind_core as dm
from duomind_core.cell import fr3
from support.pinocchio_arm import FR3_URDF, SIX_JOINT_URDF, PinocchioArm
from timing import Calls, Timing
from validation.urdf_vendors import VENDORS

BENCHES = Path(__file__).parent
PLACO_PYTHON = BENCHES.parent / ".venv-placo/bin/python"
GEOFIK = BENCHES.parent / "build/geofik/geofik_sweep.so"
CASES = 1000


@dataclass
class Arm:
    label: str
    robot: dm.Robot
    urdf: Path
    oracle: PinocchioArm

    def sample(self, *, count=CASES, margin=0.0):
        lower, upper = self.robot.lower + margin, self.robot.upper - margin
        return np.random.default_rng(0).uniform(lower, upper, (count, len(lower)))

    def poses(self, Q):
        return np.array([self.oracle.fk(q) for q in Q])

    def solved(self, Q, targets):
        inside = ((self.robot.lower <= Q) & (self.robot.upper >= Q)).all(axis=1)
        return inside & self.oracle.reaches(np.nan_to_num(Q), targets)


@pytest.fixture(scope="module")
def franka():
    return Arm("FR3", dm.Robot.fr3(), FR3_URDF, PinocchioArm.fr3())


def arm_from(label, urdf):
    robot = dm.Robot.from_urdf(urdf, tip="tool0")
    return Arm(label, robot, urdf, PinocchioArm(urdf, "tool0", robot.joint_names))


@pytest.fixture(scope="module")
def six_joints():
    return arm_from("6 joints", SIX_JOINT_URDF)


@pytest.fixture(scope="module", params=["franka", "six_joints"])
def arm(request):
    return request.getfixturevalue(request.param)


def write_bare_urdf(arm, path):
    """The arm alone, so that placo neither looks for meshes nor solves for the fingers."""
    document = ElementTree.parse(arm.urdf)
    for link in document.iterfind("link"):
        link[:] = []
    for joint in document.iterfind("joint"):
        if joint.get("name") not in arm.robot.joint_names:
            joint.set("type", "fixed")
    document.write(path)
    return str(path)


def toolbox_chain(robot):
    """The same chain and limits, in roboticstoolbox's fastest form."""

    def constant(X):
        return [] if np.allclose(X, np.eye(4), rtol=0, atol=1e-15) else [rtb.ET.SE3(np.array(X))]

    steps = []
    for joint in robot.joints:
        steps += [*constant(joint.X_parent_joint), rtb.ET.Rz(qlim=[joint.lower, joint.upper])]
    return rtb.ETS(steps + constant(robot.X_last_tool))


def compare_with_toolbox(compare, job, arm, targets, seeds, *, target, describe):
    chain = toolbox_chain(arm.robot)
    cases = list(zip(targets, seeds, strict=True))
    # Its default tolerance would miss most targets at our accuracy.
    ours, peer = Calls(arm.robot.ik, cases), Calls(partial(chain.ik_LM, tol=5e-11, k=0.1), cases)
    our_q, peer_q = (np.array([solution.q for solution in side.answers()]) for side in (ours, peer))
    assert arm.solved(our_q, targets).mean() >= 0.999
    assert arm.solved(peer_q, targets).mean() >= 0.9
    quality = f"{describe(our_q)}; peer {describe(peer_q)}"
    compare(job, ours, peer, peer_name="roboticstoolbox ik_LM", target=target, quality=quality, rounds=5)
    return our_q


def test_dls_step(compare, arm, tmp_path):
    assert PLACO_PYTHON.exists(), f"placo needs an environment of its own at {PLACO_PYTHON}; `make bench` creates it"
    starts = arm.sample(margin=0.2)
    targets = arm.poses(starts + np.random.default_rng(1).uniform(-0.02, 0.02, starts.shape))
    job = {
        "urdf": write_bare_urdf(arm, tmp_path / "arm.urdf"),
        "tip": arm.oracle.tip,
        "joint_names": arm.robot.joint_names,
        "starts": starts.tolist(),
        "targets": targets.tolist(),
        "rounds": 7,
    }
    (tmp_path / "job.json").write_text(json.dumps(job))
    command = [PLACO_PYTHON, "-I", BENCHES / "peers/placo_step.py", tmp_path / "job.json"]
    placo = json.loads(subprocess.check_output(command))
    ours = Calls(arm.robot.ik_step, list(zip(starts, targets, strict=True)))

    before, our_left, peer_left = (
        np.median(arm.oracle.errors(Q, targets)[0]) for Q in (starts, ours.answers(), placo["answers"])
    )
    assert max(our_left, peer_left) < 0.2 * before
    quality = f"{before * 1e3:.0f} mm off becomes {our_left * 1e3:.2f}; peer {peer_left * 1e3:.2f}"
    peer = Timing.typical(placo["median"])
    name = f"one DLS step, median, {arm.label}"
    compare(name, ours, peer, peer_name="placo", target=8, statistic="median", quality=quality)


def test_cold_ik(compare, arm):
    configurations = arm.sample(count=2 * CASES)
    targets, seeds = arm.poses(configurations[:CASES]), configurations[CASES:]

    def describe(Q):
        return f"{arm.solved(Q, targets).mean():.1%} solved"

    compare_with_toolbox(compare, f"IK, random seed, {arm.label}", arm, targets, seeds, target=20, describe=describe)


def test_warm_ik(compare, arm):
    solutions = arm.sample()
    offsets = np.random.default_rng(1).choice([-0.05, 0.05], solutions.shape)
    targets, seeds = arm.poses(solutions), np.clip(solutions + offsets, arm.robot.lower, arm.robot.upper)

    def strayed(Q):
        return (np.linalg.norm(Q - seeds, axis=1) > 0.5).mean()

    def describe(Q):
        return f"{arm.solved(Q, targets).mean():.1%} solved, {strayed(Q):.1%} over 0.5 rad away"

    job = f"IK, seed 0.05 rad off, {arm.label}"
    assert strayed(compare_with_toolbox(compare, job, arm, targets, seeds, target=15, describe=describe)) < 0.01


def cold_calls(arm, targets):
    """Ours from the default seed, and the share that it solves."""
    ours = Calls(arm.robot.ik, [(X,) for X in targets])
    rate = arm.solved(np.array([solution.q for solution in ours.answers()]), targets).mean()
    assert rate >= 0.999
    return ours, rate


def coarse_to_fine(limit):
    """Angles for joint 7. To stop at the first that works is far quicker than the peers' own sweeps."""
    return list(dict.fromkeys(limit * step / 2**level for level in range(7) for step in range(1 - 2**level, 2**level)))


def test_cold_ik_beside_geofik(compare, franka):
    assert GEOFIK.exists(), f"GeoFIK is compiled from its source, to {GEOFIK}; `make bench` does that"
    time_sweeps = ctypes.CDLL(GEOFIK).time_sweeps
    time_sweeps.restype = ctypes.c_double
    # It knows only the Panda's limits, so the poses are from postures that both arms have.
    panda_lower = -2.8973, -1.7628, -2.8973, -3.0718, -2.8973, -0.0175, -2.8973
    panda_upper = 2.8973, 1.762, 2.8973, -0.0698, 2.8973, 3.7525, 2.8973
    lower, upper = np.maximum(franka.robot.lower, panda_lower), np.minimum(franka.robot.upper, panda_upper)
    targets = franka.poses(np.random.default_rng(0).uniform(lower, upper, (CASES, 7)))
    angles, answers = np.array(coarse_to_fine(upper[6])), np.zeros((CASES, 7))
    limits = np.array(franka.robot.lower), np.array(franka.robot.upper)
    arguments = CASES, targets.ctypes, len(angles), angles.ctypes, limits[0].ctypes, limits[1].ctypes, answers.ctypes

    (ours, our_rate), seconds = cold_calls(franka, targets), []
    for _ in range(15):
        seconds.append(time_sweeps(*arguments))
        timing = ours.measure(rounds=1)
    peer_rate = franka.solved(answers, targets).mean()
    assert peer_rate >= 0.9
    quality = f"{our_rate:.1%} solved; peer {peer_rate:.1%}"
    peer, name = Timing.typical(min(seconds)), "GeoFIK from C++, joint 7 swept"
    compare("IK, ready seed, FR3", timing, peer, peer_name=name, target=2, quality=quality)


def test_cold_ik_beside_frankik(compare, franka):
    # frankik knows only narrower limits than the FR3's, and takes the flange's pose.
    lower, upper = np.array(frankik.q_min_fr3), np.array(frankik.q_max_fr3)
    targets = franka.poses(np.random.default_rng(0).uniform(lower, upper, (CASES, 7)))
    X_tcp_flange = np.linalg.inv(franka.oracle.fk(fr3.READY)) @ franka.oracle.fk(fr3.READY, "fr3_link8")
    ready, sweep = franka.robot.ready, coarse_to_fine(upper[6].item())

    def analytic(X_base_flange):
        for q7 in sweep:
            branches = frankik.ik_full(X_base_flange, ready, q7, True)
            for branch, first in enumerate(branches[:, 0].tolist()):
                if not isnan(first):
                    return branches[branch]
        return ready

    ours, our_rate = cold_calls(franka, targets)
    peer = Calls(analytic, [(X @ X_tcp_flange,) for X in targets])
    peer_rate = franka.solved(np.array(peer.answers()), targets).mean()
    assert peer_rate >= 0.9
    quality = f"{our_rate:.1%} solved; peer {peer_rate:.1%}"
    compare("IK, ready seed, FR3", ours, peer, peer_name="frankik, joint 7 swept", target=2, quality=quality)


def compare_with_branches(compare, arm, targets, peer, name, branches_of):
    """The peer gives every branch. It is not charged for choosing one, nor held to the limits."""
    ours, our_rate = cold_calls(arm, targets)
    branches = [np.reshape(branches_of(answer), (-1, 6)) for answer in peer.answers()]
    peer_rate = np.mean(
        [len(Q) and arm.oracle.reaches(Q, [X] * len(Q)).any() for Q, X in zip(branches, targets, strict=True)]
    )
    assert peer_rate >= 0.9
    quality = f"{our_rate:.1%} solved; peer {peer_rate:.1%}"
    compare(f"IK, ready seed, {arm.label}", ours, peer, peer_name=name, target=2, quality=quality)


def test_cold_ik_beside_the_subproblem_solvers(compare, six_joints):
    frames, X_at_zero = six_joints.robot.joint_poses(np.zeros(6)), six_joints.oracle.fk(np.zeros(6))
    axes, offsets = frames[:, :3, 2], np.diff([np.zeros(3), *frames[:, :3, 3], X_at_zero[:3, 3]], axis=0)
    targets = six_joints.poses(six_joints.sample())

    eaik = EAIK.Robot(axes.T, offsets.T, X_at_zero[:3, :3], [], True)
    peer = Calls(eaik.calculate_IK, [(X,) for X in targets])
    compare_with_branches(compare, six_joints, targets, peer, "EAIK", lambda answer: answer.Q)

    # It takes the tool's turn from where it is at zero, column by column.
    turns = [(X[:3, :3] @ X_at_zero[:3, :3].T).T.tolist() for X in targets]
    solver = ik_geo.Robot.three_parallel_two_intersecting(axes.tolist(), _meeting_at_the_wrist(offsets).tolist())
    peer = Calls(solver.get_ik, list(zip(turns, targets[:, :3, 3].tolist(), strict=True)))
    compare_with_branches(compare, six_joints, targets, peer, "ik-geo", lambda answer: [q for q, _ in answer])


def _meeting_at_the_wrist(offsets):
    """The fifth joint's origin, moved along its axis to the sixth's."""
    return np.array([*offsets[:4], offsets[4] + offsets[5], np.zeros(3), offsets[6]])


def test_cold_ik_beside_the_solver_for_one_make(compare):
    vendor = VENDORS["ur3e"]
    arm = arm_from("UR3e", Path(distribution(vendor.package).locate_file(vendor.urdf)))
    targets = arm.poses(arm.sample())
    # Its base frame is half a turn from the URDF's.
    peer = Calls(ur3e.inverse_kinematics, [(np.diag([-1.0, -1, 1, 1]) @ X,) for X in targets])
    compare_with_branches(compare, arm, targets, peer, "ur-analytic-ik", np.array)


def test_forward_kinematics(compare, franka):
    model, data = franka.oracle.model, franka.oracle.data
    tip = model.getFrameId(franka.oracle.tip)

    def pinocchio_fk(q):
        pin.forwardKinematics(model, data, q)
        return pin.updateFramePlacement(model, data, tip)

    Q = franka.sample()
    ours, peer = Calls(franka.robot.fk, [(q,) for q in Q]), Calls(pinocchio_fk, [(np.r_[q, 0, 0],) for q in Q])
    error = np.abs(np.array(ours.answers()) - [X.homogeneous for X in peer.answers()]).max()
    assert error < 1e-12
    compare("forward kinematics, FR3", ours, peer, peer_name="Pinocchio", quality=f"agree to {error:.0e}")


@pytest.mark.parametrize(
    ("form", "convert"),
    [
        ("lists", np.ndarray.tolist),
        ("float32", lambda array: array.astype(np.float32)),
        ("strided arrays", lambda array: np.stack([array, array], axis=-1)[..., 0]),
    ],
)
def test_step_from_other_inputs(compare, franka, form, convert):
    starts = franka.sample(margin=0.2)
    plain = list(zip(starts, franka.poses(starts + 0.01), strict=True))
    ours = Calls(franka.robot.ik_step, [(convert(q), convert(X)) for q, X in plain])
    peer = Calls(franka.robot.ik_step, plain)
    error = np.abs(np.array(ours.answers()) - peer.answers()).max()
    assert error < 1e-4
    compare(f"one DLS step, from {form}", ours, peer, peer_name="ours, from float64", quality=f"agree to {error:.0e}")


@pytest.mark.parametrize("method", ["fk", "jacobian", "ik_step", "ik"])
def test_batch(compare, franka, method):
    robot, Q = franka.robot, franka.sample(count=20 * CASES, margin=0.2)
    arguments = {"ik_step": (Q, robot.fk(Q + 0.01)), "ik": (robot.fk(Q), Q[::-1].copy())}.get(method, (Q,))
    call = getattr(robot, method)
    batch, singles = Calls(call, [arguments]), Calls(call, list(zip(*arguments, strict=True))[:CASES])
    together, apart = batch.answers()[0], singles.answers()
    if method == "ik":
        together, apart = together.q, [solution.q for solution in apart]
    np.testing.assert_allclose(together[:CASES], apart, rtol=0, atol=1e-12)
    per_row = Timing.typical(batch.measure(rounds=3).median / len(Q))
    compare(f"{method}, per row of {len(Q):,}", per_row, singles, peer_name="ours, call by call")
