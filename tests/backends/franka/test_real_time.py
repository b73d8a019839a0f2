"""The tick's thread and the driver, on the machine's clock. It needs a quiet machine, or real-time priority."""

import base64
import time
from functools import partial

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from support.franka_measure import LEFT, RIGHT, STARTS
from support.franka_rig import NETWORK, WITH_THE_GIL, Robots
from validation import fr3_limits


@pytest.mark.slow
def test_two_arms_cross_at_full_speed_while_python_stalls_and_recover_from_a_reflex():
    backend = partial(FrankaBackend, confirm=lambda _: True, realtime=False, network=NETWORK)
    with Robots(STARTS, lockstep=False) as robots, dm.Workcell(robots.cell(speed=1), backend=backend) as team:
        for goal in (RIGHT, LEFT):
            moves = [team[arm].move_joints(goal) for arm in "AB"]
            time.sleep(0.3)
            WITH_THE_GIL.usleep(500_000)
            team.wait(*moves)
        time.sleep(0.1)
        assert team.live.measurement.positions == pytest.approx(np.array(STARTS), abs=1e-4)
        robots.ask(interrupt="kReflex")
        team.run_until(lambda: team.live.controller.faulted, 5)
        team.recover()
        team.wait(team["A"].move_joints(LEFT + 0.1))
        timing = team.live.backend.timing
        team.close()
        logs = [robots.ask(log=True, arm=arm) for arm in range(2)]
    print(timing)
    assert timing.ticks > 100
    assert timing.skipped_motions == 0
    for log in logs:
        q = np.frombuffer(base64.b64decode(log["rows"])).reshape(-1, 17)[:, 3:10]
        assert np.abs(np.diff(q, axis=0)).max() * 1e3 > 2
        assert fr3_limits.violations_of_positions(q, 1e-3) == []
