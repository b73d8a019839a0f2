"""Gets an object into a hand that can do the last step with it, setting it down on the way if need be."""

from collections import deque
from contextlib import suppress

import numpy as np

from duomind_core.errors import CellError
from duomind_core.planning.routines.delivery import Finish, UndeliverableError, deliver_in_hand
from duomind_core.planning.routines.rehearsal import Rehearsal
from duomind_core.planning.routines.setting import leave_for
from duomind_core.planning.spots import MAX_REACH


def deliver(rehearsal: Rehearsal, name: str, finish: Finish, key: str, subgoal: str) -> None:
    """In the air if that will do. Raises CellError, for the goal at `key`, if nothing will.

    An object may be too small for two hands, or lie where no grip suits the last step. From a fixture, any can be had.
    """
    try:
        return deliver_in_hand(rehearsal, name, finish, key, subgoal)
    except UndeliverableError as error:
        refusal = error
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
