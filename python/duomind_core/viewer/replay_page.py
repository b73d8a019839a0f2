"""Plays a record in the browser."""

from contextlib import suppress
from time import monotonic, sleep
from typing import NoReturn

import viser

from duomind_core.errors import TransformError
from duomind_core.report.record import Record
from duomind_core.runtime.live_cell import TICK
from duomind_core.viewer.display import Display
from duomind_core.viewer.protocol import Snapshot
from duomind_core.viewer.status_panel import StatusPanel, outcome

_PERIOD = 0.04  # s
_RATES = {f"{rate:g}x": rate for rate in (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)}


class ReplayPage:
    def __init__(self, server: viser.ViserServer, record: Record) -> None:
        """The record has at least one tick."""
        self._record, self._end = record, round(record.duration, 2)
        self._slider = server.gui.add_slider("Time [s]", 0.0, self._end, TICK, 0.0)
        self._playing = server.gui.add_checkbox("Play", False)
        self._rate = server.gui.add_dropdown("Rate", list(_RATES), initial_value="1x")
        self._display = Display(server, record.cell)
        self._panel, self._heard = StatusPanel(record.cell.arms), 0  # how many events the panel has taken
        self._time, self._slider_time, self._tick = 0.0, 0.0, -1
        self._was_playing = False

    def run(self) -> NoReturn:
        last = monotonic()
        while True:
            before, last = last, monotonic()
            self.advance(last - before)
            sleep(_PERIOD)

    def advance(self, seconds: float) -> None:
        """Follows the slider, and moves it by this much wall time while it plays."""
        if (dragged := self._slider.value) != self._slider_time:
            self._time = self._slider_time = dragged
        if playing := self._playing.value:
            rewinds = not self._was_playing and self._time >= self._end
            self._time = 0.0 if rewinds else min(self._time + seconds * _RATES[self._rate.value], self._end)
            self._slider.value = self._slider_time = round(self._time, 2)  # type: ignore[misc]
            if self._time >= self._end:
                self._playing.value = playing = False  # type: ignore[misc]
        self._was_playing = playing
        if (tick := self._record.tick_at(self._time)) != self._tick:
            self._show(tick)

    def _show(self, tick: int) -> None:
        record, is_last = self._record, tick == len(self._record) - 1
        if tick < self._tick:
            self._panel, self._heard = StatusPanel(record.cell.arms), 0
        self._tick = tick
        while self._heard < len(record.events) and (is_last or record.events[self._heard].tick <= tick):
            self._panel.take(*record.events[self._heard][:3])
            self._heard += 1
        self._display.scene.set_objects(record.cell_at(tick).spec.objects)
        object_poses = None
        with suppress(TransformError):  # The tick that a crash cut in two.
            object_poses = record.state(tick).object_poses
        snapshot = Snapshot(float(record.times[tick]), record.joints[tick], record.widths[tick], object_poses)
        ending = outcome(record.summary) if record.complete else "the record was cut short"
        failed = not record.complete or bool(record.summary.get("failure"))
        self._display.show(snapshot, self._panel, ending if is_last else "replay", alarm=is_last and failed)
