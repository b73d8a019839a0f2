"""What the live page and the replay both show."""

import viser

from duomind_core.cell.cell import Cell
from duomind_core.viewer.protocol import Snapshot
from duomind_core.viewer.scene_view import SceneView
from duomind_core.viewer.status_panel import StatusPanel, line_html

# Controls come first, so that no growing text ever moves a button from under the pointer.
_BELOW_CONTROLS = 1e6


class Display:
    def __init__(self, server: viser.ViserServer, cell: Cell) -> None:
        self.scene = SceneView(server, cell)
        self._headline = server.gui.add_html("", order=_BELOW_CONTROLS)
        self._arms = server.gui.add_html("", order=_BELOW_CONTROLS + 1)
        with server.gui.add_folder("Messages", order=_BELOW_CONTROLS + 2):
            self._messages = server.gui.add_html("")

    def show(self, snapshot: Snapshot, panel: StatusPanel, state: str, *, alarm: bool = False) -> None:
        self.scene.show(snapshot, panel.holders)
        self._headline.content = line_html(f"{int(snapshot.time)} s: {state}", alarm=alarm)
        self._arms.content, self._messages.content = panel.arms_html(), panel.messages_html()
