"""A request that has been read, and waits for its answer."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from duomind_core.errors import InputError
from duomind_core.transport.failure import Failure
from duomind_core.transport.rpc_server import Incoming, Session
from duomind_core.workcell.remote.protocol import FROM_CELL


@dataclass(frozen=True, slots=True)
class PendingRequest:
    incoming: Incoming
    request: Any

    @property
    def session(self) -> Session:
        return self.incoming.session

    def answer(self, value: Any) -> None:
        """It is encoded on the server's thread, so it must not change. A function is called there for the value."""

        def encode() -> bytes:
            try:
                return FROM_CELL.encode(value() if callable(value) else value)
            except InputError as error:
                return FROM_CELL.encode(Failure.of(error))

        self.incoming.reply(encode)


def drain(queue: deque[PendingRequest]) -> list[PendingRequest]:
    """What a client asked before it was lost or replaced is never done."""
    taken = [queue.popleft() for _ in range(len(queue))]
    return [waiting for waiting in taken if not waiting.session.ended]
