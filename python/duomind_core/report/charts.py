"""Drawings along a time axis. They stretch to the page's width, and their size does not grow with the run."""

from collections.abc import Callable, Iterable, Sequence
from math import floor, log10

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.report.markup import Content, Markup, clip, percent, tag
from duomind_core.report.spans import Span

ZOOMS = (1, 4, 16)
MAX_SPANS = 400  # in a lane
MAX_POINTS = 1600  # of a curve
_COLORS = ("#2c6fd6", "#0c8576", "#b93f92", "#667d16", "#93603a", "#56657f")  # of the arms, as in report.css
_NARROWEST, _LETTER = 860, 6.4  # px: a lane, and a letter of its labels
_GRID = 10_000  # a curve's coordinates are whole numbers up to this


def arm_color(index: int) -> str:
    """An arm has the same colour in the drawing of reach, on the live page and in the report."""
    return _COLORS[index % len(_COLORS)]


def color_class(cell: Cell, arm: str | None) -> str:
    """The class that gives an arm its colour."""
    return f".arm{cell.arms.index(arm) % len(_COLORS)}" if arm in cell.arms else ""


def arm_name(cell: Cell, arm: str | None) -> Markup:
    return tag(f"span.name{color_class(cell, arm)}", clip(arm or "team", 60))


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on that is at least that."""
    power = 10.0 ** floor(log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def axis(start: float, end: float, *, zooms: Sequence[int] = (1,), marks: int = 14) -> Markup:
    """Each zoom has its own marks, and the style sheet shows one set."""
    groups = []
    for zoom in zooms:
        gap = round_step((end - start) / (marks * zoom))
        times = [gap * index for index in range(int(np.ceil(start / gap)), int((end - 0.4 * gap) / gap) + 1)]
        places = [(percent((time - start) / (end - start)), f"{time:g} s") for time in times]
        drawn = ([tag("line", x1=x, x2=x, y1=4, y2=600), tag("text", text, x=x, y=14, dx=4)] for x, text in places)
        groups.append(tag(f"g.at{zoom}" if len(zooms) > 1 else "g", drawn))
    return tag("svg.axis", groups)


def lane(cell: Cell, spans: Sequence[Span], duration: float, kind: str) -> Markup:
    return tag(f"svg.lane.{kind}", (_bar(cell, span, duration) for span in thinned(spans, duration)))


def thinned(spans: Sequence[Span], duration: float) -> Sequence[Span]:
    """Of too many spans: for each equal slice of the time, the one at its middle, or else any fault in it."""
    if len(spans) <= MAX_SPANS:
        return spans
    width, slices = duration / MAX_SPANS, dict[int, Span]()
    for span in sorted(spans, key=lambda span: span.kind in ("fault", "failed")):
        first, last = (min(MAX_SPANS, max(0, round(time / width))) for time in (span.start, span.end))
        slices |= dict.fromkeys(range(first, max(last, first + (span.kind in ("fault", "failed")))), span)
    merged: list[Span] = []
    for index, span in sorted(slices.items()):
        if merged and merged[-1][2:] == span[2:] and index - 1 in slices:
            merged[-1] = merged[-1]._replace(end=(index + 1) * width)
        else:
            merged.append(span._replace(start=index * width, end=(index + 1) * width))
    return merged


def _bar(cell: Cell, span: Span, duration: float) -> Content:
    start, share, label = span.start / duration, (span.end - span.start) / duration, clip(span.label, 80)
    detail = f" ({clip(span.detail)})" if span.kind == "failed" else ""
    hint = tag("title", f"{span.start:.2f} to {span.end:.2f} s: {label}{detail}")
    bar = tag(
        f"rect.{span.kind}{color_class(cell, span.arm)}", hint, x=percent(start), width=percent(share), height="100%"
    )
    stripe = None
    if span.kind == "waiting" and span.arm:
        stripe = tag(f"rect{color_class(cell, span.arm)}", x=percent(start), width=percent(share), y=21, height=3)
    # The longest wording that fits, at each zoom.
    wordings = [] if span.kind in ("moving", "thinking") else [label]
    if span.kind == "waiting":
        wordings.append(clip(span.detail, 80))
    elif span.kind in ("step", "failed"):
        wordings.append(label.split(" at (")[0])
    zooms: dict[str, str] = {}
    for zoom in ZOOMS:
        if text := next((text for text in wordings if _LETTER * (len(text) + 1) < share * zoom * _NARROWEST), None):
            zooms[text] = f"{zooms.get(text, '')}.at{zoom}"
    return [
        bar,
        stripe,
        (tag(f"text.{span.kind}{at}", text, x=percent(start), dx=4, y="50%") for text, at in zooms.items()),
    ]


def chart(
    curves: Iterable[tuple[str, Array, Array]], levels: Iterable[tuple[float, str, str]], *marks: Content
) -> Markup:
    """A curve is a class, then shares of the width and height. A level is a share of the height, a label, a class."""
    lines = []
    for kind, across, up in curves:
        known = np.isfinite(up)
        points = np.rint(_GRID * np.column_stack([across[known], 1 - up[known].clip(0, 1)])).astype(int)
        lines.append(tag(f"polyline{kind}", points=" ".join(map(str, points.ravel().tolist()))))
    rules = [
        tag(f"g.level{kind}", tag("line", x2="100%", y1=y, y2=y), tag("text", label, x=4, y=y, dy=-3))
        for share, label, kind in levels
        if (y := percent(1 - share))
    ]
    stretched = tag("svg", lines, viewBox=f"0 0 {_GRID} {_GRID}", preserveAspectRatio="none")
    return tag("svg.chart", stretched, rules, marks)


def extremes(times: Array, values: Array, pick: Callable[..., Array]) -> tuple[Array, Array]:
    """At most MAX_POINTS, each the extreme of those it stands for. `pick` is `np.fmin.reduceat` or its like."""
    starts = np.arange(0, len(times), -(-len(times) // MAX_POINTS))
    return times[starts], pick(values, starts)
