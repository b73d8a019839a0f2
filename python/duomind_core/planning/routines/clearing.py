"""Sets aside what is in a routine's way, or names it if it has to stay."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal
from duomind_core.cell.layout import CONTACT, Layout
from duomind_core.errors import CellError
from duomind_core.planning.conditions import failing, is_open
from duomind_core.planning.goals import cargo
from duomind_core.planning.grasps import why_ungraspable
from duomind_core.planning.reach import in_the_way
from duomind_core.planning.routines.rehearsal import Rehearsal
from duomind_core.planning.routines.setting import set_aside

_NEARBY = 0.3  # between outlines, about what a hand and wrist need [m]
_MAX_SUSPECTS = 8
_JOINT_POSITIONS = 5
_OUT_OF_THE_CELL = 1e7  # m


def work_with_room(
    rehearsal: Rehearsal, work: Callable[[], None], goal: Goal, key: str, reserved: Collection[str]
) -> None:
    """Does the work for the goal, after moving as few other objects as it takes. Raises CellError with the cause."""
    layout, start = rehearsal.layout, rehearsal.mark()
    try:
        work()
        return
    except CellError as error:
        refusal = error
    rehearsal.go_back(start)

    def attempt(ignoring: Collection[str]) -> bool | None:
        for name in ignoring:
            X_world = layout.pose(name).copy()
            X_world[0, 3] += _OUT_OF_THE_CELL + 10 * layout.index[name]
            layout.move(name, X_world)
        try:
            work()
        except CellError:
            return None
        finally:
            rehearsal.go_back(start)
        return True

    involved = _involved(layout, goal)
    sites = {(x, y): radius for name in involved for (x, y), radius in _sites(layout, name)}
    suspects = sorted(_suspects(rehearsal, involved, sites), key=lambda name: _may_move(layout, name))
    blockers = in_the_way(attempt, suspects) if suspects else None
    if not blockers:
        raise refusal
    if staying := [name for name in blockers if not _may_move(layout, name)]:
        unnamed = [name for name in staying if name not in refusal.cause.replace(",", " ").split()]
        raise CellError(refusal.key, refusal.cause + f"; {' and '.join(unnamed)} would be in the way" * bool(unnamed))
    for name in sorted(blockers, key=layout.top, reverse=True):
        set_aside(rehearsal, name, f"objects.{name}", reserved, away_from=sites)
    work()


def _involved(layout: Layout, goal: Goal) -> list[str]:
    """The goal's objects, and the things that they go to."""
    objects = layout.cell.spec.objects
    targets = [
        goal.put.onto if goal.put else None,
        goal.inside.of if goal.inside else None,
        goal.hung.on if goal.hung else None,
        goal.held.over if goal.held else None,
        goal.struck.object if goal.struck else None,
        *(joint.to if (joint := objects[name].joint) else objects[name].covers for name in goal.objects),
    ]
    return [*goal.objects, *filter(None, targets)]


def _sites(layout: Layout, name: str) -> Iterator[tuple[Array, float]]:
    """Circles around the thing, and around all the places that its joint takes it to."""
    yield layout.xy(name).copy(), layout.radius(name)
    if (item := layout.cell.spec.objects.get(name)) and item.joint:
        for position in np.linspace(0, item.joint.open, _JOINT_POSITIONS):
            yield (layout.closed_pose(name) @ item.joint.motion(position))[:2, 3], layout.radius(name)


def _suspects(rehearsal: Rehearsal, involved: list[str], sites: dict[tuple[float, float], float]) -> list[str]:
    """The nearest things, but for what the work stands on, and what belongs in a container that it moves."""
    layout = rehearsal.layout
    gaps = np.min([layout.distances(xy) - radius for xy, radius in sites.items()], axis=0)
    spared = {*involved, *filter(None, map(layout.support, involved)), *(name for name, _ in rehearsal.hands.values())}
    near = layout.select((gaps < _NEARBY) & (layout.tops > layout.bottom(involved[0]) + CONTACT), without=spared)
    return sorted(near, key=lambda name: gaps[layout.index[name]])[:_MAX_SUSPECTS]


def _may_move(layout: Layout, name: str) -> bool:
    """Not if it has a joint or a load, or is a closed lid, or if a goal has it where it is."""
    spec = layout.cell.spec
    if name not in spec.objects or spec.objects[name].joint or why_ungraspable(layout, name) or cargo(layout, name):
        return False
    if spec.objects[name].covers:
        return is_open(layout, name)
    if spec.objects[name].wall and layout.contents(name):
        return False
    return not any(name in goal.objects and name not in failing(layout, goal, {}) for goal in spec.goal)
