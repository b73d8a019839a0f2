"""TFMessage bytes, as rosbags writes them."""

import math
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose

import duomind_core as dm
from support.tf_messages import SECOND, matrix, tf_message, wander

ORIGIN, UPRIGHT = [0, 0, 0], [0, 0, 0, 1]
GOOD = ("world", "B1", SECOND, [1, 2, 3], UPRIGHT)
MESSAGE = tf_message([GOOD, ("world", "name", SECOND, ORIGIN, UPRIGHT)])


@pytest.mark.parametrize("little_endian", [True, False])
@pytest.mark.parametrize("stamp", [0, -1, 2**31 * SECOND - 1])
def test_every_alignment_in_both_byte_orders(stamp, little_endian):
    names = [("p" * parent, f"{parent}" + "c" * child) for parent in range(1, 9) for child in range(8)]
    names.append(("世界", "Würfel 🧱"))
    poses = zip(*wander(np.random.default_rng(0), len(names), turn=1), strict=True)
    transforms = [(*edge, stamp, *pose) for edge, pose in zip(names, poses, strict=True)]
    tf = dm.TransformCache()
    tf.ingest(tf_message(transforms, little_endian=little_endian))
    assert tf.frames() == sorted({name for edge in names for name in edge})
    for parent, child, _, xyz, xyzw in transforms:
        assert_allclose(tf.lookup(parent, child, stamp), matrix(xyz, xyzw), atol=1e-14)


@pytest.mark.parametrize("wrap", [bytearray, memoryview, lambda cdr: np.frombuffer(cdr, np.uint8)])
def test_any_buffer_will_do(wrap):
    tf = dm.TransformCache()
    tf.ingest(wrap(MESSAGE))
    assert tf.frames() == ["B1", "name", "world"]


def test_an_empty_message_is_valid():
    tf = dm.TransformCache()
    tf.ingest(tf_message([]))
    assert tf.frames() == []


def test_a_message_cut_anywhere_is_refused():
    tf = dm.TransformCache()
    for length in range(len(MESSAGE)):
        with pytest.raises(dm.InputError, match="malformed TFMessage"):
            tf.ingest(MESSAGE[:length])
    assert tf.frames() == []


def patched(offset, word):
    return MESSAGE[:offset] + struct.pack("<I", word) + MESSAGE[offset + 4 :]


NOT_TEXT = [b"\xff\xfeab", b"\xc0\xafab", b"\xed\xa0\x80a", b"\xf4\x90\x80\x80", b"abc\xc3", b"\x80abc", b"a\0bc"]
MALFORMED = [
    (b"\0\x07" + MESSAGE[2:], "plain CDR header"),
    (patched(4, 2**32 - 1), "4294967295 transforms cannot fit"),
    (patched(4, 1), "bytes follow the last transform"),
    (patched(16, 2**32 - 1), "field at byte 20 runs past the end"),
    (patched(16, 0), "does not end in a zero byte"),
    (MESSAGE.replace(b"name\0", b"names"), "does not end in a zero byte"),
    ("text", "cdr must be contiguous bytes"),
]


@pytest.mark.parametrize(("cdr", "message"), MALFORMED, ids=[message for _, message in MALFORMED])
def test_a_malformed_message_changes_nothing(cdr, message):
    """Its first transform is good, and would reset the clock."""
    tf = dm.TransformCache()
    tf.set("world", "B1", 100 * SECOND, ORIGIN, UPRIGHT)
    with pytest.raises(dm.InputError, match=message):
        tf.ingest(cdr)
    assert (tf.frames(), tf.epoch, tf.newest_stamp) == (["B1", "world"], 0, 100 * SECOND)
    assert np.array_equal(tf.lookup("world", "B1"), np.eye(4))


def between_good_ones(*bad):
    return tf_message([GOOD, *bad, ("B1", "B3", SECOND, [1, 0, 0], UPRIGHT)])


NAMED = between_good_ones(("world", "name", 123_456_789, ORIGIN, UPRIGHT))
NOT_FINITE = ("world", "B2", 0, [math.nan, 0, 0], UPRIGHT)
BAD = [
    (NAMED.replace(struct.pack("<I", 123_456_789), struct.pack("<I", SECOND)), "'world' -> 'name': .*nanosec"),
    *((NAMED.replace(b"name", name), "UTF-8") for name in NOT_TEXT),
    (between_good_ones(NOT_FINITE), "'world' -> 'B2': xyz"),
    (between_good_ones(("world", "B2", 0, ORIGIN, [0, 0, 0, 0])), "'world' -> 'B2': xyzw"),
    (between_good_ones(("", "B2", 0, ORIGIN, UPRIGHT)), "1 to 255 bytes"),
    (between_good_ones(("/B2", "B2", 0, ORIGIN, UPRIGHT)), "its own parent"),
    (between_good_ones(("B1", "world", 0, ORIGIN, UPRIGHT)), "cycle"),
    (between_good_ones(NOT_FINITE, ("world", "/", 0, ORIGIN, UPRIGHT)), "xyz .*and 1 more"),
]


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(("cdr", "message"), BAD, ids=[message for _, message in BAD])
def test_a_bad_transform_is_named_and_the_rest_of_its_message_is_stored(cdr, message, static):
    tf = dm.TransformCache()
    with pytest.raises(dm.InputError, match=message):
        tf.ingest(cdr, static=static)
    assert tf.frames() == ["B1", "B3", "world"]
    assert tf.lookup("world", "B3", SECOND)[:3, 3].tolist() == [2, 2, 3]


def test_one_leading_slash_is_dropped():
    tf, step = dm.TransformCache(), (SECOND, [1, 0, 0], UPRIGHT)
    tf.ingest(tf_message([("/world", "camera", *step), ("/camera", "/rig/tag", *step)]))
    tf.set("/rig/tag", "//odd", *step)
    assert tf.frames() == ["/odd", "camera", "rig/tag", "world"]
    assert tf.lookup("world", "rig/tag")[0, 3] == tf.lookup("/world", "/rig/tag")[0, 3] == 2
    assert tf.stamps("/world", ["/camera"]) == [SECOND]
