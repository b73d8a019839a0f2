"""Measures how evenly ticks come on the wall clock."""

from dataclasses import dataclass

import numpy as np

_BIN = 1e-5  # s
_BINS = 20_000  # longer periods share the last
_LATE = 0.03  # s; the tick has then missed its slot


@dataclass(frozen=True, slots=True)
class Percentiles:
    """In milliseconds."""

    median: float
    p99_9: float
    worst: float


@dataclass(frozen=True, slots=True)
class Pacing:
    ticks: int
    late: int
    period_ms: Percentiles
    jitter_ms: Percentiles  # how far a period is from the nominal one, either way


class PeriodMeter:
    """Its memory does not grow with the run."""

    def __init__(self, nominal: float) -> None:
        self._nominal = nominal
        self._counts = np.zeros(_BINS, dtype=np.int64)
        self._last: float | None = None
        self._longest = 0.0

    def mark(self, wall_time: float) -> None:
        if self._last is not None:
            period = wall_time - self._last
            self._counts[min(round(period / _BIN), _BINS - 1)] += 1
            self._longest = max(self._longest, period)
        self._last = wall_time

    def pacing(self) -> Pacing | None:
        """None before the second tick."""
        bins = np.flatnonzero(self._counts)
        if not len(bins):
            return None
        counts, periods = self._counts[bins], bins * _BIN
        periods[-1] = self._longest
        period, jitter = (
            Percentiles(
                *(np.quantile(values, [0.5, 0.999, 1], weights=counts, method="inverted_cdf") * 1e3).round(2).tolist()
            )
            for values in (periods, np.abs(periods - self._nominal))
        )
        return Pacing(int(counts.sum()) + 1, int(counts[periods > _LATE].sum()), period, jitter)
