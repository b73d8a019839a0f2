"""One session with a served cell, as an agent or a script has it."""

import json
from contextlib import suppress
from typing import Any

from duomind_core.cell.cell import Cell
from duomind_core.errors import DuoMindError, InputError
from duomind_core.transport.caller import Caller
from duomind_core.transport.keys import Key
from duomind_core.transport.sealing import Link
from duomind_core.transport.wire import Failure
from duomind_core.workcell.remote.protocol import FROM_CELL, TO_CELL

_PARTING_SECONDS = 1.5


class CellClient:
    def __init__(self, key: Key, link: Link, address: str, *, patience: float) -> None:
        if not patience > 0:
            raise InputError(f"the time to wait for the cell must be above 0 s, got {patience}")
        self._caller = Caller(key, link, address, patience=patience)
        self._caller.start()

    def ask(self, request: Any) -> Any:
        """Raises what the cell raised, or LinkError."""
        answer = FROM_CELL.decode(self._caller.request(TO_CELL.encode(request)).result())
        if isinstance(answer, Failure):
            raise answer.error()
        return answer

    def part(self, request: Any) -> None:
        """Says its last words, if anyone is there."""
        with suppress(DuoMindError, TimeoutError):
            self._caller.request(TO_CELL.encode(request)).result(_PARTING_SECONDS)

    def close(self) -> None:
        self._caller.close()


def read_cell(description: str) -> Cell:
    return Cell.load(json.loads(description))
