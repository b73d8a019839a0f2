"""Replay a run in the browser, until Ctrl-C."""

import argparse
from contextlib import suppress

from duomind_core.cli.terminal import complain, say
from duomind_core.errors import InputError, require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="of the page (default: a free one)")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.report.record import Record

    with require("watch", "the page"):
        from duomind_core.viewer.replay_page import ReplayPage
        from duomind_core.viewer.server import PageServer

    record = Record.read(arguments.run)
    if not len(record):
        raise InputError(f"{arguments.run} holds no tick to replay")
    if not record.complete:
        complain(f"note: the record was cut short, after {record.duration:.2f} s")
    server = PageServer(record.cell.name, arguments.port)
    with suppress(KeyboardInterrupt):
        replay = ReplayPage(server, record)
        say(f"replay at {server.url} (Ctrl-C ends it)")
        replay.run()
    server.stop()
    return 0
