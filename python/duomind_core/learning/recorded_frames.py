"""A record's camera frames, lined up with a demonstration's. They stay in the file until each is needed."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from numpy.typing import NDArray
from zstandard import ZstdError

from duomind_core.arrays import Image
from duomind_core.cell.cameras import CameraSpec
from duomind_core.learning.demonstration import UnusableRunError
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
        try:
            stamps = np.fromiter((stamp for stamp, _ in self._messages()), np.int64)
        except (McapError, ZstdError, ValueError, LookupError, OverflowError, struct.error):
            raise UnusableRunError(f"its frames of camera {camera} are damaged") from None
        if not len(stamps):
            raise UnusableRunError(f"it has no frame of camera {camera}")
        # A run may start a moment before its first frame.
        self._chosen = np.maximum(np.searchsorted(stamps, instants, side="right") - 1, 0)
        if (stale := np.abs(instants - stamps[self._chosen]) > spec.max_age * 1e9).any():
            when = (instants[stale][0] - instants[0]) * 1e-9
            raise UnusableRunError(
                f"at {when:.1f} s, its frame of camera {camera} is past its `max_age` of {spec.max_age:g} s"
            )

    def images(self, width: int, height: int) -> Iterator[Image]:
        for uses, (_, message) in zip(np.bincount(self._chosen), self._messages(), strict=False):
            if uses:
                yield from [fit_image(decode_compressed_image(message)[1], width, height)] * uses

    def _messages(self) -> Iterator[tuple[int, bytes]]:
        with self._record.open("rb") as file:
            for _, _, message in SeekingReader(file, validate_crcs=True).iter_messages([self._topic]):
                yield message.log_time, message.data
