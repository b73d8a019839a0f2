"""What an evaluation came to."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from duomind_core.cell.cell import Cell
from duomind_core.evaluation.episode import Episode
from duomind_core.evaluation.folder import EvaluationFolder
from duomind_core.evaluation.statistics import CONFIDENCE, Statistics


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The results of every episode in an evaluation's folder, whichever call ran it."""

    episodes: list[Episode]  # by cell, then seed
    cells: dict[str, Statistics]
    overall: Statistics
    complete: bool  # whether all that were asked for have run
    folder: Path


def sum_up(
    folder: EvaluationFolder, todo: list[tuple[Cell, int]], names: list[str], settings: Mapping[str, Any]
) -> Evaluation:
    """Also writes summary.json. `todo` are the episodes that this call set out to run, of the cells `names`."""
    by_cell: dict[str, list[Episode]] = {name: [] for name in names}
    for key in sorted(folder.episodes):
        by_cell.setdefault(key[0], []).append(folder.episodes[key])
    episodes = [episode for group in by_cell.values() for episode in group]
    cells, overall = {name: Statistics.of(group) for name, group in by_cell.items()}, Statistics.of(episodes)
    complete = all((cell.name, seed) in folder.episodes for cell, seed in todo)
    figures = {"overall": asdict(overall), "cells": {name: asdict(one) for name, one in cells.items()}}
    folder.write_summary({"complete": complete, "confidence": CONFIDENCE, **figures, "options": settings})
    return Evaluation(episodes, cells, overall, complete, folder.path)
