"""Routes, interpolation and the shape of the tree."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import duomind_core as dm
from support.tf_messages import SECOND, interpolated, matrix, tf_message, wander

ORIGIN, UPRIGHT = [0, 0, 0], [0, 0, 0, 1]


@pytest.fixture
def tf():
    return dm.TransformCache()


@pytest.mark.parametrize("turn", [1e-9, 0.01, 0.15, 2.0])
def test_any_two_frames_of_a_moving_tree_agree_with_scipy(tf, turn):
    rng = np.random.default_rng(0)
    start = 1_760_000_000 * SECOND  # Wall-clock stamps do not fit in a double.
    wanted = start + rng.integers(0, SECOND + 1, 20)
    X_root = [np.tile(np.eye(4), (len(wanted), 1, 1))]
    for frame in range(1, 15):
        parent = rng.integers(max(0, frame - 3), frame)
        stamps = start + np.unique([0, SECOND, *(rng.random(40) ** 3 * SECOND).astype(int)])
        xyz, xyzw = wander(rng, len(stamps), turn=turn)
        for row in rng.permutation(len(stamps)):
            tf.set(f"f{parent}", f"f{frame}", stamps[row], xyz[row], xyzw[row])
        X_root.append(X_root[parent] @ interpolated(stamps, xyz, xyzw, wanted))

    names = [f"f{frame}" for frame in range(15)]
    for row, stamp in enumerate(wanted):
        parent, child = rng.integers(15, size=2)
        expected = np.linalg.inv(X_root[parent][row]) @ np.array(X_root)[:, row]
        assert_allclose(tf.lookup_many(names[parent], names, stamp), expected, atol=1e-12, rtol=0)
        assert_allclose(tf.lookup(names[parent], names[child], stamp), expected[child], atol=1e-12, rtol=0)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("angle", [0, 1e-12, math.pi - 1e-9, math.pi])
def test_no_turn_and_half_turns_survive_either_sign(tf, angle, sign):
    axis = np.array([1, -1, 0]) / math.sqrt(2)
    xyzw = Rotation.from_rotvec(angle * axis).as_quat()
    tf.set("world", "hand", 0, ORIGIN, UPRIGHT)
    tf.set("world", "hand", 10, [1, 2, 3], sign * xyzw)
    tf.set("world", "hand", 20, [1, 2, 3], -sign * xyzw)
    halfway = matrix([0.5, 1, 1.5], Rotation.from_rotvec(angle / 2 * axis).as_quat())
    assert_allclose(tf.lookup("world", "hand", 5), halfway, atol=1e-14)
    assert_allclose(tf.lookup("world", "hand", 15), matrix([1, 2, 3], xyzw), atol=1e-14)


def test_quaternions_are_xyzw_and_may_be_rounded(tf):
    tf.set("world", "B1", 0, (1, 2, 3), (0, 0, 0.71, 0.71))
    assert_allclose(tf.lookup("world", "B1"), [[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]], atol=1e-15)


def test_a_block_that_changes_parent_keeps_its_past(tf):
    tf.set("world", "hand", 0, [0, 0, 5], UPRIGHT, static=True)
    for stamp, parent in [(0, "world"), (10, "world"), (20, "hand"), (30, "hand")]:
        tf.set(parent, "B1", stamp, [stamp, 0, 0], UPRIGHT)
    positions = [tf.lookup("world", "B1", stamp)[:3, 3] for stamp in (5, 15, 25, None)]
    assert_allclose(positions, [[5, 0, 0], [10, 0, 0], [25, 0, 5], [30, 0, 5]])


def test_a_cycle_is_refused_and_named(tf):
    tf.set("a", "b", 0, [1, 0, 0], UPRIGHT)
    tf.set("b", "c", 0, [1, 0, 0], UPRIGHT, static=True)
    with pytest.raises(dm.InputError, match="cycle: 'a' -> 'b' -> 'c' -> 'a'"):
        tf.set("c", "a", 1, ORIGIN, UPRIGHT)
    assert (tf.lookup("a", "c")[0, 3], tf.newest_stamp) == (2, 0)


def test_one_message_may_turn_an_edge_round(tf):
    tf.ingest(tf_message([("world", "a", 0, ORIGIN, UPRIGHT), ("a", "b", 0, [1, 0, 0], UPRIGHT)]))
    tf.ingest(tf_message([("b", "a", 9, [2, 0, 0], UPRIGHT), ("world", "b", 9, ORIGIN, UPRIGHT)]))
    assert [tf.lookup("a", "b", stamp)[0, 3] for stamp in (0, 9)] == [1, -2]


def test_parents_that_form_a_loop_only_in_the_past_give_an_error(tf):
    for parent, child, stamp in [("a", "b", 0), ("world", "b", 20), ("b", "a", 10)]:
        tf.set(parent, child, stamp, ORIGIN, UPRIGHT)
    with pytest.raises(dm.TransformError, match="no route"):
        tf.lookup("world", "a", 10)


def test_errors_say_which_frames_exist_and_where_a_route_ends(tf):
    with pytest.raises(dm.TransformError, match="unknown frame 'world'; the cache is empty"):
        tf.lookup("world", "B1")
    tf.set("world", "B1", 0, ORIGIN, UPRIGHT)
    tf.set("camera", "Würfel", 0, ORIGIN, UPRIGHT)
    with pytest.raises(dm.TransformError, match="'B2'; the frames are 'B1', 'Würfel', 'camera', 'world'"):
        tf.lookup_many("world", ["B1", "B2"])
    with pytest.raises(dm.TransformError, match="'world' has no parent and 'Würfel' is under 'camera'"):
        tf.lookup("world", "Würfel")


def test_no_children_give_an_empty_batch(tf):
    assert tf.lookup_many("world", []).shape == (0, 4, 4)


def test_the_number_of_frames_is_bounded():
    tf = dm.TransformCache(max_frames=3)
    tf.set("world", "a", 0, ORIGIN, UPRIGHT)
    with pytest.raises(dm.InputError, match="no room for frame 'c': max_frames is 3"):
        tf.set("b", "c", 0, ORIGIN, UPRIGHT)
    assert tf.frames() == ["a", "world"]
    tf.clear()
    tf.set("b", "c", 0, ORIGIN, UPRIGHT)
    assert tf.frames() == ["b", "c"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"xyzw": [0, 0, 0, 0]}, "'world' -> 'B1': xyzw must be a unit quaternion"),
        ({"xyzw": [0, 0, 1, 1]}, "length is 1.41"),
        ({"xyzw": [0, 0, math.nan, 1]}, "xyzw must be finite"),
        ({"xyz": [0, math.inf, 0]}, "xyz must be finite"),
        ({"xyz": [0, 0]}, r"xyz must have shape \(3,\)"),
        ({"stamp": 1.5}, "stamp must be integer nanoseconds"),
        ({"stamp": 2**63}, "stamp must be integer nanoseconds"),
        ({"stamp": 2**62}, r"within 2\^62"),
        ({"child": "world"}, "its own parent"),
        ({"child": ""}, "1 to 255 bytes"),
        ({"child": "x" * 256}, "1 to 255 bytes"),
        ({"child": "a\0b"}, "without a zero byte"),
        ({"parent": b"world"}, "parent must be a frame's name"),
    ],
)
def test_a_bad_sample_is_explained_and_not_stored(tf, change, message):
    with pytest.raises(dm.InputError, match=message):
        tf.set(**{"parent": "world", "child": "B1", "stamp": 0, "xyz": ORIGIN, "xyzw": UPRIGHT} | change)
    assert tf.frames() == []


@pytest.mark.parametrize(
    "change", [{"max_age": -1}, {"max_age": math.nan}, {"max_age": "1"}, {"now": 0.5}, {"children": "B1"}]
)
def test_a_bad_query_names_its_argument(tf, change):
    tf.set("world", "B1", 0, ORIGIN, UPRIGHT)
    with pytest.raises(dm.InputError, match=f"{next(iter(change))} must be"):
        tf.lookup_many(**{"parent": "world", "children": ["B1"]} | change)


@pytest.mark.parametrize("option", ["history", "max_delay", "max_samples", "max_frames"])
def test_a_negative_option_is_named(option):
    with pytest.raises(dm.InputError, match=option):
        dm.TransformCache(**{option: -1})


def test_threads_and_callers_that_reenter_see_whole_messages(tf):
    messages = [tf_message([("world", name, tick, [tick, 0, 0], UPRIGHT) for name in "ab"]) for tick in range(500)]
    tf.ingest(messages[0])

    def names():
        for name in "ab":
            tf.lookup("world", name)
            yield name

    def write_and_read(message):
        tf.ingest(message)
        return tf.lookup_many("world", names())[:, 0, 3]

    with ThreadPoolExecutor(4) as pool:
        a, b = np.transpose(list(pool.map(write_and_read, messages)))
    assert np.array_equal(a, b)
    assert np.all(a >= np.arange(500))


def test_a_forgotten_frame_frees_its_place_and_leaves_the_others_as_they_were():
    cache = dm.TransformCache(max_frames=4)
    for parent, child, x in (("world", "part", 1), ("world", "hand", 2), ("camera", "world", 4)):
        cache.set(parent, child, 0, [x, 0, 0], [0, 0, 0, 1])
    cache.forget("part")  # The last frame, a parent, takes its id.
    cache.forget("unknown")
    cache.set("hand", "next", 0, [8, 0, 0], [0, 0, 0, 1])
    assert cache.frames() == ["camera", "hand", "next", "world"]
    assert cache.lookup("camera", "next", 0)[0, 3] == 14
    cache.forget("hand")
    assert cache.stamps("hand", ["world", "next"]) == [None, 0]
