"""Python, or the driver itself, is ended in mid-swing."""

import base64
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.franka_measure import swing
from support.franka_rig import Rig, Robots
from validation import fr3_limits
from validation.fr3_limits import READY

# It steps the server itself, through pipes that it inherits, so the kill falls on a known millisecond.
CLIENT = """
import json, os, signal, sys, types
import numpy as np
from support.franka_rig import Rig, Robots
signal.signal(signal.SIGINT, signal.SIG_DFL)
robots = Robots.__new__(Robots)
robots.addresses, robots._process = sys.argv[2:], types.SimpleNamespace(stdin=sys.stdout, stdout=sys.stdin)
rig = Rig(None, speed=1, robots=robots)
target = rig.measured.positions[0] + [2, 0, 0, 0.6, 1, 0.8, 1.5]
rig.run(0.34, A=target, B=target)
paths = []
for arm in range(2):
    last = rig.handed[-1][arm]
    stamps = [one[arm].start + np.arange(20) * 10**6 for one in rig.handed[:-1]]
    stamps.append(np.arange(last.start, last.end + 10**6, 10**6))
    paths.append(np.concatenate([one[arm].sample(at)[0] for one, at in zip(rig.handed, stamps)]).tolist())
if sys.argv[1] == "forks" and os.fork() == 0:
    signal.pause()
print(json.dumps(paths), file=sys.stderr, flush=True)
signal.pause()
"""


def step_until_released(robots):
    for _ in range(100):
        robots.ask(step=100)
        logs = [robots.ask(log=True, arm=arm) for arm in range(len(robots.addresses))]
        if not any(log["connected"] for log in logs):
            return [np.frombuffer(base64.b64decode(log["rows"])).reshape(-1, 17) for log in logs]
    raise AssertionError("the driver keeps the robots")


@pytest.mark.parametrize(
    "how", ["SIGKILL", pytest.param("Ctrl-C", marks=pytest.mark.slow), pytest.param("forks", marks=pytest.mark.slow)]
)
def test_arms_play_their_committed_paths_to_rest_once_python_is_dead(how):
    with Robots([READY] * 2) as robots:
        command = [sys.executable, "-c", CLIENT, how, *robots.addresses]
        pipes = {"stdin": robots._process.stdout, "stdout": robots._process.stdin, "stderr": subprocess.PIPE}
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])}
        with subprocess.Popen(command, env=environment, process_group=0, **pipes) as client:
            paths = json.loads(client.stderr.readline())
            if how == "Ctrl-C":
                os.killpg(client.pid, signal.SIGINT)
            else:
                client.kill()
        try:
            at_death = [len(base64.b64decode(robots.ask(log=True, arm=arm)["rows"])) // (17 * 8) for arm in range(2)]
            logs = step_until_released(robots)
        finally:
            if how == "forks":
                os.killpg(client.pid, signal.SIGKILL)
    for rows, died, path in zip(logs, at_death, map(np.array, paths), strict=True):
        q, dq = rows[died:, 3:10], rows[died:, 10:]
        assert np.abs(dq[0]).max() > 1
        assert rows[died:][dq.any(axis=1), 1].all()  # No stretch of the stop was the robot's own.
        assert np.abs(q[:, None] - path).max(axis=2).min(axis=1).max() < 1e-4
        assert np.abs(q[-1] - path[-1]).max() < 1e-5
        assert fr3_limits.violations(q[1:], dq[1:], np.diff(dq, axis=0) * 1e3, 1e-3) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_a_driver_that_is_ended_is_a_fault(number):
    with Rig([READY], speed=1) as rig:
        swing(rig)
        claimed, process = rig.resting_pose(), rig.backend._driver._process
        process.send_signal(number)
        (rows,) = step_until_released(rig.robots)
        process.wait()
        rig.stall(0.1)
        assert "driver has ended" in rig.backend.measure().faults["A"]
    assert (np.abs(rows[-1, 3:10] - claimed).max() < 1e-5) == (number == signal.SIGTERM)
