"""A harness as a back end. It calls us where a back end is called, so the two take turns on two threads."""

from collections.abc import Sequence
from math import exp, inf
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from duomind_core.agents.agent_group import TimeLimitError
from duomind_core.arrays import Array, Image
from duomind_core.backends.protocol import Measurement, Traits, Trajectory
from duomind_core.cell.cell import Cell
from duomind_core.cell.schema import Tracking
from duomind_core.errors import CameraError
from duomind_core.harnesses.protocol import Sample, Waypoint
from duomind_core.policies.profile import Profile
from duomind_core.runtime.live_cell import TICK
from duomind_core.transport.images import fit_image

STEP = 50_000_000  # ns of the cell's time from one waypoint to the next
_TICK = round(TICK * 1e9)
_SHUT = 0.001  # m; fingers that are sent nearer than this are to press
_NOT_FINITE = "the harness shows fingers whose opening is not finite"


class HarnessBackend:
    """The controller runs ahead of the harness, which is handed only what has already been committed.

    Until the next sample, the arms are reported to stand at the last waypoint, or where they were last seen. The
    controller takes that for lag, and so keeps claiming the path from there on.
    """

    traits = Traits(simulated=True, tracking=Tracking(at_rest=0.015, per_speed=0.02))

    def __init__(
        self, cell: Cell, profile: Profile, first: Sample, *, chunk: tuple[int, int], drive_lag: float
    ) -> None:
        """`chunk` has the fewest and most waypoints to hand over. A drive closes 63% of a gap in `drive_lag` [s]."""
        self.samples: SimpleQueue[Sample | None] = SimpleQueue()  # None ends the episode
        self.chunks: SimpleQueue[list[Waypoint] | None] = SimpleQueue()  # None follows the last
        self._cell, (self._fewest, self._most) = cell, chunk
        self._fits = {picture.camera: picture.fit for picture in profile.images.values()}
        self._gain = 1 / (1 - exp(-STEP * 1e-9 / drive_lag)) if drive_lag else 1.0
        self._max_widths = np.array([build.max_width for build in cell.builds.values()])
        self._stamp, self._next_step, self._over = 0, STEP, False
        self._pending: list[Waypoint] = []
        self._stride, self._stroke = np.zeros_like(cell.start), np.zeros(len(cell.arms))  # of the last waypoint
        self._closing = np.zeros(len(cell.arms))  # by how much the fingers will have in the next tick
        self._positions: Array
        self._widths: Array = np.zeros(len(cell.arms))
        self._take(first)
        self._sent, self._sent_widths = self._positions, self._widths
        self._commanded_widths, self._pressing = self._widths, np.zeros(len(cell.arms), bool)

    def measure(self) -> Measurement:
        self._unreported = False
        widths = (self._widths + self._closing).clip(0)
        return Measurement(self._stamp, self._positions, self._stride / (STEP * 1e-9), widths, faults=self._faults)

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        self._require_running()
        self._stamp += _TICK
        pressing = np.array([trajectory.squeezing for trajectory in trajectories])
        # Fingers that seemed to trail their command would be taken to have met something.
        commanded = _widths_at(trajectories, self._stamp)
        change = np.where(pressing, 0.0, commanded - self._commanded_widths)
        self._widths = (self._widths + change).clip(0, self._max_widths)
        self._closing = np.where(
            pressing, 0.0, np.minimum(_widths_at(trajectories, self._stamp + _TICK) - commanded, 0)
        )
        self._commanded_widths = commanded
        if self._stamp < self._next_step:
            return
        Q = self._cell.padded(trajectory.sample(np.array([self._next_step]))[0][0] for trajectory in trajectories)
        self._pending.append(self._waypoint(Q, _widths_at(trajectories, self._next_step), pressing))
        self._next_step += STEP
        if not self._unreported:
            self._positions = Q
        if len(self._pending) >= self._most:
            self._exchange()

    def image(self, arm: str | None, width: int, height: int) -> Image:
        """The harness first catches up, unless it is only a few waypoints behind."""
        if len(self._pending) >= self._fewest:
            self._exchange()
        if arm not in self._images:
            raise CameraError(f"the harness shows no {f'camera of {arm}' if arm else 'global camera'}")
        return fit_image(self._images[arm], width, height, self._fits.get("wrist" if arm else "global", "pad"))

    def close(self) -> None:
        if self._pending and not self._over:
            self.chunks.put(self._pending)
            self.samples.get()

    def resting(self) -> Waypoint:
        """Once the run has ended, and so brought the arms to rest."""
        return self._waypoint(self._sent, self._sent_widths, self._pressing)

    def _waypoint(self, Q: Array, widths: Array, pressing: NDArray[np.bool_]) -> Waypoint:
        """A drive that lags is aimed so far past `Q` that it gets there in one step."""
        cell, self._stride, stroke = self._cell, Q - self._sent, widths - self._sent_widths
        aims, aimed_widths = self._sent + self._gain * self._stride, self._sent_widths + self._gain * stroke
        self._sent, self._sent_widths, self._pressing = Q, widths, pressing
        self._stroke = np.where(pressing, 0.0, stroke)
        openings = aimed_widths / np.maximum(self._max_widths, _SHUT)
        return Waypoint(
            [cell.row(arm, aims).clip(robot.lower, robot.upper) for arm, robot in cell.robots.items()],
            np.where(pressing | (widths < _SHUT), -inf, openings).tolist(),
        )

    def _exchange(self) -> None:
        chunk, self._pending = self._pending, []
        self.chunks.put(chunk)
        if sample := self.samples.get():
            self._take(sample)
        else:
            self._over = True
        self._require_running()

    def _take(self, sample: Sample) -> None:
        late = np.array([arm in sample.late for arm in self._cell.arms])
        self._positions = self._cell.padded(sample.joints) + np.where(late[:, None], self._stride, 0.0)
        # The controller takes a width of NaN for fingers that nothing measures, and would go on.
        sound = np.isfinite(sample.openings)
        self._faults = {arm: _NOT_FINITE for arm, is_sound in zip(self._cell.arms, sound, strict=True) if not is_sound}
        widths = self._max_widths * np.where(sound, sample.openings, 0) + np.where(late, self._stroke, 0.0)
        self._widths = np.where(sound, widths.clip(0, self._max_widths), self._widths)
        self._images, self._unreported = sample.images, True

    def _require_running(self) -> None:
        if self._over:
            raise TimeLimitError("the harness has ended the episode")


def _widths_at(trajectories: Sequence[Trajectory], stamp: int) -> Array:
    return np.concatenate([trajectory.widths(np.array([stamp])) for trajectory in trajectories])
