"""The page of a running cell."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from duomind_core.cell.cell import Cell
from duomind_core.cell.object_changes import parse_object
from duomind_core.cell.solids import ObjectSpec
from duomind_core.errors import CellError
from duomind_core.viewer.controls import Controls
from duomind_core.viewer.display import Display
from duomind_core.viewer.protocol import Command, OperatorSettings, Snapshot
from duomind_core.viewer.server import PageServer
from duomind_core.viewer.status_panel import StatusPanel, outcome


class LivePage:
    def __init__(self, cell: Cell, port: int, settings: OperatorSettings, send: Callable[[Command], None]) -> None:
        self.server = PageServer(cell.name, port)
        self.panel = StatusPanel(cell.arms)
        self._controls = Controls(self.server.gui, send, settings)
        self._display = Display(self.server, cell)
        self._objects: dict[str, ObjectSpec | None] = dict(cell.spec.objects)

    def change_objects(self, removed: Collection[str], added: Mapping[str, Any]) -> None:
        """The `added` are entries of a cell file. One whose mesh has been deleted since is not drawn."""
        self._objects = {name: item for name, item in self._objects.items() if name not in removed}
        for name, entry in added.items():
            self._objects[name] = None
            with suppress(CellError):
                self._objects[name] = parse_object(name, entry)
        self._display.scene.set_objects(self._objects)

    def show(self, snapshot: Snapshot, settings: OperatorSettings, summary: Mapping[str, Any] | None) -> None:
        """`summary` is None until the run has ended."""
        if summary is not None:
            self._controls.close()
            self._display.show(snapshot, self.panel, outcome(summary), alarm=bool(summary.get("failure")))
            return
        self._controls.show(settings)
        state = f"running at {settings.speed:.0%}"
        if settings.stopped:
            state = "braking" if any(map(len, snapshot.ahead)) else "stopped"
        self._display.show(snapshot, self.panel, state, alarm=settings.stopped)
