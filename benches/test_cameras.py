"""What cameras cost the tick on a real clock: from when it is due until its trajectories are handed over."""

import multiprocessing
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

import duomind_core as dm
from camera_feed import serve
from duomind_core.backends.protocol import Traits
from duomind_core.report.record import Record
from support.camera_rig import FIXED, WRIST, cell_with
from support.policy_rig import VELOCITIES
from support.ros_wire import own_network
from support.small_cells import TWO_ARMS
from timing import Timing
from validation.ideal_backend import IdealBackend
from validation.loop import TICK

SECONDS = 8
VIEWS = {"top": FIXED, "left": WRIST | {"arm": "left"}, "right": WRIST | {"arm": "right"}}


class OnTheWallClock(IdealBackend):
    traits = Traits(shows_everything=True)

    def __init__(self, cell, network):
        super().__init__(cell)
        self.network, self.delays, self._due = network, [], None

    def advance(self, trajectories):
        now = time.perf_counter()
        self.delays.append(now - (self._due or now))
        super().advance(trajectories)
        self._due = max((self._due or now) + TICK * 1e-9, now)
        time.sleep(max(0.0, self._due - time.perf_counter()))


def time_ticks(cell, network, address, profile, **options):
    backend = OnTheWallClock(cell := dm.Cell.load(cell), network)
    with dm.Workcell(cell, backend=backend, policy=address, policy_profile=profile, **options) as team:
        team.wait(*(arm.act("turn", seconds=1) for arm in team))
        backend.delays.clear()
        team.wait(*(arm.act("turn", seconds=SECONDS) for arm in team))
        return np.array(backend.delays)


@contextmanager
def three_cameras(size, compressed):
    """Gives their cell, its network, and a policy's address."""
    key, spawn = "compressed_topic" if compressed else "image_topic", multiprocessing.get_context("spawn")
    cameras = {name: view | {"size": size, "source": {key: f"/{name}"}} for name, view in VIEWS.items()}
    ours, theirs = spawn.Pipe()
    with ExitStack() as stack:
        network = stack.enter_context(own_network())
        (process := spawn.Process(target=serve, args=(network, list(VIEWS), size, compressed, theirs))).start()
        theirs.close()
        stack.callback(process.join)
        stack.callback(ours.send, None)
        yield cell_with(cameras, arms=TWO_ARMS), network, ours.recv()


def tail(delays):
    p99, worst = np.quantile(delays, [0.99, 1]) * 1e3
    return f"p99 {p99:.1f} ms, worst {worst:.1f} ms, {(delays > 0.02).sum()} missed"


def test_the_tick_while_frames_are_recorded(compare, tmp_path):
    with three_cameras((640, 480), compressed=True) as (cell, network, address):
        none, kept = (
            time_ticks(cell, network, address, "droid", out=tmp_path / str(fps), report=False, record_fps=fps)
            for fps in (0, None)
        )
    record = Record.read(tmp_path / "None")
    counts = [sum(camera[key] for camera in record.summary["frames"].values()) for key in ("kept", "dropped")]
    rate = (record.folder / "run.mcap").stat().st_size / record.duration / 1e6
    compare(
        "tick, recording three 480p cameras",
        Timing.of(kept),
        Timing.of(none),
        peer_name="no frames kept",
        statistic="median",
        quality=f"{tail(kept)}; without: {tail(none)}; {counts[0]} frames, {counts[1]} dropped, {rate:.1f} MB/s",
    )


@pytest.mark.parametrize(("size", "compressed"), [((640, 480), False), ((640, 480), True), ((1280, 720), True)])
def test_the_tick_beside_three_cameras(compare, size, compressed):
    with three_cameras(size, compressed) as (cell, network, address):
        blind = time_ticks(cell_with({}, arms=TWO_ARMS), network, address, VELOCITIES)
        seeing = time_ticks(cell, network, address, "droid")
    compare(
        f"tick, two policies on three {size[1]}p {'JPEG' if compressed else 'raw'} ROS cameras",
        Timing.of(seeing),
        Timing.of(blind),
        peer_name="no cameras",
        statistic="median",
        quality=f"of {len(seeing)} ticks: {tail(seeing)}; without: {tail(blind)}",
    )
