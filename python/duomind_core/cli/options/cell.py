"""The CELL argument: a built-in name, a cell file, or an earlier run."""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from os.path import isfile
from pathlib import Path
from typing import Any

from duomind_core.errors import CellError, InputError
from duomind_core.import_paths import with_current_paths


def add_cell_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cell", metavar="CELL", help="a built-in cell such as tower, a file, or a run's folder")


@contextmanager
def cell_source(argument: str) -> Iterator[tuple[str | dict[str, Any], dict[str, Any]]]:
    """What `Cell.load` takes, and the options of the run that it comes from. Errors in it gain the file's name."""
    summary = _read_summary(argument)
    try:
        yield (summary["cell"], with_current_paths(summary["options"])) if summary else (argument, {})
    except CellError as error:
        if error.key or argument not in error.cause:
            raise InputError(f"{argument}: {error}") from None
        raise


def _read_summary(argument: str) -> dict[str, Any] | None:
    """Of a run's folder or summary.json. None for anything else, which is then read, or refused, as a cell."""
    from duomind_core.cell.loading import builtin_cells

    path = Path(argument) if argument.endswith(".json") else Path(argument, "summary.json")
    if argument in builtin_cells() or not isfile(path):  # noqa: PTH113  Path's own raises for a name that is too long.
        return None
    from duomind_core.cell.bundle import stored_keys
    from duomind_core.report.record import MAX_SUMMARY_BYTES, checked_summary

    try:
        if path.stat().st_size > MAX_SUMMARY_BYTES:
            return None
        summary = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    if not isinstance(summary, dict) or "cell" not in summary:
        return None
    summary = checked_summary(path, summary)
    return summary | {"cell": stored_keys(path.parent, summary["cell"])}
