"""Stacks and puts. Picks and places do what they can, and a routine takes over where they are stuck."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal
from duomind_core.errors import CellError
from duomind_core.planning import causes
from duomind_core.planning.descriptions import word_place
from duomind_core.planning.grasps import is_unwieldy, why_ungraspable
from duomind_core.planning.placement_checks import cargo, stack_base, stacked
from duomind_core.planning.routines import carry
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.relay import deliver
from duomind_core.planning.routines.set_down import headroom, set_aside, setting_down
from duomind_core.planning.spots import Spots
from duomind_core.planning.task_plan import task_plan_until_stuck
from duomind_core.planning.transfers import Impasse

_SMALL = 0.3  # a surface of this radius is filled from its middle or a corner [m]
_MAX_POINTS = 20


def place(plan_state: PlanState, goals: Mapping[int, Goal]) -> None:
    """They are planned as one, since each may be in another's way. Raises CellError with the cause."""
    tried = set[tuple[str, str]]()
    while True:
        task_plan, impasse = task_plan_until_stuck(plan_state.scene, goals, plan_state.hands, plan_state.failure_counts)
        plan_state.add_task_plan(task_plan)
        if impasse is None:
            return
        attempt, cause = (impasse.object, impasse.error.key), impasse.error.cause
        if attempt in tried or not _gets_past(plan_state, impasse, goals):
            cause += ", nor a place and two grips for a handover" * isinstance(impasse.error, causes.NoRelayError)
            cause += "".join(f"; {arm} has to go on holding {name}" for arm, (name, _) in plan_state.hands.items())
            raise CellError(impasse.error.key, cause)
        tried.add(attempt)


def _gets_past(plan_state: PlanState, impasse: Impasse, goals: Mapping[int, Goal]) -> bool:
    scene, name = plan_state.scene, impasse.object
    if impasse.is_due:
        index, goal = next((index, goal) for index, goal in goals.items() if name in goal.objects)
        key, words = f"goal.{index}.{goal.kind}", word_place(goal, name)
        freed = [other for each in goals.values() for other in each.objects]
        if not why_ungraspable(scene, name) and (is_unwieldy(scene, name) or cargo(scene, name, freed)):
            carry.carry_level(plan_state, name, _points(plan_state, name, goal, None), words, key)
            return True
        with suppress(CellError):
            finish = setting_down(
                plan_state, name, words.sentence, cache(partial(_points, plan_state, name, goal)), upright=True
            )
            deliver(plan_state, name, finish, key, words.subgoal)
            return True
    if isinstance(impasse.error, causes.HemmedInError):
        with suppress(CellError):
            set_aside(plan_state, name, impasse.error.key, [goal.put.onto for goal in goals.values() if goal.put])
            return True
    return False


def _points(plan_state: PlanState, name: str, goal: Goal, arm: str | None) -> list[Array]:
    """The surface points at which the goal wants the object, for that arm or for any."""
    scene = plan_state.scene
    if goal.stack:
        under = [stack_base(scene, goal.stack), *stacked(scene, goal.stack)][-1]
        return [np.array([*goal.stack.xy, scene.top(under)])] if under else []
    assert goal.put
    onto, spots = goal.put.onto, Spots(scene, columns={}, reserved=(), tight=False, headroom=headroom(scene, name))
    near = scene.xy(onto) if scene.radius(onto) < _SMALL else scene.xy(name)
    if packed := len(goal.objects) > 1 and scene.radius(onto) < _SMALL:
        near = near + scene.pose(onto)[:2, :3] @ plan_state.cell.solids[onto].half_extents  # from one corner
    arms = [arm] if arm else plan_state.free_arms(name)
    points = chain.from_iterable(spots.free(name, [onto], [each], near, packed=packed or not arm) for each in arms)
    return list(islice(points, _MAX_POINTS))
