"""Serves a run: for agents and scripts that others start, or for one agent an arm that it starts itself."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from socket import socket
from typing import Any, Self

from duomind_core.agents.agent_group import AgentGroup
from duomind_core.agents.minds import Minds
from duomind_core.errors import InputError, LinkError
from duomind_core.runtime.background import LATENCY_ON_A_REAL_CLOCK
from duomind_core.transport.child_process import Child, ChildEndedError, Parent
from duomind_core.transport.keys import Key, KeyFile, serving_key
from duomind_core.transport.network import Network
from duomind_core.workcell.parts import ORCHESTRATORS, OrchestratorFactory, load_factory, part_name
from duomind_core.workcell.remote.agent import run_agent
from duomind_core.workcell.remote.served_cell import ServedCell
from duomind_core.workcell.remote.server import CellServer


class Launcher:
    """While it is entered, it holds the key file, or the agents' processes."""

    def __init__(
        self,
        arms: Sequence[str],
        orchestrator: str | OrchestratorFactory,
        minds: Minds,
        modelled: Sequence[str],
        *,
        key_file: KeyFile | None,
        network: Network | None,
    ) -> None:
        """Without a key file, it starts the agents. `modelled` are the arms that have a model."""
        if minds.latency is not None:
            raise InputError(LATENCY_ON_A_REAL_CLOCK)
        self._key_file, self._network = key_file, network or Network()
        self._settings: dict[str, tuple[str, Minds]] = {}
        self._agents: dict[str, Future[None]] = {}  # each ends when its agent does
        if key_file is None:
            name, ruled = _portable(orchestrator, minds), Minds(messages=minds.messages)
            self._settings = {arm: ("rules", minds) if arm in modelled else (name, ruled) for arm in arms}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._key = (
                Key.random() if self._key_file is None else stack.enter_context(serving_key(Path(self._key_file)))
            )
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextmanager
    def hosting(self, team: ServedCell, agent_group: AgentGroup, *, has_work: bool) -> Iterator[CellServer]:
        everyone = bool(self._settings)
        with closing(
            CellServer(team, agent_group, self._key, self._network, has_work=has_work or everyone, everyone=everyone)
        ) as server:
            for arm in self._settings:
                self._start(arm)
            server.check = lambda: self._check(server)
            where = {"key": str(self._key_file), "network": f"domain {self._network.domain} at TCP port {server.port}"}
            for listener in team.live.listeners if self._key_file else ():  # Addresses stay out of the record.
                listener("agents", team.time, {"arm": None, "kind": "serving", **where})
            yield server

    def _start(self, arm: str) -> None:
        """The key, and the models' addresses, go over a private socket."""
        child = Child(f"{__name__}:serve", f"the process of the agent of {arm}")
        self._cleanup.callback(child.close)
        orchestrator, minds = self._settings[arm]
        plain = replace(minds, arm_models=dict(minds.arm_models), arm_urls=dict(minds.arm_urls))
        settings = [arm, self._key.secret.hex(), asdict(self._network), orchestrator, asdict(plain)]
        self._agents[arm] = child.submit("run", *settings)

    def _check(self, server: CellServer) -> None:
        """Nobody will restart an agent that this run has started."""
        for arm in server.absent() if self._agents else ():
            if (agent := self._agents[arm]).done():
                if not isinstance(error := agent.exception(), ChildEndedError | None):
                    raise LinkError(f"the agent of {arm} failed: {error}")
                raise LinkError(f"the process of the agent of {arm} has ended")


def _portable(orchestrator: str | OrchestratorFactory, minds: Minds) -> str:
    """The orchestrator's name. Raises InputError for a part that another process could not make."""
    name = part_name(orchestrator)
    factory = None if name.startswith("__main__:") or "<" in name else load_factory("orchestrator", name, ORCHESTRATORS)
    if factory is None or orchestrator not in (name, factory):
        raise InputError(f"another process cannot import the orchestrator {name}; give it as module:factory")
    for model in (minds.model, minds.strong_model, *minds.arm_models.values()):
        if not isinstance(model, str | None):
            raise InputError(f"the object {part_name(model)} cannot leave this process; give a model's name and URL")
    return name


class _AgentRunner:
    def __init__(self, parent: Parent) -> None:
        self._parent = parent

    def run(self, arm: str, secret: str, where: dict[str, Any], orchestrator: str, minds: dict[str, Any]) -> None:
        key, network = Key(bytes.fromhex(secret)), Network(**where)
        with self._parent.dying_with_it():
            run_agent(arm, key=key, network=network, orchestrator=orchestrator, minds=Minds(**minds))


def serve(connection: socket) -> None:
    """The child's side."""
    parent = Parent(connection)
    parent.serve(_AgentRunner(parent))
