"""Run cells with many seeds, and report success rates. It resumes where it was stopped."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from duomind_core.cli.commands.run import add_agent_options, add_run_options, read_run_options, report_row
from duomind_core.cli.operator import TerminalOperator, outcome
from duomind_core.cli.options.cell import cell_source
from duomind_core.cli.progress import Bar
from duomind_core.cli.terminal import columns, complain, count, say

if TYPE_CHECKING:
    from duomind_core.evaluation.episode import Episode
    from duomind_core.evaluation.statistics import Statistics

_CAUSES_SHOWN = 5  # for each cell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("cells", nargs="+", metavar="CELL", help="built-in cells such as tower, or files")
    option("--episodes", type=int, required=True, metavar="N", help="for each cell")
    option("--seed", type=int, default=0, metavar="FIRST", help="the first of the seeds (default: 0)")
    option("--out", required=True, metavar="DIR", help="a new folder, or an evaluation to resume or extend")
    option("--workers", type=int, metavar="N", help="local processes (default: one a core); 0 runs in this one")
    option("--dask", metavar="ADDRESS", help="runs on the cluster of this scheduler: tcp://HOST:PORT")
    option("--timeout", type=float, default=600.0, metavar="S", help="of wall time for one episode (default: 600)")
    keep = "the runs whose records stay (default: failures)"
    option("--keep", choices=["failures", "all", "none"], default="failures", help=keep)
    option("--simulated", action="store_true", help="your own --backend is a simulator, and needs no operator")
    add_run_options(parser, time_limit="120")
    add_agent_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.cell.cell import Cell
    from duomind_core.evaluation.evaluate import evaluate, is_simulated
    from duomind_core.evaluation.statistics import table_rows

    cells = []
    for argument in arguments.cells:
        with cell_source(argument) as (source, _):
            cells.append(Cell.load(source))
    options = read_run_options(arguments)
    is_real = not is_simulated(options["backend"], vouched=arguments.simulated)
    with _Tally(max(len(cell.name) for cell in cells), quiet=arguments.quiet, prompts=is_real) as tally:
        evaluation = evaluate(
            cells,
            episodes=arguments.episodes,
            seed=arguments.seed,
            out=arguments.out,
            workers=arguments.workers,
            dask=arguments.dask,
            timeout=arguments.timeout,
            keep=arguments.keep,
            operator=TerminalOperator() if is_real else None,
            simulated=arguments.simulated,
            on_start=tally.start,
            on_episode=tally.add,
            **options,
        )
    tables = report("cell", table_rows(evaluation), evaluation.cells)
    say(*([] if arguments.quiet else [""]), *tables, "", f"folder: {arguments.out}")
    say(*map(": ".join, report_row(Path(arguments.out))))
    if not evaluation.complete:
        complain("stopped early; the same command resumes")
    return 0 if evaluation.complete and all(episode.success is not False for episode in evaluation.episodes) else 1


class _Tally(Bar):
    def __init__(self, name_width: int, *, quiet: bool, prompts: bool) -> None:
        super().__init__()
        self._name_width, self._quiet, self._prompts = name_width, quiet, prompts
        self._done = self._successes = self._total = 0

    def start(self, earlier: Sequence["Episode"], total: int) -> None:
        self._done, self._total = len(earlier), total
        self._successes = sum(bool(episode.success) for episode in earlier)
        self._show(*([f"resuming: {self._done} of {count(total, 'episode')} have run"] if earlier else []))

    def add(self, episode: "Episode") -> None:
        self._done += 1
        self._successes += bool(episode.success)
        makespan = "" if episode.makespan_s is None else f"{episode.makespan_s:.2f} s"
        notes = [outcome(episode), *(" touched ".join(pair) for pair in episode.contacts or ())]
        notes += [count(episode.guard_interventions, "guard intervention")] if episode.guard_interventions else []
        self._show(f"{episode.cell:{self._name_width}}  seed {episode.seed:<4} {makespan:>8}  {'; '.join(notes)}")

    def _show(self, *lines: str) -> None:
        if not self._quiet:
            self.above(lines, self._done, 0 if self._prompts else self._total, f", {self._successes} succeeded")


def report(kind: str, rows: Iterable[tuple[str, "Statistics"]], explained: Mapping[str, "Statistics"]) -> list[str]:
    """A table of figures, and one of the causes of failure."""
    from duomind_core.evaluation.statistics import table_figures

    header = [kind, "success", "rate", "95% interval", "mean makespan", "guard interventions", "with contact"]
    causes = []
    for name, statistics in explained.items():
        ranked = [*statistics.causes.items()]
        causes += [[name, str(number), cause] for cause, number in ranked[:_CAUSES_SHOWN]]
        if rest := sum(number for _, number in ranked[_CAUSES_SHOWN:]):
            causes.append([name, str(rest), "other causes, which summary.json lists"])
        if statistics.unobserved:
            causes.append([name, str(statistics.unobserved), "the outcome was not observed"])
    table = columns([header, *([name, *table_figures(statistics)] for name, statistics in rows)])
    return table + (["", *columns([[kind, "episodes", "cause"], *causes])] if causes else [])
