"""Work until a cell's goal holds, and record the run."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duomind_core.cli.commands.report import film
from duomind_core.cli.options.backend import add_backend_arguments, add_camera_argument, read_backend
from duomind_core.cli.options.cell import add_cell_argument, cell_source
from duomind_core.cli.options.minds import add_mind_arguments, add_price_argument, read_minds
from duomind_core.cli.options.network import read_network
from duomind_core.cli.options.watch import add_watch_arguments, read_watch
from duomind_core.cli.progress import RunProgress
from duomind_core.cli.terminal import columns, complain, count, plan_size, say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.workcell.run import RunResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_options(parser)
    add_agent_options(parser)


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument_group("agents").add_argument
    option("--orchestrator", default="rules", metavar="NAME", help="rules (the default), or module:factory")
    option("--distributed", action="store_true", help="runs each agent in a process of its own")
    add_mind_arguments(parser)


def add_cell_options(parser: argparse.ArgumentParser) -> None:
    """Those that `serve` has too."""
    add_cell_argument(parser)
    option = parser.add_argument
    option("--seed", type=int, metavar="N", help="scatters the objects in simulation (default: 0)")
    option("--out", metavar="DIR", help="a new or empty folder for the record (default: runs/<date>_<time>)")
    option("--video", action="store_true", help="afterwards renders run.mp4 in that folder; needs ffmpeg")
    about = "the most frames a second to record of each camera (default: all on a real clock, 0 in simulation)"
    option("--record-fps", type=float, metavar="N", help=about)
    add_run_options(parser)
    add_watch_arguments(parser)


def add_run_options(parser: argparse.ArgumentParser, *, time_limit: str = "") -> None:
    """Those that `eval` has too. `time_limit` is the default that the help names."""
    option = parser.add_argument
    option("--schedule", choices=["async", "turns", "waves"], help="how arms wait for each other (default: async)")
    add_backend_arguments(parser)
    add_camera_argument(parser)
    option("--instruction", metavar="TEXT", help="the task in plain words, in place of the cell's own")
    about = "ends the run after this long on the cell's clock" + (f" (default: {time_limit})" if time_limit else "")
    option("--time-limit", type=float, metavar="S", help=about)
    option("--disturb", action="store_true", help="in simulation, moves an object and knocks the stack over")
    add_price_argument(parser)
    option("--quiet", action="store_true", help="print only the closing summary")
    option = parser.add_argument_group("a learned policy").add_argument
    option("--policy", metavar="ADDRESS", help="drives every arm: ws://HOST:PORT, or module:factory")
    option("--policy-profile", metavar="NAME", help="what its numbers mean: droid, libero, robopoly, or a file")
    option("--policy-execute", type=int, metavar="N", help="steps of each chunk to play (default: the profile's)")
    option("--policy-latency", type=float, metavar="S", help="in simulation, of each inference (default: measured)")
    option("--policy-deadline", type=float, metavar="S", help="for one inference (default: the profile's)")


def read_run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """As `run` takes them."""
    as_given = ("orchestrator", "instruction", "time_limit", "disturb", "schedule")
    of_policy = ("policy", "policy_profile", "policy_execute", "policy_latency")
    read: dict[str, Any] = {"backend": read_backend(arguments), "minds": read_minds(arguments)}
    read |= {"cameras": dict(arguments.camera), "prices": dict(arguments.price)}
    if getattr(arguments, "distributed", False):
        read |= {"distributed": True, "network": read_network(arguments)}
    if arguments.policy_deadline is not None:
        from duomind_core.policies.profile import load_profile

        if arguments.policy_profile is None:
            raise InputError("--policy-deadline needs a --policy and its --policy-profile")
        read["policy_profile"] = load_profile(arguments.policy_profile, deadline=arguments.policy_deadline)
    return {key: getattr(arguments, key) for key in (*as_given, *of_policy)} | read


def execute(arguments: argparse.Namespace, **serving: Any) -> int:
    """`serving` are the options of `run` that `duomind serve` adds."""
    from duomind_core.workcell.run import run

    if arguments.video:
        from duomind_core.report.video import VIDEO, Video

        Video().check()
    with cell_source(arguments.cell) as (source, earlier), RunProgress() as progress:
        # A file never chooses which code is imported, or whether real arms move.
        for part in ("backend", "orchestrator"):
            if earlier.get(part) not in (None, chosen := getattr(arguments, part)):
                complain(f"note: that run had --{part} {earlier[part]}; this one has {chosen}")
        options = read_run_options(arguments)
        options["schedule"] = arguments.schedule or earlier.get("schedule", "async")
        options["disturb"] = arguments.disturb or earlier.get("disturb") is True
        if "minds" in earlier and options["minds"] == type(options["minds"])():
            complain("note: that run had model options, which are never taken from a file")
        if "policies" in earlier and arguments.policy is None:
            complain("note: that run had a --policy, which is never taken from a file")
        if "cameras" in earlier and not arguments.camera:
            complain("note: that run had a --camera, which is never taken from a file")
        result = run(
            source,
            seed=earlier.get("seed", 0) if arguments.seed is None else arguments.seed,
            out=True if arguments.out is None else arguments.out,
            record_fps=arguments.record_fps,
            watch=read_watch(arguments),
            on_event=None if arguments.quiet else progress.show,
            **options,
            **serving,
        )
    say(*([] if arguments.quiet else [""]), *columns(_summary(result)))
    if result.failure:
        complain(f"failed: {result.failure}")
    if arguments.video and result.folder:
        film(Video(), result.folder, result.folder / VIDEO)
    return 1 if result.failure else 0


def _summary(result: "RunResult") -> list[tuple[str, str]]:
    contacts = ", ".join(" with ".join(pair) for pair in result.contacts or ()) or "none"
    return [
        ("outcome", "failed" if result.failure else "success" if result.success else "not observed"),
        ("makespan", f"{result.makespan_s:.2f} s ({result.wall_s:.1f} s of wall time)"),
        ("plan", plan_size(result.steps, result.turns, result.turns_lower_bound) if result.steps else "none"),
        ("contacts", "not observed" if result.contacts is None else contacts),
        *([("on the floor", ", ".join(result.fallen))] if result.fallen else []),
        *(_model_rows(result) if result.models else ()),
        ("folder", str(result.folder)),
        *report_row(result.folder),
    ]


def report_row(folder: Path | None) -> list[tuple[str, str]]:
    from duomind_core.runtime.recorder import REPORT

    return [("report", str(folder / REPORT))] if folder and (folder / REPORT).is_file() else []


def _model_rows(result: "RunResult") -> list[tuple[str, str]]:
    usage, teamwork = result.usage, result.teamwork
    tokens = f"{usage.tokens:,} ({usage.tokens_in:,} in, {usage.tokens_out:,} out, {usage.tokens_thinking:,} thinking)"
    return [
        ("calls", f"{usage.calls} ({usage.rejected} rejected), {usage.latency_s / usage.calls:.2f} s each"),
        ("tokens", f"{tokens}; no counts for {count(usage.uncounted, 'call')}" if usage.uncounted else tokens),
        *([] if result.cost is None else [("cost", f"{result.cost:.5f}")]),
        ("steps", f"{teamwork.refused} refused, {teamwork.forced} forced, {teamwork.escalated} escalated"),
    ]
