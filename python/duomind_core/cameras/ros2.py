"""A camera behind ROS 2 topics, such as a driver's or Isaac Sim's. It needs no ROS."""

from contextlib import ExitStack
from time import time_ns

from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.protocol import Capture
from duomind_core.errors import CameraError, InputError, require
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant, Reader
from duomind_core.transport.image_messages import (
    CameraInfo,
    decode_camera_info,
    decode_compressed_image,
    decode_depth_image,
    decode_image,
)
from duomind_core.transport.network import UNSEEN_NODES, Network

_WAIT = 0.1  # s
_PINHOLE_MODELS = ("plumb_bob", "rational_polynomial")
_FISHEYE_MODELS = ("equidistant", "fisheye")


class Ros2Source:
    """With `same_clock`, its stamps are on the back end's clock. Without, they are taken for wall time.

    With `depth`, the topic carries depth images.
    """

    def __init__(
        self,
        topic: str,
        *,
        compressed: bool = False,
        depth: bool = False,
        info_topic: str | None = None,
        same_clock: bool = False,
        network: Network | None = None,
    ) -> None:
        if compressed:
            with require("cameras", "a compressed image topic"):
                import cv2  # noqa: F401
        self._topic, self._info_topic, self._same_clock = topic, info_topic, same_clock
        colours = decode_compressed_image if compressed else decode_image
        self._decode = decode_depth_image if depth else colours
        self._kind = cdr.COMPRESSED_IMAGE if compressed else cdr.IMAGE
        self._info: CameraInfo | None = None
        self._refused: str | None = None
        self._published = False
        with ExitStack() as stack:
            self._participant = participant = stack.enter_context(Participant(network))
            # Only best effort hears every publisher, but it loses a whole image with any one of its many packets.
            self._reliable = participant.ros_reader(topic, self._kind, depth=1)
            self._best_effort = participant.ros_reader(topic, self._kind, reliable=False, depth=1)
            self._infos: list[Reader] = [
                participant.ros_reader(info_topic, cdr.CAMERA_INFO, reliable=latched, latched=latched, depth=1)
                for latched in (True, False)
                if info_topic
            ]
            stack.pop_all()

    @property
    def silence(self) -> str | None:
        """Why no frame comes, as far as is known."""
        if not self._published:
            return f"nothing publishes {self._kind} on {self._topic} in {self._participant.network}. {UNSEEN_NODES}"
        return self._refused or (f"no message on {self._info_topic}" if self._infos and not self._info else None)

    def read(self) -> Capture | None:
        self._published = bool(self._best_effort.matches)
        reader = self._reliable if self._reliable.matches else self._best_effort
        self._participant.wait(reader, timeout=_WAIT)
        # One bad message is no reason to stop. If they are all bad, the camera goes stale, and `silence` says why.
        try:
            for message in [message for infos in self._infos for message in infos.take()]:
                self._info = decode_camera_info(message)
            if not (messages := reader.take()) or (self._infos and self._info is None):
                return None
            stamp, image = self._decode(messages[-1])
            lens = _intrinsics(self._info) if self._info else None
        except InputError as error:
            self._refused = f"a message for {self._topic} was left out: {error}"
            return None
        self._refused = None
        if not stamp:  # ROS's way to say that there is none
            return Capture(image, lens)
        return (
            Capture(image, lens, stamp=stamp) if self._same_clock else Capture(image, lens, (time_ns() - stamp) / 1e9)
        )

    def close(self) -> None:
        self._participant.close()


def _intrinsics(info: CameraInfo) -> Intrinsics | None:
    """Of the raw image as it is sent: after cropping and binning. None for a camera that is not calibrated."""
    fx, _, cx, _, fy, cy = info.matrix[:6]
    if fx == 0:
        return None
    fisheye, distortion = info.model in _FISHEYE_MODELS, info.distortion if any(info.distortion) else ()
    if distortion and not fisheye and info.model not in _PINHOLE_MODELS:
        known = ", ".join(_PINHOLE_MODELS + _FISHEYE_MODELS)
        raise CameraError(f"its distortion model is {info.model!r}; expected one of {known}")
    if fisheye and not any(distortion[4:]):  # Drivers pad the list to plumb_bob's five.
        distortion = distortion[:4]
    left, top, width, height = info.region
    cropped = Intrinsics(width, height, fx, fy, cx - left, cy - top, distortion, fisheye=fisheye)
    return cropped.resized(width // info.binning[0], height // info.binning[1])
