"""The scheduler beside CP-SAT on one worker. Building CP-SAT's model is not timed."""

from random import Random

import numpy as np
import pytest

import duomind_core as dm
from peers.cp_sat_schedule import build_model, solve
from support.schedules import blocks, check_schedule, tower
from timing import Calls, Timing

PEER = "CP-SAT 9.15"
PEER_SECONDS = 3
CELLS = {
    "equal steps": {"durations": (1, 1)},
    "varied steps": {},
    "ordered stacks": {"stacked": 1},
    "stacks, piles and relays": {"stacked": 0.5, "piled": 0.3, "relayed": 0.1},
}


def checked(problems):
    ours = Calls(dm.schedule, [(steps,) for steps in problems])
    answers = ours.answers()
    for steps, found in zip(problems, answers, strict=True):
        check_schedule(steps, found)
    return ours, answers


def test_tower(compare):
    ours, answers = checked([tower()] * 50)
    runs = [solve(build_model(tower()), seconds=PEER_SECONDS)[0] for _ in range(7)]
    assert {(found.makespan, found.lower_bound) for found in answers} == {(10, 10)}
    assert {(run.objective_value, run.best_objective_bound) for run in runs} == {(10, 10)}
    peer = Timing.typical(min(run.wall_time for run in runs))
    compare("schedule, 3 arms, 9 blocks", ours, peer, peer_name=PEER, target=100, quality="both prove 10 turns")


@pytest.mark.parametrize("kind", CELLS)
def test_hundred_blocks(compare, kind):
    """The peer's time is until it is within 2% of its own best, or all of its time if it finds no schedule."""
    problems = [blocks(Random(seed), 100, 8, 3, **CELLS[kind]) for seed in range(100, 105)]
    ours, answers = checked(problems)
    seconds, excess = [], []
    for steps, found in zip(problems, answers, strict=True):
        solver, progress = solve(build_model(steps), seconds=PEER_SECONDS)
        if not progress:
            seconds.append(PEER_SECONDS)
            continue
        best = progress[-1][1]
        assert found.lower_bound <= best
        assert solver.best_objective_bound <= found.makespan
        seconds.append(next(time for time, makespan in progress if makespan <= 1.02 * best))
        excess.append(found.makespan / best - 1)
    quality = f"{np.mean(excess):+.1%} on its best, at worst {max(excess):+.1%}" if excess else "it found no schedule"
    job = f"schedule, 8 arms, 100 blocks, {kind}"
    compare(job, ours, Timing.of(seconds), peer_name=f"{PEER}, to 2%", target=20, quality=quality)


@pytest.mark.parametrize("kind", ["varied steps", "ordered stacks"])
@pytest.mark.parametrize("steps", [10, 30, 100, 300, 1000])
def test_growth(compare, steps, kind):
    ours, answers = checked([blocks(Random(seed), steps // 2, 8, 3, **CELLS[kind]) for seed in range(10)])
    gap = np.mean([found.makespan / found.lower_bound - 1 for found in answers])
    compare(f"schedule, {steps} steps, {kind}", ours, quality=f"{gap:.1%} over the lower bound", rounds=2)
