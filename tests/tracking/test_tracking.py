"""Cells whose only source of object poses is MuJoCo's rendering."""

import os
import subprocess
import sys
from functools import partial
from threading import Event, current_thread

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco.tracked import TrackedMujocoBackend as Tracked
from duomind_core.backends.protocol import Traits
from duomind_core.cameras.protocol import Capture
from duomind_core.errors import CameraError, StaleTransformError
from duomind_core.report.record import Record
from duomind_core.tracking.tracker import Tracker
from support.camera_rig import needs_gl
from validation.judge import run_and_judge
from validation.tagged import ABOVE, CUBE, FRONT, OVER_THE_CUBE, WRIST, Miscalibrated, pose, small_cell

pytestmark = needs_gl

GOAL = [{"stack": {"objects": ["a"], "xy": [0.45, 0.12]}}]
FAR_OFF = pose((-0.8, 0.8, 0.025))


class Switched(Tracked):
    """Its cameras show nothing while `dark`."""

    dark = False

    def render(self, camera):
        return np.zeros((240, 320, 3), np.uint8) if self.dark else super().render(camera)


def placed_at(X_world, backend=Tracked):
    def make(spec, seed):
        simulator = backend(spec, seed=seed)
        simulator.move_object("a", X_world)
        return simulator

    return make


def jobs_of(team):
    events = []
    team.live.listeners.append(lambda topic, _, content: topic == "jobs" and events.append(content))
    return events


@pytest.mark.slow
def test_three_arms_stack_six_cubes():
    result, faults = run_and_judge("tower-tagged", seed=0, backend=Tracked)
    assert (result.success, result.plans, faults) == (True, 1, [])


@pytest.mark.parametrize("dictionary", ["DICT_4X4_50", "DICT_APRILTAG_36h11"])
def test_a_cube_is_found_on_any_face_through_a_lens_that_distorts(dictionary):
    lens = {"fx": 520, "fy": 530, "cx": 150, "cy": 128, "distortion": [-0.3, 0.1, 0.002, -0.001]}
    camera = {**FRONT, "fovy_deg": None, "intrinsics": lens}
    with dm.Workcell(small_cell({"front": camera}, dictionary=dictionary), backend=Tracked) as team:
        for step, turn in enumerate(np.pi / 2 * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [2, 0, 0]])):
            truth = pose((0.5, 0.05 * step - 0.08, 0.025), (0, 0, step)) @ pose((0, 0, 0), turn)
            team.backend.move_object("a", truth)
            team.sleep(0.32)
            np.testing.assert_allclose(team.state.objects["a"][:, 3], truth[:, 3], atol=5e-4)
            np.testing.assert_allclose(team.state.objects["a"], truth, atol=0.02)


def test_a_pile_is_placed_from_the_bottom_up_by_one_distant_camera():
    cell = small_cell({"front": FRONT | {"xyz": [1.3, 0.0, 0.35]}})
    for name, number, height in (("c", 20, 0.125), ("b", 10, 0.075)):
        tag = {"dictionary": "DICT_4X4_50", "id": number}
        cell["objects"] = {name: {"box": [0.05] * 3, "xyz": [*CUBE[:2], height], "tag": tag}} | cell["objects"]
    with dm.Workcell(cell, backend=Tracked) as team:
        np.testing.assert_allclose(team.state.object_poses[..., 3], team.backend.true_poses()[..., 3], atol=1e-3)


def test_a_seed_repeats_and_noise_is_no_motion():
    def watch():
        with dm.Workcell(small_cell({"front": FRONT}), backend=partial(Tracked, noise=15), seed=4) as team:
            first = team.state.objects["a"]
            team.sleep(1.5)
            assert team.live.objects_still_for >= 1.5
            assert team.live.age("a") < 0.35
            np.testing.assert_allclose(team.state.objects["a"], first, atol=1e-9)
            return team.state.objects["a"]

    np.testing.assert_array_equal(watch(), watch())


def test_a_hidden_object_keeps_its_pose_and_its_age_is_an_error_to_who_sets_a_limit():
    with dm.Workcell(small_cell({"front": FRONT}), backend=Switched) as team:
        seen = team.live.pose("a", max_age=0.1)
        team.backend.dark = True
        team.sleep(1.98)
        np.testing.assert_array_equal(team.state.objects["a"], seen)
        with pytest.raises(StaleTransformError, match=r"'world' -> 'a' is 2 s old"):
            team.live.pose("a", max_age=0.1)
        with pytest.raises(dm.InputError, match="object 'b'"):
            team.live.pose("b", max_age=0.1)


def test_an_old_pose_is_not_grasped_until_it_is_seen_again():
    with dm.Workcell(small_cell({"front": FRONT}), backend=Switched) as team:
        events, start = jobs_of(team), team.live.measurement.positions
        team.backend.dark = True
        team.backend.move_object("a", pose((0.5, 0.1, 0.025)))
        team.sleep(1.1)
        pick = team["left"].pick("a")
        team.sleep(0.3)
        np.testing.assert_allclose(team.live.measurement.positions, start, atol=1e-3)
        team.backend.dark = False
        pick.wait()
        assert [event["outcome"] for event in events] == ["done"]
        assert team.backend.true_poses()[0, 2, 3] > 0.08


@pytest.mark.parametrize(
    "cell", [small_cell({"above": ABOVE}, joints=OVER_THE_CUBE), small_cell({"wrist": WRIST})], ids=["hidden", "wrist"]
)
def test_an_arm_moves_to_find_what_was_never_seen(cell):
    with dm.Workcell(cell, backend=placed_at(pose((0.47, 0.02, 0.025), (0, 0, 0.5)))) as team:
        events = jobs_of(team)
        assert team.live.unlocated == ["a"]
        assert np.linalg.norm(np.subtract(team.state.centres["a"], CUBE)) > 10
        team["left"].pick("a").wait()
        assert [event["instruction"] for event in events] == ["move for a better view", "pick up a"]
        assert team.backend.true_poses()[0, 2, 3] > 0.08


def test_no_arm_sets_off_among_objects_that_were_never_seen():
    with dm.Workcell(small_cell({"wrist": WRIST}), backend=Tracked) as team:
        with pytest.raises(dm.StepRefusedError, match="no camera has seen a"):
            team["left"].move_joints(OVER_THE_CUBE)
        with pytest.raises(dm.InputError, match="object 'b'"):
            team.find("b")
        team.find()
        np.testing.assert_allclose(team.state.centres["a"], CUBE, atol=2e-3)
        team["left"].go_home().wait()
    with dm.Workcell(small_cell({"wrist": WRIST}), backend=Tracked) as team:
        team.wait(team["left"].pick("a"), team["left"].place((0.45, 0.12)))


def test_an_object_that_stays_unseen_is_not_taken_to_be_where_the_file_says():
    result = dm.run(small_cell({"front": FRONT}, goal=GOAL), backend=placed_at(FAR_OFF))
    assert (result.success, result.plans) == (False, 0)
    assert "a has never been seen" in result.failure


def test_a_held_object_follows_the_hand_and_one_that_falls_is_picked_up_again():
    with dm.Workcell(small_cell({"front": FRONT}), backend=Switched) as team:
        events = jobs_of(team)
        pick = team["left"].pick("a")
        team.run_until(lambda: team.state.held["left"] == "a")
        team.backend.dark = True
        pick.wait()
        np.testing.assert_allclose(team.state.objects["a"][:, 3], team.backend.true_poses()[0, :, 3], atol=2e-3)
        team.backend.dark = False
        team.backend.move_object("a", pose((0.55, -0.05, 0.025)))
        team["left"].place((0.45, 0.12)).wait()
        assert "a was dropped" in [event.get("reason") for event in events]
        np.testing.assert_allclose(team.backend.true_poses()[0, :3, 3], (0.45, 0.12, 0.025), atol=2e-3)


@pytest.mark.parametrize(("stolen", "success"), [(False, None), (True, False)])
def test_an_end_that_no_camera_saw_is_no_success_and_the_simulator_has_the_last_word(stolen, success):
    cell = dm.Cell.load(small_cell({"front": FRONT}, goal=GOAL))
    simulator = Switched(cell.spec)

    def interfere(topic, _, content):
        if topic == "jobs" and content["outcome"] == "done":
            simulator.dark = True
            if stolen and content["instruction"].startswith("place"):
                simulator.move_object("a", FAR_OFF)

    result = dm.run(cell, backend=simulator, on_event=interfere)
    assert result.success is success
    assert not stolen or "the simulator has a out of place" in result.failure


def test_cameras_that_disagree_do_not_move_an_object_as_they_take_turns():
    class Taking(Miscalibrated):
        covered = None

        def render(self, camera):
            return super().render(camera) * (camera != self.covered)

    with dm.Workcell(small_cell({"front": FRONT, "above": ABOVE}), backend=partial(Taking, mm=3, deg=0.3)) as team:
        first = team.state.centres["a"]
        for team.backend.covered in ("front", "above"):
            team.sleep(0.6)
            assert team.live.age("a") < 0.35
            np.testing.assert_allclose(team.state.centres["a"], first, atol=5e-4)
        team.backend.move_object("a", pose(np.add(CUBE, (0, 0.003, 0))))
        team.sleep(0.6)
        assert team.state.centres["a"] != pytest.approx(first, abs=5e-4)


def test_a_dead_camera_stops_the_cell_by_name_until_it_is_back():
    cell = dm.Cell.load(small_cell({"front": FRONT}))
    simulator = Tracked(cell.spec)

    class Cable:
        plugged = True

        def read(self):
            return simulator.render("front") if self.plugged else None

    with dm.Workcell(cell, backend=simulator, cameras={"front": (cable := Cable())}) as team:
        cable.plugged = False
        with pytest.raises(dm.FaultError, match="camera front is stale"):
            team["left"].pick("a").wait()
        team.sleep(1)
        assert np.abs(team.live.measurement.velocities).max() < 1e-3
        cable.plugged = True
        team.recover()
        team["left"].pick("a").wait()


def test_on_a_real_clock_ticks_go_on_while_detection_hangs(monkeypatch):
    hang, released, update, published = Event(), Event(), Tracker.update, []

    def slow(*arguments):
        assert current_thread().name.startswith("tracking")
        assert not hang.is_set() or released.wait(60)
        return update(*arguments)

    class Real(Tracked):
        traits = Traits(frames={"a": "tag_a"})
        publish_tf = published.append

        def advance(self, trajectories):
            super().advance(trajectories)
            released.wait(0.005)

    monkeypatch.setattr(Tracker, "update", slow)
    cell = dm.Cell.load(small_cell({"front": FRONT | {"max_age": 1000}}))
    simulator = Real(cell.spec)
    picture = simulator.render("front")
    still = type("Still", (), {"read": lambda _: picture})()
    with dm.Workcell(cell, backend=simulator, cameras={"front": still}) as team:
        hang.set()
        assert team.run_until(lambda: team.live.age("a") > 1, 100)
        released.set()
        assert team.run_until(lambda: team.live.age("a") < 1, 100)
    heard = dm.TransformCache()
    heard.ingest(published[-1])
    np.testing.assert_allclose(heard.lookup("world", "tag_a")[:3, 3], CUBE, atol=1e-3)


ENDS_IN_MID_MOVE = """
import sys, time
import duomind_core as dm
from duomind_core.backends.protocol import Traits
from support.camera_rig import Plain
from validation.ideal_backend import IdealBackend
from validation.tagged import FRONT, small_cell

class Real(IdealBackend):
    traits = Traits()

    def advance(self, trajectories):
        time.sleep(0.005)
        super().advance(trajectories)

cell = dm.Cell.load(small_cell({"front": FRONT | {"max_age": 1000}}))
team = dm.Workcell(cell, backend=Real, cameras={"front": Plain(size=FRONT["size"])}, out=sys.argv[1], report=False)
with team.lock:
    for _ in range(20):
        team.live.controller.set_joint_target("left", cell.start[0] - [3, 0, 0, 0, 0, 0, 0])
        team.tick()
"""


def test_a_script_that_ends_in_mid_move_still_brakes_and_keeps_its_frames(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run([sys.executable, "-c", ENDS_IN_MID_MOVE, tmp_path], env=environment, capture_output=True)
    assert (ended.returncode, b"Traceback" in ended.stderr) == (0, False), ended.stderr.decode()
    record = Record.read(tmp_path)
    steps = np.abs(np.diff(record.commands[:, 0, 0]))
    assert steps[-1] < 1e-3 < 0.02 < steps.max()
    assert record.summary["frames"]["front"]["kept"]


def test_a_late_wrist_frame_is_placed_by_where_the_hand_was():
    cell = dm.Cell.load(small_cell({"wrist": WRIST | {"max_age": 10}}, joints=OVER_THE_CUBE))
    simulator = Tracked(cell.spec)

    class Late:
        capture = None

        def read(self):
            return self.capture or simulator.render("wrist")

    with dm.Workcell(cell, backend=simulator, cameras={"wrist": (late := Late())}) as team:
        late.capture = Capture(simulator.render("wrist"), stamp=0)
        simulator.move_object("a", truth := pose((0.5, 0.05, 0.025)))
        team.sleep(0.1)
        taken = Capture(simulator.render("wrist"), stamp=team.live.measurement.stamp)
        team["left"].move_joints([0.8, *OVER_THE_CUBE[1:]]).wait()
        np.testing.assert_allclose(team.state.centres["a"], CUBE, atol=1e-3)
        late.capture = taken
        team.sleep(0.32)
        np.testing.assert_allclose(team.state.centres["a"], truth[:3, 3], atol=1e-3)
        assert team.live.seen_at("a") == taken.stamp


def test_what_cannot_be_tracked_is_refused():
    bare = small_cell({"front": FRONT})
    del bare["objects"]["a"]["tag"]
    for cell, cause in ((bare, r"objects\.a: has no `tag`"), (small_cell({}), "cameras: there is none")):
        with pytest.raises(dm.CellError, match=cause):
            dm.Workcell(cell, backend=Tracked)
    blank = type("Blank", (), {"read": lambda _: np.zeros((240, 320, 3), np.uint8)})()
    with pytest.raises(CameraError, match="camera front has no `intrinsics`"):
        dm.Workcell(small_cell({"front": FRONT | {"fovy_deg": None}}), backend=Tracked, cameras={"front": blank})


def test_a_tagged_object_that_is_added_is_found_where_it_really_lies():
    cell = dm.Cell.load(small_cell({"above": ABOVE}))
    with dm.Workcell(cell, backend=Tracked) as team:
        entry = cell.spec.objects["a"].model_dump(mode="json")
        team.remove_object("a")
        team.sleep(0.4)
        team.add_object("b", entry)
        X_world = team.state.objects["b"] @ pose((0.03, 0.02, 0))
        team.backend.move_object("b", X_world)
        team.find("b")
        assert team.state.objects["b"][:3, 3] == pytest.approx(X_world[:3, 3], abs=0.003)
