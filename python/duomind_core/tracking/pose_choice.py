"""Chooses an object's pose among those that fit, or none if the views do not settle it."""

from collections.abc import Sequence
from math import hypot

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.poses import has_moved
from duomind_core.tracking.pose_fit import Evidence, Fit, TagView

MAX_MISS = 0.008  # of a ray from its corner; more than this is no error of calibration [m]
_MAX_SPREAD = 0.003  # m
_MAX_SPREAD_IF_GONE = 0.006  # a rough pose is better than one from which the object has plainly gone [m]
# A lone tag that fits no square better than this has an edge hidden [pixels, and as a share of its side].
_MAX_SKEW, _MAX_SKEW_SHARE = 0.4, 0.015
# An object is taken to rest on a surface if that adds less than this to the error [pixels]...
_RESTING_SLACK = 0.5
_RESTING_SHIFT, _RESTING_TURN = 0.006, 0.1  # or moves it by less than this [m, rad]
_SEARCH = 0.06  # how far from its free estimate a surface is looked for [m]
_AMBIGUOUS = 0.25  # two poses explain the views alike if one adds less than this to the other's error [pixels]


def locate(views: Sequence[TagView], scene: SceneState, name: str, before: Array | None = None) -> Array | None:
    """`scene` has what the object may rest on, and `before` is its last pose.

    One small tag gives its direction well, but neither its distance nor its tilt. Resting on a surface gives both.
    """
    evidence = Evidence(views)
    fits = sorted(map(evidence.fit, evidence.guesses()), key=lambda fit: fit.error)
    if not np.isfinite(fits[0].error):
        return None
    # It would look smaller, and so further away: on the table, say, and not in a stack.
    if len(views) == 1 and fits[0].error > max(_MAX_SKEW, _MAX_SKEW_SHARE * views[0].area ** 0.5):
        return None
    chosen = _resting(evidence, fits, scene, name) or _unambiguous(fits, before)
    if chosen is None or evidence.misses(chosen.X_world).max() > MAX_MISS:
        return None
    gone = before is not None and evidence.misses(before).min() > 2 * MAX_MISS
    return chosen.X_world if chosen.spread <= (_MAX_SPREAD_IF_GONE if gone else _MAX_SPREAD) else None


def is_near(X_world: Array, other: Array, shift: float, turn: float) -> bool:
    change = np.abs(X_world - other)
    return bool(change[:3, 3].max() < shift and change.max() < turn)


def _unambiguous(fits: Sequence[Fit], before: Array | None) -> Fit | None:
    best = fits[0]
    rivals = [fit for fit in fits if fit.error <= hypot(best.error, _AMBIGUOUS)]
    if not any(has_moved(fit.X_world, best.X_world) for fit in rivals):
        return best
    return next((fit for fit in rivals if before is not None and not has_moved(fit.X_world, before)), None)


def _resting(evidence: Evidence, fits: Sequence[Fit], scene: SceneState, name: str) -> Fit | None:
    solid, best = scene.cell.solids[name], fits[0]
    centre = best.X_world[:3, 3]
    surfaces = scene.flat & (scene.distances(centre[:2]) < _SEARCH)
    surfaces[scene.index[name]] = False
    # Each face that may be up, from the fit in which it is the more nearly so.
    tilts = [
        (abs(fit.X_world[2, axis]), axis, fit) for fit in fits for axis in (range(3) if solid.kind == "box" else [2])
    ]
    upright = {(axis, fit.X_world[2, axis] > 0): fit for up, axis, fit in sorted(tilts, key=lambda t: t[0]) if up > 0.9}
    found = []
    for (axis, _), fit in upright.items():
        heights = scene.tops_at(centre[:2]) + solid.half_extents[axis]
        for height in np.unique(heights[surfaces & (np.abs(heights - centre[2]) < _SEARCH)]):
            level = evidence.fit(_levelled(fit.X_world, axis, height), level=True)
            near = is_near(level.X_world, best.X_world, _RESTING_SHIFT, _RESTING_TURN)
            supported = (scene.distances(level.X_world[:2, 3])[surfaces & (heights == height)] <= 0).any()
            if supported and (near or level.error <= hypot(best.error, _RESTING_SLACK)):
                found.append(level)
    return min(found, key=lambda fit: fit.error, default=None)


def _levelled(X_world: Array, axis: int, height: float) -> Array:
    """With one of its axes vertical, and its centre at that height."""
    X_level = np.eye(4)
    X_level[:3, 3] = *X_world[:2, 3], height
    up = np.array([0.0, 0.0, np.sign(X_world[2, axis])])
    ahead = X_world[:3, (axis + 1) % 3] * [1, 1, 0]
    ahead /= np.linalg.norm(ahead)
    X_level[:3, :3] = np.roll(np.column_stack((up, ahead, np.cross(up, ahead))), axis, axis=1)
    return X_level
