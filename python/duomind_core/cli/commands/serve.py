"""Run a cell's controller for agents and scripts in other processes."""

import argparse

from duomind_core.cli.commands import run
from duomind_core.cli.options.minds import add_mind_arguments
from duomind_core.cli.options.network import read_network

_OF_AGENTS = ("--model", "--model-url", "--ask", "--observe", "--system-prompt", "--model-latency")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run.add_cell_options(parser)
    parser.add_argument("--key", metavar="FILE", help="is made if need be (default: ~/.config/duomind/keys/<CELL>.key)")
    parser.set_defaults(orchestrator="rules")
    add_mind_arguments(parser, without=_OF_AGENTS)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.transport.keys import key_path

    return run.execute(arguments, serve=key_path(arguments.cell, arguments.key), network=read_network(arguments))
