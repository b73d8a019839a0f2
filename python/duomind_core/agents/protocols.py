"""What an `AgentGroup` needs of the executive, of a server for other processes' agents, and of an operator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from duomind_core.agents.observation import Choice, Observation, Option
from duomind_core.agents.usage import CallStatus


class Work(Protocol):
    """What the agents work on: it says what each may do, and takes what they choose."""

    @property
    def plan(self) -> int: ...
    def observe(self, arm: str) -> Observation | None: ...
    def submit(self, arm: str, choice: Choice) -> str | None: ...


class RemoteAgents(Protocol):
    @property
    def thinking(self) -> Mapping[Any, CallStatus]: ...
    def serve(self, plan: int | None) -> None: ...


class AgentServer(Protocol):
    """Answers the agents in other processes, between ticks."""

    @property
    def agents(self) -> RemoteAgents: ...
    def absent(self) -> list[str]: ...
    def attend(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Release:
    """The end of an arm's wait for approval."""

    arm: str
    option: Option | None  # that may now go to the verifier; None if the proposal has lapsed
    revised: bool = False


class OperatorGate(Protocol):
    """Holds the agents and their choices back for a person. `viewer.operator_control` describes each member."""

    messages: tuple[str, ...]
    waited: float
    last_waited: float

    @property
    def stopped(self) -> bool: ...
    def may_decide(self, arm: str) -> bool: ...
    def holds_back(self, arm: str, choice: Choice, observation: Observation | None) -> bool: ...
    def release(self, observe: Callable[[str], Observation | None], plan: int) -> Release | None: ...
