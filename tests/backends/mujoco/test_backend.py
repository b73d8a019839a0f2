import os
import subprocess
import sys
from ctypes.util import find_library

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from duomind_core import BackendError, InputError
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.mujoco_render import MujocoRenderer, look_at
from duomind_core.cell.fr3 import MAX_TORQUE, READY
from duomind_core.cell.loading import load_spec, parse_spec
from support.scripted import Driver, Script

TYPES = get_typestore(Stores.ROS2_JAZZY)
CUBE = {"box": [0.045] * 3}
CAN = {"cylinder": {"radius": 0.0225, "height": 0.045}}
BALL = {"sphere": 0.0225}
ON_FLOOR = [0.5, 0.0, 0.0225]


def cell(arm=None, **sections):
    return parse_spec({"version": 1, "arms": {"a": {"xyz": [0, 0, 0], **(arm or {})}}, **sections})


def poses(backend):
    measurement = backend.measure()
    found = {}
    for edge in TYPES.deserialize_cdr(measurement.tf[0], "tf2_msgs/msg/TFMessage").transforms:
        assert edge.header.frame_id == "world"
        assert edge.header.stamp.sec * 10**9 + edge.header.stamp.nanosec == measurement.stamp
        p, r = edge.transform.translation, edge.transform.rotation
        X = found[edge.child_frame_id] = np.eye(4)
        X[:3, :3], X[:3, 3] = Rotation.from_quat([r.x, r.y, r.z, r.w]).as_matrix(), [p.x, p.y, p.z]
    return found


def in_hand(backend, name):
    found = poses(backend)
    return np.linalg.inv(found["a/tool"]) @ found[name]


def holding(shape, mass):
    driver = Driver(MujocoBackend(cell(objects={"load": {**shape, "xyz": ON_FLOOR, "mass": mass}})))
    driver.move_to(0.5, 0, 0.15)
    driver.move_to(*ON_FLOOR)
    driver.grasp(0.045)
    return driver


@pytest.mark.parametrize(("shape", "mass"), [(CUBE, 0.15), (CAN, 0.15), (BALL, 0.15), (CUBE, 0.005), (CUBE, 1.0)])
def test_a_load_is_swung_at_full_speed_on_track_and_without_creep(shape, mass):
    driver = holding(shape, mass)
    grasp = in_hand(driver.backend, "load")
    driver.move_to(0.5, 0, 0.3)
    q = driver.script.q
    for offset in ([2.2, 0, 0, 0, 0, 0, 1.5], [-2.2, -0.5, 0.5, 0.8, 1.5, 1, -2], 0):
        driver.move_joints(q + offset)
    driver.wait(5)
    drift = np.linalg.inv(grasp) @ in_hand(driver.backend, "load")
    assert np.linalg.norm(drift[:3, 3]) < 0.3e-3
    assert shape is BALL or Rotation.from_matrix(drift[:3, :3]).magnitude() < 0.01
    assert driver.worst_error < 0.4e-3
    assert driver.error < 0.1e-3
    assert driver.backend.contacts == {}


def test_the_grip_is_firm_40_ms_after_contact_and_ends_at_once():
    driver = holding(CUBE, 0.15)
    assert (driver.backend.data.qfrc_constraint[7:9] > 30).all()
    assert driver.backend.measure().widths[0] == pytest.approx(0.045, abs=2e-4)
    driver.move_to(0.5, 0, 0.3)
    driver.script.squeezing = False
    driver.wait(5)
    assert in_hand(driver.backend, "load")[2, 3] == pytest.approx(9.81 / 2 * 0.1**2, rel=0.1)


def test_only_friction_holds_a_load():
    driver = holding(CUBE, 10.0)
    driver.move_joints(driver.oracle.ik(np.array([0.5, 0, 0.2]), driver.script.q), share=0.1)
    assert poses(driver.backend)["load"][2, 3] < 0.03


def test_fingers_keep_to_their_speed_meet_when_empty_and_follow_their_command():
    driver = Driver(MujocoBackend(cell()))
    widths = [driver.backend.measure().widths[0]]
    driver.on_tick = lambda: widths.append(driver.backend.measure().widths[0])
    driver.script.squeezing = True
    driver.wait(45)
    assert (widths[0], widths[20], widths[-1]) == pytest.approx((0.08, 0.04, 0.0), abs=1e-4)
    driver.release(0.03)
    assert widths[-1] == pytest.approx(0.03, abs=5e-5)
    assert np.abs(np.diff(widths)).max() < 1.005 * 2 * 0.05 * 0.02


def test_torque_limits_hold_and_the_arm_recovers_from_saturation():
    stretched = [0, 1.5, 0, -0.2, 0, 1.6, 0]
    driver = Driver(MujocoBackend(cell({"joints": stretched}, fixtures={"pit": {"sphere": 0.1, "xyz": [0, 0, -2]}})))
    shares = []
    driver.on_tick = lambda: shares.append(np.abs(driver.backend.data.qfrc_actuator[:7]) / MAX_TORQUE)
    driver.move_joints(np.add(stretched, [0, -0.5, 0, 0, 0, 0, 0]))
    driver.wait(25)
    assert np.max(shares) == 1.0
    assert driver.worst_error > 0.005
    assert driver.error < 0.1e-3
    assert not driver.backend.data.qfrc_applied.any()
    assert not driver.backend.model.body_gravcomp.any()


def test_nine_blocks_are_stacked_and_stand():
    spots = [(0.55 * np.cos(angle), 0.55 * np.sin(angle), 0.0225) for angle in np.linspace(0.5, 1.9, 9)]
    blocks = {f"B{i}": {**(CAN if i % 2 else CUBE), "xyz": spot, "mass": 0.15} for i, spot in enumerate(spots)}
    driver = Driver(MujocoBackend(cell(objects=blocks)))
    for level, (x, y, z) in enumerate(spots):
        top = z + 0.045 * level
        driver.move_to(x, y, 0.12)
        driver.move_line(x, y, z)
        driver.grasp(0.045)
        driver.move_line(x, y, top + 0.08)
        driver.move_to(0.5, 0, top + 0.08)
        driver.move_line(0.5, 0, top + 0.0005)
        driver.release(0.065)
        driver.move_line(0.5, 0, top + 0.12)
    driver.wait(100)
    found = poses(driver.backend)
    for level in range(9):
        assert found[f"B{level}"][:3, 3] == pytest.approx([0.5, 0, 0.0225 + 0.045 * level], abs=1e-3)

    driver.backend.push_object("B4", [2.0, 0, 0])
    driver.wait(50)
    assert poses(driver.backend)["B8"][2, 3] < 0.3


def test_frames_agree_with_the_joints_in_mid_swing():
    tool = {"xyz": [0.01, 0.02, 0.05], "xyzw": [0.1, 0.7, -0.5, 0.5]}
    spec = cell({"xyz": [0.1, -0.2, 0.3], "xyzw": [0.2, -0.4, 0.4, 0.8], "tool": tool})
    driver = Driver(MujocoBackend(spec))
    driver.script.width = 0.02

    def check():
        measured, found = driver.backend.measure(), poses(driver.backend)
        X_world_tcp = spec.arms["a"].pose @ driver.oracle.fk(measured.positions[0])
        assert found["a/tool"] == pytest.approx(X_world_tcp @ spec.arms["a"].tool.pose, abs=1e-6)
        opening = found["a/left_finger"][:3, 3] - found["a/right_finger"][:3, 3]
        assert opening == pytest.approx(X_world_tcp[:3, 1] * measured.widths[0], abs=1e-6)

    driver.on_tick = check
    driver.move_joints(np.add(READY, 0.4))
    assert driver.backend.measure().stamp == driver.script.ticks * 20_000_000
    assert driver.worst_error < 0.1e-3


@pytest.mark.parametrize("shapes", [[], [{**CUBE, "xyz": [0.06, 0, -0.06]}, {**BALL, "xyz": [-0.06, 0, -0.06]}]])
def test_a_tool_adds_its_mass(shapes):
    masses = [MujocoBackend(cell(arm)).model.body_mass.sum() for arm in ({}, {"tool": {"mass": 0.4, "shapes": shapes}})]
    assert masses[1] - masses[0] == pytest.approx(0.4)


def test_contacts_name_both_parties_and_the_first_stamp():
    arms = {"Ü 1": {"xyz": [0, 0, 0]}, "機": {"xyz": [0, 0.65, 0], "yaw_deg": -90}}
    bench = {"box": [3, 3, 0.1], "xyz": [0, 0, -0.05]}
    driver = Driver(MujocoBackend(parse_spec({"version": 1, "arms": arms, "fixtures": {"bench": bench}})))
    driver.wait(5)
    assert driver.backend.contacts == {}
    driver.move_joints(np.add(READY, [1.5, 0, 0, 0, 0, 0, 0]), share=0.3)
    assert list(driver.backend.contacts) == [("Ü 1", "機")]
    assert 0.3e9 < driver.backend.contacts["Ü 1", "機"] < driver.backend.measure().stamp


@pytest.mark.parametrize(
    ("arm", "fixtures", "pair"),
    [
        ({}, {"post": {**BALL, "xyz": [0.31, 0, 0.56]}}, ("a", "post")),
        (
            {"tool": {"shapes": [{"box": [0.02, 0.02, 0.4], "xyz": [0, 0, 0.2]}]}},
            {"post": {**BALL, "xyz": [0.31, 0, 0.1]}},
            ("a", "post"),
        ),
        ({"joints": [0, 0.3, 0, -3.0, 0, 1.0, 0]}, {}, ("a", "a")),
    ],
)
def test_contacts_with_fixtures_and_itself_are_seen(arm, fixtures, pair):
    driver = Driver(MujocoBackend(cell(arm, fixtures=fixtures)))
    driver.wait(1)
    assert driver.backend.contacts[pair] == 0


def test_the_same_seed_gives_the_same_run_and_others_spread_over_the_range():
    spec = load_spec("tower")
    runs = []
    for seed in (0, 0, 1, 2, 3):
        driver = Driver(MujocoBackend(spec, seed=seed))
        driver.wait(5)
        runs.append(driver.backend)
    assert runs[0].measure().tf == runs[1].measure().tf != runs[2].measure().tf
    moves = np.array([poses(run)[name] - item.pose for run in runs for name, item in spec.objects.items()])
    assert 0.025 < np.abs(moves[:, :2, 3]).max() < 0.0301
    assert np.abs(moves[:, 2, 3]).max() < 1e-4
    assert moves[:, 0, 0].min() < -1.8
    assert runs[0].physics_seconds > 0


@pytest.mark.parametrize("seed", range(8))
def test_crowded_piles_move_as_one_and_stay_on_their_shelf(seed):
    objects = {
        "base": {"box": [0.08, 0.08, 0.04], "xyz": [0.6, 0, 0.12]},
        "rider": {**CAN, "xyz": [0.615, 0, 0.1635]},  # typed a millimetre high
        "neighbour": {**CUBE, "xyz": [0.6, 0.07, 0.1225]},
        "perched": {**CUBE, "xyz": [0.6, -0.5, 0.1225]},
    }
    fixtures = {
        "shelf": {"box": [0.2, 0.24, 0.1], "xyz": [0.6, 0, 0.05]},
        "wall": {"box": [0.02, 0.24, 0.2], "xyz": [0.67, 0, 0.2]},
        "post": {"box": [0.024, 0.024, 0.1], "xyz": [0.6, -0.5, 0.05]},
    }
    spec = cell(objects=objects, fixtures=fixtures, randomize={"xy": 0.1, "yaw_deg": 180})
    driver = Driver(MujocoBackend(spec, seed=seed))
    start = poses(driver.backend)
    assert (np.linalg.inv(start["base"]) @ start["rider"])[:3, 3] == pytest.approx([0.015, 0, 0.0435])
    assert np.abs(start["base"] - spec.objects["base"].pose).max() > 1e-3
    driver.wait(25)
    end = poses(driver.backend)
    for name in objects:
        assert end[name][:3, 3] == pytest.approx(start[name][:3, 3], abs=1.2e-3)


def test_a_moved_object_is_measured_at_once_and_falls_to_the_floor():
    spec = cell({"xyz": [0, 0, 1]}, objects={"b": {**BALL, "xyz": [0.5, 0, 0.7225]}})
    driver = Driver(MujocoBackend(spec))
    X = look_at([1, 2, 0.9], [0, 0, 0])
    driver.backend.move_object("b", X)
    assert poses(driver.backend)["b"] == pytest.approx(X)
    driver.backend.push_object("b", [0.2, 0, 0])
    driver.wait(100)
    rest = poses(driver.backend)["b"][:3, 3]
    driver.wait(10)
    assert poses(driver.backend)["b"][:3, 3] == pytest.approx([max(rest[0], 1.03), 2, 0.7225], abs=1e-3)


def test_bad_input_is_refused():
    spec = cell(objects={"block": {**CUBE, "xyz": ON_FLOOR}})
    backend = MujocoBackend(spec)
    lost = Script(READY)
    lost.width = np.nan
    with pytest.raises(InputError, match="seed"):
        MujocoBackend(spec, seed=-1)
    with pytest.raises(InputError, match="did you mean 'block'"):
        backend.move_object("blok", np.eye(4))
    with pytest.raises(InputError, match="rotation"):
        backend.move_object("block", 2 * np.eye(4))
    with pytest.raises(InputError, match="finite"):
        backend.push_object("block", [np.nan, 0, 0])
    with pytest.raises(InputError, match="one trajectory per arm"):
        backend.advance([])
    with pytest.raises(BackendError, match="not finite"):
        backend.advance([lost])


def test_a_simulation_that_blows_up_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warnings to the working directory
    backend = MujocoBackend(cell(objects={"b": {**CUBE, "xyz": ON_FLOOR}}))
    backend.push_object("b", [1e9, 0, -1e9])
    with pytest.raises(BackendError, match="unstable"):
        backend.advance([Script(READY)])


def test_simulating_loads_neither_opengl_nor_the_vendors_package():
    code = (
        "import sys; from duomind_core.backends.mujoco import MujocoBackend;"
        "from duomind_core.cell.loading import load_spec; MujocoBackend(load_spec('tower')).measure();"
        "print({'OpenGL', 'glfw', 'franky_sim'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"MUJOCO_GL": "disable"}, capture_output=True)
    assert done.stdout.strip() == b"set()", done.stderr


@pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")
def test_the_renderer_draws_the_given_state_through_the_given_camera():
    spec = cell(objects={"b": {**BALL, "xyz": ON_FLOOR, "color": "lime"}})
    X_world_ball = np.eye(4)
    X_world_ball[:3, 3] = [0.6, 0.1, 0.3]
    X_world_camera = look_at([1.2, 0.3, 0.6], [0.4, 0, 0.3])
    with MujocoRenderer(spec, width=160, height=120, fovy_deg=40, shadows=False) as renderer:
        image = renderer.render([READY], [0.08], {"b": X_world_ball}, X_world_camera=X_world_camera).astype(int)
        overviews = [renderer.render([q], [0.08]) for q in (READY, np.add(READY, 0.5))]
    x, y, z, _ = np.linalg.inv(X_world_camera) @ X_world_ball[:, 3]
    focal = 60 / np.tan(np.radians(20))
    green = np.argwhere(image[..., 1] - image[..., 0] > 60)
    assert green.mean(axis=0) == pytest.approx([59.5 + focal * y / z, 79.5 + focal * x / z], abs=1)
    assert (overviews[0] != overviews[1]).any(axis=2).mean() > 0.01
    with pytest.raises(InputError, match="closed"):
        renderer.render([READY], [0.08])


@pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")
def test_the_default_view_has_all_of_a_goal_s_fixture():
    tray = {"box": [0.2, 0.2, 0.02], "xyz": [0.5, -0.55, 0.01], "color": "lime"}
    goal = [{"put": {"objects": ["b"], "onto": "tray"}}]
    spec = cell(fixtures={"tray": tray}, objects={"b": {**BALL, "xyz": [0, 0.4, 0.0225]}}, goal=goal)
    with MujocoRenderer(spec, width=160, height=90, shadows=False, detailed=False) as renderer:
        image = renderer.render([READY], [0.08]).astype(int)
    green = image[..., 1] - image[..., 0] > 60
    assert green.sum() == green[1:-1, 1:-1].sum() > 50
