"""Runs many generated cells, or many seeds of one cell, and prints how they went.

python -m scripts.campaign 95                       # generated cells, each kind in turn
python -m scripts.campaign 20 --cell tower --schedules async turns waves --out results.jsonl
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any, get_args

import duomind_core as dm
from duomind_core.planning.task_plan import ScheduleKind
from validation.cell_generator import KINDS, generate
from validation.judge import run_and_judge

Row = dict[str, Any]


def episodes(options: Namespace) -> Iterator[Row]:
    kinds = [options.cell] if options.cell else options.kinds
    for count in range(options.runs):
        kind, seed = kinds[count % len(kinds)], options.seed + count // len(kinds)
        source, own_schedule = (options.cell, "async") if options.cell else generate(kind, seed)
        for schedule in options.schedules or [own_schedule]:
            group = f"{kind} ({schedule})" if options.schedules else kind
            row = {"group": group, "cell": kind, "seed": seed, "schedule": schedule}
            try:
                result, faults = run_and_judge(source, seed=seed, schedule=schedule, disturb=options.disturb)
            except dm.CellError as error:
                yield row | {"failure": f"refused: {error}", "contacts": []}
                continue
            failure = result.failure or (f"reported as done, but {'; '.join(faults)}" if faults else None)
            measured = {key: getattr(result, key) for key in ("makespan_s", "plans", "contacts", "wall_s")}
            yield row | {"failure": failure} | measured


def print_table(rows: list[Row]) -> None:
    groups = defaultdict(list)
    for row in rows:
        groups[row["group"]].append(row)
    print(f"\n{'':24}{'successes':>10}{'replanned':>11}{'mean s':>9}{'longest s':>11}{'contacts':>10}")
    for name, group in {**groups, "all": rows}.items():
        spans = [row["makespan_s"] for row in group if not row["failure"]]
        times = f"{mean(spans):9.2f}{max(spans):11.2f}" if spans else " " * 20
        replanned = sum(row.get("plans", 0) > 1 for row in group)
        contacts = sum(len(row["contacts"]) for row in group)
        print(f"{name:24}{f'{len(spans)}/{len(group)}':>10}{replanned:11}{times}{contacts:10}")


def main() -> int:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--cell", help="a built-in name or a path, instead of generated cells")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND")
    parser.add_argument("--schedules", nargs="+", choices=get_args(ScheduleKind), help="runs each cell under each")
    parser.add_argument("--disturb", action="store_true", help="moves an object and knocks the stack over")
    parser.add_argument("--out", type=Path, help="a file that gains a line of JSON as each run ends")
    options = parser.parse_args()
    rows = []
    try:
        for row in episodes(options):
            rows.append(row)
            if row["failure"]:
                print(f"{row['cell']}, seed {row['seed']}, {row['schedule']}: {row['failure']}", flush=True)
            if options.out:
                with options.out.open("a", encoding="utf-8") as file:
                    print(json.dumps(row, ensure_ascii=False), file=file)
    finally:
        print_table(rows)
    return any(row["failure"] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
