"""Check a cell, and show its plan and how long that takes, without moving anything."""

import argparse
from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING

from duomind_core.cli.options.cell import add_cell_argument, cell_source
from duomind_core.cli.terminal import columns, count, plan_size, say
from duomind_core.errors import InputError, os_errors_as

if TYPE_CHECKING:
    from duomind_core.cell.cell import Cell
    from duomind_core.planning.task_plan import PlanStep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_argument(parser)
    parser.add_argument("--draw", metavar="FILE.png", help="draws each arm's reach, and the shared regions, from above")
    about = "whose speed and limits to plan for: mujoco (the default), mujoco-franka, franka or module:class"
    parser.add_argument("--backend", default="mujoco", metavar="NAME", help=about)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.cell.cell import Cell
    from duomind_core.execution.dry_run import dry_run
    from duomind_core.planning.check import check_cell
    from duomind_core.runtime.backend_limits import fit_cell
    from duomind_core.workcell.parts import declared_traits

    if (traits := declared_traits(arguments.backend)) is None:
        raise InputError(f"the back end {arguments.backend!r} is no class with `traits`, so its limits are not known")
    with cell_source(arguments.cell) as (source, _):
        cell = Cell.load(source)
        if arguments.draw:  # first, as it may show why the check fails
            _draw(cell, arguments.draw)
        task_plan = check_cell(fit_cell(cell, traits))
        seconds = dry_run(cell, traits, task_plan) if task_plan.steps and not task_plan.left_out else None

    rows = [("arm", "base", "moves")]
    for arm, spec in cell.spec.arms.items():
        first, *rest = _moves(step for step in task_plan.steps if step.arm == arm) or ["nothing"]
        rows += [(arm, _point(spec.xyz), first), *(("", "", move) for move in rest)]

    sizes = {"arm": cell.arms, "object": cell.objects, "fixture": cell.spec.fixtures, "zone": cell.zones}
    say(f"{cell.name}: {', '.join(count(len(names), noun) for noun, names in sizes.items())}", "", *columns(rows), "")
    say(*task_plan.choices, *(f"Left out, as the objects lie now: {error}" for error in task_plan.left_out))
    if task_plan.steps:
        size = plan_size(len(task_plan.steps), task_plan.turns, task_plan.lower_bound)
        say(size if seconds is None else f"{size}, in about {seconds:.1f} s")
    else:
        say("The goal already holds." if cell.spec.goal else "The cell has no goal.")
    return 0


def _moves(steps: Iterable["PlanStep"]) -> list[str]:
    """One line for each run of steps that serve one purpose."""
    from duomind_core.planning.instructions import Place

    lines = []
    for words, (*_, last) in groupby(steps, lambda step: step.words):
        if isinstance(last.instruction, Place):
            lines.append(f"{last.object} to {_point(last.instruction.xy)}: {words.sentence}")
        else:
            lines.append(words.sentence)
    return lines


def _draw(cell: "Cell", path: str) -> None:
    from duomind_core.report.reach_map import draw_reach

    if not path.lower().endswith(".png"):
        raise InputError(f"--draw writes a PNG file, and {path} does not end in .png")
    with os_errors_as(InputError, f"cannot write {path}"):
        draw_reach(cell).save(path)


def _point(coordinates: tuple[float, ...]) -> str:
    return f"({', '.join(f'{value:z.3f}' for value in coordinates)})"
