"""Check this machine, and optionally a cell's topics and robots, and say how to fix what is wrong."""

import argparse
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from duomind_core.cli.options.cell import cell_source
from duomind_core.cli.options.network import add_network_arguments, read_network
from duomind_core.cli.terminal import count, say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.doctor.finding import Finding

_NEEDED_EXTRAS = {"mujoco": (), "ros2": ("dds",), "franka": ("dds",)}
_MAX_LISTEN = 600.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("cell", nargs="?", metavar="CELL", help="a cell, whose topics and robots to check")
    option("--backend", choices=_NEEDED_EXTRAS, help="what to check for (default: mujoco, or franka with --robots)")
    option("--robots", action="store_true", help="connect to the cell's robots; nothing moves")
    option("--listen", type=float, default=3.0, metavar="S", help="how long to wait for topics (default: 3)")
    add_network_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    if arguments.robots and not arguments.cell:
        raise InputError("--robots needs a CELL that gives their addresses")
    if not 0 < arguments.listen <= _MAX_LISTEN:
        raise InputError(f"--listen must be above 0 and at most {_MAX_LISTEN:g} s, got {arguments.listen:g}")
    backend = arguments.backend or ("franka" if arguments.robots else "mujoco")
    problems = 0
    for finding in _examine(arguments, backend):
        say(f"{finding.status:8} {finding.subject:15} {finding.text}")
        if finding.fix:
            say(f"{'':24} fix: {finding.fix}")
        problems += finding.status == "problem"
    say("", f"{count(problems, 'problem') if problems else 'No problems'} for --backend {backend}.")
    return 1 if problems else 0


def _examine(arguments: argparse.Namespace, backend: str) -> Iterator["Finding"]:
    """Each check's module is imported only once what it needs is known to load."""
    from duomind_core.doctor.finding import Finding
    from duomind_core.doctor.install import check_build, check_driver, check_extras
    from duomind_core.doctor.real_time import check_scheduling

    network, real_arms = read_network(arguments), backend == "franka"
    build, spec = check_build(real_arms=real_arms), None
    has_core = "duomind_core._core" in sys.modules
    if arguments.cell and has_core:
        from duomind_core.cell.loading import load_spec, parse_spec

        with cell_source(arguments.cell) as (source, _):
            spec = load_spec(source) if isinstance(source, str) else parse_spec(source)
    yield build
    needed = {*_NEEDED_EXTRAS[backend], *(_NEEDED_EXTRAS["franka"] if arguments.robots else ())}
    yield from (extras := list(check_extras(needed)))
    working = {finding.subject for finding in extras if finding.status == "ok"}
    yield (driver := check_driver(needed=real_arms or arguments.robots))
    yield from check_scheduling(real_arms=real_arms)

    discovery = Finding("skipped", "DDS", "needs the extra dds")
    if "extra dds" in working:
        from duomind_core.doctor.discovery import check_discovery

        discovery = check_discovery(network, needed="dds" in needed)
    yield discovery

    if not spec or backend == "mujoco":
        yield Finding("skipped", "/tf", "give a CELL, and --backend ros2 or franka")
    elif discovery.status != "ok":
        yield Finding("skipped", "/tf", "needs DDS and the core")
    else:
        from duomind_core.doctor.topics import check_topics

        with cell_source(arguments.cell):
            yield from check_topics(spec, network, ros2=backend == "ros2", seconds=arguments.listen)

    can_drive = driver.status == "ok"
    if spec and real_arms and can_drive:
        from duomind_core.doctor.robots import check_fitness

        yield check_fitness(spec, network)

    if not (spec and arguments.robots):
        yield Finding("skipped", "robots", "contacted only with --robots, and a CELL that gives their addresses")
    elif not can_drive:
        yield Finding("skipped", "robots", "needs the FR3 driver")
    else:
        from duomind_core.doctor.robots import check_robots

        yield from check_robots(spec)
