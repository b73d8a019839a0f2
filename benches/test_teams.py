"""Several arms that are given their goals at once, on xECBS's problems, beside its published results.

`TEAM_PROBLEMS` names a folder with `xecbs/problems.json` and `panda/`. The planner was tuned on the even-numbered
problems, so times, makespans and joint travel are those of the odd ones.
"""

import os
from itertools import groupby

import numpy as np
import pytest

from timing import Timing
from validation.team_problems import load_problems, slowest_alone, solve

SOLVED_TARGET, PUBLISHED_SOLVED = 340, 314
MAKESPAN_TARGET = {"scalability-8": 1.3}
# Of planning and every tick [ms].
TIME_TARGET = {
    "scalability-2": 48,
    "scalability-4": 69,
    "scalability-6": 127,
    "scalability-8": 140,
    "scalability-10": 169,
    "4-binpick": 92,
    "8-shelves": 168,
}


@pytest.fixture(scope="module")
def problems():
    if not (folder := os.environ.get("TEAM_PROBLEMS")):
        pytest.skip("set TEAM_PROBLEMS to a folder that holds xecbs/problems.json and panda/")
    return load_problems(folder)


def against(target, met):
    return "" if target is None else f" (target {target:g}, {'met' if met(target) else 'SHORT'})"


def solve_all(problems, *, thin):
    """Each problem that is solved, with its outcome."""
    outcomes = [solve(problem, thin=thin) for problem in problems]
    assert not [outcome.failure for outcome in outcomes if outcome.unsafe]
    return [(problem, outcome) for problem, outcome in zip(problems, outcomes, strict=True) if not outcome.failure]


def add_set(compare, name, solved):
    odd = [(problem, outcome) for problem, outcome in solved if problem.number % 2]
    both = [(outcome, problem.published) for problem, outcome in odd if problem.published]
    ours = Timing.of([outcome.cpu_seconds for _, outcome in odd])
    ratio = np.median([outcome.makespan / slowest_alone(problem) for problem, outcome in odd])
    travel = np.median([outcome.joint_travel / theirs["joint_travel"] for outcome, theirs in both])
    quality = (
        f"{len(solved)} solved; {ours.median * 1e3:.0f} ms"
        f"{against(TIME_TARGET.get(name), lambda most: ours.median * 1e3 <= most)}; "
        f"makespan {np.median([outcome.makespan for _, outcome in odd]):.2f} s, {ratio:.2f}x the slowest arm alone"
        f"{against(MAKESPAN_TARGET.get(name), lambda most: ratio <= most)}; "
        f"joint travel {travel:.2f}x xECBS's{against(1, lambda most: travel <= most)}"
    )
    published = Timing.of([theirs["seconds"] for _, theirs in both])
    job = f"{name}, planned and executed"
    compare(job, ours, published, peer_name="xECBS, published", statistic="median", quality=quality)


def test_with_thin_margins(compare, problems):
    solved = solve_all(problems, thin=True)
    for name, rows in groupby(solved, lambda row: row[0].set):
        add_set(compare, name, list(rows))
    quality = (
        f"{len(solved)} of {len(problems)} solved{against(SOLVED_TARGET, lambda least: len(solved) >= least)}; "
        f"xECBS published {PUBLISHED_SOLVED}"
    )
    seconds = Timing.of([outcome.cpu_seconds for _, outcome in solved])
    compare("all of xECBS's problems, margins of 0.1 mm", seconds, statistic="median", quality=quality)


def test_with_default_margins(compare, problems):
    solved = solve_all(problems, thin=False)
    seconds = Timing.of([outcome.cpu_seconds for _, outcome in solved])
    quality = f"{len(solved)} of {len(problems)} solved"
    compare("all of xECBS's problems, default margins", seconds, statistic="median", quality=quality)
