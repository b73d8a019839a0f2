"""Poses that a script hands in with `set_object_pose`."""

import json
from dataclasses import replace
from threading import Thread

import numpy as np
import pytest
from mcap.reader import make_reader

import duomind_core as dm
from duomind_core.backends.protocol import Traits
from support.small_cells import cube, small_cell
from validation.ideal_backend import IdealBackend
from validation.noisy_backend import NoisyBackend
from validation.tagged import pose

CELL = small_cell({"a": cube(0.5, -0.2)})
(ARM,) = CELL.arms
THERE = pose((0.4, 0.2, 0.02), (0, 0, 0.4))


class Unseen(NoisyBackend):
    """Nothing is on /tf."""

    def measure(self):
        return replace(super().measure(), tf=())


class Shown(NoisyBackend):
    """As `mujoco`."""

    traits = Traits(simulated=True, shows_everything=True)

    def measure(self):
        return super(NoisyBackend, self).measure()


@pytest.mark.parametrize("backend", [Unseen, Shown])
def test_an_object_is_picked_where_it_is_said_to_be(backend):
    with dm.Workcell(CELL, backend=backend) as team:
        if backend is Unseen:
            team.backend.move_object("a", THERE)
        team.set_object_pose("a", THERE.tolist())
        np.testing.assert_array_equal(team.state.objects["a"], THERE)
        np.testing.assert_allclose(team.backend.true_pose("a"), THERE, atol=1e-9)
        team[ARM].pick("a").wait()
        np.testing.assert_allclose(team.backend.true_pose("a")[:3, 3], (0.4, 0.2, 0.1), atol=0.003)


@pytest.mark.parametrize(("backend", "age"), [(Unseen, None), (Unseen, 0.1), (Shown, None)])
def test_a_stream_of_late_noisy_poses_disturbs_no_job(backend, age):
    with dm.Workcell(CELL, backend=backend) as team:
        reasons, late = [], team.backend.noisy_pose("a")
        team.live.listeners.append(lambda _, __, content: "reason" in content and reasons.append(content["reason"]))

        def look():
            nonlocal late
            team.set_object_pose("a", late, age=age)
            late = team.backend.noisy_pose("a")
            team.sleep(0.1)

        for _ in range(20):
            look()
        team[ARM].pick("a")
        placing = team[ARM].place((0.4, 0.3))
        while not placing.done:
            look()
        team.wait()
        assert reasons == []
        np.testing.assert_allclose(team.backend.true_pose("a")[:3, 3], (0.4, 0.3, 0.02), atol=0.003)


def test_a_pose_overrides_a_back_end_that_cannot_move_objects_and_the_guard_has_it():
    with dm.Workcell(CELL, backend=IdealBackend) as team:
        X_world_goal = pose((0.4, 0.2, 0.3), (np.pi, 0, 0))
        team.set_object_pose("a", pose((0.4, 0.2, 0.35)))
        team.sleep(0.5)
        assert team.state.centres["a"] == (0.4, 0.2, 0.35)
        with pytest.raises(dm.MotionError, match=r"\ba\b"):
            team[ARM].move_to(X_world_goal).wait()
        team.set_object_pose("a", THERE)
        team[ARM].move_to(X_world_goal).wait()


def test_on_a_real_clock_another_thread_does_not_wait_for_the_lock():
    class RealClock(IdealBackend):
        traits = Traits()

    with dm.Workcell(CELL, backend=RealClock) as team, team.lock:
        thread = Thread(target=team.set_object_pose, args=("a", THERE))
        thread.start()
        thread.join(10)
        assert not thread.is_alive()
        np.testing.assert_array_equal(team.state.objects["a"], THERE)


def test_a_pose_is_recorded_and_grows_stale(tmp_path):
    with dm.Workcell(CELL, backend=Unseen, out=tmp_path, report=False) as team:
        team.sleep(0.2)
        team.set_object_pose("a", THERE, age=0.1)
        team.sleep(0.5)
        assert team.live.age("a") == pytest.approx(0.6)
        with pytest.raises(dm.StaleTransformError, match="a has not been seen"):
            team.live.pose("a", max_age=0.5)
    with next(tmp_path.glob("*.mcap")).open("rb") as file:
        ((_, _, message),) = make_reader(file).iter_messages(topics=["/duomind/poses"])
    recorded = json.loads(message.data[8:].rstrip(b"\0"))
    assert (recorded["object"], recorded["xyz"], recorded["age"]) == ("a", [0.4, 0.2, 0.02], 0.1)


def test_bad_arguments_are_refused_and_change_nothing():
    with dm.Workcell(CELL, backend=IdealBackend) as team:
        for name, X_world, age, cause in [
            ("b", THERE, None, "unknown object 'b'"),
            (["a"], THERE, None, "unknown object"),
            (next(iter(CELL.spec.fixtures)), THERE, None, "is a fixture"),
            ("a", (0.4, 0.2, 0.02), None, "X_world"),
            ("a", "here", None, "X_world"),
            ("a", THERE * np.nan, None, "X_world"),
            ("a", THERE.T, None, "X_world"),
            ("a", THERE @ np.diag([1, 1, -1, 1]), None, "X_world"),
            ("a", pose((400, 200, 20)), None, "positions are in metres"),
            ("a", THERE, -1, "age must be a number from 0 to 5"),
        ]:
            with pytest.raises(dm.InputError, match=cause):
                team.set_object_pose(name, X_world, age=age)
        assert team.state.centres["a"] == (0.5, -0.2, 0.02)
    with pytest.raises(dm.InputError, match="closed"):
        team.set_object_pose("a", THERE)
