"""Chunks in time: latency, joins, starvation, waits on the mutex, and servers that stall."""

import threading
from itertools import count

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.protocol import Traits
from support.policy_rig import BARE, POSITIONS, VELOCITIES, Log, Scripted, steady, toward
from validation.loop import READY, ring
from validation.policy_server import PolicyServer


@pytest.mark.parametrize("latency", [0, 0.1, 0.3])
def test_a_declared_latency_is_exact_whatever_the_call_really_takes(latency):
    motions = []
    for delay in (0, 0.05):
        policy = Scripted(steady(0.2), [delay] * 9)
        with dm.Workcell(BARE, policy=policy, policy_profile=VELOCITIES, policy_latency=latency) as team:
            log = Log(team)
            team["left"].act("turn", seconds=2).wait()
        motions.append(log.motion)
        for asked, answered in zip(log.events["observations"], log.events["chunks"], strict=False):
            assert answered["time"] - asked["time"] == pytest.approx(latency)
        skipped = [chunk["skipped"]["left"] for chunk in log.events["chunks"]]
        assert skipped == pytest.approx([0] + [latency * 15] * (len(skipped) - 1))
        assert np.ptp(log.speeds(latency + 0.4, latency + 2)) < 0.02  # of 0.6 rad/s, across the joins
    np.testing.assert_array_equal(*motions)


def test_absolute_chunks_join_without_a_dip():
    def along_a_ramp(_):
        ramp = 0.5 * (log.events["observations"][-1]["time"] + 0.05 * np.arange(1, 21))
        return np.column_stack((ramp, np.tile([*READY[1:], 1], (20, 1))))

    options = {"policy_profile": POSITIONS, "policy_execute": 7, "policy_latency": 0.12}
    with dm.Workcell(BARE, policy=Scripted(along_a_ramp), **options) as team:
        log = Log(team)
        team["left"].act("turn", seconds=3).wait()
    np.testing.assert_allclose(log.speeds(1, 3), 0.5, atol=0.01)


def test_uneven_inference_gives_continuous_motion_and_a_smooth_hold():
    policy = Scripted(steady(0.1), [0.7, 0.1, 0.3, 0.2, 1.2])
    with dm.Workcell(BARE, policy=policy, policy_profile=VELOCITIES) as team:
        log = Log(team)
        team["left"].act("turn", seconds=4).wait()
        assert team["left"].state.policy.starved_seconds > 0.7 + 0.3
    chunks = log.events["chunks"]
    assert all(chunk["wall_s"] <= chunk["latency_s"] for chunk in chunks)
    assert chunks[0]["latency_s"] >= 0.7
    assert chunks[0]["skipped"] == {"left": 0}  # The arm stood, however long that took.
    assert not log.speeds(0, 0.7).any()
    assert chunks[4]["skipped"]["left"] <= 8 < 1.2 * 15
    assert not log.speeds(chunks[4]["time"] - 0.2, chunks[4]["time"] - 0.02).any()
    assert log.motion[1, :, 0, 0].min() > -0.01
    assert log.motion[1, :, 0, 0].max() < 0.45  # It is asked for 0.3 rad/s, and never jumps to catch up.
    assert not log.breaches()


def test_only_so_many_steps_of_a_chunk_are_executed():
    with dm.Workcell(BARE, policy=Scripted(steady(0.1, steps=50), [0, 2]), policy_profile=VELOCITIES) as team:
        team["left"].act("turn", seconds=1.2).wait()
        assert team["left"].state.q[0] == pytest.approx(8 * 0.02, abs=0.015)


def test_a_new_sentence_replaces_the_last_without_a_stop():
    policy = Scripted(steady(0.2))
    with dm.Workcell(BARE, policy=policy, policy_profile=VELOCITIES, policy_latency=0.1) as team:
        log, first = Log(team), team["left"].act("one", seconds=60)
        team.sleep(0.8)
        team.wait(first, team["left"].act("two", seconds=0.6), team["left"].act("three", seconds=0.6))
        assert 2.2 <= team.time < 2.4  # Each has its full time after its own first reply.
    assert list(dict.fromkeys(seen["prompt"] for seen in policy.observations)) == ["one", "two", "three"]
    np.testing.assert_allclose(log.speeds(0.5, 1.9), 0.6, atol=0.02)


def test_a_stop_ends_the_job_and_its_reply_is_not_played_after_recovery():
    with dm.Workcell(BARE, policy=Scripted(steady(0.2)), policy_profile=VELOCITIES, policy_latency=0.4) as team:
        action = team["left"].act("turn", seconds=9)
        team.sleep(0.7)
        assert team["left"].state.policy.reply_awaited_for is not None
        team.stop()
        with pytest.raises(dm.FaultError):
            action.wait()
        team.recover()
        log = Log(team)
        team["left"].act("turn")
        team.sleep(0.38)
        assert not log.motion[1].any()


def test_after_a_wait_on_the_mutex_the_arm_acts_on_a_fresh_observation():
    # B starts in the zone and lingers there. A's swing leads through it.
    cell = ring(2, 0.62, zones={"middle": {"box": [0.62, 0.1, 0.2], "xyz": [0, 0, 0.5]}})
    cell["arms"]["A"]["joints"] = [-1.3, *READY[1:]]
    policies = {"A": toward(READY, steps=40), "B": toward(READY)}
    with dm.Workcell(cell, policy=policies, policy_profile=POSITIONS, policy_latency=0.1) as team:
        log, swing = Log(team), team["A"].act("swing", seconds=6)
        team["B"].act("linger", seconds=3)
        team["B"].move_joints([1.3, *READY[1:]])
        team.sleep(2.9)
        assert team["A"].state.status.waiting_for in ("middle", "B")
        held_at = team["A"].state.q[0]
        team.run_until(lambda: team["A"].state.status.blocker is None, 3)
        released = team.time
        team.run_until(lambda: team["A"].state.q[0] > held_at + 0.1, 3)
        asked = {seen["request"]: seen["time"] for seen in log.events["observations"] if seen["arms"] == ("A",)}
        played = [chunk for chunk in log.events["chunks"] if chunk["time"] > released and chunk["arms"] == ("A",)]
        assert asked[next(chunk for chunk in played if chunk["skipped"]["A"] is not None)["request"]] >= released
        swing.wait()
        assert team["A"].state.q[0] == pytest.approx(0, abs=0.01)
    assert log.events["waits"][0]["waiting_for"] == "B"
    assert not log.breaches()


def test_four_arms_outlast_a_late_reply_and_a_restart_of_their_server():
    calls, late = count(), threading.Event()

    def infer(_):
        if next(calls) == 4:  # the first after each arm's warm-up
            late.wait(10)
            return {"actions": steady(-1)}
        return {"actions": steady(0.05)}

    with PolicyServer(infer, serial=True) as server:
        team = dm.Workcell(ring(4, 2), policy=server.address, policy_profile=VELOCITIES | {"deadline": 1})
        with team:
            log, actions = Log(team), [arm.act("turn", seconds=60) for arm in team]
            team.sleep(0.5)
            assert [arm.state.policy.reply_awaited_for for arm in team] == pytest.approx([0.5] * 4)
            assert team.run_until(lambda: all(arm.state.policy.failures for arm in team), 3)
            late.set()
            assert team.run_until(lambda: all(arm.state.q[0] > 0.02 for arm in team), 3)
            assert len(server.headers) >= 8
            server.close()
            team.sleep(0.6)
            with PolicyServer(infer, port=server.port):
                before = [arm.state.q[0] for arm in team]
                assert team.run_until(lambda: (team.live.measurement.positions[:, 0] - before > 0.1).all(), 5)
                assert not any(action.done for action in actions)
    assert log.motion[0, :, :, 0].min() > -1e-6
    assert "within 1 s" in log.events["chunks"][0]["refused"]


def test_a_policy_that_hangs_ends_in_an_error():
    policy = Scripted(steady(1), [1])
    with dm.Workcell(BARE, policy=policy, policy_profile=VELOCITIES | {"deadline": 0.1}) as team:
        log = Log(team)
        with pytest.raises(dm.PolicyError, match="failed 3 times in a row"):
            team["left"].act("turn").wait()
        assert len(policy.observations) == 1
        assert not log.motion[1].any()


def test_a_latency_cannot_be_declared_on_a_real_clock():
    class OnTheWallClock(MujocoBackend):
        traits = Traits(shows_everything=True)

    with pytest.raises(dm.InputError, match="only in simulation"):
        dm.Workcell(BARE, backend=OnTheWallClock, policy=Scripted(None), policy_profile=VELOCITIES, policy_latency=0)
