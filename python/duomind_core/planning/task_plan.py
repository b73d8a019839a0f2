"""The task plan: every arm's steps, and what each waits for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from duomind_core import _core
from duomind_core.arrays import Array
from duomind_core.errors import CellError
from duomind_core.planning.actions import Action
from duomind_core.planning.grips import Grip
from duomind_core.planning.instructions import GoHome, Instruction, Pick, Place

ScheduleKind = Literal["async", "turns", "waves"]


class Words(NamedTuple):
    """In which agents speak of a step. A pick has the same as its place."""

    sentence: str
    subgoal: str


@dataclass(frozen=True, slots=True, eq=False)
class Outcome:
    """What a step occupies and changes, as it was rehearsed."""

    sites: Array = field(default_factory=lambda: np.empty((0, 4)))  # upright cylinders: x, y, radius and top
    poses: Mapping[str, Array] = field(default_factory=dict)  # of the objects that it moves
    hold: tuple[str, Grip] | None = None  # what its arm then has hold of
    moves: tuple[_core.Move, ...] = ()
    end: float = 0.0  # an estimate, on the cell's clock [s]
    layer: tuple[str, int] | None = None  # steps onto one layer of a stack may come in any order


@dataclass(frozen=True, slots=True)
class PlanStep:
    arm: str
    instruction: Instruction
    object: str | None
    words: Words
    action: Action | None = None  # None where the instruction says all
    after: tuple[int, ...] = ()  # steps whose moves come first
    awaits: tuple[int, ...] = ()  # those of them that must have ended before its own is planned
    behind: tuple[int, ...] = ()  # steps that the schedule puts first in a place that only one arm can use
    turn: int | None = None  # under a barrier protocol, it waits until all earlier turns are done
    stage: int = 0  # so many stages must have been seen to hold
    outcome: Outcome = field(default_factory=Outcome)

    def __str__(self) -> str:
        return f"{self.arm}: {self.instruction}".replace(" it ", f" {self.object} ", 1)


@dataclass(frozen=True, slots=True)
class TaskPlan:
    steps: tuple[PlanStep, ...] = ()  # in the schedule's order, which their dependencies refer to
    turns: int = 0  # that the job takes when each step is one turn
    lower_bound: int | None = 0  # on those turns, for any order of these steps; None if their order is fixed
    left_out: tuple[CellError, ...] = ()  # why each object that cannot be had stays where it is
    choices: tuple[str, ...] = ()  # how it has read goals that could mean several things

    @property
    def fixed(self) -> bool:
        """Whether each arm must take its own steps, in their order."""
        return not all(isinstance(step.instruction, Pick | Place | GoHome) and not step.awaits for step in self.steps)
