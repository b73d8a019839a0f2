"""Serve a LeRobot checkpoint, or a policy of your own, on openpi's websocket protocol."""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path
from time import sleep

from duomind_core.cli.commands.demos import add_lerobot_argument
from duomind_core.cli.terminal import complain, say
from duomind_core.errors import InputError, PolicyError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("checkpoint", metavar="CHECKPOINT", help="a folder that LeRobot wrote, or hf:OWNER/NAME on the Hub")
    option("--host", default="127.0.0.1", metavar="IP", help="any other than loopback needs DUOMIND_POLICY_KEY")
    option("--port", type=int, default=8000, metavar="N", help="0 takes a free one (default: 8000)")
    option("--device", metavar="NAME", help="cpu, cuda or mps (default: the checkpoint's, if it is there)")
    about = "in place of LeRobot: is given CHECKPOINT, and makes a policy for each connection"
    option("--loader", metavar="MODULE:FACTORY", help=about)
    add_lerobot_argument(parser)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.learning.checkpoint import Checkpoint
    from duomind_core.learning.lerobot_process import LeRobotProcess
    from duomind_core.policies.inference import Policy
    from duomind_core.policies.server import PolicyServer, check_address
    from duomind_core.workcell.parts import make_policy

    check_address(arguments.host, arguments.port)  # Loading may take minutes.
    source, runner, shared = arguments.checkpoint, None, None
    if arguments.loader and (arguments.device or arguments.lerobot):
        raise InputError("--device and --lerobot are for a LeRobot checkpoint, not for a --loader")
    if not (source.startswith("hf:") or Path(source).exists()):
        raise InputError(f"{source} does not exist; a checkpoint on the Hugging Face Hub is named hf:OWNER/NAME")
    if not (arguments.loader or source.startswith("hf:") or Path(source).is_dir()):
        raise InputError(f"{source} is not a folder, as a LeRobot checkpoint is; any other needs a --loader")

    def policy() -> Policy:
        return shared or make_policy(arguments.loader, source)

    with ExitStack() as stack:
        if not arguments.loader:
            runner = stack.enter_context(closing(LeRobotProcess("runner", arguments.lerobot)))
            shared = Checkpoint(runner, source.removeprefix("hf:"), device=arguments.device)
        policy()  # A loader's fault shows before any client comes.
        options = {"host": arguments.host, "port": arguments.port, "metadata": shared and shared.metadata}
        server = stack.enter_context(PolicyServer(policy, on_error=complain, **options))
        say(f"serving {source} at {server.address}")
        while runner is None or runner.is_running:
            sleep(0.5)
    raise PolicyError("LeRobot's process has ended")
