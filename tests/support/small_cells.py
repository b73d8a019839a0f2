"""Short ways to write a cell on one bench, whose top is at height zero."""

import numpy as np
from scipy.spatial.transform import Rotation

import duomind_core as dm

BENCH = {"bench": {"box": [4, 2, 0.1], "xyz": [0.5, 0, -0.05]}}
ONE_ARM = {"left": {"xyz": [0, 0, 0]}}
TWO_ARMS = ONE_ARM | {"right": {"xyz": [1.1, 0, 0], "yaw_deg": 180}}


def cube(x, y, level=0.0, side=0.04, **more):
    return {"box": [side] * 3, "xyz": [x, y, level + side / 2]} | more


def can(x, y, level=0.0, **more):
    return {"cylinder": {"radius": 0.02, "height": 0.05}, "xyz": [x, y, level + 0.025]} | more


def ball(x, y):
    return {"sphere": 0.02, "xyz": [x, y, 0.02]}


def slab(x, y, side, top=0.02):
    return {"box": [side, side, top], "xyz": [x, y, top / 2]}


def stack(*objects, xy=(0.5, 0.0), ordered=False):
    return {"stack": {"objects": list(objects), "xy": list(xy), "ordered": ordered}}


def put(*objects, onto):
    return {"put": {"objects": list(objects), "onto": onto}}


def small_cell(objects, *goal, arms=ONE_ARM, fixtures=None, bench=BENCH):
    return dm.Cell.load(
        {"version": 1, "arms": arms, "fixtures": bench | (fixtures or {}), "objects": objects, "goal": list(goal)}
    )


def pose(x, y, z, *, roll=0.0, yaw=0.0):
    """Angles are in degrees."""
    X = np.eye(4)
    X[:3, :3], X[:3, 3] = Rotation.from_euler("xz", [roll, yaw], degrees=True).as_matrix(), (x, y, z)
    return X
