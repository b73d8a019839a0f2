"""A record's camera frames, lined up with a demonstration's. They stay in the file until each is needed."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Image
from duomind_core.cell.cameras import CameraSpec
from duomind_core.learning.demonstration import UnusableRunError
from duomind_core.runtime.mcap_reader import McapReader
from duomind_core.runtime.recorder import image_topic
from duomind_core.transport.image_messages import decode_compressed_image
from duomind_core.transport.images import fit_image


class RecordedFrames:
    """For each of the `instants`, which are stamps, the camera's last frame that is not after it.

    Raises UnusableRunError where that would be stale, or the frames cannot be read.
    """

    def __init__(self, record: Path, camera: str, spec: CameraSpec, instants: NDArray[np.int64]) -> None:
        self._record, self._topic = record, image_topic(camera)
        if (np.diff(instants) < 0).any():
            raise UnusableRunError("its clock went back, so its frames cannot be lined up")
        reader = McapReader(record)
        stamps = np.array([stamp for topic, stamp, _ in reader if topic == self._topic], np.uint64).astype(np.int64)
        if not reader.complete or (stamps < 0).any():
            raise UnusableRunError(f"its frames of camera {camera} are damaged")
        if not len(stamps):
            raise UnusableRunError(f"it has no frame of camera {camera}")
        by_time = np.argsort(stamps, kind="stable")
        # A run may start a moment before its first frame.
        self._chosen = by_time[np.maximum(np.searchsorted(stamps[by_time], instants, side="right") - 1, 0)]
        if (stale := np.abs(instants - stamps[self._chosen]) > spec.max_age * 1e9).any():
            when = (instants[stale][0] - instants[0]) * 1e-9
            raise UnusableRunError(
                f"at {when:.1f} s, its frame of camera {camera} is past its `max_age` of {spec.max_age:g} s"
            )

    def images(self, width: int, height: int) -> Iterator[Image]:
        """One for each instant, fitted to that size in pixels."""
        frames = enumerate(message for topic, _, message in McapReader(self._record) if topic == self._topic)
        wanted, read_ahead = set(self._chosen), {}  # A camera whose clock steps back writes its frames out of order.
        for index, uses in groupby(self._chosen):
            while index not in read_ahead:
                number, message = next(frames)
                if number in wanted:
                    read_ahead[number] = message
            image = fit_image(decode_compressed_image(read_ahead.pop(index))[1], width, height)
            yield from (image for _ in uses)
