"""One arm's mind: it observes, lets its orchestrator choose, tells its peers, and hands the choice to the verifier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from duomind_core.agents.messages import Mailbox, Message
from duomind_core.agents.observation import WAIT, ArmPort, Choice, Observation, Option
from duomind_core.cameras.frames import Frame


@dataclass(frozen=True, slots=True)
class Decision:
    """A choice, and what to tell the peers about it. What is left out is taken from the observation."""

    instruction: Choice | None  # None tells the peers that the arm waits
    subgoal: str | None = None
    belief: str | None = None
    uncertainty: str | None = None
    basis: Observation | None = None  # the one that it was made from, if that was an earlier one


class Orchestrator(Protocol):
    """Chooses one arm's instructions. A factory builds it from the arm's name. It may be a `CameraOrchestrator` too."""

    def decide(self, observation: Observation) -> Decision | Choice | None:
        """The arm's next instruction, given its `observation`, or None for nothing yet.

        It is called between ticks, so it must not block.
        """


@runtime_checkable
class CameraOrchestrator(Protocol):
    """An orchestrator that wants to see."""

    def use_cameras(self, look: Callable[[], Mapping[str, Frame]]) -> None:
        """Receives its arm's cameras, before the first decision.

        Args:
            look: Returns the newest frames, under "global" and "wrist". It raises CameraError for one that is stale.
        """


class RuleOrchestrator:
    """Follows the schedule."""

    def decide(self, observation: Observation) -> Choice | None:
        return observation.scheduled


@dataclass(frozen=True, slots=True)
class _Claim:
    instruction: Choice
    message: Message
    basis: Observation


class Agent:
    def __init__(self, port: ArmPort, orchestrator: Orchestrator, mailbox: Mailbox) -> None:
        self._port, self._orchestrator, self._mailbox = port, orchestrator, mailbox
        self._claim: _Claim | None = None
        self._refusal: str | None = None
        if isinstance(orchestrator, CameraOrchestrator):
            orchestrator.use_cameras(port.look)

    def step(self, time: float, plan: int) -> bool:
        """Whether it gave its arm an instruction."""
        if claim := self._claim:
            # A peer that chose at the same instant has been heard by the next tick.
            if time <= claim.message.time:
                return False
            self._claim = None
            return claim.basis.plan == plan and not self._yields(claim) and self._submit(claim.instruction)
        if (observation := self._port.observe()) is None:
            return False
        observation = replace(observation, peers=self._mailbox.peers(), refusal=self._refusal or observation.refusal)
        # It goes ahead on a peer's word. Without that, it waits until it sees that the peer's step is done.
        if not all(self._mailbox.has_announced(*step) for step in observation.awaited):
            observation = replace(observation, scheduled=None)
        if (decision := self._orchestrator.decide(observation)) is None:
            return False
        self._refusal = None
        if not isinstance(decision, Decision):
            decision = Decision(decision)
        message = _message(decision, observation)
        self._mailbox.send(message)
        if decision.instruction is None:
            return False
        if message.claim is None:
            return self._submit(decision.instruction)
        self._claim = _Claim(decision.instruction, message, decision.basis or observation)
        return False

    def _yields(self, claim: _Claim) -> bool:
        rival = self._mailbox.rival(claim.message, since=claim.basis.time)
        if rival:
            self._port.note("yielded", object=rival.claim, to=rival.arm)
        return rival is not None

    def _submit(self, instruction: Choice) -> bool:
        self._refusal = self._port.submit(instruction)
        return self._refusal is None


def _message(decision: Decision, observation: Observation) -> Message:
    arm, time, belief = observation.arm, observation.time, decision.belief or observation.status
    if decision.instruction is None:
        return Message(arm, time, WAIT, decision.subgoal or "", belief, decision.uncertainty)
    options = (decision.basis or observation).options
    unlisted = Option(decision.instruction, str(decision.instruction), "")
    option = next((option for option in options if option.instruction == decision.instruction), unlisted)
    subgoal = decision.subgoal or option.subgoal
    return Message(arm, time, option.sentence, subgoal, belief, decision.uncertainty, option.claim, option.distance)
