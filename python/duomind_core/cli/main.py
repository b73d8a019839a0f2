"""Parses the command line, and turns errors and signals into an exit status."""

import argparse
import os
import signal
import sys
import traceback
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import NoReturn

from duomind_core import __version__
from duomind_core.cli import commands
from duomind_core.cli.terminal import complain, prepare_streams, say
from duomind_core.errors import DuoMindError, InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, which for `run` would fill the screen."""
        complain(f"error: {message}; see `{self.prog} --help`")
        self.exit(2)


def main() -> int:
    """0 for success, 1 for a task that failed, 2 for bad input, and 128 plus the number of an interrupting signal."""
    # MuJoCo would load OpenGL, and OpenBLAS start a thread for each core. Both take time, and a run needs neither.
    os.environ.setdefault("MUJOCO_GL", "disable")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    prepare_streams()
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    endings = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    try:
        try:
            for number in endings:
                if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                    signal.signal(number, interrupt)
            arguments = _parser().parse_args(sys.argv[1:] or ["--help"])
            status: int = arguments.execute(arguments)
            return status
        finally:
            for number in endings:
                signal.signal(number, signal.SIG_IGN)
    except (Exception, KeyboardInterrupt) as error:
        # An interrupted import can surface as any error.
        if received or isinstance(error, KeyboardInterrupt):
            complain("interrupted", *getattr(error, "__notes__", ()))
            return 128 + (received[0] if received else signal.SIGINT)
        if sys.flags.dev_mode:
            raise
        complain(f"error: {_describe(error)}", *getattr(error, "__notes__", ()))
        return 2 if isinstance(error, InputError) else 1
    finally:
        say()  # flushes what argparse printed, while a closed pipe can still be dealt with


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="duomind",
        description="Several robot arms in one workcell, moving at once.",
        epilog="Try `duomind run tower`, or `duomind init` for a cell of your own.",
    )
    parser.add_argument("--version", action="version", version=f"duomind {__version__}")
    _add_commands(parser, commands, "command")
    return parser


def _add_commands(parser: argparse.ArgumentParser, package: ModuleType, kind: str) -> None:
    subparsers = parser.add_subparsers(dest=kind, metavar=kind.upper(), required=True)
    for _, name, is_package in iter_modules(package.__path__):
        module = import_module(f"{package.__name__}.{name}")
        command = subparsers.add_parser(name.replace("_", "-"), help=module.__doc__, description=module.__doc__)
        if is_package:
            _add_commands(command, module, "subcommand")
        else:
            command.set_defaults(execute=module.execute)
            module.add_arguments(command)


def _describe(error: BaseException) -> str:
    if isinstance(error, DuoMindError):
        return str(error)
    origin = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{origin.filename}, line {origin.lineno}; PYTHONDEVMODE=1 shows the traceback"
    return f"{type(error).__name__}: {error} ({where})"
