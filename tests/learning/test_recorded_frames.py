"""A record's frames, in files that the `mcap` package writes."""

from types import SimpleNamespace

import numpy as np
import pytest
from mcap.writer import Writer

from duomind_core.learning.demonstration import UnusableRunError
from duomind_core.learning.recorded_frames import RecordedFrames
from duomind_core.runtime.recorder import image_topic
from duomind_core.transport import cdr
from duomind_core.transport.images import encode_image

CAMERA = SimpleNamespace(max_age=1.0)


@pytest.fixture
def record(tmp_path):
    """Each frame is as bright as its stamp."""
    with (path := tmp_path / "run.mcap").open("wb") as file:
        (writer := Writer(file)).start()
        front, side = (writer.register_channel(image_topic(name), "cdr", 0) for name in ("front", "side"))
        for channel, stamp in [(front, 10), (front, 40), (side, 22), (front, 20), (front, 30), (front, 50)]:
            png = encode_image(np.full((8, 8, 3), stamp, np.uint8), "png")
            writer.add_message(channel, stamp, cdr.encode_compressed_image(stamp, "png", png), stamp)
        writer.finish()
    return path


def test_frames_that_were_written_out_of_order_are_lined_up_by_their_stamps(record):
    frames = RecordedFrames(record, "front", CAMERA, np.array([5, 20, 25, 45, 50]))
    assert [image.max() for image in frames.images(8, 8)] == [10, 20, 20, 40, 50]


def test_a_record_that_is_cut_short_is_unusable(record):
    record.write_bytes(record.read_bytes()[:-100])
    with pytest.raises(UnusableRunError, match="damaged"):
        RecordedFrames(record, "front", CAMERA, np.array([5]))
