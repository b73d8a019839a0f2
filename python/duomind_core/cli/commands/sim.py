"""Serve a simulated cell on ROS 2 topics, until interrupted."""

import argparse
from contextlib import suppress

from duomind_core.cli.options.cell import add_cell_argument, cell_source
from duomind_core.cli.options.network import add_network_arguments, read_network
from duomind_core.cli.terminal import count, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_argument(parser)
    option = parser.add_argument
    option("--seed", type=int, default=0, metavar="N", help="for where objects lie; each reset takes the next")
    option("--rate", type=float, default=1.0, metavar="X", help="run at up to X times real time; inf for no limit")
    option("--patience", type=float, default=5.0, metavar="S", help="how long time waits for a late command; 0 never")
    option("--once", action="store_true", help="end when the first commander has left")
    add_network_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.backends.ros2.sim_server import SimServer
    from duomind_core.cell.cell import Cell

    network = read_network(arguments)
    with cell_source(arguments.cell) as (source, _):
        cell = Cell.load(source)
        spec = cell.spec
        spec.ros2_settings(cell.builds)
    options = {key: getattr(arguments, key) for key in ("seed", "rate", "patience")}
    with SimServer(spec, network=network, report=say, **options) as server:
        with suppress(KeyboardInterrupt):
            say(f"serving {spec.name} in {network}")
            met = False
            while not (arguments.once and met and not server.commanded):
                met = met or server.commanded
                server.step()
        say(count(len(server.physics.contacts), "contact"))
        return 1 if server.physics.contacts else 0
