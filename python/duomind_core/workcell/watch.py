"""A workcell with a live page. docs/watching.md describes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic, sleep
from typing import Any

import numpy as np

from duomind_core.agents.operator_control import OperatorControl
from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.errors import LinkError
from duomind_core.runtime.background import is_simulated
from duomind_core.runtime.live_cell import TICK
from duomind_core.runtime.signals import signals_held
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
    port: int = 0  # 0 takes a free one
    stopped: bool = False  # nothing begins until the operator resumes
    approve: bool = False  # each instruction waits for the operator
    on_open: Callable[[str], None] = _print  # is given the page's address

    @contextmanager
    def open(self, cell: CellSource, **options: Any) -> Iterator[Workcell]:
        """The options are a `Workcell`'s. The page starts first, so that its errors come before robots connect."""
        cell, settings = Cell.load(cell), OperatorSettings(stopped=self.stopped, asks=self.approve)
        with PageProcess(cell, self.port, settings) as link, WatchedCell(cell, link, settings, **options) as team:
            self.on_open(link.url)
            yield team


class WatchedCell(Workcell):
    """In simulation, it keeps to the wall clock."""

    def __init__(self, cell: CellSource, link: PageProcess, settings: OperatorSettings, **options: Any) -> None:
        self._link: PageProcess | None = None  # On a real clock, ticks begin before this constructor ends.
        self._abandoned = False
        super().__init__(cell, **options)
        with self.lock:
            self.live.listeners.append(link.hear)
            self.steering = OperatorControl(self.live, settings)
            self._paced, self._due, self._ticks = is_simulated(self.live), monotonic(), 0
            self._link, link.on_command = link, self.steering.receive

    def tick(self) -> None:
        with self.lock:
            if self._link is None:
                return super().tick()
            self.steering.attend()
            if self.steering.stopped and not self.live.controller.faulted:
                self._tick_without_jobs()
            else:
                super().tick()
            self._ticks += 1
            if self._ticks % _TICKS_A_FRAME == 0:
                self._link.show(self._frame(), self.steering.settings)
            if self._paced:
                self._due = max(self._due + TICK, (now := monotonic()) - _CATCHING_UP)
                sleep(max(0.0, self._due - now))
            if self._link.gone and self.steering.needs_operator and not self._abandoned:
                self._abandoned = True  # It is said once, so that the arms can be brought to rest.
                raise LinkError("the live page's process has ended, and the cell was waiting for its operator")
        return None

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self._link:
                ending = {key: self.summary.get(key) for key in ("success", "failure")}
                self._link.show(self._frame(), self.steering.settings, ending)

    def _tick_without_jobs(self) -> None:
        """So that a stop uses up no policy's time, and no job's patience."""
        with signals_held():
            self._require_open()
            if self._ticker:
                self._ticker.raise_failure()
            self.live.tick()

    def _frame(self) -> Snapshot:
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
