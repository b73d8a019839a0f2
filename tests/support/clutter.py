"""One FR3 among random boxes, and pairs of postures between which its straight line is blocked."""

import numpy as np
from scipy.spatial.transform import Rotation

import duomind_core as dm
from validation.fr3_limits import LOWER, UPPER
from validation.mesh_oracle import MeshOracle

ARM = "arm"
SHOULDER = np.array([0, 0, 0.333])
# Boxes lie this far from the shoulder: within reach, and off the base.
NEAREST, FARTHEST = 0.35, 0.85


def one_arm_among(fixtures):
    return dm.Cell.load({"version": 1, "arms": {ARM: {"xyz": [0, 0, 0]}}, "fixtures": fixtures})


def cluttered_cell(random, *, boxes=20):
    """Sides of 5 to 25 cm, turned any way, with centres above the mounting plane."""
    fixtures = {}
    while len(fixtures) < boxes:
        centre = random.uniform(-FARTHEST, FARTHEST, 3) + SHOULDER
        if centre[2] > 0 and NEAREST < np.linalg.norm(centre - SHOULDER) < FARTHEST:
            sides, turn = random.uniform(0.05, 0.25, 3), Rotation.random(rng=random).as_quat()
            fixtures[f"box{len(fixtures)}"] = {"box": sides.tolist(), "xyz": centre.tolist(), "xyzw": turn.tolist()}
    return one_arm_among(fixtures)


def oracle_of(cell):
    """For a cell whose solids are all boxes."""
    boxes = [("box", 2 * np.array(solid.half_extents), solid.pose) for solid in cell.solids.values()]
    return MeshOracle(list(cell.bases.values()), boxes)


def contact_along(oracle, corners):
    """The oracle's first contact anywhere on the straight lines between the corners, or None."""
    shares = np.linspace(0, len(corners) - 1, 32 * (len(corners) - 1) + 1)
    rows = np.column_stack([np.interp(shares, range(len(corners)), joint) for joint in np.transpose(corners)])
    return oracle.first_contact(rows[:, None], between_rows=True)


def free_posture(cell, random):
    while True:
        q = random.uniform(LOWER + 0.02, UPPER - 0.02)
        try:
            if cell.find_path(ARM, q, q) is not None:
                return q
        except dm.InputError:
            continue


def blocked_pairs(cell, random, count):
    """Both ends are free, and no path is the straight line."""
    pairs = []
    while len(pairs) < count:
        pair = free_posture(cell, random), free_posture(cell, random)
        path = cell.find_path(ARM, *pair)
        if path is None or len(path) > 2:
            pairs.append(pair)
    return pairs


def length(corners):
    return np.linalg.norm(np.diff(corners, axis=0), axis=1).sum()
