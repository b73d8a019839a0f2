"""The steps of a job so far, and the cell as it will stand after them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.goal_checks import UP
from duomind_core.planning.grasps import why_too_heavy
from duomind_core.planning.instructions import GoHome, Instruction, Matrix, Open, TakeHold, Withdraw, matrix
from duomind_core.planning.reach import first_reachable, is_near
from duomind_core.planning.routes import FailureCounts
from duomind_core.planning.routines.grips import Grip, backs_off_along_itself, rise_to_clear, taking_grips, way_out
from duomind_core.planning.task_plan import PlanStep, TaskPlan


class Mark(NamedTuple):
    """A moment of a plan state, to go back to."""

    steps: list[PlanStep]
    hands: dict[str, tuple[str, Grip]]
    last: dict[str, int]
    poses: Array


class PlanState:
    """Each step waits for all before it, except that an arm may fetch what lies free while others still work."""

    def __init__(self, scene: SceneState, failure_counts: FailureCounts, *, favourite: str | None = None) -> None:
        """`favourite` is the arm to try first for holding something."""
        self.scene, self.cell = scene.copy(), scene.cell
        self.failure_counts, self.favourite = failure_counts, favourite
        self.steps: list[PlanStep] = []
        self.hands: dict[str, tuple[str, Grip]] = {}  # what each busy arm holds
        self._start = scene
        self._last: dict[str, int] = {}  # each arm's latest step

    def mark(self) -> Mark:
        return Mark(self.steps.copy(), self.hands.copy(), self._last.copy(), self.scene.poses.copy())

    def go_back(self, mark: Mark) -> None:
        self.steps, self.hands, self._last = mark.steps.copy(), mark.hands.copy(), mark.last.copy()
        for index in np.flatnonzero((self.scene.poses != mark.poses).any((1, 2))):
            self.scene.move(self.scene.names[index], mark.poses[index])

    def free_arms(self, name: str) -> list[str]:
        """Those that have failed least with the object first, and then the less busy and the better placed."""
        work, xy = Counter(step.arm for step in self.steps), self.scene.xy(name)

        def rank(arm: str) -> tuple[int, float]:
            awkwardness = float(reaches(self.cell)[arm].awkwardness(xy))
            return self.failure_counts.get((arm, name), 0), 4 * awkwardness + work[arm] / 4

        return sorted((arm for arm in self.cell.arms if arm not in self.hands), key=rank)

    def holders(self, name: str) -> list[str]:
        return [arm for arm, (held, _) in self.hands.items() if held == name]

    def reaches(
        self, arm: str, name: str, grip: Grip, X_world_object: Array, back: Array, *, ignoring: Collection[str] = ()
    ) -> bool:
        """Whether the hand can hold the object at that pose, and come to it from `back` further off."""
        return _reaches(self.scene, arm, grip, X_world_object, back, {name, *ignoring})

    def can_set(self, arm: str, name: str, grip: Grip, X_world_object: Array, back: Array) -> bool:
        """As `reaches`, and the hand can then let go and back off."""
        return self.reaches(arm, name, grip, X_world_object, back) and self.can_leave(arm, name, grip, X_world_object)

    def can_leave(
        self, arm: str, name: str, grip: Grip, X_world_object: Array, *, ignoring: Collection[str] = ()
    ) -> bool:
        scene, X_world_tcp = self._with(name, X_world_object), X_world_object @ grip.X_object_tcp
        along = backs_off_along_itself(scene, name, X_world_tcp)
        back = (
            way_out(scene, grip.hand, name, X_world_tcp)
            if along
            else rise_to_clear(scene, grip.hand, name, X_world_tcp) * UP
        )
        return self.reaches(arm, name, grip, X_world_object, back, ignoring=ignoring)

    def could_take(self, arm: str, name: str, X_world_object: Array) -> bool:
        """Whether the arm would be free and able to take the object, if it lay there."""
        scene, free = self._with(name, X_world_object), self.hands.get(arm, (name,))[0] == name
        grips = taking_grips(scene, arm, name) if free and self.can_lift(arm, name) else ()
        return any(_can_take(scene, arm, name, grip) for grip in grips)

    def _with(self, name: str, X_world_object: Array) -> SceneState:
        scene = self.scene.copy()
        scene.move(name, X_world_object)
        return scene

    def ways_to_take(self, arm: str, name: str) -> Iterator[Grip]:
        near = is_near(self.cell, arm, self.scene.centre(name), self.cell.solids[name].radius)
        return (
            grip for grip in (taking_grips(self.scene, arm, name) if near else ()) if self.can_take(arm, name, grip)
        )

    def can_take(self, arm: str, name: str, grip: Grip) -> bool:
        return _can_take(self.scene, arm, name, grip)

    def can_lift(self, arm: str, name: str) -> bool:
        return why_too_heavy(self.scene, arm, name) is None

    def add(
        self, arm: str, instruction: Instruction, name: str, words: tuple[str, str], *, early: bool = False
    ) -> None:
        after = () if early else tuple(sorted(index for other, index in self._last.items() if other != arm))
        self._last[arm] = len(self.steps)
        self.steps.append(PlanStep(arm, instruction, name, after, words=words))

    def add_task_plan(self, task_plan: TaskPlan) -> None:
        """Picks and places, which keep their own order among themselves."""
        offset, earlier = len(self.steps), tuple(self._last.values())
        for step in task_plan.steps:
            after, behind = (tuple(index + offset for index in indices) for indices in (step.after, step.behind))
            self._last[step.arm] = len(self.steps)
            self.steps.append(replace(step, after=(*earlier, *after), behind=behind))
        for name, X_world in task_plan.poses.items():
            self.scene.move(name, X_world)

    def take(
        self,
        arm: str,
        name: str,
        grip: Grip,
        words: tuple[str, str],
        *,
        swivels: bool = False,
        postures: Matrix = (),
        early: bool = False,
    ) -> None:
        # Once it is held, a container's hollow is part of the load, so a hand that is still in there could never leave.
        for other, last in list(self._last.items()):
            if other not in (arm, *self.hands) and self.steps[last].object in self.scene.filling(name):
                self.add(other, GoHome(), name, ("go home", words[1]), early=True)
        x, y, z = grip.X_object_tcp[:3, 3].tolist()
        instruction = TakeHold(name, (x, y, z), matrix(grip.X_object_tcp[:3, :3]), grip.width, swivels, postures)
        self.add(arm, instruction, name, words, early=early)
        self.hands[arm] = name, grip

    def fetch(self, arm: str, name: str, grip: Grip, words: tuple[str, str]) -> None:
        """Takes an object that is to be carried off."""
        untouched = (self._start.pose(name) == self.scene.pose(name)).all() and not self._start.contents(name)
        # An arm that fetches ahead may stand in another's way, so after a failure each waits its turn.
        early = bool(untouched and not self.failure_counts and set(self._last) - {arm})
        early = early and _can_take(self._start, arm, name, grip)
        self.take(arm, name, grip, words, early=early)
        if early:  # Lifted, it can make room while it waits.
            self.add(arm, Withdraw(), name, words, early=True)

    def let_go(self, arm: str, words: tuple[str, str]) -> None:
        name, grip = self.hands.pop(arm)
        self.add(arm, Open(grip.opened), name, words)
        self.add(arm, Withdraw(), name, words)

    def move(self, name: str, X_world: Array, along_with: Sequence[str] = ()) -> None:
        change = X_world @ np.linalg.inv(self.scene.pose(name))
        for moved in (name, *along_with):
            self.scene.move(moved, change @ self.scene.pose(moved))


def _can_take(scene: SceneState, arm: str, name: str, grip: Grip) -> bool:
    back = way_out(scene, grip.hand, name, scene.pose(name) @ grip.X_object_tcp)
    return _reaches(scene, arm, grip, scene.pose(name), back, {name})


def _reaches(scene: SceneState, arm: str, grip: Grip, X_world_object: Array, back: Array, ignoring: set[str]) -> bool:
    # A linkage's fingertips advance as they close.
    advances, hands = grip.hand.reach(grip.width) > grip.hand.reach(grip.opened), grip.hands(X_world_object)
    widths = (grip.opened, grip.width) if advances else (grip.opened,)
    return all(first_reachable(scene, arm, hands, width, back, ignoring=ignoring) is not None for width in widths)
