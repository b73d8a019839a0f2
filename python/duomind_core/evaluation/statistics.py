"""What a set of episodes came to."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import NormalDist, fmean, median, stdev
from typing import Self

from duomind_core.errors import InputError
from duomind_core.evaluation.episode import Episode

CONFIDENCE = 0.95


def wilson_interval(successes: int, trials: int, *, confidence: float = CONFIDENCE) -> tuple[float, float]:
    """Wilson's score interval for a rate of `successes` in `trials`, without continuity correction.

    With no trials it is (0, 1). Raises InputError for impossible counts, or a `confidence` outside (0, 1).
    """
    if not 0 <= successes <= trials:
        raise InputError(f"successes must be from 0 to the number of trials, got {successes} of {trials}")
    if not 0 < confidence < 1:
        raise InputError(f"the confidence must be above 0 and below 1, got {confidence}")
    if not trials:
        return 0.0, 1.0
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    centre, scale = successes + z * z / 2, trials + z * z
    half = z * sqrt(successes * (trials - successes) / trials + z * z / 4)
    return (centre - half) / scale if successes else 0.0, (centre + half) / scale if successes < trials else 1.0


@dataclass(frozen=True, slots=True)
class Spread:
    """The centre and the range of a sample."""

    mean: float
    deviation: float | None  # the sample's standard deviation; None for one value
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, values: Collection[float]) -> Self | None:
        """That of `values`, or None if there are none."""
        if not values:
            return None
        deviation = round(stdev(values), 3) if len(values) > 1 else None
        return cls(round(fmean(values), 3), deviation, round(median(values), 3), min(values), max(values))


@dataclass(frozen=True, slots=True)
class Statistics:
    """The counts and rates of a set of episodes."""

    episodes: int
    successes: int
    unobserved: int  # episodes whose outcome nothing saw; they are no successes
    crashed: int
    success_rate: float | None
    success_interval: tuple[float, float]
    makespan_s: Spread | None  # of the successes
    guard_interventions: int
    contacts: int | None  # episodes with any; None if nothing observed them
    causes: dict[str, int]  # of failures, the commonest first

    @classmethod
    def of(cls, episodes: Collection[Episode]) -> Self:
        """Those of `episodes`, in any order."""
        successes = [episode for episode in episodes if episode.success]
        touched = [bool(episode.contacts) for episode in episodes if episode.contacts is not None]
        causes = Counter(episode.cause for episode in episodes if episode.cause)
        return cls(
            episodes=len(episodes),
            successes=len(successes),
            unobserved=sum(episode.success is None for episode in episodes),
            crashed=sum(episode.crashed for episode in episodes),
            success_rate=len(successes) / len(episodes) if episodes else None,
            success_interval=wilson_interval(len(successes), len(episodes)),
            makespan_s=Spread.of([episode.makespan_s for episode in successes if episode.makespan_s is not None]),
            guard_interventions=sum(episode.guard_interventions or 0 for episode in episodes),
            contacts=sum(touched) if touched else None,
            causes=dict(sorted(causes.items(), key=lambda item: (-item[1], item[0]))),
        )


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The results of every episode in an evaluation's folder, whichever call ran it."""

    episodes: list[Episode]  # by cell, then seed
    cells: dict[str, Statistics]
    overall: Statistics
    complete: bool  # whether all that were asked for have run
    folder: Path


def table_rows(evaluation: Evaluation) -> list[tuple[str, Statistics]]:
    """The rows of a table of `evaluation`: each cell and, if there are several, all of them together."""
    rows = list(evaluation.cells.items())
    return [*rows, ("overall", evaluation.overall)] if len(rows) > 1 else rows


def table_figures(statistics: Statistics) -> list[str]:
    """`statistics` as text: the successes, their rate, its interval, the mean makespan, interventions and contacts."""
    low, high = statistics.success_interval
    return [
        f"{statistics.successes}/{statistics.episodes}",
        "-" if statistics.success_rate is None else f"{statistics.success_rate:.1%}",
        f"{low:.1%} to {high:.1%}",
        f"{statistics.makespan_s.mean:.2f} s" if statistics.makespan_s else "-",
        str(statistics.guard_interventions),
        "-" if statistics.contacts is None else str(statistics.contacts),
    ]
