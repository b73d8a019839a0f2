"""A workcell with a live page. docs/watching.md describes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic, sleep
from typing import Any

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.errors import LinkError
from duomind_core.runtime.background import is_simulated
from duomind_core.runtime.live_cell import TICK
from duomind_core.viewer.operator_control import OperatorControl
from duomind_core.viewer.page_process import PageProcess
from duomind_core.viewer.protocol import CLAIM_SAMPLES, OperatorSettings, Snapshot
from duomind_core.workcell.local import CellSource, Workcell

_TICKS_A_FRAME = 2
_CATCHING_UP = 0.2  # s; a simulation that has fallen further behind the wall clock gives the rest up
_SHARES = np.arange(1, CLAIM_SAMPLES + 1) / CLAIM_SAMPLES


def _print(url: str) -> None:
    print(f"watch at {url}", flush=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Watch:
    """The settings of a live page, which shows a run in a browser and lets an operator stop and direct it."""

    port: int = 0  # 0 takes a free one
    stopped: bool = False  # nothing begins until the operator resumes
    approve: bool = False  # each instruction waits for the operator
    on_open: Callable[[str], None] = _print  # is given the page's address

    @contextmanager
    def open(self, cell: CellSource, **options: Any) -> Iterator[Workcell]:
        """Opens a `Workcell` of `cell` and `options` with the page, for a `with` block.

        The page starts first, so that its errors come before robots connect.
        """
        cell, settings = Cell.load(cell), OperatorSettings(stopped=self.stopped, asks=self.approve)
        with PageProcess(cell, self.port, settings) as page, WatchedCell(cell, page, settings, **options) as workcell:
            self.on_open(page.url)
            yield workcell


class WatchedCell(Workcell):
    """A workcell that shows itself on a page, and obeys it. In simulation, it keeps to the wall clock."""

    def __init__(self, cell: CellSource, page: PageProcess, settings: OperatorSettings, **options: Any) -> None:
        self._page, self._abandoned = page, False
        super().__init__(cell, **options)
        with self.lock:
            self.live.listeners.append(page.hear)
            self._paced, self._due, self._ticks = is_simulated(self.live), monotonic(), 0
            self.operator_control = OperatorControl(self.live, settings)
            page.on_command = self.operator_control.receive

    def tick(self) -> None:
        with self.lock:
            if (control := self.operator_control) is None:  # On a real clock, ticks begin before the constructor ends.
                super().tick()
                return
            control.attend()
            super().tick()
            self._ticks += 1
            if self._ticks % _TICKS_A_FRAME == 0:
                self._show(control.settings)
            if self._paced:
                self._due = max(self._due + TICK, (now := monotonic()) - _CATCHING_UP)
                sleep(max(0.0, self._due - now))
            if self._page.gone and control.needs_operator and not self._abandoned:
                self._abandoned = True  # It is said once, so that the arms can be brought to rest.
                raise LinkError("the live page's process has ended, and the cell was waiting for its operator")

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self.operator_control:
                ending = {key: self.summary.get(key) for key in ("success", "failure")}
                self._show(self.operator_control.settings, ending)

    def _update_jobs(self) -> None:
        """An operator's stop uses up no policy's time, and no job's patience."""
        is_stopped = self.operator_control is not None and self.operator_control.stopped
        if not is_stopped or self.live.controller.faulted:
            super()._update_jobs()

    def _show(self, settings: OperatorSettings, ending: dict[str, Any] | None = None) -> None:
        self._page.cell = self.cell
        self._page.show(self._snapshot(), settings, ending)

    def _snapshot(self) -> Snapshot:
        measured, ahead = self.live.measurement, tuple(map(self._ahead, self.cell.arms))
        # A back end may use its arrays again.
        return Snapshot(
            self.time, np.array(measured.positions), np.array(measured.widths), self.state.object_poses, ahead
        )

    def _ahead(self, arm: str) -> Array:
        trajectory = self.live.controller.trajectory(arm)
        if trajectory.end <= trajectory.start:
            return np.empty(0)
        # It brakes, so most of the way is covered early.
        offsets = (1 - np.sqrt(1 - _SHARES)) * (trajectory.end - trajectory.start)
        return trajectory.sample(trajectory.start + offsets.astype(np.int64))[0]
