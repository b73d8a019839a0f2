"""Shares out groups of tasks that lie close together, so that arms do not take turns at each."""

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array

_SAME_GROUP = 0.2  # between where two tasks begin [m]
_AS_GOOD = 1.25  # an arm that takes this much longer than the best may still get a group
_OVERSIZED = 1.3  # of an arm's fair share; a larger group is better split by who is nearest


def territories(starts: Array, seconds: Array) -> NDArray[np.intp]:
    """For each task, the arm that should do it, or -1 where it makes no odds. `seconds` are by task and arm."""
    owners, least = np.full(len(starts), -1), seconds.min(1, initial=np.inf)
    is_open = np.isfinite(least) & ((seconds < _AS_GOOD * least[:, None]).sum(1) > 1)
    if is_open.sum() <= seconds.shape[1]:
        return owners
    # These take a while to import, and most jobs never come here.
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse.csgraph import connected_components

    count, labels = connected_components(np.linalg.norm(starts[:, None] - starts, axis=2) < _SAME_GROUP)
    loads = np.array([seconds[labels == label].sum(0) for label in range(count)])
    fair_share = least[np.isfinite(least)].sum() / np.isfinite(seconds).any(0).sum()
    groups = np.flatnonzero(loads.min(1) < _OVERSIZED * fair_share)
    # A group that an arm does k-th from last delays k groups, so the least total of these spreads the work evenly.
    costs = loads[groups, None, :] * np.arange(1, len(groups) + 1)[:, None]
    for row, slot in zip(
        *linear_sum_assignment(costs.reshape(len(groups), len(groups) * seconds.shape[1])), strict=True
    ):
        if (members := labels == groups[row]).sum() > 1:
            owners[members] = slot % seconds.shape[1]
    return owners
