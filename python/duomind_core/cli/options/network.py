"""The options that say who can hear us."""

import argparse

from duomind_core.errors import InputError
from duomind_core.transport.network import Network


def add_network_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("--domain", type=int, metavar="N", help="the DDS domain and its ports; by default ROS_DOMAIN_ID, or 0")
    option("--peer", action="append", default=[], metavar="HOST", help="another host to reach; may be repeated")


def read_network(arguments: argparse.Namespace) -> Network:
    peers = tuple(arguments.peer)
    return Network(peers=peers) if arguments.domain is None else Network(arguments.domain, peers)


def refuse_network(arguments: argparse.Namespace, *, needs: str) -> None:
    """For a command that, as it is given, does not use the network."""
    if arguments.peer or arguments.domain is not None:
        raise InputError(f"{'--peer' if arguments.peer else '--domain'} has no effect without {needs}")
