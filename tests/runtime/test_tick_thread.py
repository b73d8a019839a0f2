"""A workcell that follows the C++ tick thread, on the FR3 driver and the machine's clock."""

import json
import time
from functools import partial

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from duomind_core.report.record import Record
from duomind_core.runtime.mcap_reader import McapReader
from duomind_core.transport.cdr_decoder import decode_string
from support.franka_rig import NETWORK, WITH_THE_GIL, Robots

pytestmark = pytest.mark.slow

BACKEND = partial(FrankaBackend, confirm=lambda _: True, realtime=False, network=NETWORK)
START = dm.Robot.fr3().ready
FAR = START + np.array([2, 0, 0, 0, 0, 0, 0])


def test_a_stall_pauses_a_move_without_a_fault_and_costs_the_record_no_tick(tmp_path):
    with Robots([START], lockstep=False) as robots, dm.Workcell(robots.cell(), backend=BACKEND, out=tmp_path) as team:
        move = team["A"].move_joints(FAR)
        team.run_until(lambda: team["A"].state.q[0] > 0.1)
        with team.lock:
            WITH_THE_GIL.usleep(1_500_000)
            assert not team.live.controller.moving("A")
            team.tick()
            assert 0.15 < team["A"].state.q[0] < 1
        move.wait()
        assert team["A"].state.q == pytest.approx(FAR, abs=2e-3)
    messages = list(McapReader(tmp_path / "run.mcap"))
    stamps = [stamp for topic, stamp, _ in messages if topic == "/A/joint_commands"]
    assert len(stamps) == json.loads((tmp_path / "summary.json").read_text())["pacing"]["ticks"]
    assert np.diff(stamps).max() < 500_000_000  # A busy machine may skip a slot, but the stall was far longer.
    # The pause was over before Python could have seen it.
    states = [json.loads(decode_string(data))["state"] for topic, _, data in messages if topic == "/duomind/status"]
    assert states == ["moving", "idle", "moving", "idle"]


def test_a_move_finishes_though_python_cannot_keep_up_with_the_poses(tmp_path, monkeypatch):
    with Robots([START], lockstep=False) as robots, dm.Workcell(robots.cell(), backend=BACKEND, out=tmp_path) as team:
        complete = team.live.perception.complete
        monkeypatch.setattr(team.live.perception, "complete", lambda one: time.sleep(0.04) or complete(one))
        move = team["A"].move_joints(START + 0.3)
        assert team.run_until(lambda: move.done, 10)
        assert move.error is None
    ticks = json.loads((tmp_path / "summary.json").read_text())["pacing"]["ticks"]
    assert sum(topic == "/tf" for topic, _, _ in McapReader(tmp_path / "run.mcap")) == ticks
    assert (tmp_path / "report.html").exists()


def test_a_reflex_during_a_stall_stops_both_arms_and_is_named():
    with Robots([START] * 2, lockstep=False) as robots, dm.Workcell(robots.cell(), backend=BACKEND) as team:
        move = team["B"].move_joints(FAR)
        team.run_until(lambda: team["B"].state.q[0] > 0.1)
        with team.lock:
            robots.ask(interrupt="kReflex")
            WITH_THE_GIL.usleep(500_000)
            assert team.live.controller.status("B").state == "fault"
        with pytest.raises(dm.FaultError):
            move.wait()
        fault = team["B"].state.status.fault
        assert (fault.kind, fault.arm) == ("robot", "A")
        assert fault.report in str(move.error)
        team.recover()


def test_objects_come_and_go_under_the_tick_s_own_thread(tmp_path):
    with Robots([START], lockstep=False) as robots, dm.Workcell(robots.cell(), backend=BACKEND, out=tmp_path) as team:
        move, count = team["A"].move_joints(FAR), 0
        halfway = team.cell.tool_pose("A", (START + FAR) / 2)[:3, 3]
        team.add_object("part0", {"sphere": 0.02, "xyz": [3, 0, 0.02]})
        team.add_object("ball", {"sphere": 0.05, "xyz": halfway})
        while not move.done:
            team.remove_object(f"part{count}")
            team.add_object(f"part{(count := count + 1)}", {"sphere": 0.02, "xyz": [3, 0, 0.02]})
            team.tick()
        move.wait()
    record = Record.read(tmp_path)
    tools = np.array([record.state(tick).tools["A"][:3, 3] for tick in range(len(record))])
    assert np.linalg.norm(tools - halfway, axis=1).min() > 0.05
    assert record.cell_at(-1).objects == ("ball", f"part{count}")
    assert count > 20
