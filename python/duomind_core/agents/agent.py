"""One arm's mind: it observes, lets its orchestrator choose, and hands the choice to the verifier."""

from typing import Protocol

from duomind_core.agents.observation import ArmPort, Observation
from duomind_core.planning.instructions import Instruction


class Orchestrator(Protocol):
    def decide(self, observation: Observation) -> Instruction | None:
        """The arm's next instruction, or None to wait."""


class RuleOrchestrator:
    """Follows the schedule."""

    def decide(self, observation: Observation) -> Instruction | None:
        return observation.scheduled


class Agent:
    def __init__(self, port: ArmPort, orchestrator: Orchestrator) -> None:
        self._port, self._orchestrator = port, orchestrator

    def step(self) -> bool:
        """Whether it gave its arm an instruction."""
        observation = self._port.observe()
        instruction = self._orchestrator.decide(observation) if observation else None
        return instruction is not None and self._port.submit(instruction) is None
