"""Whole runs: wall time, start-up, and memory over an hour."""

import json
import resource
import subprocess
import sys
from collections import deque
from pathlib import Path
from statistics import fmean
from time import perf_counter

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.planning.check import check_cell
from timing import Calls, Timing, command_seconds
from validation.ideal_backend import IdealBackend
from validation.loop import READY, ring


@pytest.mark.usefixtures("installed")
def test_tower_wall_time(compare, tmp_path):
    cell, ours, stepping = dm.Cell.load("tower"), [], []
    for attempt in range(5):
        ours.append(command_seconds("-m", "duomind_core", "run", "tower", "--out", str(tmp_path / str(attempt))))
        backend = MujocoBackend(cell.spec, seed=0)
        result = dm.run(cell, backend=backend)
        stepping.append(backend.physics_seconds)
        assert json.loads((tmp_path / str(attempt) / "summary.json").read_text())["makespan_s"] == result.makespan_s
    times = Timing.typical(min(ours)), Timing.typical(min(stepping))
    quality = f"{min(ours) / min(stepping):.2f}x the stepping"
    compare(
        "`duomind run tower`, wall time", *times, peer_name="MuJoCo's stepping alone", target=1 / 2.5, quality=quality
    )


@pytest.mark.usefixtures("installed")
def test_start_up(compare):
    commands = {
        "Python alone": ["-c", ""],
        "`import duomind_core`": ["-c", "import duomind_core"],
        "`dm.Robot.fr3()`, with imports": ["-c", "import duomind_core as dm; dm.Robot.fr3()"],
        "`duomind --help`": ["-m", "duomind_core", "--help"],
        "`duomind check tower`": ["-m", "duomind_core", "check", "tower"],
    }
    for job, arguments in commands.items():
        compare(job, Timing.typical(min(command_seconds(*arguments) for _ in range(5))))


@pytest.mark.parametrize("arms", [3, 30])
def test_loading_and_planning(compare, tmp_path, arms):
    """Each arm stacks three blocks of its own."""
    content = {"version": 1, "arms": {}, "objects": {}, "goal": []}
    content["fixtures"] = {"bench": {"box": [20, 20, 0.1], "xyz": [0, 0, -0.05]}}
    for arm in range(arms):
        x, y = 1.2 * (arm % 6), 1.2 * (arm // 6)
        content["arms"][f"arm{arm}"] = {"xyz": [x, y, 0]}
        blocks = {f"b{arm}_{i}": {"box": [0.04] * 3, "xyz": [x + 0.45, y + 0.12 * i, 0.02]} for i in range(3)}
        content["objects"] |= blocks
        content["goal"].append({"stack": {"objects": list(blocks), "xy": [x + 0.4, y - 0.25]}})
    path = tmp_path / "cell.yaml"
    path.write_text(json.dumps(content))
    size = f"{arms} arms and {3 * arms} blocks"
    compare(f"load a cell, {size}", Calls(dm.Cell.load, [(path,)]), rounds=3)
    compare(f"check it and make the task plan, {size}", Calls(check_cell, [(dm.Cell.load(path),)]), rounds=3)


def test_an_hour_of_running(compare, tmp_path):
    """Three arms without physics, moving all the time, with the record on."""
    cell, random = dm.Cell.load(ring(3, 0.7)), np.random.default_rng(0)
    backend = IdealBackend(cell)
    backend.history = deque(maxlen=1)
    megabytes, costs = [], []
    with dm.Workcell(cell, backend=backend, out=tmp_path / "run", report=False) as team:
        for minute in range(1, 61):
            started, ticks = perf_counter(), team.time * 50
            while team.time < 60 * minute:
                team.wait(*(arm.move_joints(READY + random.uniform(-0.3, 0.3, 7)) for arm in team))
            costs.append((perf_counter() - started) / (team.time * 50 - ticks))
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            megabytes.append(pages * resource.getpagesize() / 1e6)
    size = (tmp_path / "run" / "run.mcap").stat().st_size / 1e6
    quality = f"memory {megabytes[-1] - megabytes[4]:+.1f} MB from minute 5 to 60; a record of {size:.0f} MB"
    compare("a tick with planning and recording, over an hour", Timing.typical(fmean(costs)), quality=quality)
    seconds = command_seconds("-m", "duomind_core", "report", str(tmp_path / "run"))
    compare("`duomind report` on that hour", Timing.typical(seconds), quality=report_size(tmp_path / "run"))


@pytest.mark.usefixtures("installed")
def test_the_towers_report(compare, tmp_path):
    """In a new process each time, as after `duomind run`, so its imports count."""
    dm.run("tower", out=tmp_path, report=False)
    script = (
        "import sys, time, duomind_core as dm, duomind_core.backends.mujoco.backend;"
        "from duomind_core.workcell.local import try_report; from pathlib import Path;"
        "cell = dm.Cell.load('tower'); started = time.perf_counter();"
        "try_report(Path(sys.argv[1]), cell=cell); print(time.perf_counter() - started)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", script, tmp_path])) for _ in range(5))
    compare("the tower's report, with its imports", Timing.typical(seconds), quality=report_size(tmp_path))


def report_size(folder):
    return f"{(folder / 'report.html').stat().st_size / 1e3:.0f} kB"
