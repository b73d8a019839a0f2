"""The options of the live page."""

import argparse
from typing import TYPE_CHECKING

from duomind_core.cli.terminal import say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.workcell.watch import Watch


def add_watch_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument_group("the live page").add_argument
    option("--watch", action="store_true", help="shows the run in the browser, where you can stop and steer it")
    option("--stopped", action="store_true", help="nothing begins until you press Resume")
    option("--approve", action="store_true", help="each instruction waits until you approve or revise it")
    option("--port", type=int, metavar="N", help="of the page (default: a free one)")


def read_watch(arguments: argparse.Namespace) -> "Watch | None":
    if not arguments.watch:
        if arguments.stopped or arguments.approve or arguments.port is not None:
            raise InputError("--stopped, --approve and --port are options of the live page; add --watch")
        return None
    from duomind_core.workcell.watch import Watch

    hint = ", and press Resume to begin" if arguments.stopped else ""
    return Watch(
        port=arguments.port or 0,
        stopped=arguments.stopped,
        approve=arguments.approve,
        on_open=lambda url: say(f"watch at {url} in a browser{hint}"),
    )
