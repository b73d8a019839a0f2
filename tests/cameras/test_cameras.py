"""Frames from the simulator, their encodings, and their place in the record."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ctypes.util import find_library
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.runtime.cameras import Cameras
from duomind_core.runtime.recorder import Recorder, RunFolder
from duomind_core.transport.images import encode_image
from support.small_cells import TWO_ARMS, cube, pose, small_cell

needs_gl = pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")

# At the ready pose, each hand hangs 0.31 m in front of its base.
CELL = small_cell({"red": cube(0.25, 0, color="red"), "lime": cube(0.85, 0, color="lime")}, arms=TWO_ARMS)
RED, GREEN = 0, 1
GRADIENT = (
    np.stack(np.meshgrid(np.arange(60) * 4, np.arange(40) * 6, [9])).squeeze().transpose(1, 2, 0).astype(np.uint8)
)


def pixels(frame, channel):
    """The rows and columns where one primary colour stands out."""
    others = np.delete(frame, channel, axis=2).max(axis=2)
    return np.argwhere(frame[..., channel].astype(int) - others > 80)


@pytest.fixture(scope="module")
def simulator():
    with closing(MujocoBackend(CELL.spec)) as backend:
        yield backend


@pytest.fixture
def backend(simulator):
    for name, item in CELL.spec.objects.items():
        simulator.move_object(name, item.pose)
    return simulator


@needs_gl
def test_each_arm_sees_through_its_own_wrist(backend):
    backend.move_object("red", pose(0.31, 0, 0.4))
    backend.move_object("lime", pose(0.79, 0, 0.4))
    left, right = map(Cameras(CELL, backend).capture, CELL.arms)
    assert {name: frame.shape for name, frame in left.items()} == {"global": (384, 512, 3), "wrist": (128, 128, 3)}
    for frames, own, other in ((left, RED, GREEN), (right, GREEN, RED)):
        assert len(pixels(frames["wrist"], other)) == 0
        assert pixels(frames["wrist"], own).mean(axis=0) == pytest.approx([64, 64], abs=12)


@needs_gl
def test_the_global_frame_is_shared_until_something_moves(backend):
    cameras = Cameras(CELL, backend)
    first = cameras.capture("left")["global"]
    assert cameras.capture("right")["global"] is first
    assert not first.flags.writeable
    for x, y in [(-0.75, 0), (0, 0.75), (0, -0.75), (1.85, 0)]:  # the edges of the arms' reach
        backend.move_object("red", pose(x, y, 0.02))
        rows, columns = pixels(cameras.capture("left")["global"], RED).T
        assert (columns.mean() > 256) == (x > 0.55)
        assert y == 0 or (rows.mean() < 192) == (y > 0)


@needs_gl
def test_any_size_from_any_thread(backend):
    small = Cameras(CELL, backend, global_size=(320, 240)).capture("left")["global"]
    cameras = Cameras(CELL, backend, global_size=(960, 720), wrist_size=(224, 160))
    with ThreadPoolExecutor(2) as pool:
        frames, _ = pool.map(cameras.capture, CELL.arms)
    assert frames["wrist"].shape == (160, 224, 3)
    assert np.abs(frames["global"][1::3, 1::3].astype(int) - small).mean() < 1


def test_bad_input(backend):
    with pytest.raises(dm.BackendError, match="object has no cameras"):
        Cameras(CELL, object())
    with pytest.raises(dm.InputError, match="left, right"):
        Cameras(CELL, backend).capture("middle")
    with pytest.raises(dm.InputError, match="whole pixels"):
        Cameras(CELL, backend, wrist_size=(0, 128))
    with pytest.raises(dm.InputError, match="uint8"):
        encode_image(GRADIENT / 255)


def test_opengl_is_needed_only_at_the_first_capture():
    script = """
import sys, duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.runtime.cameras import Cameras
sys.modules["mujoco.egl"] = sys.modules["mujoco.osmesa"] = sys.modules["mujoco.cgl"] = None
cell = dm.Cell.load({"version": 1, "arms": {"only": {"xyz": [0, 0, 0]}}})
cameras = Cameras(cell, MujocoBackend(cell.spec))
try:
    cameras.capture("only")
except dm.BackendError as error:
    print(error)
"""
    environment = {name: value for name, value in os.environ.items() if name != "MUJOCO_GL"}
    assert "install libegl1" in subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)


def test_recorded_frames_read_back_as_ros_images(tmp_path):
    folder = RunFolder.create(tmp_path / "run")
    with Recorder(folder, ["left"]) as recorder:
        recorder.image("left/wrist", 1_500_000_000, encode_image(GRADIENT))
        recorder.image("left/wrist", 2_000_000_001, encode_image(GRADIENT, "jpeg"))
        with pytest.raises(dm.InputError, match="PNG or JPEG"):
            recorder.image("left/wrist", 0, GRADIENT)
    ros = get_typestore(Stores.ROS2_JAZZY)
    with AnyReader([folder.record]) as reader:
        records = list(reader.messages())
        png, jpeg = (reader.deserialize(raw, channel.msgtype) for channel, _, raw in records)
    channel, _, raw = records[0]
    assert (channel.topic, channel.msgtype) == ("/duomind/left/wrist", "sensor_msgs/msg/CompressedImage")
    assert bytes(ros.serialize_cdr(ros.deserialize_cdr(raw, channel.msgtype), channel.msgtype)) == raw
    assert (png.format, jpeg.format, jpeg.header.stamp.sec, jpeg.header.stamp.nanosec) == ("png", "jpeg", 2, 1)
    exact, lossy = (np.asarray(Image.open(BytesIO(message.data.tobytes())), int) for message in (png, jpeg))
    assert np.array_equal(exact, GRADIENT)
    assert np.abs(lossy - GRADIENT).mean() < 3
