"""The simulated time that the arms take for whole jobs, and the computer's time for planning and running them."""

import json
from dataclasses import replace
from time import perf_counter

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.mujoco.franka import MujocoFrankaBackend
from duomind_core.execution.dry_run import dry_run
from job_cells import KINDS, cubes_to_the_middle, stations, visits_on_a_part
from support.watched import Watched
from timing import Timing, command_seconds
from validation.cell_generator import generate
from validation.fr3_limits import violations
from validation.judge import run_and_judge

GENERATED = ("stack", "ordered", "put_on_fixture", "several_goals", "twin_stacks")
# The mean makespans of release 0.1.0 [s].
TASKS = {
    "clean_table": 7.0,
    "cook_pot": 11.4,
    "exchange_bread": 12.2,
    "food_serve": 7.2,
    "hang_bag": 6.1,
    "prepare_snack": 5.8,
    "put_object_cabinet": 8.0,
    "four_robots_stack_cube": 5.6,
    "place_cube_in_cup": 3.4,
    "strike_cube": 2.8,
    "three_robots_place_shoes": 10.3,
}


class WithRealTraits(MujocoBackend):
    traits = replace(FrankaBackend.traits, simulated=True, shows_everything=True)


def judged_makespan(cell, seed, schedule="async"):
    """Of stacks and puts, which are judged from the simulator's contacts, and held to the FR3's limits."""
    backend = Watched(dm.Cell.load(cell).spec, seed=seed)
    result, faults = run_and_judge(cell, seed=seed, schedule=schedule, backend=lambda *_, **__: backend)
    assert not violations(*backend.motion, 0.001)
    assert result.success, result.failure
    assert not faults
    return result.makespan_s


def makespan(cell, **options):
    result = dm.run(cell, **options)
    assert (result.success, result.contacts) == (True, []), result.failure
    return result.makespan_s


def test_the_tower(compare):
    cell = dm.Cell.load("tower")
    ours = Timing.of([judged_makespan(cell, seed) for seed in range(100)])
    compare("the tower, simulated", ours, limit=9.6, quality="100 of 100 seeds, no contact, no limit broken")
    for schedule in ("turns", "waves"):
        barrier = Timing.of([judged_makespan(cell, seed, schedule) for seed in range(5)])
        compare("the tower, simulated", ours, barrier, peer_name=f"ours, {schedule}, 5 seeds")


@pytest.mark.parametrize(("speed", "limit"), [(0.25, 36), (1, 20)])
def test_the_tower_with_the_real_back_ends_traits(compare, speed, limit):
    cell = {"extends": "tower", "version": 1, "speed": speed}
    ours = Timing.of([makespan(cell, seed=seed, backend=WithRealTraits) for seed in range(5)])
    compare(f"the tower with the real back end's traits at speed {speed}, 5 seeds", ours, limit=limit)
    ours = Timing.of([makespan(cell, seed=seed, backend="mujoco-franka") for seed in range(5)])
    compare(f"the tower on mujoco-franka at speed {speed}, with the hand's delays too, 5 seeds", ours)


def test_the_eleven_tasks(compare):
    means = {}
    for task, before in TASKS.items():
        ours = Timing.of([makespan(task, seed=seed) for seed in range(1, 20, 2)])
        means[task] = compare(f"{task}, 10 seeds", ours, limit=before).ours.mean
    compare("the eleven tasks together", Timing.typical(sum(means.values())), limit=0.75 * sum(TASKS.values()))


@pytest.mark.parametrize("kind", ["put", "inside"])
def test_four_arms_against_two(compare, kind):
    four, two = (Timing.typical(makespan(cubes_to_the_middle(arms, kind))) for arms in (4, 2))
    compare(f"four arms, 40 cubes, {kind}", four, limit=27)
    compare(f"four arms, 40 cubes, {kind}", four, two, peer_name="two arms", target=1.7)


@pytest.mark.parametrize("kind", KINDS)
def test_independent_arms(compare, kind):
    six, one = (Timing.typical(makespan(stations(kind, arms, 3))) for arms in (6, 1))
    compare(f"six independent arms, {kind}", six, one, peer_name="one arm", target=1 / 1.05)


def test_forty_visits(compare):
    ours = Timing.of([makespan(visits_on_a_part(seed)) for seed in range(1, 20, 2)])
    compare("four arms visit 40 poses, 10 seeds", ours, limit=6)


def test_async_against_turns_in_generated_cells(compare):
    cells = (generate(GENERATED[seed % len(GENERATED)], seed)[0] for seed in range(5000, 6000))
    shared = zip(range(10), (cell for cell in cells if len(cell["arms"]) > 1), strict=False)
    spans = np.array([[judged_makespan(cell, 0, kind) for kind in ("async", "turns")] for _, cell in shared])
    ratios = spans[:, 1] / spans[:, 0]
    quality = f"{ratios.min():.2f}x to {ratios.max():.2f}x"
    compare("ten generated cells, simulated", *map(Timing.of, spans.T), peer_name="ours, turns", quality=quality)


@pytest.mark.parametrize("backend", ["mujoco", "mujoco-franka"])
def test_the_predicted_time(compare, backend):
    traits = (MujocoFrankaBackend if backend == "mujoco-franka" else MujocoBackend).traits
    spans = []
    for task in ("tower", *TASKS):
        content = dm.Cell.load(task).spec.model_dump(exclude_defaults=True) | {"version": 1}
        for scattered in (content, *content["objects"].values()):
            scattered.pop("randomize", None)
        spans.append((dry_run(cell := dm.Cell.load(content), traits), makespan(cell, backend=backend)))
    errors = np.divide(*np.transpose(spans)) - 1
    times, quality = map(Timing.of, np.transpose(spans)), f"{errors.min():+.0%} to {errors.max():+.0%}, of 15% allowed"
    compare(f"predicted time of the built-in cells on {backend}", *times, peer_name="their runs", quality=quality)


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("kind", [*KINDS, "too many"])
def test_checking_and_running(compare, tmp_path, kind):
    """One arm with 12 cubes or poses, and eight with 13 each. With "too many", the last tray is too small."""
    for arms, each in ((1, 12), (8, 13)):
        cell = stations("put" if kind == "too many" else kind, arms, each)
        if kind == "too many":
            cell["fixtures"][f"tray{arms - 1}"]["box"] = [0.15, 0.15, 0.03]
        (path := tmp_path / "cell.yaml").write_text(json.dumps(cell))
        size, command = f"{kind}, {arms} x {each}", ("-m", "duomind_core")
        seconds = command_seconds(*command, "check", path, status=2 * (kind == "too many"))
        compare(f"`duomind check`, {size}", Timing.typical(seconds), limit=2)
        if kind != "too many":
            started = perf_counter()
            simulated = makespan(path)
            in_python = Timing.typical(perf_counter() - started)
            ours = Timing.typical(command_seconds(*command, "run", path, "--out", tmp_path / str(arms)))
            compare(f"`duomind run`, {size}", ours, in_python, peer_name="`dm.run`", quality=f"{simulated} simulated s")
