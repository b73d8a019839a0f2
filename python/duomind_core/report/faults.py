"""Each fault, and what led up to it."""

from collections.abc import Sequence

import numpy as np

from duomind_core.arrays import Array
from duomind_core.report.charts import arm_name, axis, chart, color_class, round_step
from duomind_core.report.markup import Content, Markup, clip, ends, note, percent, section, table, tag
from duomind_core.report.narration import narrate, step
from duomind_core.report.record import Event, Record
from duomind_core.report.spans import WAITS
from duomind_core.runtime.live_cell import TICK

MAX_FAULTS = 10
_BEFORE, _AFTER = 2.0, 0.5  # s
_LAST_EVENTS = 8


def faults_section(record: Record) -> Content:
    """A failure with no fault gets its lead-up too."""
    faults = [index for index, event in enumerate(record.events) if event.topic == "faults"]
    if not faults:
        ending = len(record.events)
        return section("Before the end", _last_events(record, ending)) if record.summary.get("failure") else None
    shown, omitted = ends(faults, MAX_FAULTS, "run.mcap")
    return section("Faults", omitted, (_fault(record, index) for index in shown))


def _fault(record: Record, index: int) -> Markup:
    fault = record.events[index]
    ticks = np.arange(max(1, record.tick_at(fault.time - _BEFORE)), record.tick_at(fault.time + _AFTER) + 1)
    figures = []
    if len(ticks) > 1:
        told = record.commands[ticks - 1]  # A tick's command is for the tick after it.
        with np.errstate(all="ignore"):
            gaps, speeds = 1e3 * np.abs(record.joints[ticks] - told), np.abs(record.commands[ticks] - told) / TICK
        figures = [
            _figure(record, "Largest gap between a joint and its command", "mrad", record.times[ticks], gaps, fault),
            _figure(record, "Commanded speed of the fastest joint", "rad/s", record.times[ticks], speeds, fault),
        ]
    return tag(
        "article.fault",
        tag("h3", f"{fault.time:.2f} s: {clip(fault.content['message'])}"),
        note(arm_name(record.cell, arm) for arm in record.cell.arms),
        tag("div.figures", figures),
        _last_events(record, index),
    )


def _figure(record: Record, title: str, unit: str, times: Array, values: Array, fault: Event) -> Markup:
    start, end, largest = times[0], max(times[-1], times[0] + TICK), values.max(axis=2)
    gap = round_step(float(largest[np.isfinite(largest)].clip(max=1e9).max(initial=0.01)) / 3)
    curves = [
        (color_class(record.cell, arm), (times - start) / (end - start), largest[:, column] / (3.5 * gap))
        for column, arm in enumerate(record.cell.arms)
    ]
    levels = [(number / 3.5, f"{number * gap:g} {unit}", "") for number in (1, 2, 3)]
    x = percent((fault.time - start) / (end - start))
    drawn = chart(curves, levels, tag("line.moment", x1=x, x2=x, y2="100%"))
    return tag("figure", tag("figcaption", title), tag("div.drawings", axis(start, end, marks=6), drawn))


def _last_events(record: Record, before: int) -> Markup:
    rows: list[Sequence[str]] = []
    for index in reversed(range(before)):
        event = record.events[index]
        if text := narrate(event.topic, event.content) or _small_news(event):
            rows.insert(0, [f"{event.time:.2f} s", clip(text)])
        if len(rows) == _LAST_EVENTS:
            break
    return table([">time", "last events"], rows) if rows else note("Nothing had happened yet.")


def _small_news(event: Event) -> str | None:
    content = event.content
    match event.topic:
        case "status" if content["state"] != "fault":
            blocker = content["waiting_for"]
            words = f"{WAITS.get(content['state'], 'is held up by')} {blocker}" if blocker else f"is {content['state']}"
            return f"{content['arm']} {words}"
        case "locks":
            return f"zone {content['zone']} " + (f"goes to {content['holder']}" if content["holder"] else "is free")
        case "decisions":
            return f"{content['arm']} is to {step(content)}"
    return None
