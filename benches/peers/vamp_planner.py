"""Calls vamp_planner.cpp, which `make bench` builds from VAMP's source archive."""

import ctypes
import weakref
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

FOLDER = Path(__file__).parents[2] / ".venv-vamp"
LIBRARY = FOLDER / "vamp_planner.so"


@cache
def _library():
    library = ctypes.CDLL(LIBRARY)
    library.make_problem.restype = ctypes.c_void_p
    library.plan.restype = ctypes.c_double
    library.has_free_ends.restype = ctypes.c_bool
    return library


class VampProblem:
    """`fixtures` are boxes and cylinders, as in a cell file. VAMP has no cylinder, so it takes a capsule or a box."""

    def __init__(self, fixtures, start, goal, *, cylinders_as_boxes=False):
        rows = []
        for fixture in fixtures.values():
            cylinder = fixture.get("cylinder")
            sides = [2 * cylinder["radius"], 2 * cylinder["radius"], cylinder["height"]] if cylinder else fixture["box"]
            rpy = Rotation.from_quat(fixture["xyzw"]).as_euler("xyz", suppress_warnings=True)
            rows.append([bool(cylinder) and not cylinders_as_boxes, *fixture["xyz"], *rpy, *np.divide(sides, 2)])
        obstacles, ends = np.array(rows, np.float32), np.array([start, goal], np.float32)
        self._handle = ctypes.c_void_p(_library().make_problem(obstacles.ctypes, len(rows), ends.ctypes))
        self._plan = _library().plan
        weakref.finalize(self, _library().free_problem, self._handle)

    def has_free_ends(self):
        return _library().has_free_ends(self._handle)

    def plan(self):
        """The length of its simplified path, or -1."""
        return self._plan(self._handle)
