"""How far a blueprint has come, and which steps may be taken next."""

from itertools import pairwise

from duomind_core.errors import StepRefusedError
from duomind_core.planning.blueprint import Blueprint, Step
from duomind_core.planning.instructions import Instruction, Pick


class Progress:
    def __init__(self, blueprint: Blueprint) -> None:
        self.steps = blueprint.steps
        self.taken: set[int] = set()
        self.done: set[int] = set()
        self._own: dict[str, list[int]] = {}  # each arm's steps that have not been taken
        for index, step in enumerate(self.steps):
            self._own.setdefault(step.arm, []).append(index)
        self._sequel = {first: second for own in self._own.values() for first, second in pairwise(own)}
        self._last: dict[str, int] = {}
        self._finished = 0  # every step before this one is done

    def scheduled(self, arm: str) -> int | None:
        """The arm's next step by the schedule, once those that the schedule puts ahead of it have been taken."""
        index = self._next(arm)
        return (
            index if index is not None and self._ready(index) and self.taken >= set(self.steps[index].behind) else None
        )

    def admissible(self, arm: str) -> list[int]:
        """Every step that the arm may take now, the scheduled one first."""
        first = self._next(arm)
        if first is None:
            return []
        others = [index for index in self._own[arm] if index != first and self._may_jump_to(index, first)]
        return [index for index in (first, *others) if self._ready(index)]

    def match(self, arm: str, instruction: Instruction) -> int:
        """The admissible step that is this instruction. Raises StepRefusedError if there is none."""
        first = self._next(arm)
        if first is not None and self.steps[first].instruction == instruction and self._ready(first):
            return first
        for index in self.admissible(arm):
            if self.steps[index].instruction == instruction:
                return index
        raise StepRefusedError(f"{arm} cannot {instruction}: {self._refusal(arm, instruction)}")

    def take(self, index: int) -> None:
        self.taken.add(index)
        self._own[self.steps[index].arm].remove(index)
        self._last[self.steps[index].arm] = index

    def _next(self, arm: str) -> int | None:
        last = self._last.get(arm)
        if last is not None and isinstance(self.steps[last].instruction, Pick):
            return self._sequel[last]
        return next(iter(self._own.get(arm, ())), None)

    def _may_jump_to(self, index: int, first: int) -> bool:
        """Only to a pick that can be placed at once: a hand that waits while full could jam the others."""
        if not all(isinstance(self.steps[step].instruction, Pick) for step in (index, first)):
            return False
        return all(earlier == index or earlier in self.taken for earlier in self.steps[self._sequel[index]].after)

    def _awaited(self, step: Step) -> list[int]:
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
        alike = [i for i, step in enumerate(self.steps) if step.instruction == instruction and i not in self.taken]
        own = [index for index in alike if self.steps[index].arm == arm]
        if own:
            awaited = self._awaited(self.steps[own[0]]) or self._own[arm]
            return f"out of order: '{self.steps[awaited[0]]}' comes first"
        return f"unowned: that step belongs to {self.steps[alike[0]].arm}" if alike else "it is not a step of the plan"
