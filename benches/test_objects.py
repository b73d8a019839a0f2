"""What it costs to add and remove an object, and that a long life of doing so costs a tick nothing."""

from time import thread_time

import pytest

import duomind_core as dm
from support.small_cells import TWO_ARMS, cube, small_cell
from timing import Timing
from validation.ideal_backend import IdealBackend

BACKENDS = {"no physics": IdealBackend, "mujoco": "mujoco"}


def timed(function, *arguments):
    start = thread_time()
    function(*arguments)
    return thread_time() - start


def cell_of(count):
    objects = {f"cube{index}": cube(1.3 + index % 20 / 20, index // 20 / 20 - 0.7) for index in range(count)}
    return small_cell(objects, arms=TWO_ARMS)


def cycles(team, count):
    """The times to add, to tick and to remove."""
    rounds = [
        (timed(team.add_object, name, cube(0.5, 0)), timed(team.tick), timed(team.remove_object, name))
        for name in map("part{}".format, range(count))
    ]
    return list(zip(*rounds, strict=True))


@pytest.mark.parametrize("count", [10, 500])
@pytest.mark.parametrize("backend", BACKENDS)
def test_adding_and_removing(compare, backend, count):
    with dm.Workcell(cell_of(count), backend=BACKENDS[backend]) as team:
        adding, _, removing = cycles(team, 15)
    for verb, seconds in (("add", adding), ("remove", removing)):
        compare(f"{verb} an object among {count}, {backend}", Timing.of(seconds), statistic="median")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_tick_after_2000_objects(compare, backend):
    with dm.Workcell(cell_of(10), backend=BACKENDS[backend]) as team:
        _, ticks, _ = cycles(team, 2000)
    first, last = Timing.of(ticks[:200]), Timing.of(ticks[-200:])
    compare(f"a tick after 2,000 objects, {backend}", last, first, peer_name="at the start", statistic="median")
