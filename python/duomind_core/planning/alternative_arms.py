"""Which arms, besides the one that a task plan chose, could do a transfer."""

import numpy as np

from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.grasps import is_toppled, why_too_heavy
from duomind_core.planning.instructions import Place
from duomind_core.planning.reach import find_grasp, find_placement
from duomind_core.planning.routes import FailureCounts
from duomind_core.planning.surfaces import open_column
from duomind_core.planning.task_plan import PlanStep, TaskPlan


class AlternativeArms:
    """Answers from the layout that the task plan was made for, and so only for objects that it moves once."""

    def __init__(self, scene: SceneState, task_plan: TaskPlan, failure_counts: FailureCounts) -> None:
        self._scene, self._failure_counts = scene, dict(failure_counts)
        self._places = [(step.object, step.instruction) for step in task_plan.steps if _is_place(step)]
        self._known: dict[tuple[str, str], bool] = {}

    def can_take(self, arm: str, pick: PlanStep, place: PlanStep) -> bool:
        if (arm, pick.object) not in self._known:
            assert isinstance(place.instruction, Place)
            self._known[arm, pick.object] = self._judge(arm, pick.object, place.instruction)
        return self._known[arm, pick.object]

    def _judge(self, arm: str, name: str, place: Place) -> bool:
        scene = self._scene
        if (arm, name) in self._failure_counts or sum(moved == name for moved, _ in self._places) > 1:
            return False
        if place.yaw_deg is not None or is_toppled(scene, name) or why_too_heavy(scene, arm, name):
            return False
        grasp = find_grasp(scene, arm, name, askew=False)
        moved = [other for other, _ in self._places]
        column = [place.onto] if place.onto else open_column(scene, place.xy, [arm], moved)
        if grasp is None or grasp.rank or not column or place.onto in moved:
            return False
        # Others may get there first, and raise the surface.
        rise = sum(scene.height(other) for other, step in self._places if step == place and other != name)
        points = (np.array([*place.xy, scene.level_at(column[-1], name, place.xy) + height]) for height in {0.0, rise})
        return all(find_placement(scene, arm, name, grasp, point) is not None for point in points)


def _is_place(step: PlanStep) -> bool:
    return isinstance(step.instruction, Place)
