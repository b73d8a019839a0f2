"""The options that choose a back end."""

import argparse
from typing import TYPE_CHECKING

from duomind_core.cli.options.network import add_network_arguments, read_network, refuse_network
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.workcell.parts import BackendFactory


def add_backend_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    names = "mujoco (the default), mujoco-cameras, mujoco-franka, ros2, franka or module:factory"
    option("--backend", default="mujoco", metavar="NAME", help=names)
    option("--no-realtime", action="store_true", help="lets --backend franka run without real-time scheduling")
    add_network_arguments(parser)


def add_camera_argument(parser: argparse.ArgumentParser) -> None:
    about = "takes that camera's frames from your own code; may be repeated"
    parser.add_argument("--camera", action="append", default=[], type=_named, metavar="NAME=module:factory", help=about)


def _named(text: str) -> tuple[str, str]:
    name, _, factory = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"expected NAME=module:factory, got {text!r}")
    return name, factory


def read_backend(arguments: argparse.Namespace) -> "str | BackendFactory":
    from duomind_core.workcell.parts import Configured

    name: str = arguments.backend
    if arguments.no_realtime and name != "franka":
        raise InputError(f"--no-realtime is for --backend franka, not {name}")
    if name not in ("ros2", "franka"):
        if arguments.command != "serve" and not getattr(arguments, "distributed", False):
            refuse_network(arguments, needs="--distributed, or --backend ros2 or franka")
        return name
    return Configured(
        name, {"network": read_network(arguments)} | ({"realtime": False} if arguments.no_realtime else {})
    )
