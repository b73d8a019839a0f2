"""A cell under a back end that, like real arms, is slow, blind, cut off or in a fault."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from threading import Thread

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.agents.goal_interpreter import goal_question
from duomind_core.agents.model_calls import ModelRole
from duomind_core.backends.protocol import Traits
from duomind_core.cell.fr3 import MAX_ACCELERATION
from duomind_core.cell.schema import Tracking
from duomind_core.models import Reply
from duomind_core.poses import xyz_xyzw
from duomind_core.runtime.tick_periods import PeriodMeter
from duomind_core.runtime.ticker import TurnLock
from duomind_core.transport.cdr import TfEncoder
from support.hardware_like import HardwareLike
from support.small_cells import TWO_ARMS, cube, pose, small_cell, stack
from validation.ideal_backend import IdealBackend
from validation.loop import TICK

CELL = small_cell({"a": cube(0.4, 0.2), "b": cube(0.7, -0.2)}, stack("a", "b", xy=(0.55, 0)), arms=TWO_ARMS)


def truth(team, name):
    return team.backend.data.qpos[-14:].reshape(2, 7)[team.cell.objects.index(name), :3]


def with_keys(**keys):
    return dm.Cell(CELL.spec.model_copy(update=keys))


class Blind(IdealBackend):
    """It shows on /tf only what a test posts."""

    traits = Traits(simulated=True, frames={"world": "map", "a": "tag_7"})
    tf = tf_static = ()

    def measure(self):
        measurement, self.tf, self.tf_static = replace(super().measure(), tf=self.tf, tf_static=self.tf_static), (), ()
        return measurement


def sighting(stamp, xyz, parent="map", child="tag_7"):
    return (TfEncoder([(parent, child)]).encode(stamp, [[*xyz, 0, 0, 0, 1]]),)


@pytest.mark.parametrize("sight_delay", [None, 8])
def test_slow_fingers_and_late_or_no_sight_still_build_the_stack(sight_delay):
    events = []
    with dm.Workcell(CELL, backend=partial(HardwareLike, sight_delay=sight_delay)) as team:
        team.live.listeners.append(lambda topic, time, content: events.append(content.get("outcome")))
        team["left"].pick("a"), team["right"].pick("b"), team["left"].place((0.55, 0)), team["right"].place((0.55, 0))
        team.wait()
        team.sleep(0.3)
        np.testing.assert_allclose([truth(team, "a"), truth(team, "b")], [[0.55, 0, 0.02], [0.55, 0, 0.06]], atol=0.003)
        np.testing.assert_allclose(team.state.centres["b"], truth(team, "b"), atol=0.003)
        assert (team.live.seen_at("b") is None) == (sight_delay is None)
        assert not team.backend.contacts
        assert "retry" not in events


def test_the_arm_stands_while_slow_fingers_move():
    with dm.Workcell(CELL, backend=HardwareLike) as team:
        action, strokes = team["left"].pick("a"), 0
        while not action.done:
            before = team.live.measurement
            team.tick()
            after = team.live.measurement
            if abs(after.widths[0] - before.widths[0]) > 5e-4:
                strokes += 1
                assert np.abs(after.positions[0] - before.positions[0]).max() < 2e-4
        assert strokes > 10


def test_fingers_that_do_not_move_are_a_fault():
    with dm.Workcell(CELL, backend=HardwareLike) as team:
        team.backend.jammed = True
        with pytest.raises(dm.FaultError, match=r"the fingers of left have stopped 40\.\d mm from their command"):
            team["left"].pick("a").wait()


def test_an_unseen_object_that_is_not_there_is_missed():
    with dm.Workcell(CELL, backend=HardwareLike) as team:
        team.backend.move_object("a", pose(0.2, -0.4, 0.02))
        with pytest.raises(dm.MotionError, match="the fingers missed a"):
            team["left"].pick("a").wait()
        assert team["left"].state.holding is None


def test_the_back_end_sets_the_speed_unless_the_file_does(tmp_path):
    with dm.Workcell(CELL, backend=HardwareLike) as team:
        action, fastest = team["left"].move_joints(CELL.start[0] + [2, 0, 0, 0, 0, 0, 0]), 0
        while not action.done:
            team.tick()
            fastest = max(fastest, team.live.measurement.velocities[0, 0])
        assert 0.24 < fastest / 2.62 < 0.252
    with dm.Workcell(with_keys(speed=0.5), backend=HardwareLike) as team:
        assert team.cell.spec.speed == 0.5
    with pytest.raises(dm.CellError, match=r"speed: this back end can follow at most 0\.8, got 1"):
        dm.Workcell(with_keys(speed=1.0), backend=HardwareLike)

    dm.Workcell(CELL, out=tmp_path / "simulated").close()
    with dm.Workcell(
        json.loads((tmp_path / "simulated/summary.json").read_text())["cell"], backend=HardwareLike
    ) as team:
        assert team.cell.spec.speed == 0.25


@pytest.mark.parametrize("covered", [True, False])
def test_claims_cover_the_stop_of_a_robot_that_is_cut_off(covered):
    """At every tick of a head-on approach, both arms coast for the reaction time and then brake joint by joint."""
    reaction, braking = 0.04, 5.26 / (2 * MAX_ACCELERATION)

    class Backend(IdealBackend):
        traits = replace(IdealBackend.traits, stop_reaction=reaction * covered, stop_braking=braking * covered)

    least = np.inf
    with dm.Workcell(small_cell({}, arms=TWO_ARMS), backend=Backend) as team:
        controller, cell = team.live.controller, team.cell
        for _ in range(250):
            for arm in cell.arms:
                controller.set_joint_target(arm, [0, 0.6, 0, -1.2, 0, 1.8, 0.8])
            team.live.tick()
            v = np.array([controller.trajectory(arm).sample([team.backend.stamp])[1][0] for arm in cell.arms])
            least = min(least, cell.clearance(team.backend.Q + v * (reaction + np.abs(v) / (2 * MAX_ACCELERATION))))
    assert least < 0.1
    assert (least >= cell.spec.margins.arms) == covered


def test_a_fault_of_one_robot_stops_the_cell_until_it_has_recovered():
    with dm.Workcell(CELL, backend=HardwareLike) as team:
        action = team["left"].pick("a")
        team.sleep(1)
        team.backend.faults["right"] = "a collision reflex"
        with pytest.raises(dm.FaultError, match="right: a collision reflex"):
            action.wait()
        assert team["left"].state.status.fault.kind == "robot"
        team.recover()
        team["left"].pick("a").wait()
        team.stop()
        team.sleep(0.1)
        assert team["left"].state.status.fault.kind == "stopped"


def test_an_object_keeps_its_last_sighting_under_the_back_end_s_names():
    with dm.Workcell(CELL, backend=Blind) as team:
        assert (team.state.centres["a"], team.live.seen_at("a")) == ((0.4, 0.2, 0.02), None)
        team.backend.tf_static = sighting(0, (0.5, 0, 1), child="camera")
        team.backend.tf = sighting(stamp := team.backend.stamp, (0, 0.25, -0.98), parent="camera")
        team.sleep(12)
        np.testing.assert_allclose(team.state.centres["a"], (0.5, 0.25, 0.02))
        assert team.live.seen_at("a") == stamp


def test_unusable_sightings_are_left_out_and_named_once(caplog):
    with dm.Workcell(CELL, backend=Blind) as team:
        for hour in (1, 2):
            team.backend.tf = (b"\0\1\0\0\7", *sighting(hour * 3600 * 10**9, (0, 0, 0)))
            team.tick()
        assert team.state.centres["a"] == (0.4, 0.2, 0.02)
    broken, foreign = caplog.messages
    assert "left out of /tf: malformed TFMessage" in broken
    assert "tag_7 on /tf is ignored: its stamp is +3.6e+03 s from ours" in foreign


def test_a_sighting_from_before_the_release_does_not_move_the_object_back():
    with dm.Workcell(CELL, backend=Blind) as team:
        team["left"].pick("a").wait()
        stamp = team.backend.stamp
        team["left"].place((0.5, 0)).wait()
        team.backend.tf = sighting(stamp, (0.4, 0.2, 0.1))
        team.tick()
        np.testing.assert_allclose(team.state.centres["a"], (0.5, 0, 0.02), atol=1e-3)


class OnTheWallClock(IdealBackend):
    traits = Traits(shows_everything=True)

    def advance(self, trajectories):
        time.sleep(0.001)
        super().advance(trajectories)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_on_a_real_clock_arms_move_while_nobody_waits(tmp_path):
    with dm.Workcell(CELL, backend=OnTheWallClock, out=tmp_path / "run") as team:
        action = team["left"].move_joints(CELL.start[0] + 0.2)
        eventually(lambda: action.done)
        np.testing.assert_allclose(team["left"].state.q, CELL.start[0] + 0.2, atol=1e-3)
    ticks = team.backend.stamp // TICK
    assert json.loads((tmp_path / "run/summary.json").read_text())["pacing"]["ticks"] == ticks


def test_what_fails_while_nobody_waits_is_raised_by_the_next_wait():
    failed = []

    def fail(trajectories):
        failed.append(True)
        raise dm.BackendError("the cable is out")

    with dm.Workcell(CELL, backend=OnTheWallClock) as team:
        team.backend.advance = fail
        eventually(lambda: failed)
        with team.lock:
            del team.backend.advance
        with pytest.raises(dm.BackendError, match="the cable is out"):
            team.sleep(0.1)


def test_a_waiting_thread_has_the_lock_before_the_one_that_ticks_has_it_again():
    lock, order = TurnLock(), []

    def take(name):
        with lock, lock:
            order.append(name)

    other = Thread(target=take, args=["other"])
    with lock:
        other.start()
        eventually(lock._next_in_line.locked)
        take("holder")
    take("holder again")
    other.join()
    assert order == ["holder", "other", "holder again"]


def test_a_script_that_ends_without_closing_brings_the_arms_to_rest():
    script = """
import atexit
atexit.register(lambda: print(team.live.controller.moving("left"), action.error is not None))
from tests.backends.test_traits import CELL, OnTheWallClock, dm
team = dm.Workcell(CELL, backend=OnTheWallClock)
action = team["left"].move_joints(CELL.start[0] + 0.6)
team.lock.__enter__()
team.sleep(0.2)
"""
    ended = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert (ended.stdout, ended.stderr) == ("False True\n", "")


def test_a_summary_does_not_hand_one_back_ends_tracking_bound_to_the_next(tmp_path):
    class Loose(IdealBackend):
        traits = Traits(simulated=True, tracking=Tracking(per_speed=0.005))

    with dm.Workcell(CELL, backend=Loose, out=tmp_path) as team:
        assert team.cell.spec.tracking.per_speed == 0.005
    assert "tracking" not in json.loads((tmp_path / "summary.json").read_text())["cell"]


def test_pacing_matches_the_quantiles_of_all_periods():
    periods = np.append(np.random.default_rng(0).normal(0.02, 0.001, 5000), [0.045, 2.5])
    meter = PeriodMeter(0.02)
    for wall_time in np.cumsum([0, *periods]):
        meter.mark(wall_time)
    pacing = meter.pacing()
    assert (pacing.ticks, pacing.late) == (5003, 2)
    for spread, values in ((pacing.period_ms, periods), (pacing.jitter_ms, np.abs(periods - 0.02))):
        expected = np.quantile(values, [0.5, 0.999, 1], method="inverted_cdf") * 1e3
        np.testing.assert_allclose([spread.median, spread.p99_9, spread.worst], expected, atol=0.011)


def test_quaternions_match_scipy_s():
    half_turns = Rotation.from_rotvec(np.pi * np.eye(3))
    rotations = Rotation.concatenate([Rotation.random(200, rng=np.random.default_rng(0)), half_turns])
    poses = np.tile(np.eye(4), (len(rotations), 1, 1))
    poses[:, :3, :3] = rotations.as_matrix()
    assert (Rotation.from_quat(xyz_xyzw(poses)[:, 3:]) * rotations.inv()).magnitude().max() < 1e-12


def test_an_instruction_leaves_the_speed_to_the_back_end():
    class Reader:
        def complete(self, request):
            return Reply(json.dumps({"goals": [{"objects": ["a"], "onto": "b", "arrangement": "tower"}]}))

    read = goal_question(ModelRole("reader", Reader(), None), CELL, "Put a on b.").put(5).spec
    with dm.Workcell(dm.Cell(read), backend=HardwareLike) as team:
        assert (team.cell.spec.speed, team.cell.spec.goal[0].put.onto) == (0.25, "b")


def test_after_a_stall_the_brake_that_the_arm_has_run_is_not_replayed():
    controller, Q = dm.Controller(CELL), CELL.start
    for tick in range(20):
        controller.set_joint_target("left", CELL.start[0] + [2, 0, 0, 0, 0, 0, 0])
        Q = controller.tick(tick * TICK, Q)
    brake = controller.trajectory("left")
    at_rest = np.array([brake.sample([brake.end])[0][0], Q[1]])
    assert at_rest[0, 0] - Q[0, 0] > 0.1
    np.testing.assert_allclose(controller.tick(200 * TICK, at_rest), at_rest, atol=1e-9)
    assert controller.status("left").fault.kind == "clock_jump"


def test_streamed_slow_fingers_stop_at_their_command():
    with dm.Workcell(CELL, backend=HardwareLike) as team:
        team.live.controller.set_gripper("left", 0.03)
        widths = [team.tick() or team.state.widths["left"] for _ in range(100)]
    assert min(widths) == pytest.approx(0.03, abs=1e-3)
