"""The arms' agents, the bus between them, and a count of what they did."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from duomind_core.agents.agent import Agent, Orchestrator, RuleOrchestrator
from duomind_core.agents.messages import TOPIC, Mailbox, Message
from duomind_core.agents.minds import Minds
from duomind_core.agents.observation import ArmPort, Choice, Observation
from duomind_core.agents.protocols import AgentServer, OperatorGate, Work
from duomind_core.agents.usage import CallStatus
from duomind_core.cameras.frames import Frame
from duomind_core.errors import MotionError, StepRefusedError
from duomind_core.runtime.cameras import Cameras
from duomind_core.runtime.live_cell import LiveCell
from duomind_core.transport.bus import LocalBus

if TYPE_CHECKING:
    from duomind_core.agents.model_calls import ModelCaller

_REVISED = "the operator has revised my instruction"


class TimeLimitError(MotionError):
    """A run that has lasted as long as it may."""


@dataclass(frozen=True, slots=True)
class Teamwork:
    """Counts of what a run's agents did."""

    accepted: dict[str, int]  # instructions, by arm
    refused: int
    verifier_pass_rate: float | None  # None if nothing was submitted
    workload_gini: float
    messages: int
    yielded: int  # objects left to a peer that had claimed them
    unasked: int  # transfers begun by the schedule, as there was no real choice
    forced: int  # steps that the stagnation rule took
    escalated: int  # questions that went to the strong model after a fault or a rejection


class AgentGroup:
    """The agents of one run. `tick` runs their cell for 20 ms."""

    def __init__(self, live: LiveCell, tick: Callable[[], None], minds: Minds, time_limit: float | None) -> None:
        self.follows_rules = True
        self.model_caller: ModelCaller | None = None
        self.server: AgentServer | None = None  # of agents in other processes
        self.operator_control: OperatorGate | None = None  # of a person at the live page
        self.started_at = 0.0  # later, if they had to be waited for
        self.bus = LocalBus() if minds.messages else None
        self._interval, self._time_limit = minds.interval, time_limit
        self.after_tick: Callable[[], None] = lambda: None
        self._live, self._tick_cell = live, tick
        self._overheard = self.bus.subscribe(TOPIC) if self.bus else None
        self._agents: list[Agent] = []
        self._counts: Counter[str] = Counter()
        self._accepted = dict.fromkeys(live.cell.arms, 0)
        self._late_refusals: dict[str, str | None] = {}  # of instructions that had waited for approval
        self._was_stopped = False

    def start(self, work: Work, orchestrators: Mapping[str, Orchestrator]) -> None:
        """Gives each arm with an orchestrator an agent in this process."""
        self._work = work
        self.follows_rules = not self.server and all(type(one) is RuleOrchestrator for one in orchestrators.values())
        self._agents = [Agent(self.port(arm), one, Mailbox(arm, self.bus)) for arm, one in orchestrators.items()]

    def port(self, arm: str) -> ArmPort:
        return _Port(self, arm)

    @property
    def call_status(self) -> CallStatus:
        """Of all the run's processes together."""
        own = [self.model_caller.status] if self.model_caller else []
        return CallStatus.total([*own, *(self.server.agents.thinking.values() if self.server else ())])

    @property
    def busy_until(self) -> float:
        """Up to this time, the arms may be still for the operator, or for a model that thinks or chose to wait."""
        if self.absent():  # An agent that is away is waited for.
            return self._live.time
        thinking = self.call_status.last_active + self._interval if self.model_caller or self.server else 0.0
        return max(thinking, self.operator_control.last_waited) if self.operator_control else thinking

    @property
    def operator_messages(self) -> tuple[str, ...]:
        """The operator's latest messages."""
        return self.operator_control.messages if self.operator_control else ()

    def absent(self) -> list[str]:
        """The arms whose agents are in other processes, and not connected."""
        return self.server.absent() if self.server else []

    def await_operator(self) -> None:
        """The work does not begin, nor is it timed, while the cell is stopped."""
        while self.operator_control and self.operator_control.stopped:
            self._tick_cell()
            if self.server:
                self.server.attend()
                self.server.agents.serve(None)
            self.started_at, self.operator_control.waited = self._live.time, 0.0

    def observe(self, arm: str) -> Observation | None:
        observation = (
            self._work.observe(arm) if self.operator_control is None or self.operator_control.may_decide(arm) else None
        )
        if observation and self.operator_control:
            observation = replace(observation, operator=self.operator_messages, refusal=self._late_refusals.get(arm))
        return observation and replace(observation, stamp=self._live.measurement.stamp)

    def look(self, arm: str) -> dict[str, Frame]:
        return Cameras(self._live.cell, self._live.backend, self._live.cameras).frames(arm)

    def submit(self, arm: str, choice: Choice) -> str | None:
        """The verifier's reason, if it refuses. A choice that needs approval goes to it later."""
        self._late_refusals.pop(arm, None)
        try:
            if self.operator_control and self.operator_control.holds_back(arm, choice, self._work.observe(arm)):
                return None
        except StepRefusedError as refusal:
            self.count_verdict(arm, choice, str(refusal))
            return str(refusal)
        return self._verify(arm, choice)

    def step(self) -> None:
        """Lets the agents decide until none has anything to add."""
        while sum(agent.step(self._live.time, self._work.plan) for agent in self._agents):
            pass
        if self.server:
            self.server.agents.serve(self._work.plan)
        self.overhear()

    def overhear(self) -> None:
        for text in self._overheard.take() if self._overheard else ():
            self._counts["messages"] += 1
            self._live.event("messages", **asdict(Message.decode(text)))

    def tick(self) -> None:
        waited = self.operator_control.waited if self.operator_control else 0.0
        if self._time_limit is not None and self._live.time - self.started_at - waited >= self._time_limit:
            raise TimeLimitError(f"the time limit of {self._time_limit:g} s has passed")
        self._tick_cell()
        self.after_tick()
        if self.server:
            self.server.attend()
        if self.model_caller:
            self.model_caller.update()
        if self.operator_control:
            self._follow_operator(self.operator_control)

    def note(self, arm: str | None, kind: str, **details: Any) -> None:
        self._counts[kind] += 1
        self._live.event("agents", arm=arm, kind=kind, **details)

    def teamwork(self) -> Teamwork:
        accepted, counts = sum(self._accepted.values()), self._counts
        submitted = accepted + counts["refused"]
        return Teamwork(
            accepted=dict(self._accepted),
            verifier_pass_rate=round(accepted / submitted, 4) if submitted else None,
            workload_gini=round(gini(self._accepted.values()), 4),
            **{kind: counts[kind] for kind in ("refused", "messages", "yielded", "unasked", "forced", "escalated")},
        )

    def count_verdict(self, arm: str, choice: Choice, refusal: str | None) -> None:
        if refusal is None:
            self._accepted[arm] += 1
        else:
            self._counts["refused"] += 1
            self._live.event("decisions", arm=arm, instruction=str(choice), refused=refusal)

    def _verify(self, arm: str, choice: Choice) -> str | None:
        refusal = self._work.submit(arm, choice)
        self.count_verdict(arm, choice, refusal)
        return refusal

    def _follow_operator(self, operator: OperatorGate) -> None:
        resumed, self._was_stopped = self._was_stopped and not operator.stopped, operator.stopped
        release = operator.release(self._work.observe, self._work.plan)
        if release and (option := release.option):
            if release.revised and self.bus:  # Its peers have heard of another intention.
                revised = Message(release.arm, self._live.time, option.sentence, option.subgoal, _REVISED)
                self.bus.publish(TOPIC, revised.encode())
            self._late_refusals[release.arm] = self._verify(release.arm, option.instruction)
        if release or resumed:  # The rules are otherwise asked only when a job has changed.
            self.step()


def gini(shares: Iterable[int]) -> float:
    """0 when all are equal, and (n - 1) / n when one has everything."""
    values = list(shares)
    spread = sum(abs(first - second) for first in values for second in values)
    return spread / (2 * len(values) * sum(values)) if spread else 0.0


@dataclass(frozen=True, slots=True)
class _Port:
    agent_group: AgentGroup
    arm: str

    def observe(self) -> Observation | None:
        return self.agent_group.observe(self.arm)

    def submit(self, instruction: Choice) -> str | None:
        return self.agent_group.submit(self.arm, instruction)

    def look(self) -> dict[str, Frame]:
        return self.agent_group.look(self.arm)

    def note(self, kind: str, **details: Any) -> None:
        self.agent_group.note(self.arm, kind, **details)
