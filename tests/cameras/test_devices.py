"""OpenCV's real VideoCapture on a pipe, and the real librealsense on a recording that it has made itself."""

import time
from contextlib import closing

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.cameras.opencv import OpenCvSource
from duomind_core.cameras.projection import project
from duomind_core.errors import CameraError
from support.camera_rig import FIXED, PICTURE, SIZE, Unhurried, Webcam, cell_with, problem
from support.ros_wire import eventually


def test_opencv_gives_rgb_until_its_device_goes(tmp_path):
    webcam = Webcam(tmp_path / "camera.mjpeg")
    source = OpenCvSource(str(webcam.path), size=SIZE)
    with dm.Workcell(cell_with({"front": FIXED}), backend=Unhurried, cameras={"front": source}) as team:
        rig = team.live.cameras
        frame = eventually(lambda: rig.newest("front"))
        assert np.abs(frame.image.astype(int) - PICTURE).mean() < 3
        assert frame.intrinsics.guessed
        webcam.unplug()
        eventually(lambda: "may have been unplugged" in problem(team))
        assert problem(team).startswith(f"camera front has failed: OpenCV device {webcam.path} gives no more frames")


def test_a_missing_device_is_named_before_anything_moves():
    cell = cell_with({"front": FIXED | {"source": {"opencv": "/dev/v4l/by-id/no-such-camera"}}})
    backend = Unhurried(dm.Cell.load(cell))
    with pytest.raises(CameraError, match=r"camera front cannot be opened: .*no-such-camera is missing"):
        dm.Workcell(cell, backend=backend)
    assert backend.closed
    assert len(backend.history) == 1


def recorded_camera(rs, path, model, coefficients, depths=None):
    """A context that has a RealSense, whose frames were 2 s old when they were recorded, and that camera's lens.

    With `depths`, in tenths of a millimetre, it has a depth sensor with the same lens, 5 cm to the left.
    """
    from duomind_core.cameras.realsense import USB_ONLY

    lens, stream, device = rs.intrinsics(), rs.video_stream(), rs.software_device()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = *SIZE, 60, 61, 30, 21
    lens.model, lens.coeffs = getattr(rs.distortion, model), coefficients
    stream.type, stream.fmt, stream.bpp, stream.fps = rs.stream.color, rs.format.rgb8, 3, 30
    stream.width, stream.height, stream.index, stream.uid, stream.intrinsics = *SIZE, 0, 1, lens
    device.register_info(rs.camera_info.serial_number, "012345")
    sensor = device.add_sensor("Color")
    profile = sensor.add_video_stream(stream, True).as_video_stream_profile()
    streams = [(sensor, profile, PICTURE, 3)]
    if depths is not None:
        stream.type, stream.fmt, stream.bpp, stream.uid = rs.stream.depth, rs.format.z16, 2, 2
        ranging, offset = device.add_sensor("Depth"), rs.extrinsics()
        ranging.add_read_only_option(rs.option.depth_units, 1e-4)
        streams.append((ranging, ranging.add_video_stream(stream, True).as_video_stream_profile(), depths, 2))
        offset.rotation, offset.translation = np.eye(3).ravel().tolist(), [-0.05, 0, 0]
        streams[1][1].register_extrinsics_to(profile, offset)
    recorder = rs.recorder(str(path), device)
    recordings = recorder.query_sensors()
    for recording in recordings:
        recording.open(recording.get_stream_profiles()[0])
        recording.start(lambda _: None)
    for number in range(1, 9):
        taken = (time.time() - 2) * 1e3
        for sensor, profile, pixels, size in streams:
            frame = rs.software_video_frame()
            frame.pixels, frame.bpp, frame.stride, frame.profile = pixels.copy(), size, size * SIZE[0], profile
            frame.timestamp, frame.domain, frame.frame_number = taken, rs.timestamp_domain.global_time, number
            frame.depth_units = 1e-4
            sensor.on_video_frame(frame)
        time.sleep(0.02)
    for recording in recordings:
        recording.stop()
        recording.close()
    del recording, recordings, recorder  # which finishes the file
    context = rs.context(USB_ONLY)
    return context, context.load_device(str(path)), lens


@pytest.fixture
def rs():
    return pytest.importorskip("pyrealsense2", exc_type=ImportError)


@pytest.mark.parametrize(
    "model", ["brown_conrady", "inverse_brown_conrady", "modified_brown_conrady", "kannala_brandt4", "none"]
)
def test_realsense_frames_have_their_age_and_the_librarys_own_projection(rs, tmp_path, model):
    from duomind_core.cameras.realsense import RealSenseSource

    before = time.time()
    context, _device, theirs = recorded_camera(rs, tmp_path / "a.db3", model, [-0.055, 0.06, 0.0005, -0.0008, -0.02])
    with closing(RealSenseSource("012345", size=SIZE, context=context)) as source:
        capture = eventually(source.read)
        assert 2.0 <= capture.age <= 2.0 + time.time() - before
        assert np.array_equal(capture.image, PICTURE)
    points = np.random.default_rng(0).uniform([-0.5, -0.3, 1], [0.5, 0.3, 1], (20, 3))
    ours = project(points, capture.intrinsics)
    assert ours == pytest.approx(np.array([rs.rs2_project_point_to_pixel(theirs, p) for p in points]), abs=0.005)


def test_realsense_depths_are_in_metres_as_the_colour_camera_sees_them(rs, tmp_path):
    from duomind_core.cameras.realsense import RealSenseSource

    depths = np.zeros(SIZE[::-1], np.uint16)
    depths[10:30, 30:40] = 5000
    context, _device, _ = recorded_camera(rs, tmp_path / "a.db3", "none", [0] * 5, depths)
    with closing(RealSenseSource("012345", size=SIZE, depth=True, context=context)) as source:
        capture = eventually(lambda: source.read() and source.read_depth())
    assert capture.age >= 2.0
    assert capture.image[20, 25:33] == pytest.approx(0.5)  # 5 cm at 0.5 m is six pixels
    assert not capture.image[20, 36:].any()


def test_realsense_lists_what_there_is(rs, tmp_path):
    from duomind_core.cameras.realsense import RealSenseSource

    context, _device, _ = recorded_camera(rs, tmp_path / "a.db3", "none", [0] * 5)
    with pytest.raises(CameraError, match=r"no RealSense has the serial 99; connected: .*012345"):
        RealSenseSource("99", size=SIZE, context=context)
    with pytest.raises(CameraError, match="has no 640 x 480 at 30 fps; it has 62 x 40 at 30"):
        RealSenseSource("012345", context=context)
    with pytest.raises(CameraError, match="has no depth stream at 30 fps"):
        RealSenseSource("012345", size=SIZE, depth=True, context=context)
