"""The arms' agents, the bus between them, and a count of what they did."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from duomind_core.agents.agent import Agent, Orchestrator, RuleOrchestrator
from duomind_core.agents.messages import TOPIC, Mailbox, Message
from duomind_core.agents.minds import Minds
from duomind_core.agents.observation import ArmPort, Choice, Observation
from duomind_core.agents.usage import CallStatus
from duomind_core.cameras.frames import Frame
from duomind_core.errors import MotionError, StepRefusedError
from duomind_core.runtime.cameras import Cameras
from duomind_core.transport.bus import LocalBus
from duomind_core.workcell.local import Workcell

if TYPE_CHECKING:
    from duomind_core.agents.model_calls import ModelCaller
    from duomind_core.agents.operator_control import OperatorControl
    from duomind_core.workcell.remote.server import CellServer

_REVISED = "the operator has revised my instruction"


class TimeLimitError(MotionError):
    """A run that has lasted as long as it may."""


class Work(Protocol):
    """What the agents work on: it says what each may do, and takes what they choose."""

    plan: int

    def observe(self, arm: str) -> Observation | None: ...
    def submit(self, arm: str, choice: Choice) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Teamwork:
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
    def __init__(self, team: Workcell, minds: Minds, time_limit: float | None) -> None:
        self.follows_rules = True
        self.model_caller: ModelCaller | None = None
        self.host: CellServer | None = None  # of agents in other processes
        self.steering: OperatorControl | None = None  # by a person at the live page
        self.started_at = 0.0  # later, if they had to be waited for
        self.bus = LocalBus() if minds.messages else None
        self._interval, self._time_limit = minds.interval, time_limit
        self.after_tick: Callable[[], None] = lambda: None
        self._team = team
        self._overheard = self.bus.subscribe(TOPIC) if self.bus else None
        self._agents: list[Agent] = []
        self._counts: Counter[str] = Counter()
        self._accepted = dict.fromkeys(team.cell.arms, 0)
        self._late_refusals: dict[str, str | None] = {}  # of instructions that had waited for approval
        self._was_stopped = False

    def enlist(self, work: Work, orchestrators: Mapping[str, Orchestrator]) -> None:
        self._work = work
        self.follows_rules = not self.host and all(type(one) is RuleOrchestrator for one in orchestrators.values())
        self._agents = [Agent(self.port(arm), one, Mailbox(arm, self.bus)) for arm, one in orchestrators.items()]

    def port(self, arm: str) -> ArmPort:
        return _Port(self, arm)

    @property
    def thinking(self) -> CallStatus:
        """Of all the run's processes together."""
        own = [self.model_caller.status] if self.model_caller else []
        return CallStatus.total([*own, *(self.host.agents.thinking.values() if self.host else ())])

    @property
    def busy_until(self) -> float:
        """Up to this time, the arms may be still for the operator, or for a model that thinks or chose to wait."""
        if self.host and self.host.absent():  # An agent that is away is waited for.
            return self._team.time
        thinking = self.thinking.last_active + self._interval if self.model_caller or self.host else 0.0
        return max(thinking, self.steering.last_waited) if self.steering else thinking

    @property
    def told(self) -> tuple[str, ...]:
        """The operator's latest messages."""
        return self.steering.messages if self.steering else ()

    def await_operator(self) -> None:
        """The work does not begin, nor is it timed, while the cell is stopped."""
        while self.steering and self.steering.stopped:
            self._team.tick()
            if self.host:
                self.host.attend()
                self.host.agents.serve(None)
            self.started_at, self.steering.waited = self._team.time, 0.0

    def observe(self, arm: str) -> Observation | None:
        observation = self._work.observe(arm) if self.steering is None or self.steering.may_decide(arm) else None
        if observation and self.steering:
            observation = replace(observation, operator=self.told, refusal=self._late_refusals.get(arm))
        return observation and replace(observation, stamp=self._team.live.measurement.stamp)

    def look(self, arm: str) -> dict[str, Frame]:
        return Cameras(self._team.cell, self._team.backend, self._team.live.cameras).frames(arm)

    def submit(self, arm: str, choice: Choice) -> str | None:
        """The verifier's reason, if it refuses. A choice that needs approval goes to it later."""
        self._late_refusals.pop(arm, None)
        try:
            if self.steering and self.steering.holds_back(arm, choice, self._work.observe(arm)):
                return None
        except StepRefusedError as refusal:
            self.count_verdict(arm, choice, str(refusal))
            return str(refusal)
        return self._verify(arm, choice)

    def step(self) -> None:
        """Lets the agents decide until none has anything to add."""
        while sum(agent.step(self._team.time, self._work.plan) for agent in self._agents):
            pass
        if self.host:
            self.host.agents.serve(self._work.plan)
        self.overhear()

    def overhear(self) -> None:
        for text in self._overheard.take() if self._overheard else ():
            self._counts["messages"] += 1
            self._team.live.event("messages", **asdict(Message.decode(text)))

    def tick(self) -> None:
        waited = self.steering.waited if self.steering else 0.0
        if self._time_limit is not None and self._team.time - self.started_at - waited >= self._time_limit:
            raise TimeLimitError(f"the time limit of {self._time_limit:g} s has passed")
        self._team.tick()
        self.after_tick()
        if self.host:
            self.host.attend()
        if self.model_caller:
            self.model_caller.update()
        if self.steering:
            self._heed(self.steering)

    def note(self, arm: str | None, kind: str, **details: Any) -> None:
        self._counts[kind] += 1
        self._team.live.event("agents", arm=arm, kind=kind, **details)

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
            self._team.live.event("decisions", arm=arm, instruction=str(choice), refused=refusal)

    def _verify(self, arm: str, choice: Choice) -> str | None:
        refusal = self._work.submit(arm, choice)
        self.count_verdict(arm, choice, refusal)
        return refusal

    def _heed(self, steering: "OperatorControl") -> None:
        resumed, self._was_stopped = self._was_stopped and not steering.stopped, steering.stopped
        release = steering.release(self._work.observe, self._work.plan)
        if release and (option := release.option):
            if release.revised and self.bus:  # Its peers have heard of another intention.
                revised = Message(release.arm, self._team.time, option.sentence, option.subgoal, _REVISED)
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
