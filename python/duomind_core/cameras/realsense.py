"""The colour and depth streams of an Intel RealSense."""

from contextlib import suppress
from dataclasses import replace
from queue import Empty, Full, Queue
from time import time
from typing import Any

import numpy as np

from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.protocol import Capture
from duomind_core.errors import CameraError, require

with require("realsense", "a RealSense camera"):
    import pyrealsense2 as rs

USB_ONLY = '{"dds": {"enabled": false}}'  # The library can also look for cameras on the network, by multicast.

_WAIT_MS = 200
_LONGEST_QUEUE = 10.0  # s; a picture that seems older has its time from another clock
# The library projects through all three as OpenCV does, but for a product of the radial and tangential terms.
_BROWN = (rs.distortion.brown_conrady, rs.distortion.modified_brown_conrady, rs.distortion.inverse_brown_conrady)


class RealSenseSource:
    """Open it before the arms move: starting a stream holds Python's lock. `context` is a `pyrealsense2.context`.

    With `depth`, `read_depth` gives the depth images that `read` has come by, as the colour camera would see them.
    """

    def __init__(
        self,
        serial: str,
        *,
        size: tuple[int, int] = (640, 480),
        fps: float = 30.0,
        depth: bool = False,
        context: Any = None,
    ) -> None:
        self._serial, self._align = serial, rs.align(rs.stream.color) if depth else None
        self._unaligned: Queue[tuple[Any, Capture, float]] = Queue(1)
        try:
            self._start(context or rs.context(USB_ONLY), size, round(fps))
        except RuntimeError as error:
            raise CameraError(f"RealSense {serial}: {error}") from None

    def read(self) -> Capture | None:
        came, frames = self._pipeline.try_wait_for_frames(_WAIT_MS)
        if not came and not self._device.is_connected():
            raise CameraError(f"RealSense {self._serial} has been unplugged")
        if not came or not (frame := frames.get_color_frame()):
            return None
        age = time() - frame.get_timestamp() / 1e3
        if frame.get_frame_timestamp_domain() == rs.timestamp_domain.hardware_clock or not 0 <= age < _LONGEST_QUEUE:
            age = 0.0
        capture = Capture(np.asarray(frame.get_data()), self._intrinsics, age=age)
        if self._align and frames.get_depth_frame():
            with suppress(Full):
                self._unaligned.put_nowait((frames, capture, time()))
        return capture

    def read_depth(self) -> Capture | None:
        try:
            frames, colour, read_at = self._unaligned.get(timeout=_WAIT_MS / 1e3)
        except Empty:
            return None
        assert self._align
        depth = self._align.process(frames).get_depth_frame()
        metres = np.asarray(depth.get_data()) * np.float32(depth.get_units())
        return replace(colour, image=metres, age=colour.age + time() - read_at)

    def close(self) -> None:
        with suppress(RuntimeError):  # It stops by itself when its device goes.
            self._pipeline.stop()

    def _start(self, context: Any, size: tuple[int, int], fps: int) -> None:
        devices = {device.get_info(rs.camera_info.serial_number): device for device in context.query_devices()}
        if self._serial not in devices:
            raise CameraError(f"no RealSense has the serial {self._serial}; connected: {', '.join(devices) or 'none'}")
        self._device = devices[self._serial]
        if (*size, fps) not in (modes := _modes(self._device, rs.stream.color, rs.format.rgb8)):
            offered = ", ".join(f"{width} x {height} at {rate}" for width, height, rate in sorted(modes)) or "none"
            raise CameraError(f"RealSense {self._serial} has no {size[0]} x {size[1]} at {fps} fps; it has {offered}")
        config = rs.config()
        config.enable_device(self._serial)
        config.enable_stream(rs.stream.color, *size, rs.format.rgb8, fps)
        if self._align:
            config.enable_stream(rs.stream.depth, *self._depth_size(size, fps), rs.format.z16, fps)
        self._pipeline = rs.pipeline(context)
        stream = self._pipeline.start(config).get_stream(rs.stream.color)
        self._intrinsics = _intrinsics(stream.as_video_stream_profile().get_intrinsics())

    def _depth_size(self, size: tuple[int, int], fps: int) -> tuple[int, int]:
        """The one that is nearest to the colour images' `size`."""
        sizes = sorted(mode[:2] for mode in _modes(self._device, rs.stream.depth, rs.format.z16) if mode[2] == fps)
        if not sizes:
            raise CameraError(f"RealSense {self._serial} has no depth stream at {fps} fps")
        return min(sizes, key=lambda other: abs(other[0] - size[0]) + abs(other[1] - size[1]))


def _modes(device: Any, stream: Any, pixel_format: Any) -> set[tuple[int, int, int]]:
    return {
        (video.width(), video.height(), profile.fps())
        for sensor in device.query_sensors()
        for profile in sensor.get_stream_profiles()
        if profile.stream_type() == stream and profile.format() == pixel_format
        for video in [profile.as_video_stream_profile()]
    }


def _intrinsics(lens: Any) -> Intrinsics | None:
    """None for a model that OpenCV does not have."""
    fisheye = lens.model == rs.distortion.kannala_brandt4
    if not fisheye and lens.model != rs.distortion.none and lens.model not in _BROWN:
        return None
    distortion = () if lens.model == rs.distortion.none else tuple(lens.coeffs[: 4 if fisheye else 5])
    return Intrinsics(lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy, distortion, fisheye=fisheye)
