"""What a thing runs into on its way, judged from points within its pieces."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.robots.robot_model import placed
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.cell.solids import Compound

_LATTICE = np.array(list(product(np.linspace(-1, 1, 5), repeat=3)))
_GRAZE = -CONTACT / 2  # as a gap, it lets things slide along what they rest on


def first_met(scene: SceneState, name: str, path: Array, others: Iterable[str], *, gap: float = _GRAZE) -> str | None:
    """The first of the others that comes within `gap` [m] of the object at any of these poses."""
    ours = scene.cell.solids[name]
    for other in others:
        theirs = scene.cell.solids[other]
        X_other_object = np.linalg.solve(scene.pose(other), path)
        near = np.linalg.norm(X_other_object[:, :3, 3], axis=1) < ours.radius + theirs.radius + gap
        # The smaller one's points lie closer together, and so do not miss a wall of the larger.
        small, large, X_large_small = ours, theirs, X_other_object[near]
        if theirs.radius < ours.radius:
            small, large, X_large_small = theirs, ours, np.linalg.inv(X_large_small)
        if near.any() and _least_gap(small, large, X_large_small) < gap:
            return other
    return None


def _least_gap(small: Compound, large: Compound, X_large_small: Array) -> float:
    lattices = ((piece, _LATTICE * piece.half_extents) for piece in small.pieces)
    own = np.concatenate([placed(rows[piece.gaps(rows) < 1e-9], piece.pose) for piece, rows in lattices])
    points = (own @ X_large_small[:, :3, :3].transpose(0, 2, 1) + X_large_small[:, None, :3, 3]).reshape(-1, 3)
    return min(float(piece.gaps((points - piece.xyz) @ piece.pose[:3, :3]).min()) for piece in large.pieces)
