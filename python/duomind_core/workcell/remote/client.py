"""One session with a served cell, as an agent or a script has it."""

from contextlib import suppress
from typing import Any

from duomind_core.errors import DuoMindError, InputError
from duomind_core.transport.failure import Failure
from duomind_core.transport.keys import Key
from duomind_core.transport.network import Network
from duomind_core.transport.rpc import SCRIPT
from duomind_core.transport.rpc_client import RpcClient
from duomind_core.workcell.remote.protocol import FROM_CELL, TO_CELL

_PARTING_SECONDS = 1.5


class CellClient:
    def __init__(self, key: Key, network: Network, arm: str = SCRIPT, *, timeout: float) -> None:
        if not timeout > 0:
            raise InputError(f"the time to wait for the cell must be above 0 s, got {timeout}")
        self._rpc = RpcClient(key, network, arm, timeout=timeout)

    def ask(self, request: Any) -> Any:
        """Raises what the cell raised, or LinkError."""
        answer = FROM_CELL.decode(self._rpc.request(TO_CELL.encode(request)).result())
        if isinstance(answer, Failure):
            raise answer.error()
        return answer

    def part(self, request: Any) -> None:
        """Sends a last request, and ignores a cell that does not answer it."""
        with suppress(DuoMindError, TimeoutError):
            self._rpc.request(TO_CELL.encode(request)).result(_PARTING_SECONDS)

    def close(self) -> None:
        self._rpc.close()
