"""How calls are timed. The benchmark table holds the least of several rounds, as noise only ever adds time."""

import gc
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter, perf_counter_ns
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Timing:
    """Seconds a call. The tail figures are None where only a typical time is known."""

    mean: float
    median: float
    p999: float | None = None
    worst: float | None = None

    @classmethod
    def of(cls, seconds):
        """From the times of single calls, for a bench that clocks its own."""
        return cls(*map(float, (np.mean(seconds), np.median(seconds), np.quantile(seconds, 0.999), np.max(seconds))))

    @classmethod
    def typical(cls, seconds):
        return cls(seconds, seconds)


def command_seconds(*arguments, status=0):
    """The wall time of Python with these arguments, in a process of its own."""
    started = perf_counter()
    ended = subprocess.run([sys.executable, *arguments], check=False, capture_output=True, text=True)
    assert ended.returncode == status, ended.stderr
    return perf_counter() - started


@contextmanager
def _no_collection():
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Calls:
    """`function(*case)` for each of `cases`. If the calls change some state, `reset` restores it before each pass."""

    def __init__(self, function: Callable[..., Any], cases: Sequence[tuple], *, reset: Callable[[], Any] | None = None):
        self._function, self._cases, self._reset = function, list(cases), reset or (lambda: None)
        self._means, self._latencies = [], []

    def answers(self):
        """What the calls return, for checking."""
        self._reset()
        return [self._function(*case) for case in self._cases]

    def time_together(self):
        """One pass under one clock reading, which gives the mean without the clock's own cost."""
        function, cases = self._function, self._cases
        self._reset()
        with _no_collection():
            start = perf_counter_ns()
            for case in cases:
                function(*case)
            self._means.append((perf_counter_ns() - start) * 1e-9 / len(cases))

    def time_each(self):
        """One pass with each call clocked, which gives the median and the tail."""
        function, nanoseconds = self._function, []
        self._reset()
        with _no_collection():
            for case in self._cases:
                start = perf_counter_ns()
                function(*case)
                nanoseconds.append(perf_counter_ns() - start)
        self._latencies.append(np.array(nanoseconds) * 1e-9)

    def timing(self):
        """The mean and median of the best pass, and the tail of all passes together."""
        pooled = Timing.of(np.concatenate(self._latencies))
        return Timing(min(self._means), float(min(map(np.median, self._latencies))), pooled.p999, pooled.worst)

    def least_of_each(self):
        """For each case, its time in the pass where it was quickest."""
        return np.min(self._latencies, axis=0)

    def measure(self, *, rounds=5):
        for _ in range(rounds):
            self.time_together()
            self.time_each()
        return self.timing()
