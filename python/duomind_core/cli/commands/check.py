"""Check a cell and show its plan, without moving anything."""

import argparse
from typing import TYPE_CHECKING

from duomind_core.cli.options.cell import add_cell_argument, cell_source
from duomind_core.cli.terminal import columns, count, plan_size, say
from duomind_core.errors import InputError, os_errors_as

if TYPE_CHECKING:
    from duomind_core.cell.cell import Cell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cell_argument(parser)
    parser.add_argument("--draw", metavar="FILE.png", help="draws each arm's reach, and the shared regions, from above")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.cell.cell import Cell
    from duomind_core.planning.check import check_cell
    from duomind_core.planning.instructions import Place

    with cell_source(arguments.cell) as (source, _):
        cell = Cell.load(source)
        if arguments.draw:  # first, as it may show why the check fails
            _draw(cell, arguments.draw)
        task_plan = check_cell(cell)

    moves: dict[str, list[str]] = {arm: [] for arm in cell.arms}
    for step in task_plan.steps:
        if step.words and step.words[0] not in moves[step.arm][-1:]:
            moves[step.arm].append(step.words[0])
        elif isinstance(step.instruction, Place):
            moves[step.arm].append(f"{step.object} to {_point(step.instruction.xy)}")
    rows = [("arm", "base", "moves")]
    for arm, spec in cell.spec.arms.items():
        first, *rest = moves[arm] or ["nothing"]
        rows += [(arm, _point(spec.xyz), first), *(("", "", move) for move in rest)]

    sizes = {"arm": cell.arms, "object": cell.objects, "fixture": cell.spec.fixtures, "zone": cell.zones}
    say(f"{cell.name}: {', '.join(count(len(names), noun) for noun, names in sizes.items())}", "", *columns(rows), "")
    if task_plan.steps:
        say(plan_size(len(task_plan.steps), task_plan.turns, task_plan.lower_bound))
    else:
        say("The goal already holds." if cell.spec.goal else "The cell has no goal.")
    return 0


def _draw(cell: "Cell", path: str) -> None:
    from duomind_core.report.reach_map import draw_reach

    if not path.lower().endswith(".png"):
        raise InputError(f"--draw writes a PNG file, and {path} does not end in .png")
    with os_errors_as(InputError, f"cannot write {path}"):
        draw_reach(cell).save(path)


def _point(coordinates: tuple[float, ...]) -> str:
    return f"({', '.join(f'{value:z.3f}' for value in coordinates)})"
