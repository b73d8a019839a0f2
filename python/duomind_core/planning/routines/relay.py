"""Gets an object into a hand that can do the last step with it, setting it down on the way if need be."""

from collections import deque
from contextlib import suppress

from duomind_core.errors import CellError
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.gripper import hands
from duomind_core.planning.routines.delivery import Finish, UndeliverableError, deliver_in_hand
from duomind_core.planning.routines.grips import all_grips, taking_grips
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.set_down import leave_for

_MAX_LINK = 2.5  # between bases that can pass an object on, in the air or on a fixture, over the longest radius


def deliver(plan_state: PlanState, name: str, finish: Finish, key: str, subgoal: str) -> None:
    """In the air if that will do. Raises CellError, for the goal at `key`, if nothing will.

    An object may be too small for two hands, or lie where no grip suits the last step. From a fixture, any can be had.
    """
    try:
        return deliver_in_hand(plan_state, name, finish, key, subgoal)
    except UndeliverableError as error:
        refusal = error
    cell = plan_state.cell
    grips = {
        arm: [*all_grips(hand, name), *taking_grips(plan_state.scene, arm, name)] for arm, hand in hands(cell).items()
    }
    linked = _linked(plan_state, name)
    # Relays take long to try, and are no use unless they can end at an arm that could do the last step.
    if not any(finish(arm, grip) for arm in linked for grip in grips[arm]):
        if any(finish(arm, grip) for arm in cell.arms if arm not in linked for grip in grips[arm]):
            raise refusal
        raise CellError(key, f"{refusal.cause}; no arm has the reach and room for that, with any grip")
    queue, served = deque([start := plan_state.mark()]), set[str]()
    while queue:
        before = queue.popleft()
        for taker, reach in reaches(cell).items():
            plan_state.go_back(before)
            if taker in served or reach.distances(plan_state.scene.xy(name)) > 3 * reach.radius:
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
    longest = max(reach.radius for reach in reaches(plan_state.cell).values())
    while ends:
        end = ends.pop()
        near = [arm for arm in sites if reaches(plan_state.cell)[arm].distances(end) < _MAX_LINK * longest]
        linked += near
        ends += map(sites.pop, near)
    return linked
