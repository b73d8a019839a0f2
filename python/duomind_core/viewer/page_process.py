"""The live page's own process. A tick never waits for it."""

import json
from collections import deque
from collections.abc import Callable, Mapping
from socket import socket
from time import sleep
from typing import Any, Self, get_args

from duomind_core.cell.cell import Cell
from duomind_core.cell.object_changes import changes_between
from duomind_core.errors import LinkError, require
from duomind_core.runtime.backend_limits import dump_spec
from duomind_core.transport.child_process import Child, ChildEndedError, Parent
from duomind_core.transport.wire import Wire
from duomind_core.viewer.protocol import BULKY_TOPICS, Command, OperatorSettings, Proposal, Snapshot

_WIRE = Wire([Snapshot, Proposal, OperatorSettings, *get_args(Command)], limit=64 << 20)
_MAX_UNSENT = 4096  # events; a page that falls further behind loses the oldest
_STARTING_SECONDS, _PARTING_SECONDS, _FLUSHING_SECONDS = 60.0, 1.0, 0.3


class PageProcess:
    """Once it is made, the page can be opened at `url`."""

    def __init__(self, cell: Cell, port: int, settings: OperatorSettings) -> None:
        self.on_command: Callable[[Command], None] = lambda _: None  # is called on another thread
        self._events: deque[tuple[str, float, Mapping[str, Any]]] = deque(maxlen=_MAX_UNSENT)
        self._shown = self.cell = cell  # The next snapshot is of `cell`, and the page has the objects of the other.
        self._child = Child(f"{__name__}:serve", "the live page", codec=_WIRE, on_notice=self._take_command)
        try:
            self.url: str = self._child.submit("open", dump_spec(cell.spec), port, settings).result(_STARTING_SECONDS)
        except BaseException as error:
            self._child.close()
            if isinstance(error, ChildEndedError | TimeoutError):
                raise LinkError("the live page did not start") from None
            raise

    @property
    def gone(self) -> bool:
        return self._child.has_ended

    def hear(self, topic: str, time: float, content: Mapping[str, Any]) -> None:
        if topic not in BULKY_TOPICS:
            self._events.append((topic, time, content))

    def show(self, snapshot: Snapshot, settings: OperatorSettings, summary: Mapping[str, Any] | None = None) -> None:
        """Skips the snapshot if the page is behind. Only the last, which comes with the run's summary, waits a little.

        A thread of its own for this would contend for the GIL just as the next tick begins.
        """
        patience = 0.0 if summary is None else _PARTING_SECONDS
        if self._child.flush(patience):
            if self.cell is not self._shown:
                removed, added = changes_between(self._shown.spec, self.cell.spec)
                entries = {name: item.model_dump(mode="json") for name, item in added.items()}
                self._child.notify("change_objects", removed, entries)
                self._shown = self.cell
            text = json.dumps([list(self._events), summary], default=str)  # An event may hold any text or object.
            self._events.clear()
            self._child.notify("show", snapshot, settings, text)
            self._child.flush(patience)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.close()

    def _take_command(self, command: Command) -> None:
        self.on_command(command)  # It is set after the child has started.


class _PageService:
    def __init__(self, parent: Parent) -> None:
        self._parent, self._is_open = parent, False

    def open(self, spec: dict[str, Any], port: int, settings: OperatorSettings) -> str:
        with require("watch", "the live page"):
            from duomind_core.viewer.live_page import LivePage
        self._page = LivePage(Cell.load(spec), port, settings, self._parent.notify)
        self._is_open = True
        return self._page.server.url

    def change_objects(self, removed: list[str], added: dict[str, Any]) -> None:
        self._page.change_objects(removed, added)

    def show(self, snapshot: Snapshot, settings: OperatorSettings, text: str) -> None:
        events, summary = json.loads(text)
        for event in events:
            self._page.panel.take(*event)
        if summary is not None or not self._parent.has_sent_more():  # It skips to the newest.
            self._page.show(snapshot, settings, summary)

    def close(self) -> None:
        if self._is_open:
            self._page.server.flush()
            sleep(_FLUSHING_SECONDS)


def serve(connection: socket) -> None:
    """The child's side."""
    parent = Parent(connection, _WIRE)
    parent.serve(service := _PageService(parent))
    service.close()
