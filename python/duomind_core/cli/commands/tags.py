"""Write a PDF file of a cell's tags at their true size, to print and stick on its objects."""

import argparse
from pathlib import Path

from duomind_core.cli.options.cell import add_cell_argument, cell_source
from duomind_core.cli.terminal import count, say
from duomind_core.errors import InputError, os_errors_as

_METRES_PER_INCH = 0.0254


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_argument(parser)
    parser.add_argument("--out", type=Path, default=Path("tags.pdf"), metavar="FILE", help="a new file (tags.pdf)")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.cell.cell import Cell
    from duomind_core.tracking.tag_sheets import DOTS_PER_METRE, pages

    with cell_source(arguments.cell) as (source, _):
        first, *rest = pages(Cell.load(source).spec)
    with os_errors_as(InputError, f"cannot write {arguments.out}"), arguments.out.open("xb") as file:
        first.save(file, "PDF", save_all=True, append_images=rest, resolution=DOTS_PER_METRE * _METRES_PER_INCH)
    say(f"Wrote {count(1 + len(rest), 'page')} to {arguments.out}. Print at 100%, on matt paper, and measure the bar.")
    return 0
