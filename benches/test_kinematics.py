"""Kinematics beside placo, roboticstoolbox, frankik and Pinocchio. Pinocchio checks every answer."""

import json
import subprocess
from dataclasses import dataclass
from functools import partial
from math import isnan
from pathlib import Path
from xml.etree import ElementTree

import frankik
import numpy as np
import pinocchio as pin
import pytest
import roboticstoolbox as rtb

import duomind_core as dm
from duomind_core.cell import fr3
from support.pinocchio_arm import FR3_URDF, SIX_JOINT_URDF, PinocchioArm
from timing import Calls, Timing

BENCHES = Path(__file__).parent
PLACO_PYTHON = BENCHES.parent / ".venv-placo/bin/python"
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


@pytest.fixture(scope="module", params=["fr3", "six_joints"])
def arm(request, franka):
    if request.param == "fr3":
        return franka
    robot = dm.Robot.from_urdf(SIX_JOINT_URDF, tip="tool0")
    return Arm("6 joints", robot, SIX_JOINT_URDF, PinocchioArm(SIX_JOINT_URDF, "tool0", robot.joint_names))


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


def test_cold_ik_beside_the_analytic_solver(compare, franka):
    # frankik knows only narrower limits than the FR3's, and takes the flange's pose.
    lower, upper = np.array(frankik.q_min_fr3), np.array(frankik.q_max_fr3)
    targets = franka.poses(np.random.default_rng(0).uniform(lower, upper, (CASES, 7)))
    X_tcp_flange = np.linalg.inv(franka.oracle.fk(fr3.READY)) @ franka.oracle.fk(fr3.READY, "fr3_link8")
    ready = franka.robot.ready
    # Coarse to fine, stopping at the first angle that works: far quicker than frankik's own sweep.
    sweep = [upper[6].item() * step / 2**level for level in range(7) for step in range(1 - 2**level, 2**level)]
    sweep = list(dict.fromkeys(sweep))

    def analytic(X_base_flange):
        for q7 in sweep:
            branches = frankik.ik_full(X_base_flange, ready, q7, True)
            for branch, first in enumerate(branches[:, 0].tolist()):
                if not isnan(first):
                    return branches[branch]
        return ready

    ours = Calls(franka.robot.ik, [(X, ready) for X in targets])
    peer = Calls(analytic, [(X @ X_tcp_flange,) for X in targets])
    our_rate = franka.solved(np.array([solution.q for solution in ours.answers()]), targets).mean()
    peer_rate = franka.solved(np.array(peer.answers()), targets).mean()
    assert our_rate >= 0.999
    assert peer_rate >= 0.9
    quality = f"{our_rate:.1%} solved; peer {peer_rate:.1%}"
    compare("IK, ready seed, FR3", ours, peer, peer_name="frankik, joint 7 swept", target=2, quality=quality)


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
