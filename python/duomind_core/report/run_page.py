"""A run's report.html. docs/reports.md describes it."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path

import numpy as np

from duomind_core.agents.usage import Usage, cost_of
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError
from duomind_core.report.cell_picture import cell_section
from duomind_core.report.conversation import MAX_ROWS, conversation_section, models_section, money, usage_by_model
from duomind_core.report.faults import faults_section
from duomind_core.report.markup import Content, Markup, clip, ends, section, table, tag, tiles
from duomind_core.report.narration import count, narrate
from duomind_core.report.page import heading, options_section, write_page
from duomind_core.report.record import Record
from duomind_core.report.timeline import clearances, timeline_section
from duomind_core.runtime.recorder import RunFolder

# A record's poses take memory, and only the picture of the cell needs them.
_MAX_BYTES_FOR_POSES = 32 << 20


def write_report(folder: str | PathLike[str], *, cell: Cell | None = None) -> Path:
    """Writes `report.html` in a run's `folder`, from its other files, and returns its path.

    `cell` saves loading it from them. Raises InputError if they are not what a run writes.
    """
    file = RunFolder(Path(folder)).record
    record = Record.read(folder, cell=cell, poses=file.is_file() and file.stat().st_size <= _MAX_BYTES_FOR_POSES)
    try:
        clearance, models = clearances(record), usage_by_model(record)
        content = [
            _heading(record),
            tiles(_figures(record, clearance, models)),
            timeline_section(record, clearance) if len(record) else None,
            cell_section(record),
            faults_section(record),
            conversation_section(record),
            models_section(record, models),
            _log(record),
            options_section(record.summary["options"]),
        ]
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{folder} holds a summary or an event that no run writes: {error!r}") from error
    return write_page(record.folder, f"{record.cell.name}: {_verdict(record)[0]}", content)


def _verdict(record: Record) -> tuple[str, str]:
    if not record.complete:
        return "cut short", "bad"
    if record.summary.get("failure") or record.summary.get("success") is False:
        return "failed", "bad"
    return ("success", "good") if record.summary.get("success") else ("not observed", "unknown")


def _heading(record: Record) -> Markup:
    options, instruction = record.summary["options"], record.cell.spec.instruction
    failure = record.summary.get("failure")
    if not record.complete:
        failure = f"The record ends, or is damaged, after {record.duration:.2f} s."
    return heading(
        clip(f"Run of {count(len(record.cell.arms), 'arm')} on {options.get('backend')}, seed {options.get('seed')}"),
        record.cell.name,
        *_verdict(record),
        tag("p", clip(instruction, 2000)) if instruction else None,
        tag("p.failure", clip(failure, 2000)) if failure else None,
    )


def _figures(record: Record, clearance: Array | None, models: Mapping[str, Usage]) -> Iterator[tuple[str, str, str]]:
    summary = record.summary
    if record.complete:
        wall = f"{summary['wall_s']:.1f} s on the wall" if "wall_s" in summary else ""
        yield "makespan", f"{summary['makespan_s']:.2f} s", wall
    if summary.get("steps"):
        bound = summary["turns_lower_bound"]
        yield "turns taken", str(summary["turns_taken"]), "" if bound is None else f"lower bound {bound}"
    if clearance is not None:
        least = np.nanargmin(clearance)
        yield "least clearance", f"{clearance[least] * 1e3:.0f} mm", f"at {record.times[least]:.2f} s"
    if (contacts := summary.get("contacts")) is not None:
        yield "contacts", str(len(contacts)), clip(", ".join(map(" with ".join, contacts)))
    if fallen := summary.get("fallen"):
        yield "on the floor", str(len(fallen)), clip(", ".join(fallen))
    if "guard_interventions" in summary:
        yield "interventions", str(summary["guard_interventions"]), f"guard held {summary['guard_held_s']:.2f} s"
    faults = record.events_on("faults")
    yield "faults", str(len(faults)), f"the first at {faults[0].time:.2f} s" if faults else ""
    if pacing := summary.get("pacing"):
        yield "late ticks", f"{pacing['late']:,}", f"of {pacing['ticks']:,}"
    if models:
        cost = cost_of(models, summary["options"].get("prices", {}))
        yield "tokens", f"{Usage.total(models.values()).tokens:,}", f"cost {money(cost)}"


def _log(record: Record) -> Content:
    lines = [(event.time, line) for event in record.events if (line := narrate(event.topic, event.content))]
    shown, omitted = ends(lines, MAX_ROWS, "run.mcap")
    rows = [[f"{time:.2f} s", clip(line)] for time, line in shown]
    return section("Log", omitted, table([">time", "event"], rows)) if rows else None
