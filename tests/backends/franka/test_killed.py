"""The process that holds the real franky client is killed in mid-swing.

The robot then keeps its acceleration for 20 missed commands, as libfranka documents. That each joint then brakes at its
limit is our assumption: this shows that claims allow for such a stop, and not that an FR3 makes it.
"""

import base64
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from duomind_core.cell import fr3
from support.franka_rig import Robots
from validation.fr3_hulls import LINKS, hull_vertices, transformed
from validation.fr3_limits import READY

# It steps the server itself, through pipes that it inherits, so the kill falls on a known millisecond.
CLIENT = """
import json, signal, sys, types
from support.franka_rig import Rig, Robots
address, seconds, target = sys.argv[1], float(sys.argv[2]), json.loads(sys.argv[3])
robots = Robots.__new__(Robots)
robots.addresses, robots._process = [address], types.SimpleNamespace(stdin=sys.stdout, stdout=sys.stdin)
rig = Rig(None, speed=0.45, robots=robots)
rig.run(seconds, A=target)
print("swinging", file=sys.stderr, flush=True)
signal.pause()
"""
STRETCHED = np.array([0, 0.9, 0, -0.9, 0, 1.8, 0.8])
SPEED_LIMITS = np.array([joint.max_speed for joint in fr3.JOINTS])


def corners(q):
    """By body, the vertices of the vendor's collision hull, in the world."""
    X_world_links = dm.Robot.fr3().joint_poses(q)[:7]
    poses = dict(zip(LINKS[1:], X_world_links, strict=True)) | {"hand": X_world_links[6] @ fr3.X_LINK7_HAND}
    return {body: transformed(pose, hull_vertices()[body]) for body, pose in poses.items()}


def furthest(q_from, q_to):
    start, end = corners(q_from), corners(q_to)
    return np.array([np.linalg.norm(end[body] - start[body], axis=1).max() for body in start])


@pytest.mark.parametrize(
    ("start", "turn", "seconds"),
    [
        pytest.param(STRETCHED, [2, 0, 0, 0, 0, 0, 0], 0.24, id="speeding up"),
        pytest.param(STRETCHED, [2, 0, 0, 0, 0, 0, 0], 0.04, id="setting off", marks=pytest.mark.slow),
        pytest.param(READY, [0, 0, 0, 0, 2.5, 0, -2.5], 0.4, id="wrist", marks=pytest.mark.slow),
        pytest.param(READY, [1.5, 0.8, -1.5, 0.8, 1, 1, 1], 0.5, id="all joints", marks=pytest.mark.slow),
    ],
)
def test_a_killed_process_leaves_each_body_within_its_allowance(start, turn, seconds):
    with Robots([start]) as robots:
        command = [sys.executable, "-c", CLIENT, *robots.addresses, str(seconds), str(np.add(start, turn).tolist())]
        pipes = {"stdin": robots._process.stdout, "stdout": robots._process.stdin, "stderr": subprocess.PIPE}
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])}
        with subprocess.Popen(command, env=environment, **pipes) as client:
            swinging = b"swinging\n" in client.stderr
            client.kill()
        assert swinging
        assert client.returncode == -signal.SIGKILL
        robots.ask(step=400)
        rows = np.frombuffer(base64.b64decode(robots.ask(log=True)["rows"])).reshape(-1, 17)
    q = rows[np.flatnonzero(rows[:, 1])[-1] - 1 :, 3:10]
    dq = np.diff(q, axis=0) * 1e3
    assert np.abs(dq[0]).max() > 0.05
    assert dq[20] == pytest.approx(dq[0] + 20 * (dq[1] - dq[0]), abs=1e-6)
    assert not dq[-1].any()

    traits, share = FrankaBackend.traits, (np.abs(dq[0]) / SPEED_LIMITS).max()
    speeds = furthest(q[0], q[1]) * 1e3
    allowed = traits.tracking.at_rest + speeds * (traits.stop_reaction + traits.stop_braking * share)
    travelled = np.max([furthest(q[1], later) for later in q[2::4]], axis=0)
    print(f"a body went {travelled.max() * 1e3:.1f} mm; at most {(travelled / allowed).max():.0%} of an allowance")
    assert (travelled < allowed).all()
