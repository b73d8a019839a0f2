"""The `cameras` section, what MuJoCo draws for it, and how frames are stamped."""

import json
from threading import Event

import cv2
import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.isaac.export import resolve
from duomind_core.cameras import clock
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.protocol import Capture
from duomind_core.errors import CameraError
from duomind_core.runtime.cameras import Cameras
from duomind_core.transport.images import fit_image
from duomind_core.transport.network import Network
from support.camera_rig import FIXED, SIZE, WRIST, Plain, Unhurried, cell_with, needs_gl, problem
from support.ros_wire import PATIENCE, SECOND, eventually
from support.small_cells import ONE_ARM, TWO_ARMS
from validation.ideal_backend import IdealBackend

(ARM,) = ONE_ARM
LENS = {"fx": 300, "fy": 330, "cx": 140, "cy": 135}
MS = SECOND // 1000


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"arm": "nobody"}, "arm: unknown arm 'nobody'"),
        ({"xyzw": [0, 0, 0, 1]}, "give one of `look_at`, `xyzw`"),
        ({"look_at": FIXED["xyz"]}, "look_at: is where the camera itself is"),
        ({"size": [640, 0]}, "size.1: must be 1 to 4096 pixels"),
        ({"size": [640.5, 480]}, "size.0: expected a whole number"),
        ({"fovy_deg": 0.8}, "fovy_deg: must be from 1 to 170"),
        ({"fovy_deg": 40, "intrinsics": LENS}, "not both"),
        ({"intrinsics": LENS | {"distortion": [0.1]}}, "distortion: expected 4, 5, 8"),
        ({"fps": 1}, "max_age: 0.5 s is no longer than one frame"),
        ({"source": {}}, "needs exactly one of realsense, opencv"),
        ({"source": {"opencv": 0, "info_topic": "/info"}}, "info_topic: goes with"),
        ({"source": {"image_topic": "image"}}, "expected a topic"),
        *(
            ({"source": {"opencv": device}}, "expected an index from 0 to 99 or a path")
            for device in ("rtsp://127.0.0.1/a", "a.mp4", "/dev/../tmp/a", "/dev/video0 ! appsink", "a:b", -1, True)
        ),
    ],
)
def test_a_mistake_is_named(changes, cause):
    with pytest.raises(dm.CellError, match=rf"^cameras\.front.*{cause}"):
        dm.Cell.load(cell_with({"front": FIXED | changes}))


def test_cameras_share_no_device_and_the_global_one_is_fixed():
    camera = FIXED | {"source": {"opencv": 0}}
    with pytest.raises(dm.CellError, match=r"cameras\.b\.source\.opencv: 0 is already the source of a"):
        dm.Cell.load(cell_with({"a": camera, "b": camera}))
    with pytest.raises(dm.CellError, match="global_camera: unknown fixed camera 'w'; choices: a"):
        dm.Cell.load(cell_with({"a": FIXED, "w": WRIST | {"arm": ARM}}, global_camera="w"))


def test_a_calibration_overrides_key_by_key_and_a_serial_keeps_its_zeros(tmp_path):
    (tmp_path / "a.yaml").write_text(
        json.dumps(cell_with({"front": FIXED | {"fovy_deg": 50, "source": {"opencv": 0}}}))
    )
    (tmp_path / "b.yaml").write_text(
        f"extends: a.yaml\ncameras:\n  front: {{xyzw: [1, 0, 0, 0], intrinsics: {LENS}, source: {{realsense: 012345}}}}"
    )
    (tmp_path / "c.yaml").write_text("extends: b.yaml\ncameras: {front: {intrinsics: {cx: 7}}}")
    spec = dm.Cell.load(tmp_path / "c.yaml").spec
    camera = spec.cameras["front"]
    assert Intrinsics.declared(camera) == Intrinsics(*SIZE, 300, 330, 7, 135)
    assert np.array_equal(camera.pose[:3], [[1, 0, 0, 1], [0, -1, 0, 0], [0, 0, -1, 0.6]])
    assert (camera.source.realsense, camera.source.opencv) == ("012345", None)
    assert dm.Cell.load(spec.model_dump(mode="json")).spec == spec


def test_isaac_refuses_the_section_by_name():
    with pytest.raises(dm.CellError, match=r"^cameras: the Isaac Sim script cannot build"):
        resolve(dm.Cell.load(cell_with({"front": FIXED})), seed=0, network=Network(0))


@needs_gl
def test_mujoco_draws_where_opencv_projects():
    """Through an off-centre lens, a distorting one, and a wrist whose tool point is elsewhere. No source is opened."""
    seen = {"size": [320, 240], "intrinsics": LENS}
    cameras = {
        "plain": FIXED | seen | {"source": {"realsense": "1"}},
        "bent": FIXED | seen | {"intrinsics": LENS | {"distortion": [-0.3, 0.1, 0.01, -0.01, 0]}},
        "wrist": WRIST | seen | {"arm": ARM},
    }
    arms = {ARM: ONE_ARM[ARM] | {"tool": {"xyz": [0.01, 0, 0.03], "yaw_deg": 30}}}
    ball = {"sphere": 0.012, "xyz": [0.35, 0.17, 0.012], "color": "red"}
    with dm.Workcell(cell_with(cameras, arms=arms, objects={"ball": ball})) as team:
        team.wait(team[ARM].move_joints(team.cell.start[0] + [0.25, 0.1, 0, 0, 0, 0, 0]))
        for name in cameras:
            frame = team.live.cameras.fresh(name)
            centre = np.linalg.solve(team.live.cameras.X_world_camera(frame), team.state.objects["ball"][:, 3])[:3]
            lens, zero = frame.intrinsics, np.zeros(3)
            expected = cv2.projectPoints(centre, zero, zero, lens.matrix, lens.coefficients)[0].ravel()
            red = np.argwhere(frame.image[..., 0].astype(int) - frame.image[..., 1] > 40)
            assert red.mean(axis=0)[::-1] == pytest.approx(expected, abs=0.4), name
            assert frame.stamp == team.live.measurement.stamp


def test_a_late_wrist_frame_has_the_pose_of_its_own_time():
    source = Plain()
    source.image = Capture(source.image, age=0.2)
    with dm.Workcell(cell_with({"w": WRIST | {"arm": ARM}}), backend=IdealBackend, cameras={"w": source}) as team:
        team[ARM].move_joints(team.cell.start[0] + [1.5, 0, 0, 0, 0, 0, 0])
        team.sleep(0.5)
        X_world_camera = team.live.cameras.X_world_camera(team.live.cameras.fresh("w"))
        then, now = (team.cell.tool_pose(ARM, team.backend.history[-back][0]) for back in (11, 1))
    assert X_world_camera == pytest.approx(then @ team.cell.spec.cameras["w"].pose, abs=1e-9)
    assert np.abs(now - then).max() > 0.1


def test_the_clock_is_carried_over_by_its_promptest_measurement(monkeypatch):
    carried = clock.CameraClock()
    for step, delay in enumerate([7, 1, 15, 9]):
        monkeypatch.setattr(clock, "monotonic_ns", lambda step=step, delay=delay: (1000 + 20 * step + delay) * MS)
        carried.set(20 * step * MS)
    assert carried.stamp_of(1031 * MS) == 30 * MS


def test_a_source_that_hangs_holds_up_no_tick_and_goes_stale():
    class Hanging(Plain):
        def read(self):
            hang.is_set() and release.wait(PATIENCE)
            return super().read()

    hang, release, source = Event(), Event(), Hanging()
    with dm.Workcell(cell_with({"front": FIXED}), backend=Unhurried, cameras={"front": source}) as team:
        eventually(lambda: not problem(team))
        hang.set()
        team.sleep(1.0)
        assert "camera front is stale: its last frame is" in eventually(lambda: problem(team))
        assert not team.live.cameras.newest("front").image.flags.writeable
        release.set()
    assert source.closed == 1


@pytest.mark.parametrize("backend", [IdealBackend, Unhurried])
def test_a_failed_camera_stays_so_until_recover(backend):
    source = Plain()
    with dm.Workcell(cell_with({"front": FIXED}), backend=backend, cameras={"front": source}) as team:
        source.error = OSError("no such device")
        eventually(lambda: team.live.cameras.newest("front") is not False and "failed" in problem(team))
        source.error = None
        team.sleep(0.1)
        assert problem(team) == "camera front has failed: OSError: no such device"
        team.recover()
        eventually(lambda: not problem(team))
        assert source.closed == 0
    assert source.closed == 1


def test_frames_from_before_a_reset_are_dropped():
    source = Plain()
    with dm.Workcell(cell_with({"front": FIXED}), backend=Unhurried, cameras={"front": source}) as team:
        eventually(lambda: team.live.cameras.newest("front"))
        source.silent, reads = True, source.reads
        eventually(lambda: source.reads > reads + 1)
        with team.lock:
            stamp, team.backend.stamp = team.backend.stamp, -SECOND
        eventually(lambda: team.backend.stamp > stamp)
        assert team.live.cameras.newest("front") is None


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (np.zeros((48, 64, 3), np.uint8), r"its frames are \[64, 48\], but its `size` is \[62, 40\]"),
        (np.zeros((40, 62, 3)), "must be RGB, uint8"),
        (Capture(Plain().image, Intrinsics.from_fov(640, 480, 45)), r"its intrinsics are for \[640, 480\]"),
    ],
)
def test_a_wrong_picture_stops_the_start(picture, cause):
    source = Plain()
    source.image = picture
    with pytest.raises(CameraError, match=f"camera front has failed: .*{cause}"):
        dm.Workcell(cell_with({"front": FIXED}), backend=Unhurried, cameras={"front": source})
    assert source.closed == 1


def test_an_arm_is_shown_the_global_camera_and_only_its_own_wrist():
    cameras = {"side": FIXED, "top": FIXED, "hand": WRIST | {"arm": "left"}}
    sources = {"side": Plain(1), "top": Plain(2), "hand": Plain(3)}
    cell = cell_with(cameras, arms=TWO_ARMS, global_camera="top")
    with dm.Workcell(cell, backend=IdealBackend, cameras=sources) as team:
        shown = Cameras(team.cell, team.backend, team.live.cameras)
        levels = [{view: image.max() for view, image in shown.capture(arm).items()} for arm in ("left", "right")]
        assert levels == [{"global": 2, "wrist": 3}, {"global": 2}]
        with pytest.raises(dm.InputError, match=r"right needs a wrist camera, and none .* has `arm: right`"):
            shown.capture("right", ["wrist"])


def test_fitting_an_image_to_another_shape():
    image = np.full((40, 80, 3), 200, np.uint8)
    image[:, :10] = 50
    padded, cropped, stretched = (fit_image(image, 20, 20, fit)[..., 0] for fit in ("pad", "crop", "stretch"))
    assert padded[:, 10].tolist() == [0] * 5 + [200] * 10 + [0] * 5
    assert (cropped == 200).all()
    assert (stretched[:, 0] == 50).all()
