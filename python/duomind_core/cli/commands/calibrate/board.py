"""Write the board that calibrates cameras, as a PDF to print."""

import argparse
from pathlib import Path

from duomind_core.cli.terminal import say
from duomind_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a new file, such as board.pdf")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.calibration.board import write_page

    if arguments.file.suffix.lower() != ".pdf":
        raise InputError(f"the board is a PDF, so its name must end in .pdf; got {arguments.file}")
    write_page(arguments.file)
    say(f"Wrote {arguments.file}. Print it at actual size on A4 or Letter, and glue it to a stiff, flat plate.")
    return 0
