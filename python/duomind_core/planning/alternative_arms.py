"""Which arms, besides the one that a task plan chose, could do a transfer."""

from collections import Counter

import numpy as np

from duomind_core.cell.scene_state import UP
from duomind_core.planning.actions import Attach, Detach
from duomind_core.planning.grasps import why_too_heavy
from duomind_core.planning.grips import first_with_room, takeable, taking_grips
from duomind_core.planning.hand_room import HandRoom
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.resting import shifted
from duomind_core.planning.task_plan import PlanStep, TaskPlan


class AlternativeArms:
    """Answers from the layout that the task plan was made for, and so only for objects that it moves once."""

    def __init__(self, start: PlanState, task_plan: TaskPlan) -> None:
        self._scene, self._failures = start.scene, dict(start.given.failures)
        self._places = [step for step in task_plan.steps if isinstance(step.action, Detach)]
        self._moves = Counter(step.object for step in self._places)
        self._known: dict[tuple[str, str | None], Attach | None] = {}

    def attach(self, arm: str, place: PlanStep) -> Attach | None:
        """How the arm would take the object of this step, if it could then do the step."""
        if (arm, place.object) not in self._known:
            self._known[arm, place.object] = self._judge(arm, str(place.object), place)
        return self._known[arm, place.object]

    def _judge(self, arm: str, name: str, place: PlanStep) -> Attach | None:
        scene, detach = self._scene, place.action
        assert isinstance(detach, Detach)
        if (arm, name) in self._failures or self._moves[name] > 1 or self._moves[detach.anchor]:
            return None
        grips = next(takeable(scene, arm, name, taking_grips(scene, arm, name)), None)
        if grips is None or grips[0].rank or why_too_heavy(scene, arm, name):
            return None
        poses = scene.pose(detach.anchor) @ detach.held_poses if detach.anchor else detach.held_poses
        # Others may get there first, or later, and change the height.
        layer = [other for other in self._places if place.outcome.layer and other.outcome.layer == place.outcome.layer]
        rises = np.array([other.outcome.sites[0, 3] for other in (place, *layer)]) - place.outcome.sites[0, 3]
        room = HandRoom(scene, arm, ignoring=[str(name) for name in self._moves])
        heights = (shifted(poses, rise * UP) for rise in {rises.min(), rises.max()})
        fits = all(first_with_room(room, name, grips[0], X_world) is not None for X_world in heights)
        return Attach(name, grips if detach.on_top else grips[:1]) if fits else None
