"""Sets aside what is in a routine's way, or names it if it has to stay."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import Goal
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.goal_checks import failing, is_open
from duomind_core.planning.grasps import why_ungraspable
from duomind_core.planning.placement_checks import cargo
from duomind_core.planning.reach import in_the_way
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.set_down import set_aside

_NEARBY = 0.3  # between outlines, about what a hand and wrist need [m]
_MAX_SUSPECTS = 8
_JOINT_POSITIONS = 5
_OUT_OF_THE_CELL = 1e7  # m


def work_with_room(
    plan_state: PlanState, work: Callable[[], None], goal: Goal, key: str, reserved: Collection[str]
) -> None:
    """Does the work for the goal, after moving as few other objects as it takes. Raises CellError with the cause."""
    scene, start = plan_state.scene, plan_state.mark()
    try:
        work()
        return
    except CellError as error:
        refusal = error
    plan_state.go_back(start)

    def attempt(ignoring: Collection[str]) -> bool | None:
        for name in ignoring:
            X_world = scene.pose(name).copy()
            X_world[0, 3] += _OUT_OF_THE_CELL + 10 * scene.index[name]
            scene.move(name, X_world)
        try:
            work()
        except CellError:
            return None
        finally:
            plan_state.go_back(start)
        return True

    involved = _involved(scene, goal)
    sites = {(x, y): radius for name in involved for (x, y), radius in _sites(scene, name)}
    suspects = sorted(_suspects(plan_state, involved, sites), key=lambda name: _may_move(scene, name))
    blockers = in_the_way(attempt, suspects) if suspects else None
    if not blockers:
        raise refusal
    if staying := [name for name in blockers if not _may_move(scene, name)]:
        unnamed = [name for name in staying if name not in refusal.cause.replace(",", " ").split()]
        raise CellError(refusal.key, refusal.cause + f"; {' and '.join(unnamed)} would be in the way" * bool(unnamed))
    for name in sorted(blockers, key=scene.top, reverse=True):
        set_aside(plan_state, name, f"objects.{name}", reserved, away_from=sites)
    work()


def _involved(scene: SceneState, goal: Goal) -> list[str]:
    """The goal's objects, and the things that they go to."""
    objects = scene.cell.spec.objects
    targets = [
        goal.put.onto if goal.put else None,
        goal.inside.of if goal.inside else None,
        goal.hung.on if goal.hung else None,
        goal.held.over if goal.held else None,
        goal.struck.object if goal.struck else None,
        *(joint.to if (joint := objects[name].joint) else objects[name].covers for name in goal.objects),
    ]
    return [*goal.objects, *filter(None, targets)]


def _sites(scene: SceneState, name: str) -> Iterator[tuple[Array, float]]:
    """Circles around the thing, and around all the places that its joint takes it to."""
    yield scene.xy(name).copy(), scene.radius(name)
    if (item := scene.cell.spec.objects.get(name)) and item.joint:
        for position in np.linspace(0, item.joint.open, _JOINT_POSITIONS):
            yield item.centre_at(scene.closed_pose(name) @ item.joint.motion(position))[:2], scene.radius(name)


def _suspects(plan_state: PlanState, involved: list[str], sites: dict[tuple[float, float], float]) -> list[str]:
    """The nearest things, but for what the work stands on, and what belongs in a container that it moves."""
    scene = plan_state.scene
    gaps = np.min([scene.distances(xy) - radius for xy, radius in sites.items()], axis=0)
    spared = {*involved, *filter(None, map(scene.support, involved)), *(name for name, _ in plan_state.hands.values())}
    near = scene.select((gaps < _NEARBY) & (scene.tops > scene.bottom(involved[0]) + CONTACT), without=spared)
    return sorted(near, key=lambda name: gaps[scene.index[name]])[:_MAX_SUSPECTS]


def _may_move(scene: SceneState, name: str) -> bool:
    """Not if it has a joint or a load, or is a closed lid, or if a goal has it where it is."""
    spec = scene.cell.spec
    if name not in spec.objects or spec.objects[name].joint or why_ungraspable(scene, name) or cargo(scene, name):
        return False
    if spec.objects[name].covers:
        return is_open(scene, name)
    if spec.objects[name].wall and scene.contents(name):
        return False
    return not any(name in goal.objects and name not in failing(scene, goal, {}) for goal in spec.goal)
