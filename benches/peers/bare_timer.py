"""Builds and calls bare_timer.cpp."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

PRIORITY = 80  # the tick thread's


class BareTimer:
    def __init__(self, folder):
        source, library = Path(__file__).with_suffix(".cpp"), folder / "bare_timer.so"
        subprocess.run(["c++", "-std=c++17", "-O2", "-shared", "-fPIC", "-pthread", source, "-o", library], check=True)
        self._time_wake_ups = ctypes.CDLL(library).time_wake_ups

    def wake_ups(self, count):
        """The times [s] at which it woke. The call does not hold the GIL."""
        seconds = np.zeros(count)
        self._time_wake_ups(seconds.ctypes, ctypes.c_long(count), PRIORITY)
        return seconds
