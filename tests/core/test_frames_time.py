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


def publish_together(tf, children, start, end):
    for tick in range(round(start * 50), round(end * 50) + 1):
        for child in children:
            tf.set(*sample(child, tick / 50))


@pytest.mark.parametrize("end", [3, 100])
def test_a_reset_drops_moving_edges_keeps_static_ones_and_ignores_stragglers(tf, end):
    for arm in range(4):
        tf.ingest(tf_message([sample(f"base{arm}", arm)]), static=True)
    publish_together(tf, ["B1", "B2"], 0, end)

    tf.ingest(tf_message([sample("B2", 0), sample("B1", 0)]))
    tf.set(*sample("B1", end - 0.1))
    tf.set(*sample("new", 0))
    assert (tf.epoch, tf.newest_stamp) == (1, 0)
    assert [x(tf, name, max_age=0) for name in ("new", "B1", "B2", "base0", "base3")] == [0, 0, 0, 0, 3]

    # The new run may pass through the old one's times.
    publish(tf, "B1", 0, end - 0.1)
    assert (tf.epoch, x(tf, "B1")) == (1, end - 0.1)
    with pytest.raises(dm.StaleTransformError):
        tf.lookup("world", "B2", round((end - 0.1) * SECOND))


@pytest.mark.parametrize(("returning", "error"), [(["B1"], "in the future"), (["B1", "B2"], "'gone' has no parent")])
def test_a_frame_that_does_not_come_back_after_a_reset_is_not_fresh(tf, returning, error):
    publish_together(tf, [*returning, "gone"], 95, 100)
    publish_together(tf, returning, 0, 0.02)
    assert x(tf, "B1", max_age=0.1) == 0.02
    with pytest.raises(dm.StaleTransformError):
        tf.lookup("world", "gone", max_age=0.1, now=TICK)
    publish_together(tf, returning, 0.04, 1.1)
    assert x(tf, "B1", max_age=0.1) == 1.1
    with pytest.raises(dm.TransformError, match=error):
        tf.lookup("world", "gone", max_age=0.1)


def test_late_samples_and_lagging_publishers_are_not_resets(tf):
    publish(tf, "B1", 95, 100)
    tf.set(*sample("B1", 99.01))
    publish(tf, "camera", 20, 21)
    for seconds in (96, 100, 92):
        tf.set(*sample("slow", seconds))
    assert (tf.epoch, x(tf, "camera"), x(tf, "slow", 94 * SECOND)) == (0, 21, 94)


@pytest.mark.parametrize("period", [0.02, 2])
@pytest.mark.parametrize("wrong", [0, 1_760_000_000])
def test_an_edge_keeps_its_history_through_one_wrong_stamp(tf, wrong, period):
    tf.set(*sample("other", 100 - 2 * period))
    for seconds in (100 - 2 * period, 100 - period, 100, wrong):
        tf.set(*sample("B1", seconds))
    assert x(tf, "B1", max_age=0.1, now=100 * SECOND) == 100
    assert tf.stamps("world", ["B1"], now=100 * SECOND) == [100 * SECOND]
    tf.set(*sample("B1", 100 + period))
    assert x(tf, "B1", max_age=0.1) == 100 + period
    assert x(tf, "B1", round((100 - period) * SECOND)) == 100 - period


# For a tick and its time, the stamps that another publisher gives to its edges, in seconds.
ODD_STAMPS = {
    "one zero": lambda tick, now: [now, 0] if tick == 100 else [now],
    "always zero": lambda tick, now: [0],
    "a second host 2 s behind": lambda tick, now: [now] if tick % 5 else [now, now - 2],
    "a second host 2 s ahead": lambda tick, now: [now] if tick % 5 else [now, now + 2],
    "one far in the future": lambda tick, now: [now, 2e9] if tick == 100 else [now],
    "always an hour ahead": lambda tick, now: [now + 3600],
    "restarted on its own clock": lambda tick, now: [now if tick < 100 else (tick - 100) / 50],
    "a bag in a loop": lambda tick, now: [500 + tick % 80 / 50],
    "scattered": lambda tick, now: [tick * 7919 % 2000],
}


@pytest.mark.parametrize("edges", [1, 5])
@pytest.mark.parametrize("stamps", ODD_STAMPS.values(), ids=ODD_STAMPS)
def test_odd_stamps_on_other_edges_cost_a_frame_nothing(tf, stamps, edges):
    for tick in range(300):
        now = 1000 + tick / 50
        tf.set(*sample("cube", now))
        if tick % 25 == 0:
            tf.set(*sample("slow", slow := now))
        for seconds in stamps(tick, now):
            for edge in range(edges):
                tf.set(*sample(f"wheel{edge}", seconds))
        assert x(tf, "cube", max_age=0.01, now=round(now * SECOND)) == now
        assert (x(tf, "cube", max_age=0.01), x(tf, "slow", max_age=0.5)) == (now, slow)
        assert (x(tf, "cube", 1000 * SECOND), x(tf, "slow", 1000 * SECOND)) == (1000, 1000)
    assert tf.epoch == 0


@pytest.mark.parametrize("name", ["one zero", "a second host 2 s behind", "one far in the future"])
def test_a_frame_under_the_faulty_edge_is_served_from_its_good_samples(tf, name):
    for tick in range(300):
        now = 1000 + tick / 50
        tf.set(*sample("tag", now, parent="camera"))
        for seconds in ODD_STAMPS[name](tick, now):
            tf.set(*sample("camera", seconds))
        if tick >= 20:  # before then, an old sample may as well be a late one
            assert x(tf, "tag", max_age=0.01, now=round(now * SECOND)) == 2 * now
            assert x(tf, "tag", round((now - 0.1) * SECOND)) == 2 * (now - 0.1)


def test_a_slow_frame_outlives_the_restart_of_a_node_with_most_of_the_edges(tf):
    for tick in range(400):
        now = 1000 + tick / 50
        if tick % 100 == 0:
            tf.set(*sample("slow", slow := now))
        for edge in range(4):
            tf.set(*sample(f"wheel{edge}", now if tick < 110 else (tick - 110) / 50))
        assert x(tf, "slow", max_age=2, now=round(now * SECOND)) == slow


def test_reset_keeps_static_edges_and_clear_keeps_nothing(tf):
    tf.set(*sample("base", 1), static=True)
    tf.set(*sample("B1", 0.5))
    tf.reset()
    tf.set(*sample("B1", 0))
    assert (tf.epoch, x(tf, "base"), x(tf, "B1")) == (1, 1, 0)
    tf.clear()
    assert (tf.epoch, tf.frames(), tf.newest_stamp) == (2, [], None)
