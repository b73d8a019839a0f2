"""Direct one arm of a cell that `duomind serve` runs, here or on another host."""

import argparse

from duomind_core.cli.options.minds import add_mind_arguments, read_minds
from duomind_core.cli.options.network import add_network_arguments, read_network
from duomind_core.cli.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("arm", metavar="ARM", help="its name in the cell file")
    option = parser.add_mutually_exclusive_group().add_argument
    option("--cell", metavar="CELL", help="whose key to use, from ~/.config/duomind/keys (default: the only one)")
    option("--key", metavar="FILE", help="the cell's key file")
    option = parser.add_argument
    option("--orchestrator", default="rules", metavar="NAME", help="rules (the default), or module:factory")
    option("--timeout", type=float, default=60.0, metavar="S", help="how long to look for the cell (default: 60)")
    add_network_arguments(parser)
    add_mind_arguments(parser, without=("--admissible", "--model-latency"))


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.workcell.remote.agent import run_agent

    run_agent(
        arguments.arm,
        cell=arguments.cell,
        key=arguments.key,
        network=read_network(arguments),
        orchestrator=arguments.orchestrator,
        minds=read_minds(arguments),
        timeout=arguments.timeout,
        report=say,
    )
    say("the run is over")
    return 0
