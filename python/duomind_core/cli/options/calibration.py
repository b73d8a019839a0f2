"""What the subcommands of `duomind calibrate` share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from duomind_core.cli.options.cell import cell_source
from duomind_core.cli.terminal import say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.cell.cell import Cell


def load_extensible(argument: str) -> "Cell":
    from duomind_core.cell.cell import Cell

    with cell_source(argument) as (source, _):
        if not isinstance(source, str):
            raise InputError(f"{argument} is a run's summary, which no cell can extend; give the cell file")
        return Cell.load(source)


def waiting_for_enter(saved_in: Path) -> Callable[[str], None]:
    def wait(request: str) -> None:
        say(request)
        if not sys.stdin.readline():
            raise InputError(f"the input ended. {saved_in} holds what was read so far; the same command goes on")

    return wait


def mm(metres: float) -> str:
    return f"{metres * 1e3:.1f} mm"
