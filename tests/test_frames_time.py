"""History, age limits and resets of the clock."""

import pytest

import duomind_core as dm
from support.tf_messages import SECOND, tf_message

TICK = SECOND // 50
UPRIGHT = [0, 0, 0, 1]


@pytest.fixture
def tf():
    return dm.TransformCache()


def sample(child, seconds, parent="world"):
    """Its x is its time."""
    return parent, child, round(seconds * SECOND), [seconds, 0, 0], UPRIGHT


def publish(tf, child, start, end, parent="world"):
    for tick in range(round(start * 50), round(end * 50) + 1):
        tf.set(*sample(child, tick / 50, parent))


def x(tf, child, *stamp, **options):
    return pytest.approx(tf.lookup("world", child, *stamp, **options)[0, 3], abs=1e-9)


def test_ten_seconds_are_kept(tf):
    publish(tf, "B1", 0, 30)
    assert x(tf, "B1", 20 * SECOND) == 20
    with pytest.raises(dm.TransformError, match=r"'B1' has no data at 19\.99 s; its history runs from 20 s to 30 s"):
        tf.lookup("world", "B1", 20 * SECOND - TICK // 2)


def test_samples_are_bounded_too():
    tf = dm.TransformCache(max_samples=5)
    publish(tf, "B1", 0, 1)
    tf.set(*sample("B1", 0.5))
    tf.set(*sample("B1", 0.97))
    with pytest.raises(dm.TransformError, match=r"from 0\.94 s to 1 s"):
        tf.lookup("world", "B1", 0)


def test_a_repeated_stamp_replaces_its_sample(tf):
    publish(tf, "B1", 0, 0.1)
    for stamp in (0, 2 * TICK, 5 * TICK):
        tf.set("world", "B1", stamp, [7, 0, 0], UPRIGHT)
        assert x(tf, "B1", stamp) == 7
    assert x(tf, "B1", 3 * TICK // 2) == 3.51


def test_the_edge_that_stopped_is_named_with_its_age(tf):
    publish(tf, "a", 0, 2)
    publish(tf, "b", 0, 1.5, parent="a")
    publish(tf, "c", 0, 2, parent="b")
    with pytest.raises(dm.StaleTransformError, match=r"'a' -> 'b' is 0\.5 s old at 2 s; max_age is 0\.1 s"):
        tf.lookup("world", "c", max_age=0.1)
    assert x(tf, "c", max_age=0.5) == 5.5
    assert tf.lookup("b", "c", max_age=0)[0, 3] == 2


def test_only_now_shows_that_everything_has_stopped(tf):
    publish(tf, "B1", 0, 1)
    assert x(tf, "B1", max_age=0.1) == 1
    assert x(tf, "B1", max_age=0.1, now=SECOND + 5 * TICK) == 1
    with pytest.raises(dm.StaleTransformError, match="2 s old"):
        tf.lookup_many("world", ["B1"], max_age=0.1, now=3 * SECOND)


def test_a_stamp_from_a_clock_that_runs_ahead_is_not_fresh(tf):
    tf.set(*sample("B1", 3601))
    with pytest.raises(dm.StaleTransformError, match="3600 s in the future"):
        tf.lookup("world", "B1", max_age=0.1, now=SECOND)


def test_the_last_sample_holds_only_within_an_age_limit(tf):
    publish(tf, "B1", 0, 1)
    assert x(tf, "B1", SECOND + TICK, max_age=0.02) == 1
    for max_age in (None, 0.019):
        with pytest.raises(dm.StaleTransformError, match=r"0\.02 s old"):
            tf.lookup("world", "B1", SECOND + TICK, max_age=max_age)


def test_an_age_limit_does_not_bridge_a_gap(tf):
    publish(tf, "B1", 0, 1)
    publish(tf, "B1", 5, 6)
    assert x(tf, "B1", 3 * SECOND) == 3
    assert x(tf, "B1", 5 * SECOND - TICK, max_age=0.1) == 4.98
    with pytest.raises(dm.StaleTransformError, match="2 s old"):
        tf.lookup("world", "B1", 3 * SECOND, max_age=0.1)


def test_static_edges_hold_at_all_times_and_the_last_one_set_wins(tf):
    tf.set(*sample("base", 500), static=True)
    tf.set(*sample("base", 2), static=True)
    assert [x(tf, "base", stamp, max_age=0) for stamp in (None, 0, 1000 * SECOND)] == [2, 2, 2]
    assert (tf.epoch, tf.newest_stamp) == (0, None)
    tf.set(*sample("base", 1))
    with pytest.raises(dm.StaleTransformError):
        tf.lookup("world", "base", 2 * SECOND)


@pytest.mark.parametrize("end", [3, 100])
def test_a_reset_drops_moving_edges_keeps_static_ones_and_ignores_stragglers(tf, end):
    for arm in range(4):
        tf.ingest(tf_message([sample(f"base{arm}", arm)]), static=True)
    publish(tf, "B1", 0, end)
    publish(tf, "B2", 0, end)

    tf.ingest(tf_message([sample("new", 0), sample("B1", 0)]))
    tf.set(*sample("B1", end - 0.1))
    tf.set(*sample("B2", end + 0.02))
    assert (tf.epoch, tf.newest_stamp) == (1, 0)
    assert [x(tf, name) for name in ("new", "B1", "base0", "base1", "base2", "base3")] == [0, 0, 0, 1, 2, 3]
    with pytest.raises(dm.TransformError, match="'B2' has no parent"):
        tf.lookup("world", "B2")

    # The new run may pass through the old one's times.
    publish(tf, "B1", 0, end - 0.1)
    assert (tf.epoch, x(tf, "B1")) == (1, end - 0.1)


def test_late_samples_and_lagging_publishers_are_not_resets(tf):
    publish(tf, "B1", 95, 100)
    tf.set(*sample("B1", 99.01))
    publish(tf, "camera", 20, 21)
    for seconds in (96, 100, 92):
        tf.set(*sample("slow", seconds))
    assert (tf.epoch, x(tf, "camera"), x(tf, "slow", 94 * SECOND)) == (0, 21, 94)


@pytest.mark.parametrize("wrong", [0, 1_760_000_000])
def test_the_cache_recovers_from_one_wrong_stamp(tf, wrong):
    publish(tf, "B1", 99, 100)
    tf.set(*sample("B1", wrong))
    publish(tf, "B1", 100.02, 101.1)
    assert (tf.epoch, x(tf, "B1", max_age=0.1)) == (1, 101.1)


def test_reset_keeps_static_edges_and_clear_keeps_nothing(tf):
    tf.set(*sample("base", 1), static=True)
    tf.set(*sample("B1", 0.5))
    tf.reset()
    tf.set(*sample("B1", 0))
    assert (tf.epoch, x(tf, "base"), x(tf, "B1")) == (1, 1, 0)
    tf.clear()
    assert (tf.epoch, tf.frames(), tf.newest_stamp) == (2, [], None)
