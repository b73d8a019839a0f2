"""Run a cell with one model, with the strong model and with hybrid routing, and tabulate the three."""

import argparse
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from duomind_core.cli.options.cell import add_cell_argument, cell_source
from duomind_core.cli.options.minds import add_mind_arguments, add_price_argument, read_minds
from duomind_core.cli.terminal import columns, complain, say

if TYPE_CHECKING:
    from duomind_core.evaluation.compare import Stage

_ROWS = {
    "turns": ("turns", "d"),
    "makespan [s]": ("makespan_s", ".2f"),
    "calls": ("calls", "d"),
    "mean latency [s]": ("mean_latency_s", ".2f"),
    "tokens in": ("tokens_in", ",d"),
    "tokens out": ("tokens_out", ",d"),
    "thinking tokens": ("tokens_thinking", ",d"),
    "cost": ("cost", ".5f"),
    "verifier pass rate": ("verifier_pass_rate", ".1%"),
    "workload Gini": ("workload_gini", ".3f"),
    "forced steps": ("forced", "d"),
    "escalations": ("escalated", "d"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_argument(parser)
    option = parser.add_argument
    option("--seed", type=int, default=0, metavar="N", help="the same for every stage (default: 0)")
    option("--out", metavar="DIR", help="a new or empty folder (default: runs/<date>_<time>_compare)")
    add_price_argument(parser)
    option("--disturb", action="store_true", help="moves an object and knocks the stack over, in every stage")
    add_mind_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.evaluation.compare import compare

    out = arguments.out or Path("runs", datetime.now().strftime("%Y-%m-%d_%H-%M-%S_compare"))
    with cell_source(arguments.cell) as (source, _):
        stages = compare(
            source,
            read_minds(arguments),
            prices=dict(arguments.price),
            seed=arguments.seed,
            disturb=arguments.disturb,
            out=out,
            on_stage=lambda stage: say(f"{stage.name}: {_outcome(stage)}"),
        )
    say("", *columns(_table(stages)), "", f"folder: {out}")
    failures = [f"{stage.name} failed: {stage.failure}" for stage in stages if stage.failure]
    complain(*failures)
    return 1 if failures else 0


def _outcome(stage: "Stage") -> str:
    return "success" if stage.success else "failed"


def _table(stages: Sequence["Stage"]) -> list[list[str]]:
    rows = [
        ["", *(stage.name for stage in stages)],
        ["models", *(" + ".join(stage.models) for stage in stages)],
        ["outcome", *map(_outcome, stages)],
    ]
    for label, (key, style) in _ROWS.items():
        values = (getattr(stage, key) for stage in stages)
        rows.append([label, *("unknown" if value is None else format(value, style) for value in values)])
    return rows
