"""The live page's own process, and the line to it. A tick never waits for either."""

import json
import os
import socket
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Thread
from time import monotonic, sleep
from typing import Any, Self, get_args

from duomind_core.cell.cell import Cell
from duomind_core.errors import DuoMindError, InputError, LinkError, require
from duomind_core.runtime.backend_limits import dump_spec
from duomind_core.runtime.live_cell import TICK
from duomind_core.transport.child_process import Child
from duomind_core.transport.wire import Failure, Wire
from duomind_core.viewer.protocol import BULKY_TOPICS, Command, OperatorSettings, Proposal, Snapshot

_TO_PAGE = Wire([Snapshot, Proposal, OperatorSettings], limit=64 << 20)
_TO_CELL = Wire(get_args(Command), limit=8 << 20)
_MAX_UNSENT = 4096  # events; a page that falls further behind loses the oldest
_STARTING_SECONDS, _PARTING_SECONDS, _FLUSHING_SECONDS = 60.0, 1.0, 0.3


class PageProcess:
    def __init__(self, cell: Cell, port: int, settings: OperatorSettings) -> None:
        """Returns once the page can be opened at `url`."""
        self.on_command: Callable[[Command], None] = lambda _: None  # is called on a thread of the link's
        self.gone = False
        self._events: deque[tuple[str, float, Mapping[str, Any]]] = deque(maxlen=_MAX_UNSENT)
        self._unsent = memoryview(b"")  # the rest of a frame that the socket had no room for
        self._child = Child(f"{__name__}:serve")
        try:
            self.url = self._start(cell, port, settings)
        except BaseException:
            self._child.close()
            raise
        self._socket = socket.socket(fileno=os.dup(self._child.connection.fileno()))
        self._reader = Thread(target=self._read, name="page link", daemon=True)
        self._reader.start()

    def hear(self, topic: str, time: float, content: Mapping[str, Any]) -> None:
        if topic not in BULKY_TOPICS:
            self._events.append((topic, time, content))

    def show(self, frame: Snapshot, settings: OperatorSettings, summary: Mapping[str, Any] | None = None) -> None:
        """Skips the frame if the page is behind. Only the last, which comes with the run's summary, waits a little.

        A thread of its own for this would contend for the GIL just as the next tick begins.
        """
        patience = 0.0 if summary is None else _PARTING_SECONDS
        if self._flush(patience):
            text = json.dumps([list(self._events), summary], default=str)
            self._events.clear()
            data = _TO_PAGE.encode([frame, settings, text])
            self._unsent = memoryview(len(data).to_bytes(4) + data)  # as a `Connection` frames it
            self._flush(patience)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
        self._child.close()
        self._reader.join()
        self._child.connection.close()

    def _start(self, cell: Cell, port: int, settings: OperatorSettings) -> str:
        connection, answer = self._child.connection, None
        with suppress(EOFError, OSError):
            connection.send_bytes(_TO_PAGE.encode([dump_spec(cell.spec), port, settings]))
            answer = _TO_CELL.decode(connection.recv_bytes()) if connection.poll(_STARTING_SECONDS) else None
        if not isinstance(answer, str):
            raise answer.error() if answer else LinkError("the live page did not start")
        return answer

    def _flush(self, seconds: float) -> bool:
        """Whether all has been sent in that time."""
        deadline = monotonic() + seconds
        while self._unsent:
            try:
                self._unsent = self._unsent[self._socket.send(self._unsent, socket.MSG_DONTWAIT) :]
            except BlockingIOError:
                if monotonic() >= deadline:
                    return False
                sleep(TICK)
            except OSError:  # The reader sets `gone`.
                return False
        return True

    def _read(self) -> None:
        with suppress(EOFError, OSError, InputError):
            while True:
                command = _TO_CELL.decode(self._child.connection.recv_bytes())
                self.on_command(command)  # It may have been set during the wait.
        self.gone = True


def serve(connection: Connection) -> None:
    """The child's side. It returns when the parent has gone."""

    def send(value: Command | Failure | str) -> None:
        with suppress(OSError):
            connection.send_bytes(_TO_CELL.encode(value))

    try:
        spec, port, settings = _TO_PAGE.decode(connection.recv_bytes())
        with require("watch", "the live page"):
            from duomind_core.viewer.live_page import LivePage
        page = LivePage(Cell.load(spec), port, settings, send)
    except (DuoMindError, EOFError) as error:
        send(Failure.of(error))
        return
    send(page.server.url)
    with suppress(EOFError, OSError):
        while True:
            frame, settings, text = _TO_PAGE.decode(connection.recv_bytes())
            events, summary = json.loads(text)
            for event in events:
                page.board.take(*event)
            if summary is not None or not connection.poll():  # It skips to the newest.
                page.show(frame, settings, summary)
    page.server.flush()
    sleep(_FLUSHING_SECONDS)
