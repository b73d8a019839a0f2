"""What the live page costs a tick on a real clock, whatever its browser does."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from time import perf_counter, sleep

import pytest

import duomind_core as dm
from duomind_core.backends.protocol import Traits
from support.page_socket import open_socket
from timing import Timing
from validation.ideal_backend import IdealBackend
from validation.loop import READY, ring

TICKS = 400
CELL = ring(3, radius=1.0)
READER = """
import sys
from support.page_socket import open_socket
with open_socket(sys.argv[1]) as connection:
    print(flush=True)
    for _ in connection:
        pass
"""


class Clocked(IdealBackend):
    """Keeps the time from the start of each period until it is handed the trajectories."""

    traits = Traits(shows_everything=True)

    def __init__(self, spec, *, seed=0):
        super().__init__(spec)
        self.busy, self._woke = [], perf_counter()

    def advance(self, trajectories):
        self.busy.append(perf_counter() - self._woke)
        super().advance(trajectories)
        sleep(max(0, self._woke + 0.02 - perf_counter()))
        self._woke = perf_counter()


def swing(team):
    with team.lock:
        for tick in range(TICKS):
            for arm in team.cell.arms:
                team.live.controller.set_joint_target(arm, READY + 0.4 * (-1) ** (tick // 20))
            team.tick()
        return Timing.of(team.backend.busy[-TICKS + 1 :])


@pytest.fixture(scope="module")
def unwatched():
    with dm.Workcell(CELL, backend=Clocked) as team:
        return swing(team)


@pytest.mark.parametrize("case", ["no browser", "a browser that reads", "a browser that never reads", "a frozen page"])
def test_a_tick_while_watched(compare, unwatched, case):
    urls = []
    with dm.Watch(on_open=urls.append).open(CELL, backend=Clocked) as team, ExitStack() as stack:
        if case == "a browser that reads":
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            reader = subprocess.Popen([sys.executable, "-c", READER, urls[0]], stdout=subprocess.PIPE, env=environment)
            stack.enter_context(reader)
            stack.callback(reader.kill)
            assert reader.stdout.readline()
        elif case == "a browser that never reads":
            stack.enter_context(open_socket(urls[0], max_queue=1, close_timeout=0))
        elif case == "a frozen page":
            os.kill(team._page._child.process.pid, signal.SIGSTOP)
        timing = swing(team)
    quality = f"worst {timing.worst * 1e3:.1f} ms, and {unwatched.worst * 1e3:.1f} ms unwatched"
    compare(
        f"the loop's tick, with {case}", timing, unwatched, peer_name="unwatched", statistic="median", quality=quality
    )
