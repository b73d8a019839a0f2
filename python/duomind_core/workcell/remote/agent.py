"""One arm's `Agent` in a process of its own, behind an `ArmPort` and a `Bus` that lead to a served cell."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from duomind_core.agents.agent import Agent, Orchestrator
from duomind_core.agents.messages import Mailbox, Message
from duomind_core.agents.minds import Minds
from duomind_core.agents.observation import Choice, Observation
from duomind_core.cameras.frames import Frame
from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError, LinkError, SilenceError
from duomind_core.runtime.background import LATENCY_ON_A_REAL_CLOCK
from duomind_core.transport.bus import Subscription
from duomind_core.transport.failure import Failure
from duomind_core.transport.keys import Key, KeyFile, key_path, read_key
from duomind_core.transport.network import Network
from duomind_core.workcell.parts import OrchestratorFactory, make_agent_factory, make_orchestrator, part_name
from duomind_core.workcell.remote import protocol
from duomind_core.workcell.remote.cell_files import read_cell
from duomind_core.workcell.remote.client import CellClient

if TYPE_CHECKING:
    from duomind_core.agents.model_calls import ModelCaller

DEFAULT_TIMEOUT = 60.0  # s


def run_agent(
    arm: str,
    *,
    cell: KeyFile | None = None,
    key: KeyFile | Key | None = None,
    network: Network | None = None,
    orchestrator: str | OrchestratorFactory = "rules",
    minds: Minds | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    report: Callable[[str], None] = lambda line: None,
) -> None:
    """Directs one arm of a served cell until its run is over.

    Args:
        arm: The arm's name in the cell file.
        cell: The name or file of the cell whose key to use. It is needed only if the user has several keys.
        key: The cell's key file, in place of `cell`.
        network: The domain, and the cell's host if that is another. By default this machine alone.
        orchestrator: What chooses for an arm without a model: "rules", `module:factory`, or a factory.
        minds: The arm's models, and their options.
        timeout: How long to look for the cell [s], at first and after each lost connection.
        report: Is called with each line of progress.

    Raises:
        InputError: The arm, the key or an option cannot be used.
        LinkError: No cell has answered in time, the cell has closed, or another agent has taken the arm over.
    """
    if not arm:
        raise InputError("an agent needs the name of an arm")
    secret, minds = key if isinstance(key, Key) else read_key(key_path(cell, key)), minds or Minds()
    if minds.latency is not None:
        raise InputError(LATENCY_ON_A_REAL_CLOCK)
    # The cell keeps all that matters, so after a silence the agent starts afresh, as a restarted one does.
    while True:
        own = make_orchestrator(orchestrator, arm)
        with closing(CellClient(secret, network or Network(), arm, timeout=timeout)) as client:
            try:
                remote = _RemoteCell(client)
                with_model = _model_orchestrator(remote, arm, minds)
                if with_model and orchestrator != "rules":
                    raise InputError(f"{arm} has a model, so {part_name(orchestrator)} would not direct it")
                report(f"directing {arm}")
                remote.work(Agent(remote, with_model or own, Mailbox(arm, remote if minds.messages else None)))
                return
            except SilenceError as silence:
                report(f"{silence}; looking for it again")


def _model_orchestrator(remote: "_RemoteCell", arm: str, minds: Minds) -> Orchestrator | None:
    cell = remote.cell()
    others = [other for other in cell.arms if other != arm]
    urls = {other: url for other, url in minds.arm_urls.items() if other not in others}
    factory = make_agent_factory(
        cell, replace(minds, arm_models={**minds.arm_models, **dict.fromkeys(others, "rules")}, arm_urls=urls)
    )
    if factory is None or arm not in factory.model_roles:
        return None
    from duomind_core.agents.model_calls import ModelCaller

    if factory.sees(cell.spec, arm):
        remote.look()  # A cell without cameras is refused now, and does not fail the run.
    remote.model_caller = ModelCaller(remote, deadline=minds.deadline, latency=None)
    return factory.orchestrator(cell.spec, arm, remote.model_caller, remote)


class _RemoteCell:
    """The agent's `ArmPort`, `Bus` and `Journal`. What it has to tell goes with its next request."""

    backend = None

    def __init__(self, client: CellClient) -> None:
        self.model_caller: ModelCaller | None = None
        self._client = client
        self._view = protocol.View(0.0, 0, None, (), False)
        self._entries: list[protocol.Entry] = []
        self._heard: list[str] = []

    def work(self, agent: Agent) -> None:
        failure = None
        try:
            # The cell answers once a tick, which sets this loop's pace.
            while not self._refresh().over:
                if self.model_caller:
                    self.model_caller.update()
                agent.step(self.time, self._view.plan)
        except LinkError:
            raise
        except Exception as error:
            failure = Failure.of(error).cause
            raise
        finally:
            if self.model_caller:
                self.model_caller.close()
            self._client.part(self._turn(protocol.Leave(failure)))

    def cell(self) -> Cell:
        return read_cell(self.ask(protocol.Describe()), self._client.ask)

    def ask(self, request: protocol.AgentRequest) -> Any:
        return self._client.ask(self._turn(request))

    @property
    def time(self) -> float:
        return self._view.time

    def observe(self) -> Observation | None:
        return self._view.observation

    def submit(self, instruction: Choice) -> str | None:
        if not isinstance(instruction, Choice):
            return f"{instruction!r} is not an instruction"
        refusal: str | None = self.ask(protocol.Submit(self._view.plan, instruction))
        return refusal

    def look(self) -> dict[str, Frame]:
        return dict(self.ask(protocol.Look()))

    def note(self, kind: str, **details: Any) -> None:
        self._entries.append(protocol.Note(cast(Any, kind), details))

    def event(self, topic: str, **content: Any) -> None:
        self._entries.append(protocol.Exchanged(content))

    def image(self, topic: str, encoded: bytes, taken_at: int) -> None:
        self._entries.append(protocol.Shown(cast(Any, topic.rpartition("/")[2]), encoded, taken_at))

    def publish(self, topic: str, text: str) -> None:
        self._entries.append(Message.decode(text))

    def subscribe(self, topic: str) -> Subscription:
        return self

    def take(self) -> list[str]:
        heard, self._heard = self._heard, []
        return heard

    def _refresh(self) -> protocol.View:
        view: protocol.View = self.ask(protocol.Observe())
        self._view = view
        self._heard += view.messages
        return view

    def _turn(self, request: protocol.AgentRequest) -> protocol.Turn:
        entries, self._entries = tuple(self._entries), []
        return protocol.Turn(request, entries, self.model_caller.status if self.model_caller else None)
