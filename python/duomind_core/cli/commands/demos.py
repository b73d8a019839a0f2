"""Write demonstrations as a LeRobot dataset. It resumes where it was stopped."""

import argparse
from typing import TYPE_CHECKING

from duomind_core.cli.options.cell import cell_source
from duomind_core.cli.progress import Bar
from duomind_core.cli.terminal import columns, complain, count, say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.learning.dataset import Source

_OF_NEW_RUNS = ("episodes", "seed", "noise", "schedule")
_OF_ALL = ("out", "lerobot", "fps", "observe", "task", "views", "global_size", "wrist_size")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("cell", nargs="?", metavar="CELL", help="a built-in cell or a file, which the built-in skills then run")
    option("--from", nargs="+", dest="runs", metavar="RUN", help="exports recorded runs or evaluations instead")
    option("--out", required=True, metavar="DIR", help="a new folder, or a dataset to resume or extend")
    option("--episodes", type=int, metavar="N", help="successful runs of CELL; each gives a trajectory for each arm")
    option("--seed", type=int, metavar="FIRST", help="the first of the seeds (default: 0)")
    option("--noise", type=float, metavar="RAD", help="pushes each joint off its path, to show recoveries (default: 0)")
    option("--schedule", choices=["async", "turns", "waves"], help="(default: turns, where the goal allows it)")
    option("--unjudged", action="store_true", help="with --from, also takes runs whose outcome nothing observed")
    option("--observe", choices=["camera", "symbolic", "both"], help="videos (the default), poses, or both")
    option("--views", choices=["both", "global", "wrist"], help="the cameras that give the videos (default: both)")
    option("--task", choices=["low", "high"], help="the level of the instruction in LeRobot's `task` (default: low)")
    option("--fps", type=int, choices=[10, 25, 50], help="(default: 25)")
    option("--global-size", type=int, nargs=2, metavar=("W", "H"), help="in pixels (default: 512 384)")
    option("--wrist-size", type=int, nargs=2, metavar=("W", "H"), help="in pixels (default: 128 128)")
    add_lerobot_argument(parser)
    option("--quiet", action="store_true", help="print only the closing summary")


def add_lerobot_argument(parser: argparse.ArgumentParser) -> None:
    about = "a Python that has LeRobot (default: DUOMIND_LEROBOT_PYTHON, or else this one)"
    parser.add_argument("--lerobot", metavar="PYTHON", help=about)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.learning.dataset import PROFILE
    from duomind_core.learning.demos import export_runs, make_demos

    given = {key: value for key in (*_OF_NEW_RUNS, *_OF_ALL) if (value := getattr(arguments, key)) is not None}
    if (arguments.cell is None) == (arguments.runs is None):
        raise InputError("give either a cell and --episodes, or --from and recorded runs")
    if arguments.runs and (misplaced := [key for key in _OF_NEW_RUNS if key in given]):
        raise InputError(f"--{misplaced[0]} is for new runs of a cell, and --from takes recorded ones")
    if arguments.cell is not None and (arguments.unjudged or arguments.episodes is None):
        raise InputError("a cell takes --episodes, and not --unjudged")
    with Bar() as bar:

        def show(source: "Source", name: str, done: int) -> None:
            outcome = f"left out: {source.left_out}" if source.left_out else count(source.frames, "frame")
            if not arguments.quiet:
                noise = f", noise {source.noise:g}" if arguments.noise and source.frames else ""
                bar.above([f"{name}: {outcome}{noise}"], done, arguments.episodes or 0)

        if arguments.runs:
            contents = export_runs(arguments.runs, unjudged=arguments.unjudged, on_run=show, **given)
        else:
            with cell_source(arguments.cell) as (source, _):
                contents = make_demos(source, on_run=show, **given)
    if not (kept := [source for source in contents.sources if source.episodes]):
        complain("no run could be used, so there is no dataset")
        return 1
    rows = [
        ("runs", f"{len(kept):,}"),
        ("episodes", f"{sum(len(source.episodes) for source in kept):,}"),
        ("frames", f"{sum(len(source.episodes) * source.frames for source in kept):,}"),
        ("folder", arguments.out),
        ("profile", f"{arguments.out.rstrip('/')}/{PROFILE}"),
    ]
    say(*([] if arguments.quiet else [""]), *columns(rows))
    return 0
