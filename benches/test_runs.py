"""Whole runs: the tower's makespan, the barrier protocols, wall time, start-up, and memory over an hour."""

import compileall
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
from support.watched import Watched
from timing import Calls, Timing
from validation.cell_generator import generate
from validation.fr3_limits import violations
from validation.ideal_backend import IdealBackend
from validation.judge import run_and_judge
from validation.loop import READY, ring

PUBLISHED_PROTOCOL_SECONDS = 31.4
GENERATED = ("stack", "ordered", "put_on_fixture", "several_goals", "twin_stacks")


def makespan(cell, seed, schedule="async"):
    backend = Watched(dm.Cell.load(cell).spec, seed=seed)
    result, faults = run_and_judge(cell, seed=seed, schedule=schedule, backend=lambda *_, **__: backend)
    assert not violations(*backend.motion, 0.001)
    assert result.success, result.failure
    assert not faults
    return result.makespan_s


def command_seconds(*arguments):
    started = perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return perf_counter() - started


@pytest.fixture(scope="module")
def installed():
    """pip compiles a package when it installs it, but not an editable one."""
    compileall.compile_dir(Path(dm.__file__).parent, quiet=1)


def test_tower_makespan(compare):
    cell = dm.Cell.load("tower")
    ours = Timing.of([makespan(cell, seed) for seed in range(100)])
    published = Timing.typical(PUBLISHED_PROTOCOL_SECONDS)
    quality = "100 of 100 seeds, no contact, no limit broken"
    compare(
        "the tower, simulated", ours, published, peer_name="10-turn protocol, a prototype's", target=2, quality=quality
    )
    for schedule in ("turns", "waves"):
        barrier = Timing.of([makespan(cell, seed, schedule) for seed in range(5)])
        compare("the tower, simulated", ours, barrier, peer_name=f"ours, {schedule}, 5 seeds")


def test_async_against_turns_in_generated_cells(compare):
    cells = (generate(GENERATED[seed % len(GENERATED)], seed)[0] for seed in range(5000, 6000))
    shared = (cell for cell in cells if len(cell["arms"]) > 1)
    spans = np.array(
        [[makespan(cell, 0, kind) for kind in ("async", "turns")] for _, cell in zip(range(10), shared, strict=False)]
    )
    ratios = spans[:, 1] / spans[:, 0]
    quality = f"{ratios.min():.2f}x to {ratios.max():.2f}x"
    compare("ten generated cells, simulated", *map(Timing.of, spans.T), peer_name="ours, turns", quality=quality)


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
