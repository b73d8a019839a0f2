"""Any camera that OpenCV can open."""

import sys
from time import monotonic

import numpy as np

from duomind_core.cameras.protocol import Capture
from duomind_core.errors import CameraError, require

with require("cameras", "an OpenCV camera"):
    import cv2

_LONGEST_QUEUE = 10.0  # s; a picture that seems older has its time from another clock


class OpenCvSource:
    """A camera that OpenCV reads. Raises CameraError if it cannot be opened.

    Args:
        device: An index, a path under /dev or, from Python only, anything else that `cv2.VideoCapture` takes.
        size, fps: The width and height [pixels] and the frames a second to ask it for.
    """

    def __init__(self, device: int | str, *, size: tuple[int, int] = (640, 480), fps: float = 30.0) -> None:
        self._device = device
        self._v4l2 = sys.platform == "linux" and (isinstance(device, int) or device.startswith("/dev/"))
        self._capture = cv2.VideoCapture(device, cv2.CAP_V4L2 if self._v4l2 else cv2.CAP_ANY)
        if not self._capture.isOpened():
            raise CameraError(f"OpenCV device {device} is missing, in use, or not ours to read")
        if self._v4l2:  # Uncompressed, two cameras fill a USB 2 bus. One that lacks this format keeps its own.
            self._capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        self._capture.set(cv2.CAP_PROP_FPS, fps)

    def read(self) -> Capture | None:
        """The next picture, or None for a damaged one. Raises CameraError if the device has gone."""
        if not self._capture.grab():
            raise CameraError(f"OpenCV device {self._device} gives no more frames; it may have been unplugged")
        taken = monotonic()
        if self._v4l2 and 0 <= taken - (queued := self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1e3) < _LONGEST_QUEUE:
            taken = queued  # by the kernel, on the monotonic clock
        decoded, bgr = self._capture.retrieve()
        if not decoded:  # one damaged picture
            return None
        return Capture(np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8), age=monotonic() - taken)

    def close(self) -> None:
        """Releases the device."""
        self._capture.release()
