"""Gets an object into a hand that can do the last step with it, setting it down on the way if need be."""

from collections import deque
from contextlib import suppress

import numpy as np

from duomind_core.errors import CellError
from duomind_core.planning.routines.delivery import Finish, UndeliverableError, deliver_in_hand
from duomind_core.planning.routines.grips import all_grips, taking_grips
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.set_down import leave_for
from duomind_core.planning.spots import MAX_REACH

_MAX_LINK = 2.0  # between bases that can pass an object on, in the air or on a fixture [m]


def deliver(plan_state: PlanState, name: str, finish: Finish, key: str, subgoal: str) -> None:
    """In the air if that will do. Raises CellError, for the goal at `key`, if nothing will.

    An object may be too small for two hands, or lie where no grip suits the last step. From a fixture, any can be had.
    """
    try:
        return deliver_in_hand(plan_state, name, finish, key, subgoal)
    except UndeliverableError as error:
        refusal = error
    grips = [*all_grips(plan_state.cell.spec.objects[name]), *taking_grips(plan_state.scene, name)]
    linked = _linked(plan_state, name)
    # Relays take long to try, and are no use unless they can end at an arm that could do the last step.
    if not any(finish(arm, grip) for grip in grips for arm in linked):
        if any(finish(arm, grip) for grip in grips for arm in plan_state.cell.arms if arm not in linked):
            raise refusal
        raise CellError(key, f"{refusal.cause}; no arm has the reach and room for that, with any grip")
    queue, served = deque([start := plan_state.mark()]), set[str]()
    while queue:
        before = queue.popleft()
        for taker, base in plan_state.cell.bases.items():
            plan_state.go_back(before)
            if taker in served or np.linalg.norm(base[:2, 3] - plan_state.scene.xy(name)) > 3 * MAX_REACH:
                continue
            with suppress(CellError):
                leave_for(plan_state, name, taker, key)
                served.add(taker)
                queue.append(plan_state.mark())
                return deliver_in_hand(plan_state, name, finish, key, subgoal)
    plan_state.go_back(start)
    raise refusal


def _linked(plan_state: PlanState, name: str) -> list[str]:
    """The arms that the object might get to, judged by distance alone."""
    sites = {arm: base[:2, 3] for arm, base in plan_state.cell.bases.items()}
    linked, ends = list[str](), [plan_state.scene.xy(name)]
    while ends:
        end = ends.pop()
        near = [arm for arm in sites if np.linalg.norm(sites[arm] - end) < _MAX_LINK]
        linked += near
        ends += map(sites.pop, near)
    return linked
