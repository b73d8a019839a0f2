"""How far a task plan has come, and which steps may be taken next."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from duomind_core.errors import StepRefusedError
from duomind_core.planning.actions import Attach
from duomind_core.planning.instructions import GoHome, Instruction, Pick, Place
from duomind_core.planning.task_plan import PlanStep, TaskPlan

# How an arm would take the object of a place, if it could do that transfer in its owner's stead.
CanTake = Callable[[str, PlanStep], Attach | None]


class PlanProgress:
    def __init__(self, task_plan: TaskPlan, can_take: CanTake | None = None) -> None:
        """Without `can_take`, every step stays with the arm that the task plan gave it to."""
        self.steps = list(task_plan.steps)
        self.taken: set[int] = set()
        self.done: set[int] = set()
        self._can_take = can_take
        self._own: dict[str, list[int]] = {}  # each arm's steps that have not been taken
        for index, step in enumerate(self.steps):
            self._own.setdefault(step.arm, []).append(index)
        pairs = (pair for own in self._own.values() for pair in pairwise(own))
        self.place_of = {pick: place for pick, place in pairs if isinstance(self.steps[pick].instruction, Pick)}
        self.fixed = task_plan.fixed
        # Steps that the task plan chains together are at one site, which bears the number of the first of them.
        self._sites: list[int] = []
        for index, step in enumerate(self.steps):
            self._sites.append(self._sites[step.behind[-1]] if step.behind else index)
        self._turn_of: dict[int, int] = {}
        self._busy_until: dict[str | int, int] = {}  # the last turn of each arm and site
        self._finished = 0  # every step before this one is done

    def scheduled(self, arm: str) -> int | None:
        """The arm's next step by the schedule, once those that the schedule puts ahead of it have been taken."""
        index = self._next(arm)
        return (
            index if index is not None and self._ready(index) and self.taken >= set(self.steps[index].behind) else None
        )

    def under_way_before(self, index: int | None) -> list[int]:
        """Other arms' steps that this one follows, and that are not done."""
        if index is None:
            return []
        step = self.steps[index]
        return [other for other in {*step.after, *step.behind} - self.done if self.steps[other].arm != step.arm]

    def admissible(self, arm: str) -> list[int]:
        """Every step that the arm may take now: the scheduled one, its own others, and then other arms'."""
        first = self._next(arm)
        found = [first] if first is not None and self._ready(first) else []
        if self.fixed or (first is not None and first not in self.place_of):
            return found
        found += [index for index in self._own.get(arm, ()) if index != first and self._is_open(index)]
        if self._can_take:
            others = (index for other, own in self._own.items() if other != arm for index in own)
            found += sorted(index for index in others if self._is_open(index) and self.could_take(arm, index))
        return found

    def could_take(self, arm: str, pick: int) -> bool:
        """Whether the arm could do this pick's transfer in its owner's stead."""
        step = self.steps[pick]
        if self._can_take is None or self.fixed or step.turn is not None or pick not in self.place_of:
            return False
        return self._can_take(arm, self.steps[self.place_of[pick]]) is not None

    def match(self, arm: str, instruction: Instruction) -> int:
        """The admissible step that is this instruction. Raises StepRefusedError if there is none."""
        first = self._next(arm)
        if first is not None and self.steps[first].instruction == instruction and self._ready(first):
            return first
        for index in self.admissible(arm):
            if self.steps[index].instruction == instruction:
                return index
        raise StepRefusedError(f"{arm} cannot {instruction}: {self._refusal(arm, instruction)}")

    def step_for(self, arm: str, index: int) -> PlanStep:
        """The step as that arm would do it."""
        step = self.steps[index]
        if arm == step.arm or self._can_take is None:
            return step
        return replace(step, action=self._can_take(arm, self.steps[self.place_of[index]]))

    def take(self, index: int, arm: str | None = None) -> None:
        """`arm` is the step's owner by default."""
        owner = self.steps[index].arm
        arm = arm or owner
        self.steps[index] = self.step_for(arm, index)
        if index != self._next(arm):
            # Out of its turn, a load goes down at once: what the schedule puts ahead of it may be waiting for this arm.
            for moved in (self.place_of[index], index):
                self._own[owner].remove(moved)
                self._own.setdefault(arm, []).insert(0, moved)
                self.steps[moved] = replace(self.steps[moved], arm=arm, behind=())
        self.taken.add(index)
        self._own[arm].remove(index)
        step, used = self.steps[index], (arm, self._sites[index])
        earlier = *(self._turn_of[other] for other in step.after), *(self._busy_until.get(key, 0) for key in used)
        self._turn_of[index] = max(earlier) + (not isinstance(step.instruction, GoHome))
        self._busy_until |= dict.fromkeys(used, self._turn_of[index])

    @property
    def turns(self) -> int:
        """That the steps taken so far need, in the order taken, when each pick and place is one turn."""
        return max(self._busy_until.values(), default=0)

    @property
    def places(self) -> list[int]:
        """One step for each transfer."""
        return [index for index, step in enumerate(self.steps) if isinstance(step.instruction, Place)]

    def reorder(self, places: Sequence[int]) -> None:
        """Before any step is taken, makes this the schedule. Raises StepRefusedError if it cannot be carried out."""
        own = self.rehearse(places)
        self.steps = [replace(step, behind=()) for step in self.steps]
        site = self._sites
        last: dict[int, int] = {}
        for place in places:
            if site[place] in last:
                self.steps[place] = replace(self.steps[place], behind=(last[site[place]],))
            last[site[place]] = place
        self._own = own

    def rehearse(self, places: Sequence[int]) -> dict[str, list[int]]:
        """Each arm's steps, if all transfers end in this order. Raises StepRefusedError if they cannot."""
        pick_of = {place: pick for pick, place in self.place_of.items()}
        own: dict[str, list[int]] = {}
        for place in places:
            own.setdefault(self.steps[place].arm, []).extend([pick_of[place], place] if place in pick_of else [place])
        waiting, taken = {arm: steps[::-1] for arm, steps in own.items()}, set[int]()

        def take(index: int) -> None:
            for earlier in self.steps[index].after:
                if earlier not in taken:
                    if earlier not in self.place_of or waiting[self.steps[earlier].arm][-1] != earlier:
                        raise StepRefusedError(f"'{self.steps[earlier]}' must come before '{self.steps[index]}'")
                    take(earlier)
            taken.add(waiting[self.steps[index].arm].pop())

        for place in places:
            while place not in taken:
                take(waiting[self.steps[place].arm][-1])
        return own

    def _next(self, arm: str) -> int | None:
        return next(iter(self._own.get(arm, ())), None)

    def _is_open(self, index: int) -> bool:
        """Whether it is a pick that can be placed at once: a hand that waits while full could jam the others."""
        if index not in self.place_of or not self._ready(index):
            return False
        return all(earlier == index or earlier in self.taken for earlier in self.steps[self.place_of[index]].after)

    def _awaited(self, step: PlanStep) -> list[int]:
        awaited = [index for index in step.after if index not in self.taken]
        if step.turn is not None:
            while self._finished in self.done:
                self._finished += 1
            if self._finished < len(self.steps) and (self.steps[self._finished].turn or 0) < step.turn:
                awaited.append(self._finished)
        return awaited

    def _ready(self, index: int) -> bool:
        return not self._awaited(self.steps[index])

    def _refusal(self, arm: str, instruction: Instruction) -> str:
        alike = [i for i, step in enumerate(self.steps) if step.instruction == instruction]
        left = [index for index in alike if index not in self.taken]
        if own := [index for index in left if self.steps[index].arm == arm]:
            awaited = self._awaited(self.steps[own[0]]) or self._own[arm]
            return f"out of order: '{self.steps[awaited[0]]}' comes first"
        if left:
            return f"unowned: that step belongs to {self.steps[left[0]].arm}"
        return f"{self.steps[alike[-1]].arm} has taken that step" if alike else "it is not a step of the plan"
