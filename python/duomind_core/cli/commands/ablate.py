"""Evaluate a learned policy under the orchestrators, without their messages, and alone."""

import argparse
from typing import TYPE_CHECKING

from duomind_core.cli.commands.eval import report
from duomind_core.cli.commands.run import add_run_options, read_run_options
from duomind_core.cli.operator import outcome
from duomind_core.cli.options.cell import add_cell_argument, cell_source
from duomind_core.cli.options.minds import add_mind_arguments
from duomind_core.cli.terminal import say

if TYPE_CHECKING:
    from duomind_core.evaluation.episode import Episode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_argument(parser)
    option = parser.add_argument
    option("--episodes", type=int, required=True, metavar="N", help="for each of the three set-ups")
    option("--seed", type=int, default=0, metavar="FIRST", help="the first of the seeds (default: 0)")
    option("--out", required=True, metavar="DIR", help="gets an evaluation for each set-up, and resumes them")
    option("--workers", type=int, metavar="N", help="local processes (default: one a core); 0 runs in this one")
    keep = "the runs whose records stay (default: none, since many failures are expected)"
    option("--keep", choices=["failures", "all", "none"], default="none", help=keep)
    option("--alone-policy", metavar="ADDRESS", help="trained on the high-level instruction (default: --policy)")
    option("--orchestrator", default="rules", metavar="NAME", help="rules (the default), or module:factory")
    add_run_options(parser, time_limit="120")
    add_mind_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Some failures are the point of it, so they do not set the exit status."""
    from duomind_core.evaluation.ablation import ablate

    def show(setup: str, episode: "Episode") -> None:
        say(f"{setup:12}  seed {episode.seed:<6} {outcome(episode)}")

    with cell_source(arguments.cell) as (source, _):
        evaluations = ablate(
            source,
            **{key: getattr(arguments, key) for key in ("episodes", "seed", "out", "workers", "keep", "alone_policy")},
            on_episode=None if arguments.quiet else show,
            **read_run_options(arguments),
        )
    rows = {setup: evaluation.overall for setup, evaluation in evaluations.items()}
    say(*([] if arguments.quiet else [""]), *report("set-up", rows.items(), rows), "", f"folder: {arguments.out}")
    return 0
