"""Which arms, besides the one that a blueprint chose, could do a transfer."""

import numpy as np

from duomind_core.cell.layout import Layout
from duomind_core.planning.blueprint import Blueprint, Step
from duomind_core.planning.grasps import is_toppled, why_too_heavy
from duomind_core.planning.instructions import Place
from duomind_core.planning.reach import find_grasp, find_placement
from duomind_core.planning.routes import Setbacks


class Sharing:
    """Answers from the layout that the blueprint was made for, and so only for objects that it moves once."""

    def __init__(self, layout: Layout, blueprint: Blueprint, setbacks: Setbacks) -> None:
        self._layout, self._setbacks = layout, dict(setbacks)
        self._places = [(step.object, step.instruction) for step in blueprint.steps if _is_place(step)]
        self._known: dict[tuple[str, str], bool] = {}

    def can_take(self, arm: str, pick: Step, place: Step) -> bool:
        if (arm, pick.object) not in self._known:
            assert isinstance(place.instruction, Place)
            self._known[arm, pick.object] = self._judge(arm, pick.object, place.instruction)
        return self._known[arm, pick.object]

    def _judge(self, arm: str, name: str, place: Place) -> bool:
        layout = self._layout
        if (arm, name) in self._setbacks or sum(moved == name for moved, _ in self._places) > 1:
            return False
        if place.yaw_deg is not None or is_toppled(layout, name) or why_too_heavy(layout.cell, arm, name):
            return False
        grasp = find_grasp(layout, arm, name, askew=False)
        column = layout.column(place.xy, without=[moved for moved, _ in self._places])
        if grasp is None or grasp.rank or not column:
            return False
        # Others may get there first, and raise the surface.
        rise = sum(layout.height(other) for other, step in self._places if step == place and other != name)
        points = (np.array([*place.xy, layout.top(column[-1]) + height]) for height in {0.0, rise})
        return all(find_placement(layout, arm, name, grasp, point) is not None for point in points)


def _is_place(step: Step) -> bool:
    return isinstance(step.instruction, Place)
