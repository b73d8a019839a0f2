"""The transform cache beside transform-tree and tf2, with a full 10 s of history at 50 Hz."""

from functools import partial, reduce
from itertools import pairwise
from timeit import timeit

import numpy as np
import pytest
import tf_tree
from numpy.testing import assert_allclose

import duomind_core as dm
from peers.tf2_buffer import HEADER, Tf2Buffer
from support.tf_messages import SECOND, interpolated, matrix, tf_message, wander
from timing import Calls, Timing

TICK = SECOND // 50
FULL = 500


def arms(count):
    """Chains of ten edges under the world."""
    return [edge for arm in range(count) for edge in pairwise(["world", *(f"FR3_{arm}/link{n}" for n in range(10))])]


class Stream:
    """Edges that all move on every tick. `poses` is (ticks, edges, 7)."""

    def __init__(self, edges, ticks):
        self.rng, self.edges = np.random.default_rng(0), edges
        self.stamps = [SECOND + tick * TICK for tick in range(ticks)]
        self.poses = np.stack([np.hstack(wander(self.rng, ticks)) for _ in edges], axis=1)

    def transforms(self, tick):
        for edge, pose in zip(self.edges, self.poses[tick], strict=True):
            yield *edge, self.stamps[tick], pose[:3], pose[3:]

    def cache(self, ticks):
        tf = dm.TransformCache()
        for tick in range(ticks):
            for transform in self.transforms(tick):
                tf.set(*transform)
        return tf

    def any_stamps(self, count):
        return self.rng.integers(self.stamps[0], self.stamps[FULL - 1], count).tolist()

    def expected(self, edges, wanted):
        """SciPy's poses along a chain of edge numbers."""
        tracks = (self.poses[:, edge] for edge in edges)
        return reduce(np.matmul, (interpolated(self.stamps, track[:, :3], track[:, 3:], wanted) for track in tracks))


def test_lookup(compare):
    stream = Stream(arms(1), FULL)
    tf, tree = stream.cache(FULL), tf_tree.build(stream.edges, interp="lerpslerp")
    for tick in range(FULL):
        for parent, child, stamp, xyz, xyzw in stream.transforms(tick):
            tf_tree.push(tree, child, parent, stamp, [*np.roll(xyzw, 1), *xyz])
    stamps, tip = stream.any_stamps(2000), stream.edges[-1][1]
    cases = [("world", tip, stamp) for stamp in stamps]
    ours, peer = Calls(tf.lookup, cases), Calls(tree.lookup, cases)
    planned = Calls(tree.plan("world", tip).at, [(stamp,) for stamp in stamps])
    for side in (ours, peer, planned):
        assert_allclose(side.answers(), stream.expected(range(10), stamps), atol=1e-12, rtol=0)

    job, quality = "transform lookup, 10 edges", "matches SciPy to 1e-12"
    compare(job, ours, peer, peer_name="transform-tree lookup", target=2, quality=quality)
    compare(f"{job}, peer's route compiled", ours, planned, peer_name="transform-tree plan.at", quality=quality)


@pytest.mark.skipif(not HEADER.exists(), reason="needs Debian's libtf2-dev")
def test_ingest(compare, tmp_path):
    # The history is full and its memory has stopped growing before either clock starts.
    untimed = 2 * FULL
    stream = Stream([("world", f"B{block}") for block in range(5)] + arms(4), untimed + FULL)
    messages = [tf_message(stream.transforms(tick)) for tick in range(untimed + FULL)]
    tf, tf2, stamp = dm.TransformCache(), Tf2Buffer(tmp_path), stream.stamps[-1] - SECOND // 3

    def refill():
        tf.clear()
        for message in messages[:untimed]:
            tf.ingest(message)

    ours, seconds = Calls(tf.ingest, [(message,) for message in messages[untimed:]], reset=refill), []
    for _ in range(7):
        ours.measure(rounds=1)
        taken, xyz, xyzw = tf2.time_inserts(stream.edges, stream.stamps, stream.poses, untimed=untimed, stamp=stamp)
        seconds.append(taken)
    assert_allclose(tf.lookup("world", stream.edges[-1][1], stamp), matrix(xyz, xyzw), atol=1e-9, rtol=0)
    peer, quality = Timing.typical(min(seconds)), "matches tf2 to 1e-9"
    compare("/tf message, 45 transforms", ours.timing(), peer, peer_name="tf2 inserts alone", target=2, quality=quality)


@pytest.mark.parametrize("frames", [50, 500, 5000])
def test_growth(compare, frames):
    stream = Stream(arms(frames // 10), FULL + 20)
    tf, stamps = stream.cache(FULL), stream.any_stamps(2000)
    chosen = stream.rng.integers(frames // 10, size=len(stamps))
    lookups = Calls(
        tf.lookup, [("world", f"FR3_{arm}/link9", stamp) for arm, stamp in zip(chosen, stamps, strict=True)]
    )
    expected = stream.expected(range(10), np.array(stamps)[chosen == 0])
    assert_allclose(np.array(lookups.answers())[chosen == 0], expected, atol=1e-12, rtol=0)
    compare(f"transform lookup, any arm and stamp, {frames} frames", lookups)

    tips = [child for _, child in stream.edges[9::10]]
    compare(f"latest pose of {len(tips)} hands, {frames} frames", Calls(tf.lookup_many, [("world", tips)] * 20))

    # One pass only, as a second would repeat the stamps.
    messages = [tf_message(stream.transforms(tick)) for tick in range(FULL, FULL + 20)]
    seconds = [timeit(partial(tf.ingest, message), number=1) for message in messages]
    assert_allclose(tf.lookup("world", tips[0]), stream.expected(range(10), stream.stamps[-1:])[0], atol=1e-12, rtol=0)
    compare(f"/tf message, {frames} transforms", Timing.of(seconds), statistic="median")
