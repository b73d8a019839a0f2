"""The arms, the zones and the clearance, on one time axis."""

from collections import defaultdict
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.report import spans
from duomind_core.report.charts import MAX_SPANS, ZOOMS, arm_name, axis, chart, extremes, lane
from duomind_core.report.markup import Content, Markup, clip, note, percent, section, table, tag
from duomind_core.report.record import Record
from duomind_core.report.spans import Span

_WILDEST = 1e3  # rad; a record also holds the states that the controller refused
_LEVELS = (0.1, 0.25, 0.5, 1.0, 2.0, 5.0)  # m


def sane_ticks(record: Record) -> NDArray[np.bool_]:
    """On which the arms' measured state made sense."""
    return np.asarray((np.abs(record.joints) < _WILDEST).all(axis=(1, 2)))


def clearances(record: Record) -> Array | None:
    """Between the arms on each tick, or NaN where their state made no sense. None if there is nothing to show."""
    sane = sane_ticks(record)
    if len(record.cell.arms) < 2 or not sane.any():
        return None
    found = np.full(len(record), np.nan)
    found[sane] = record.cell.clearance(record.joints[sane])
    return found


def timeline_section(record: Record, clearance: Array | None) -> Markup:
    cell, duration = record.cell, record.duration
    states, steps = spans.states(record), spans.steps(record)
    thoughts, holders = spans.thoughts(record), spans.holders(record)
    rows = [_row("", axis(0, duration, zooms=ZOOMS))]
    if spans.seconds(thoughts.get(None, [])):
        rows.append(_row("team", lane(cell, thoughts[None], duration, "thin")))
    for arm in cell.arms:
        thin = [lane(cell, found, duration, "thin") for found in (steps[arm], thoughts.get(arm)) if found]
        rows.append(_row(arm_name(cell, arm), lane(cell, states[arm], duration, "wide"), thin))
    rows += [_row(clip(f"zone {zone}", 60), lane(cell, held, duration, "wide")) for zone, held in holders.items()]
    if clearance is not None:
        rows.append(_row("clearance", _clearance_chart(record, clearance)))
    lanes = [*states.values(), *steps.values(), *thoughts.values(), *holders.values()]
    keys = {
        "moving": "moving, in the arm's colour",
        "waiting": "waiting; the stripe says for whom",
        "thinking": "thinking",
        "step": "step",
    }
    legend = [tag(f"span.key.{kind}", text) for kind, text in (keys | {"fault": "fault"}).items()]
    return section(
        "Timeline",
        tag("div.controls", tag("div", legend), tag("div.zoom", map(_zoom_button, ZOOMS))),
        tag("div.scroller", tag("div.rows", rows), tabindex=0),
        note(f"A lane with over {MAX_SPANS} stretches is sampled; the totals are exact.")
        if max(map(len, lanes)) > MAX_SPANS
        else None,
        table(
            ["arm", ">steps done", ">moving", ">waiting", ">thinking", ">in zones", ">idle", "waited for"],
            (_totals(record, arm, states[arm], steps[arm], thoughts.get(arm, []), holders) for arm in cell.arms),
        ),
    )


def _row(name: Content, *drawings: Content) -> Markup:
    return tag("div.row", tag("div.label", name), tag("div.drawings", drawings))


def _zoom_button(zoom: int) -> Markup:
    button = tag("input", type="radio", name="zoom", id=f"zoom{zoom}", checked="" if zoom == 1 else None)
    return tag("label", button, f"{zoom}\N{MULTIPLICATION SIGN}")


def _clearance_chart(record: Record, clearance: Array) -> Markup:
    """The scale is a square root, which gives the small distances room."""
    margin, least = record.cell.spec.margins.arms, int(np.nanargmin(clearance))
    top = 1.25 * max(float(np.nanmax(clearance)), 2 * margin)
    times, values = extremes(record.times, clearance, np.fmin.reduceat)
    levels = [
        (sqrt(level / top), f"{level * 1e3:g} mm", "") for level in _LEVELS if max(2 * margin, top / 16) < level < top
    ]
    levels.append((sqrt(margin / top), f"margin, {margin * 1e3:g} mm", ".margin"))
    hint = tag("title", f"least: {clearance[least] * 1e3:.0f} mm at {record.times[least]:.2f} s")
    x, y = record.times[least] / record.duration, sqrt(max(0, clearance[least]) / top)
    curve = ".clearance", times / record.duration, np.sqrt(values.clip(0) / top)
    return chart([curve], levels, tag("circle", hint, cx=percent(x), cy=percent(1 - y), r=4))


def _totals(
    record: Record,
    arm: str,
    states: list[Span],
    steps: list[Span],
    thoughts: list[Span],
    holders: dict[str, list[Span]],
) -> list[Content]:
    waits: defaultdict[str, float] = defaultdict(float)
    for span in states:
        if span.kind == "waiting":
            waits[span.detail] += span.end - span.start
    moving = [span for span in states if span.kind == "moving"]
    held = sorted(span for zone in holders.values() for span in zone if span.arm == arm)
    totals = spans.seconds(moving), sum(waits.values()), spans.seconds(thoughts), spans.seconds(held)
    longest = sorted(waits.items(), key=lambda wait: -wait[1])
    return [
        arm_name(record.cell, arm),
        str(sum(span.kind == "step" for span in steps)),
        *(f"{total:.2f} s" for total in totals),
        f"{max(0.0, 1 - spans.seconds(states) / record.duration):.0%}",
        clip(", ".join(f"{name} {total:.2f} s" for name, total in longest)),
    ]
