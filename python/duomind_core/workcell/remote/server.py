"""Serves a running cell. Requests wait for the gap between two ticks, but for `stop`, which waits for nothing."""

from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing, suppress
from time import monotonic, sleep
from typing import Any

from duomind_core.agents.agent_group import AgentGroup
from duomind_core.errors import DuoMindError, InputError, LinkError
from duomind_core.runtime.background import is_simulated
from duomind_core.runtime.live_cell import TICK
from duomind_core.transport.failure import Failure
from duomind_core.transport.keys import Key
from duomind_core.transport.network import Network
from duomind_core.transport.rpc import SCRIPT
from duomind_core.transport.rpc_server import Incoming, RpcServer
from duomind_core.workcell.remote.agent_service import AgentService
from duomind_core.workcell.remote.cell_files import CellFiles
from duomind_core.workcell.remote.pending_request import PendingRequest
from duomind_core.workcell.remote.protocol import TO_CELL, Command, Fetch, News, ScriptRequest, Turn
from duomind_core.workcell.remote.script_service import ScriptService
from duomind_core.workcell.remote.served_cell import ServedCell

_PARTING_SECONDS = 2.0  # for which agents may still hand in their last calls to models
_REPORTING_PERIOD = 1.0  # s; a flood of refusals must not fill the record


class CellServer:
    def __init__(
        self, team: ServedCell, agent_group: AgentGroup, key: Key, network: Network, *, has_work: bool, everyone: bool
    ) -> None:
        """Listens until `close()`. The work begins with the first agent or, with `everyone`, the last."""
        self.check: Callable[[], None] = lambda: None  # is called after each tick, and may raise
        self._team, self._agent_group, self._has_work, self._everyone = team, agent_group, has_work, everyone
        self._from_agents: deque[PendingRequest] = deque()
        self._from_scripts: deque[PendingRequest] = deque()
        self._files = CellFiles(team.cell)
        self.agents = AgentService(team, agent_group, self._from_agents, self._files.description)
        self._scripts = ScriptService(team, self._from_scripts, self._files)
        self._paced, self._next_tick = is_simulated(team.live), monotonic()
        self._reported: Counter[str] = Counter()
        self._reported_at = monotonic()
        self._rpc = RpcServer(key, network, team.cell.arms, self._route)
        self.port = self._rpc.port

    def close(self) -> None:
        with closing(self._rpc), closing(self._scripts):
            self._dismiss_agents()

    def absent(self) -> list[str]:
        return [arm for arm in self._team.cell.arms if not self.agents.is_present(arm)]

    def idle(self) -> bool:
        """Serves scripts until the agents are there and the arms are free. False if Ctrl-C ends the serving first."""
        team, may_be_late = self._team, 0 if self._everyone else len(self._team.cell.arms) - 1
        try:
            while len(self.absent()) > may_be_late or team.dispatcher.jobs or team.live.controller.faulted:
                team.tick()
                self.attend()
                self.agents.serve(None)
        except KeyboardInterrupt:
            if self._everyone:
                raise
            team.come_to_rest()
            return False
        self._scripts.may_move = False
        with suppress(DuoMindError):  # What a script left unseen is not the agents' failure.
            team.wait()
        self._agent_group.started_at = team.time
        return True

    def attend(self) -> None:
        """After each tick. It keeps a simulation to the wall clock, on which everyone else lives."""
        if self._paced:
            self._next_tick = max(self._next_tick + TICK, now := monotonic())
            sleep(self._next_tick - now)
        if failure := self._rpc.failure:
            raise LinkError(f"the cell can no longer be served: {failure}")
        self.check()
        self._scripts.serve()
        if monotonic() - self._reported_at >= _REPORTING_PERIOD:
            self._report_refusals()

    def _dismiss_agents(self) -> None:
        """Tells the agents that the run is over, and takes in what they still have for the record."""
        self.agents.over, until = True, monotonic() + _PARTING_SECONDS
        while len(self.absent()) < len(self._team.cell.arms) and monotonic() < until:
            with self._team.lock:
                self.agents.serve(None)
            sleep(TICK)
        self.agents.dismiss()
        with self._team.lock:
            self._agent_group.overhear()
            self._report_refusals()
        self._team.summary["refused_datagrams"] = dict(self._reported)

    def _report_refusals(self) -> None:
        refused = Counter(dict(self._rpc.refused))
        if more := refused - self._reported:
            self._team.live.event("agents", arm=None, kind="refused datagrams", counts=dict(more))
        self._reported, self._reported_at = refused, monotonic()

    def _route(self, incoming: Incoming) -> None:
        """On the RPC server's thread."""
        of_script = incoming.session.arm == SCRIPT
        try:
            request: Any = TO_CELL.decode(incoming.payload)
            if isinstance(request, Fetch):
                PendingRequest(incoming, request).answer(self._files.answer(request))
                return
            if not isinstance(request, ScriptRequest if of_script else Turn):
                raise InputError(f"{'a script' if of_script else 'an agent'} cannot send a {type(request).__name__}")
            if not of_script and not self._has_work:
                raise InputError("this cell has no goal, so there is nothing for an agent to do")
        except InputError as error:
            PendingRequest(incoming, None).answer(Failure.of(error))
            return
        if request == Command("stop"):
            self._team.stop()
            PendingRequest(incoming, request).answer(News(self._team.time, (), (), None))
        else:
            (self._from_scripts if of_script else self._from_agents).append(PendingRequest(incoming, request))
