"""Gets an object into a hand that can do the last step with it, setting it down on the way if need be."""

from collections import deque
from contextlib import suppress

import numpy as np

from duomind_core.errors import CellError
from duomind_core.planning.routines.delivery import Finish, UndeliverableError, deliver_in_hand
from duomind_core.planning.routines.grips import all_grips, taking_grips
from duomind_core.planning.routines.rehearsal import Rehearsal
from duomind_core.planning.routines.setting import leave_for
from duomind_core.planning.spots import MAX_REACH

_MAX_LINK = 2.0  # between bases that can pass an object on, in the air or on a fixture [m]


def deliver(rehearsal: Rehearsal, name: str, finish: Finish, key: str, subgoal: str) -> None:
    """In the air if that will do. Raises CellError, for the goal at `key`, if nothing will.

    An object may be too small for two hands, or lie where no grip suits the last step. From a fixture, any can be had.
    """
    try:
        return deliver_in_hand(rehearsal, name, finish, key, subgoal)
    except UndeliverableError as error:
        refusal = error
    grips = [*all_grips(rehearsal.cell.spec.objects[name]), *taking_grips(rehearsal.layout, name)]
    linked = _linked(rehearsal, name)
    # Relays take long to try, and are no use unless they can end at an arm that could do the last step.
    if not any(finish(arm, grip) for grip in grips for arm in linked):
        if any(finish(arm, grip) for grip in grips for arm in rehearsal.cell.arms if arm not in linked):
            raise refusal
        raise CellError(key, f"{refusal.cause}; no arm has the reach and room for that, with any grip")
    queue, served = deque([start := rehearsal.mark()]), set[str]()
    while queue:
        before = queue.popleft()
        for taker, base in rehearsal.cell.bases.items():
            rehearsal.go_back(before)
            if taker in served or np.linalg.norm(base[:2, 3] - rehearsal.layout.xy(name)) > 3 * MAX_REACH:
                continue
            with suppress(CellError):
                leave_for(rehearsal, name, taker, key)
                served.add(taker)
                queue.append(rehearsal.mark())
                return deliver_in_hand(rehearsal, name, finish, key, subgoal)
    rehearsal.go_back(start)
    raise refusal


def _linked(rehearsal: Rehearsal, name: str) -> list[str]:
    """The arms that the object might get to, judged by distance alone."""
    sites = {arm: base[:2, 3] for arm, base in rehearsal.cell.bases.items()}
    linked, ends = list[str](), [rehearsal.layout.xy(name)]
    while ends:
        end = ends.pop()
        near = [arm for arm in sites if np.linalg.norm(sites[arm] - end) < _MAX_LINK]
        linked += near
        ends += map(sites.pop, near)
    return linked
