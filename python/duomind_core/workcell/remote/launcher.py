"""Puts a run on DDS: for agents and scripts that others start, or for one agent an arm that it starts itself."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread
from typing import Self

from duomind_core.agents.agent_group import AgentGroup
from duomind_core.agents.minds import Minds
from duomind_core.errors import InputError, LinkError
from duomind_core.runtime.background import LATENCY_ON_A_REAL_CLOCK
from duomind_core.transport.child_process import Child
from duomind_core.transport.dds_link import DdsLink
from duomind_core.transport.keys import Key, KeyFile, serving_key
from duomind_core.transport.network import Network
from duomind_core.transport.wire import Failure
from duomind_core.workcell.local import Workcell
from duomind_core.workcell.parts import ORCHESTRATORS, OrchestratorFactory, load_factory, part_name
from duomind_core.workcell.remote.agent import run_agent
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
        self._orders: dict[str, tuple[str, Minds]] = {}
        self._children: dict[str, Child] = {}
        if key_file is None:
            name, ruled = _portable(orchestrator, minds), Minds(messages=minds.messages)
            self._orders = {arm: ("rules", minds) if arm in modelled else (name, ruled) for arm in arms}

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
    def hosting(self, team: Workcell, agent_group: AgentGroup, *, has_work: bool) -> Iterator[CellServer]:
        with closing(DdsLink.of_hub(self._key, self._network, team.cell.arms)) as link:
            host = CellServer(
                team, agent_group, self._key, link, has_work=has_work or bool(self._orders), everyone=bool(self._orders)
            )
            with host:
                for arm in self._orders:
                    self._start(arm)
                host.check = lambda: self._check(host)
                where = {"key": str(self._key_file), "network": str(self._network)}
                for listener in team.live.listeners if self._key_file else ():  # Addresses stay out of the record.
                    listener("agents", team.time, {"arm": None, "kind": "serving", **where})
                yield host

    def _start(self, arm: str) -> None:
        """The key, and the models' addresses, go over a private socket."""
        self._children[arm] = child = Child(f"{__name__}:follow_orders")
        self._cleanup.callback(child.connection.close)
        self._cleanup.callback(child.close)
        orchestrator, minds = self._orders[arm]
        plain = replace(minds, arm_models=dict(minds.arm_models), arm_urls=dict(minds.arm_urls))
        orders = [arm, self._key.secret.hex(), asdict(self._network), orchestrator, asdict(plain)]
        child.connection.send_bytes(json.dumps(orders).encode())

    def _check(self, host: CellServer) -> None:
        """Nobody will restart an agent that this run has started."""
        for arm in host.absent() if self._children else ():
            if (connection := self._children[arm].connection).poll():
                with suppress(EOFError, OSError):
                    raise LinkError(f"the agent of {arm} failed: {connection.recv_bytes().decode()}")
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


def follow_orders(connection: Connection) -> None:
    """The child's side."""
    arm, secret, where, orchestrator, minds = json.loads(connection.recv_bytes())

    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            connection.recv_bytes()
        os._exit(0)

    Thread(target=end_with_parent, daemon=True).start()
    try:
        key, network = Key(bytes.fromhex(secret)), Network(**where)
        run_agent(arm, key=key, network=network, orchestrator=orchestrator, minds=Minds(**minds))
    except Exception as error:
        connection.send_bytes(Failure.of(error).cause.encode())
