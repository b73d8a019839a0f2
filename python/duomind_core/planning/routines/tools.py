"""Bringing a named point of a held object to something: a loop onto a hook, a hammer's head onto its mark."""

from collections.abc import Iterator

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.goals import HOOK, LOOP, Hung, Struck
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.causes import cannot_hold
from duomind_core.planning.goal_checks import UP, striking_face, top_centre
from duomind_core.planning.grasps import HALF_TURN, about_z, load_clearance, poses
from duomind_core.planning.hooks import sag
from duomind_core.planning.instructions import Bring, matrix
from duomind_core.planning.routines.grips import Grip
from duomind_core.planning.routines.plan_state import PlanState
from duomind_core.planning.routines.relay import deliver
from duomind_core.planning.routines.set_down import bring
from duomind_core.poses import relative

_STROKE = 0.08  # of a blow [m]
# The blow ends this far into its mark, which the grip and the arm's tracking bound can take up [m].
_FOLLOW_THROUGH = 0.001
_HEADINGS = about_z(np.arange(12) * np.pi / 6)


def hang(plan_state: PlanState, goal: Hung, key: str) -> None:
    scene, name = plan_state.scene, goal.object

    def finish(arm: str, grip: Grip) -> Bring | None:
        for X_world, back in _threaded(scene, name, goal.on):
            if plan_state.can_set(arm, name, grip, X_world, back):
                return bring(scene, name, f"hang {name} on {goal.on}", [X_world], goal.on, back, drop=0.0)
        return None

    deliver(plan_state, name, finish, key, f"{name} hangs on {goal.on}")
    plan_state.move(name, _shifted(scene.pose(name), -sag(scene, name, goal.on) * UP))


def take_down(plan_state: PlanState, name: str, carrier: str, key: str) -> None:
    """Lifts the loop and slides it off the hook. The object stays in the hand."""
    scene, words = plan_state.scene, (f"take {name} off {carrier}", f"{name} is off {carrier}")
    X_world, back = max(_threaded(scene, name, carrier), key=lambda way: (way[0] * scene.pose(name))[:3, :3].sum())
    for arm in filter(lambda arm: plan_state.can_lift(arm, name), plan_state.free_arms(name)):
        for grip in plan_state.ways_to_take(arm, name):
            if plan_state.reaches(arm, name, grip, X_world, back):
                plan_state.take(arm, name, grip, words)
                for target in (X_world, _shifted(X_world, back)):
                    local = matrix(relative(scene.pose(carrier), target))
                    plan_state.add(arm, Bring(name, words[0], (local,), carrier, straight=True), name, words)
                    plan_state.move(name, target)
                return
    raise cannot_hold(scene, name, key, f"no free arm can take hold of {name} and slide it off {carrier}")


def _threaded(scene: SceneState, name: str, carrier: str) -> Iterator[tuple[Array, Array]]:
    """The object's two poses with its loop's point at the hook's, each with the way from there off the hook.

    The hook's x axis runs out along it, and the loop's through the loop. Both z axes point up.
    """
    item, X_world_hook = scene.cell.solids[name], scene.point(carrier, HOOK)
    outward, X_loop_object = X_world_hook[:3, 0], np.linalg.inv(item.points[LOOP].pose)
    for X_world in (X_world_hook @ X_loop_object, X_world_hook @ HALF_TURN @ X_loop_object):
        trailing = item.reach(-outward @ X_world[:3, :3]) - X_world[:3, 3] @ outward
        yield X_world, (scene.reach(carrier, outward) + trailing + load_clearance(scene.cell)) * outward


def _shifted(X_world: Array, by: Array) -> Array:
    shifted: Array = poses(X_world[None, :3, :3], X_world[:3, 3] + by)[0]
    return shifted


def strike(plan_state: PlanState, goal: Struck, key: str) -> None:
    """The head strikes along its own -z, and stays there."""
    scene, tool = plan_state.scene, goal.tool
    X_world_head = poses(_HEADINGS, top_centre(scene, goal.object) - _FOLLOW_THROUGH * UP)
    blows = X_world_head @ np.linalg.inv(striking_face(plan_state.cell.solids[tool]))

    def finish(arm: str, grip: Grip) -> Bring | None:
        targets = [X_world for X_world in blows if plan_state.reaches(arm, tool, grip, X_world, _STROKE * UP)]
        return bring(scene, tool, f"strike {goal.object} with {tool}", targets, goal.object, _STROKE * UP, drop=None)

    deliver(plan_state, tool, finish, key, f"{goal.object} has been struck")
