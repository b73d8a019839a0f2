"""Cells with cameras, arms on the wall clock, and cameras that a test can unplug."""

import json
import os
import time
from contextlib import suppress
from ctypes.util import find_library
from io import BytesIO
from threading import Event, Thread

import numpy as np
import PIL.Image
import pytest

from duomind_core.agents.agent import Decision
from duomind_core.backends.protocol import Traits
from duomind_core.errors import CameraError
from support.ros_wire import _bytes, _header, _make
from support.small_cells import BENCH, ONE_ARM
from validation.ideal_backend import IdealBackend
from validation.loop import TICK

needs_gl = pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")

SIZE = (62, 40)
FIXED = {"xyz": [1.0, 0, 0.6], "look_at": [0.4, 0, 0], "size": SIZE}
WRIST = {"xyz": [0.07, 0, -0.07], "look_at": [0.03, 0, 0.2], "size": SIZE}
# Smooth, so that it survives JPEG, and different in each channel and direction.
PICTURE = np.dstack(np.broadcast_arrays(np.arange(62) * 4, np.arange(40)[:, None] * 6, 30)).astype(np.uint8)


def cell_with(cameras, **keys):
    return {"version": 1, "arms": ONE_ARM, "fixtures": BENCH, "cameras": cameras} | keys


class Unhurried(IdealBackend):
    """It declares a real clock, so cameras get their threads, but a slow machine only slows that clock down."""

    traits = Traits(shows_everything=True)
    network = None

    def advance(self, trajectories):
        time.sleep(TICK * 1e-9 / 4)
        super().advance(trajectories)


class Plain:
    """A camera that sees one grey level until it is given an `error` to raise, or is made `silent`."""

    def __init__(self, level=100, size=SIZE):
        self.image = np.full((size[1], size[0], 3), level, np.uint8)
        self.error, self.silent, self.reads, self.closed = None, False, 0, 0

    def read(self):
        self.reads += 1
        if self.error:
            raise self.error
        return None if self.silent else self.image

    def close(self):
        self.closed += 1


class Looking:
    """An orchestrator that tells its peers what it sees, and so the record."""

    def __init__(self, arm):
        self.look = None

    def use_cameras(self, look):
        self.look = look

    def decide(self, observation):
        if observation.scheduled is None:
            return None
        seen = {
            view: [frame.camera, int(frame.image.max()), frame.intrinsics.width, observation.stamp - frame.stamp]
            for view, frame in self.look().items()
        }
        return Decision(observation.scheduled, belief=json.dumps(seen))


def problem(team):
    try:
        team.live.cameras.check("front")
    except CameraError as error:
        return str(error)
    return ""


def image_file(image, kind):
    PIL.Image.fromarray(image).save(file := BytesIO(), kind, quality=95)
    return file.getvalue()


class Webcam:
    """Writes Motion JPEG into a named pipe, as a USB camera does into its device, until it is unplugged."""

    def __init__(self, path, image=PICTURE, period=0.03):
        os.mkfifo(path)
        # FFmpeg would otherwise read for seconds, to learn what the stream is.
        os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "probesize;32|analyzeduration;1|input_format;mjpeg"
        self.path, self._unplugged = path, Event()
        Thread(target=self._send, args=(image_file(image, "jpeg"), period), daemon=True).start()

    def unplug(self):
        self._unplugged.set()

    def _send(self, file, period):
        with suppress(BrokenPipeError), self.path.open("wb", buffering=0) as pipe:
            while not self._unplugged.wait(period):
                pipe.write(file)


def ros_image(stamp, pixels, encoding, *, padding=0, little_endian=True, **changes):
    height, width = pixels.shape[:2]
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (0, padding)), constant_values=255)
    fields = {"height": height, "width": width, "encoding": encoding, "big": 0, "step": rows.shape[1]} | changes
    return _bytes(_make("sensor_msgs/Image", _header(stamp), *fields.values(), rows.ravel()), little_endian)


def ros_compressed(stamp, file, label="jpeg"):
    return _bytes(_make("sensor_msgs/CompressedImage", _header(stamp), label, np.frombuffer(file, np.uint8)))


def ros_info(size, lens, d=(), *, model="plumb_bob", binning=(0, 0), roi=(0, 0, 0, 0), little_endian=True):
    fx, fy, cx, cy = lens
    matrices = np.array(d, float), np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1.0]), np.eye(3).ravel(), np.zeros(12)
    region = _make("sensor_msgs/RegionOfInterest", *roi, False)
    info = _make("sensor_msgs/CameraInfo", _header(0), size[1], size[0], model, *matrices, *binning, region)
    return _bytes(info, little_endian)
