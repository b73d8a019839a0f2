"""An evaluation's report.html. docs/reports.md describes it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from duomind_core.evaluation.episode import Episode
from duomind_core.evaluation.statistics import CONFIDENCE, Evaluation, Statistics, table_figures, table_rows
from duomind_core.report.conversation import money
from duomind_core.report.markup import Content, Markup, clip, ends, note, percent, section, table, tag, tiles
from duomind_core.report.narration import count
from duomind_core.report.page import heading, options_section, write_page
from duomind_core.runtime.live_cell import TICK
from duomind_core.runtime.recorder import REPORT

MAX_SEEDS = 2000  # that are drawn, over all cells
MAX_ROWS = 300
_EXAMPLES = 6  # for a cause
_BINS = 24
_SOURCE = "episodes.jsonl"
_OUTCOMES = {True: ("success", "good"), False: ("failed", "bad"), None: ("not observed", "unknown")}


def write_evaluation_report(evaluation: Evaluation, options: Mapping[str, Any]) -> Path:
    overall, cells = evaluation.overall, evaluation.cells
    by_cell: dict[str, list[Episode]] = {name: [] for name in cells}
    for episode in evaluation.episodes:
        by_cell[episode.cell].append(episode)
    name = ", ".join(cells) if len(cells) <= 3 else count(len(cells), "cell")
    verdict = f"{overall.successes:,} of {overall.episodes:,} succeeded"
    tone = "bad" if overall.causes else "good" if 0 < overall.successes == overall.episodes else "unknown"
    unfinished = None if evaluation.complete else tag("p.failure", "It was stopped early; the same command resumes.")
    interval = f">{CONFIDENCE:.0%} interval"
    header = ["cell", ">success", ">rate", interval, "0 to 100%", ">mean makespan", ">interventions", ">with contact"]
    most = max(2, MAX_SEEDS // len(cells))
    return write_page(
        evaluation.folder,
        f"{name}: {verdict}",
        heading(f"Evaluation on {options['backend']}, judged by {options['judge']}", name, verdict, tone, unfinished),
        tiles(_figures(overall, evaluation.episodes)),
        section("Cells", table(header, (_row(*row) for row in table_rows(evaluation)))),
        _causes(evaluation),
        section(
            "Episodes",
            (tag(f"span.key.{tone}", text) for text, tone in _OUTCOMES.values()),
            (_episodes(evaluation.folder, name, group, most) for name, group in by_cell.items() if group),
        ),
        _kept(evaluation),
        options_section(options),
    )


def _figures(overall: Statistics, episodes: Sequence[Episode]) -> Iterator[tuple[str, str, str]]:
    if overall.success_rate is not None:
        _, rate, interval, *_ = table_figures(overall)
        yield "success rate", rate, interval
    if spread := overall.makespan_s:
        yield "mean makespan", f"{spread.mean:.2f} s", f"{spread.least:.2f} to {spread.most:.2f} s"
    if overall.contacts is not None:
        yield "with contact", f"{overall.contacts:,}", "episodes"
    yield "guard interventions", f"{overall.guard_interventions:,}", "in all"
    yield "crashed", f"{overall.crashed:,}", "episodes"
    if asked := [episode for episode in episodes if episode.model_calls]:
        costs = [episode.cost for episode in asked if episode.cost is not None]
        cost = money(sum(costs) if len(costs) == len(asked) else None)
        yield "tokens", f"{sum(episode.tokens or 0 for episode in asked):,}", f"cost {cost}"


def _row(name: str, statistics: Statistics) -> list[Content]:
    rate, (low, high) = statistics.success_rate, statistics.success_interval
    drawing = tag(
        "svg.interval",
        tag("line", x2="100%", y1=10, y2=10),
        tag("line.likely", x1=percent(low), x2=percent(high), y1=10, y2=10),
        None if rate is None else tag("circle", cx=percent(rate), cy=10, r=6),
    )
    figures = table_figures(statistics)
    return [clip(name, 80), *figures[:3], drawing, *figures[3:]]


def _causes(evaluation: Evaluation) -> Content:
    groups: dict[tuple[str, str], list[Episode]] = {}
    for episode in evaluation.episodes:
        if episode.cause:
            groups.setdefault((episode.cell, episode.cause), []).append(episode)
    shown, omitted = ends(sorted(groups.items(), key=lambda group: -len(group[1])), MAX_ROWS, "summary.json")
    rows = [
        [str(len(group)), clip(cell, 80), clip(cause), [_seed(evaluation.folder, one) for one in group[:_EXAMPLES]]]
        for (cell, cause), group in shown
    ]
    return section("Causes", omitted, table([">episodes", "cell", "cause", "such as"], rows)) if rows else None


def _episodes(folder: Path, name: str, episodes: Sequence[Episode], most: int) -> Content:
    shown, omitted = ends(episodes, most, _SOURCE)
    marks = []
    for episode in shown:
        (outcome, tone), link = _OUTCOMES[episode.success], _link(folder, episode)
        hint = f"seed {episode.seed}: {clip(episode.cause or outcome, 80)}"
        marks.append(tag(f"{'a' if link else 'span'}.{tone}", title=hint, href=link))
    seeds = tag("figure", tag("figcaption", "By seed"), tag("div.seeds", marks), omitted)
    makespans = [episode.makespan_s for episode in episodes if episode.success and episode.makespan_s is not None]
    return [
        tag("h3", clip(name, 80)),
        tag("div.figures", seeds, _histogram(makespans) if len(set(makespans)) > 1 else None),
    ]


def _histogram(makespans: Sequence[float]) -> Markup:
    bins = min(_BINS, round((max(makespans) - min(makespans)) / TICK) + 1)
    counts, edges = np.histogram(makespans, bins)
    bars = [
        tag(
            "rect",
            tag("title", f"{edges[index]:.2f} to {edges[index + 1]:.2f} s: {number}"),
            x=percent(index / bins),
            width=percent(1 / bins),
            y=round(66 - (height := 64 * number / counts.max()), 1),
            height=round(height, 1),
        )
        for index, number in enumerate(counts.tolist())
        if number
    ]
    low = tag("text", f"{edges[0]:.2f} s", y=80)
    high = tag("text", f"{edges[-1]:.2f} s", x="100%", y=80, text_anchor="end")
    drawing = tag("svg.histogram", tag("line", x2="100%", y1=66, y2=66), bars, low, high)
    return tag("figure", tag("figcaption", "Makespans of the successes"), drawing)


def _kept(evaluation: Evaluation) -> Markup:
    shown, omitted = ends([episode for episode in evaluation.episodes if episode.record], MAX_ROWS, _SOURCE)
    rows = [
        [
            clip(episode.cell, 80),
            _seed(evaluation.folder, episode),
            "-" if episode.makespan_s is None else f"{episode.makespan_s:.2f} s",
            clip(episode.failure or _OUTCOMES[episode.success][0]),
            clip(", ".join(map(" with ".join, episode.contacts or ()))),
        ]
        for episode in shown
    ]
    header = ["cell", "run", ">makespan", "outcome", "contacts"]
    return section("Kept runs", omitted, table(header, rows) if rows else note("None; --keep says which stay."))


def _seed(folder: Path, episode: Episode) -> Markup:
    return tag("a", f"seed {episode.seed}", href=_link(folder, episode))


def _link(folder: Path, episode: Episode) -> str | None:
    """Quoted and relative, so that it can name no scheme or host."""
    if episode.record and (folder / episode.record / REPORT).is_file():
        return f"./{quote(episode.record)}/{REPORT}"
    return None
