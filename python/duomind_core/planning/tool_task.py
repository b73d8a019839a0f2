"""The task of having a tool at a pose, or along a path."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.scene_state import UP
from duomind_core.errors import CellError
from duomind_core.planning import causes
from duomind_core.planning.actions import Follow, Move
from duomind_core.planning.arm_reach import reaches
from duomind_core.planning.instructions import Perform
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.resting import shifted
from duomind_core.planning.task_plan import Words
from duomind_core.planning.tasks import Effort, Task, Way

_LIFT_OFF = 0.02  # back along the tool [m]


@dataclass(eq=False)
class ToolAt(Task):
    key: str
    action: Move | Follow
    words: Words
    arms: Collection[str] | None = None

    @property
    def id(self) -> Hashable:
        return self.key

    def ends(self, state: PlanState, arm: str | None = None) -> tuple[Array, Array]:
        return self.action.poses[0, :3, 3], self.action.poses[-1, :3, 3]

    def ways(self, state: PlanState, arm: str | None, effort: Effort) -> Iterator[Way]:
        for each in state.nearest_free_arms(self.ends(state)[0]) if effort != Effort.ASKEW else ():
            allowed = each in (self.arms or [each]) and (effort != Effort.DIRECT or each == arm)
            if allowed and all(map(reaches(state.cell)[each].is_near, self.ends(state))):
                yield partial(self.go, arm=each)

    def seems_feasible(self, state: PlanState) -> bool:
        return False  # Nothing is set aside for it, since the work may be meant for that very thing.

    def refusal(self, state: PlanState) -> CellError:
        if error := causes.rehearsal_refusal(state, None, self.key):
            return error
        bounds, ends, allowed = reaches(state.cell), self.ends(state), self.arms or state.cell.arms
        for arm in (arm for arm in allowed if all(map(bounds[arm].is_near, ends))):
            cause = f"has to go on holding {state.holding[arm]}" if arm in state.hands else "has other work"
            return CellError(self.key, f"no free arm can do it: {arm} could, but {cause}")
        far = max(ends, key=lambda xyz: min(float(bounds[arm].distances(xyz)) for arm in allowed))
        if all(any(bounds[arm].is_near(xyz) for arm in allowed) for xyz in ends):
            return CellError(self.key, "unreachable: no one arm reaches both of its ends")
        return CellError(self.key, f"unreachable: {causes.nearest(state.scene, far, allowed)}")

    def go(self, state: PlanState, arm: str, action: Move | None = None, after: Collection[int] = ()) -> None:
        """`action` is its own, narrowed down."""
        told = Perform(self.words.sentence)
        state.do(arm, told, action or self.action, None, self.words, fulfils=True, after=after)
        if isinstance(self.action, Follow) and self.action.touches:
            lift_off = Follow(shifted(np.eye(4), -_LIFT_OFF * UP)[None], touches=self.action.touches, from_tool=True)
            state.do(arm, Perform("lift off"), lift_off, None, self.words)
        state.achieved |= {self.key}
