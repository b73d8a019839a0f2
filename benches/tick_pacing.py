"""The tick's jitter on a real clock, with Python kept busy: PYTHONPATH=.:tests python benches/tick_pacing.py [MINUTES]

Two arms on `--backend franka` make planned moves across each other, recorded, against franky-sim's servers. A bare C++
timer thread of the same priority runs beside them. It fails if the tick's p99.9 is over 0.2 ms worse than that one's.
With a number of POINTS after the minutes, a thread hands the cell a cloud of that size at 10 Hz instead.
"""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from time import monotonic

import numpy as np

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from duomind_core.runtime.live_cell import TICK
from duomind_core.runtime.tick_periods import PeriodMeter
from peers.bare_timer import BareTimer
from support.franka_rig import NETWORK, WITH_THE_GIL, Robots
from support.small_cells import pose

ALLOWANCE_MS = 0.2


def compute(seconds):
    end = monotonic() + seconds
    while monotonic() < end:
        sum(number * number for number in range(1000))


def keep_python_busy(done):
    """By turns: two threads of pure Python, the collection of a million objects, and a C call that holds the GIL."""
    heap = [[] for _ in range(1_000_000)]
    with ThreadPoolExecutor(2) as threads:
        while not done.is_set():
            list(threads.map(compute, [1, 1]))
            gc.collect()
            compute(0.3)
            WITH_THE_GIL.usleep(400_000)
    return heap


def send_clouds(team, count, done):
    """The bench, and a low crate on it that the hands pass over."""
    random, middle = np.random.default_rng(0), np.mean([base[:3, 3] for base in team.cell.bases.values()], axis=0)
    points = random.uniform([-0.8, -0.8, 0], [0.8, 0.8, 0], (count, 3))
    points[(np.abs(points[:, :2]) < 0.2).all(axis=1), 2] = 0.15
    points = (middle + points + random.normal(0, 0.003, points.shape)).astype(np.float32)
    sent, due = 0, monotonic()
    while not done.wait(due - monotonic()):
        due += 0.1
        sent += team.set_obstacle_points(points).voxels > 0
    print(f"{sent} clouds")


def cross_until(team, finished):
    random, moves = np.random.default_rng(0), 0
    middle = np.mean([base[:3, 3] for base in team.cell.bases.values()], axis=0)
    while not finished():
        side = (-1) ** (moves // 2)
        for arm, way in zip(team, (side, -side), strict=True):
            arm.move_to(pose(*middle + [0, 0.25 * way, 0.3] + random.uniform(-0.05, 0.05, 3), roll=180))
        team.wait()
        moves += 2
    return moves


def pacings(live, timer, ticks):
    """The tick's and the timer's, over the same time."""
    live.periods, bare = PeriodMeter(TICK), PeriodMeter(TICK)
    wake_ups = timer.wake_ups(ticks)
    ours = live.periods.pacing()
    for wall_time in wake_ups:
        bare.mark(wall_time)
    return ours, bare.pacing()


def main(minutes=10, points=0):
    backend, done = partial(FrankaBackend, confirm=lambda _: True, realtime=False, network=NETWORK), Event()
    with Robots([dm.Robot.fr3().ready] * 2, lockstep=False) as robots, TemporaryDirectory() as folder:
        timer = BareTimer(Path(folder))
        with dm.Workcell(robots.cell(), backend=backend, out=Path(folder, "run")) as team, ThreadPoolExecutor() as pool:
            measuring = pool.submit(pacings, team.live, timer, round(60 * minutes / TICK))
            load = pool.submit(partial(send_clouds, team, int(points)) if points else keep_python_busy, done)
            try:
                moves = cross_until(team, measuring.done)
            finally:
                done.set()
    load.result()
    ours, bare = measuring.result()
    print(f"{moves} moves\ntick: {ours}\nbare timer: {bare}")
    return ours.jitter_ms.p99_9 > bare.jitter_ms.p99_9 + ALLOWANCE_MS


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
