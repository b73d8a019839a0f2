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
from duomind_core.planning.blueprint import blueprint_until_stuck
from duomind_core.planning.goals import cargo, stack_base, stacked
from duomind_core.planning.grasps import is_unwieldy, why_ungraspable
from duomind_core.planning.routines import holding
from duomind_core.planning.routines.rehearsal import Rehearsal
from duomind_core.planning.routines.relay import deliver
from duomind_core.planning.routines.setting import headroom, set_aside, setting_down
from duomind_core.planning.spots import Spots
from duomind_core.planning.transfers import Impasse
from duomind_core.planning.wording import word_place

_SMALL = 0.3  # a surface of this radius is filled from its middle or a corner [m]
_MAX_POINTS = 20


def place(rehearsal: Rehearsal, goals: Mapping[int, Goal]) -> None:
    """They are planned as one, since each may be in another's way. Raises CellError with the cause."""
    tried = set[tuple[str, str]]()
    while True:
        blueprint, impasse = blueprint_until_stuck(rehearsal.layout, goals, rehearsal.hands, rehearsal.setbacks)
        rehearsal.add_blueprint(blueprint)
        if impasse is None:
            return
        attempt, cause = (impasse.object, impasse.error.key), impasse.error.cause
        if attempt in tried or not _gets_past(rehearsal, impasse, goals):
            cause += ", nor a place and two grips for a handover" * isinstance(impasse.error, causes.NoRelayError)
            cause += "".join(f"; {arm} has to go on holding {name}" for arm, (name, _) in rehearsal.hands.items())
            raise CellError(impasse.error.key, cause)
        tried.add(attempt)


def _gets_past(rehearsal: Rehearsal, impasse: Impasse, goals: Mapping[int, Goal]) -> bool:
    layout, name = rehearsal.layout, impasse.object
    if impasse.is_due:
        index, goal = next((index, goal) for index, goal in goals.items() if name in goal.objects)
        key, words = f"goal.{index}.{goal.kind}", word_place(goal, name)
        freed = [other for each in goals.values() for other in each.objects]
        if not why_ungraspable(layout, name) and (is_unwieldy(layout, name) or cargo(layout, name, freed)):
            holding.carry_level(rehearsal, name, _points(rehearsal, name, goal, None), words, key)
            return True
        with suppress(CellError):
            finish = setting_down(
                rehearsal, name, words.sentence, cache(partial(_points, rehearsal, name, goal)), upright=True
            )
            deliver(rehearsal, name, finish, key, words.subgoal)
            return True
    if isinstance(impasse.error, causes.HemmedInError):
        with suppress(CellError):
            set_aside(rehearsal, name, impasse.error.key, [goal.put.onto for goal in goals.values() if goal.put])
            return True
    return False


def _points(rehearsal: Rehearsal, name: str, goal: Goal, arm: str | None) -> list[Array]:
    """The surface points at which the goal wants the object, for that arm or for any."""
    layout = rehearsal.layout
    if goal.stack:
        under = [stack_base(layout, goal.stack), *stacked(layout, goal.stack)][-1]
        return [np.array([*goal.stack.xy, layout.top(under)])] if under else []
    assert goal.put
    onto, spots = goal.put.onto, Spots(layout, columns={}, reserved=(), tight=False, headroom=headroom(layout, name))
    near = layout.xy(onto) if layout.radius(onto) < _SMALL else layout.xy(name)
    if packed := len(goal.objects) > 1 and layout.radius(onto) < _SMALL:
        near = near + layout.pose(onto)[:2, :3] @ rehearsal.cell.solids[onto].half_extents  # from one corner
    arms = [arm] if arm else rehearsal.free_arms(name)
    points = chain.from_iterable(spots.free(name, [onto], [each], near, packed=packed or not arm) for each in arms)
    return list(islice(points, _MAX_POINTS))
