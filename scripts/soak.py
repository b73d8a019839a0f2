"""The full safety campaigns: python -m scripts.soak [CAMPAIGN]... [--share 0.1]"""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median

from validation.crossings import problem, solve_planned, solve_streamed
from validation.cut_links import attack_with_cuts
from validation.hostile import attack, attack_in_physics
from validation.hostile_contact import attack_compliant
from validation.mixed_cells import attack_mixed, judge_postures
from validation.urdf_vendors import VENDORS, fold

TICKS = 5000
CUT_TICKS = 1000
MOST_REFUSED = 0.01  # of the postures that clear the margins by 2 mm
# Clear of the seeds that the quick tests use.
FIRST_SEED = 100_000


def _row(outcome, *, wanted_contact=False):
    passed = bool(outcome.contact) == wanted_contact and not outcome.breaches and not outcome.faults
    row = {"passed": passed, "ticks": outcome.ticks, "travel": outcome.travel, "held_up": outcome.held_up}
    return row if passed else row | {"why": repr(outcome)}


def _attack(seed):
    """Every eleventh cell has vendors' arms, a rail and meshes."""
    return attack_mixed if seed % 11 == 10 else attack


def hostile(seed):
    return _row(_attack(seed)(seed, TICKS))


def unguarded(seed):
    return _row(_attack(seed)(seed, TICKS, guarded=False), wanted_contact=True)


def cuts(seed):
    outcome = attack_with_cuts(seed, CUT_TICKS)
    if outcome.contact or outcome.breaches or outcome.faults:
        return {"passed": False, "why": repr(outcome)}
    return {"passed": True} | {key: getattr(outcome, key) for key in ("ticks", "cuts", "planned_cuts", "furthest")}


def uncovered(seed):
    # Every fifteenth cell is streamed, and at full speed.
    outcome = attack_with_cuts(15 * seed, TICKS, covered=False)
    return {"passed": True, "ticks": outcome.ticks} if outcome.contact else {"passed": False, "why": repr(outcome)}


def physics(seed):
    return _row(attack_in_physics(seed, TICKS))


def compliant(seed):
    outcome = attack_compliant(seed, TICKS)
    if outcome.contact or outcome.faults:
        return {"passed": False, "why": repr(outcome)}
    return {"passed": True} | {key: getattr(outcome, key) for key in ("ticks", "stops", "yielded", "furthest")}


def crossings(seed):
    task = problem(seed)
    try:
        streamed, planned = solve_streamed(task, known_path=seed % 2), solve_planned(task)
    except Exception as error:
        return {"passed": False, "why": repr(error)}
    if streamed is None:
        return {"passed": False, "why": "the streamed arms did not finish"}
    return {"passed": True, "streamed_s": streamed, "planned_s": planned}


def vendors(seed):
    name = list(VENDORS)[seed % len(VENDORS)]
    trial = fold(name, seed, postures=200, targets=10)
    verdicts = judge_postures(name, seed, 500)
    if trial.contacts or verdicts.wrongly_accepted:
        return {"passed": False, "why": f"{name}: {trial}, {verdicts}"}
    counts = {key: getattr(verdicts, key) for key in ("colliding", "clear", "wrongly_refused")}
    return {"passed": True, "paths": trial.paths, "travel": trial.travel} | counts


CAMPAIGNS = {
    hostile: 2000,
    unguarded: 20,
    cuts: 105,
    uncovered: 10,
    physics: 20,
    compliant: 20,
    crossings: 10_000,
    vendors: 10 * len(VENDORS),
}


def run(campaign, seeds, out, workers):
    rows = []
    with ProcessPoolExecutor(workers) as pool, (out / f"{campaign.__name__}.jsonl").open("w") as log:
        for seed, row in zip(seeds, pool.map(campaign, seeds, chunksize=5), strict=True):
            rows.append(row)
            print(json.dumps({"seed": seed, **row}), file=log, flush=True)
            if not row["passed"]:
                print(f"{campaign.__name__} seed {seed}: {row['why']}", flush=True)
    passed = [row for row in rows if row["passed"]]
    print(f"{campaign.__name__}: {len(passed):,} of {len(rows):,} passed")
    for key in sorted({key for row in passed for key in row} - {"passed"}):
        values = [row[key] for row in passed]
        typical = f"mean {fmean(values):.3g}, median {median(values):.3g}"
        print(f"  {key}: total {sum(values):,.0f}, {typical}, most {max(values):.3g}")
    refused, clear = (sum(row.get(key, 0) for row in passed) for key in ("wrongly_refused", "clear"))
    if too_strict := refused > 0 and refused >= MOST_REFUSED * clear:
        print(f"  FAILED: {refused / clear:.1%} of the postures that clear the margins were refused")
    return len(passed) == len(rows) and not too_strict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(campaign.__name__ for campaign in CAMPAIGNS))
    parser.add_argument("--share", type=float, default=1.0, help="of each campaign to run")
    parser.add_argument("--first", type=int, default=FIRST_SEED, help="the first seed")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("build/soak"))
    options = parser.parse_args()
    if unknown := set(options.names) - {campaign.__name__ for campaign in CAMPAIGNS}:
        parser.error(f"no such campaign: {', '.join(unknown)}")
    options.out.mkdir(parents=True, exist_ok=True)
    results = [
        run(campaign, range(options.first, options.first + round(count * options.share)), options.out, options.workers)
        for campaign, count in CAMPAIGNS.items()
        if not options.names or campaign.__name__ in options.names
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
