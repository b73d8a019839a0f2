"""Builds and calls tf2_buffer.cpp, against Debian's libtf2-dev."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

HEADER = Path("/usr/include/tf2/buffer_core.h")


class Tf2Buffer:
    def __init__(self, folder):
        source, library = Path(__file__).with_suffix(".cpp"), folder / "tf2_buffer.so"
        command = ["c++", "-std=c++17", "-O2", "-shared", "-fPIC", source, "-ltf2", "-lrostime", "-o", library]
        subprocess.run(command, check=True)
        self._time_inserts = ctypes.CDLL(library).time_inserts
        self._time_inserts.restype = ctypes.c_double

    def time_inserts(self, edges, stamps, poses, *, untimed, stamp):
        """Seconds a message, and the xyz and xyzw of the last child in the first parent at `stamp`."""
        names = [(ctypes.c_char_p * len(edges))(*map(str.encode, side)) for side in zip(*edges, strict=True)]
        stamps, poses, found = np.array(stamps, np.int64), np.ascontiguousarray(poses), np.empty(7)
        sizes = len(stamps), untimed, len(edges)
        seconds = self._time_inserts(*sizes, *names, stamps.ctypes, poses.ctypes, ctypes.c_long(stamp), found.ctypes)
        return seconds, found[:3], found[3:]
