"""What an agent knows of its arm and the cell. It is plain data, so an agent need not share the arm's process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from duomind_core.planning.instructions import Instruction


@dataclass(frozen=True, slots=True)
class Observation:
    arm: str
    time: float
    task: str
    objects: Mapping[str, tuple[float, float, float]]  # centres in the world
    holding: str | None  # once the instructions already accepted have run
    admissible: tuple[Instruction, ...]
    scheduled: Instruction | None  # the one that the schedule wants now; None if it wants the arm to wait


class ArmPort(Protocol):
    """An agent's only way to its arm."""

    def observe(self) -> Observation | None:
        """None while the arm has enough to do, or nothing that it may do."""

    def submit(self, instruction: Instruction) -> str | None:
        """Returns the verifier's reason if it refuses."""
