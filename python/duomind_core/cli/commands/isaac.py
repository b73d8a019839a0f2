"""Write a folder with which Isaac Sim's own Python builds a cell and serves it on ROS 2."""

import argparse
import shlex
from pathlib import Path

from duomind_core.cli.options.cell import add_cell_argument, cell_source
from duomind_core.cli.options.network import add_network_arguments, read_network
from duomind_core.cli.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_argument(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="scatters the objects, as in MuJoCo")
    add_network_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.backends.isaac.export import export
    from duomind_core.cell.cell import Cell

    network = read_network(arguments)
    with cell_source(arguments.cell) as (source, _):
        script = export(Cell.load(source), arguments.out, seed=arguments.seed, network=network)
    say(
        f"Wrote {arguments.out}, for {network}. With Isaac Sim 6's own Python, run:",
        f"  python.sh {shlex.quote(str(script))} --headless --self-test",
        f"  python.sh {shlex.quote(str(script))}",
    )
    return 0
