"""MuJoCo with the traits and the hand of the back end for real FR3s, to rehearse a job and learn its cycle time."""

from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from duomind_core._core import FRANKA_PLAYBACK_DELAY
from duomind_core.arrays import Array
from duomind_core.backends.franka import FrankaBackend
from duomind_core.backends.hand_driver import DEAD_TIME, HandCommand, HandDriver
from duomind_core.backends.mujoco.backend import MujocoBackend
from duomind_core.backends.protocol import MILLISECOND, TICK, Measurement, Trajectory
from duomind_core.cell import fr3
from duomind_core.cell.schema import CellSpec
from duomind_core.errors import BackendError, CellError

_REPORT_PERIOD = 100 * MILLISECOND
_STILL = 0.0002  # m


class SimulatedHand:
    """A Franka Hand on the simulation's clock. A blocked move never returns, and a grasp while it grips fails."""

    def __init__(self, width: float) -> None:
        self.width = width  # as last reported
        self.drive = self._command = HandCommand(width, False)  # what the fingers are doing, and will do
        self._now = self._starts_at = 0
        self._reply: Future[bool] | None = None

    def move(self, width: float, speed: float) -> Future[bool]:
        return self._accept(HandCommand(width, False))

    def grasp(self, width: float, speed: float, force: float, inner: float, outer: float) -> Future[bool]:
        return self._accept(HandCommand(width, True))

    def update(self, now: int, width: float) -> None:
        """Takes in the fingers' true opening at the stamp `now`."""
        self._now = now
        if self._reply and now == self._starts_at:
            if self.drive.squeezing and self._command.squeezing:
                self._answer(self._reply, success=False)
            self.drive = self._command
        if now % _REPORT_PERIOD:
            return
        target = self.width if self.drive.squeezing else self.drive.width
        if self._reply and now >= self._starts_at + _REPORT_PERIOD and abs(width - target) < _STILL:
            self._answer(self._reply, success=True)
        self.width = width

    def _accept(self, command: HandCommand) -> Future[bool]:
        self._command, self._starts_at, self._reply = command, self._now + DEAD_TIME, Future()
        return self._reply

    def _answer(self, reply: Future[bool], *, success: bool) -> None:
        self._reply = None
        reply.set_result(success)


class _AsPlayed:
    """What an arm does in one tick: its trajectories played late, and its fingers as the hand drives them."""

    def __init__(self, recent: Sequence[Trajectory], now: int, drive: HandCommand) -> None:
        self._recent, self._now = recent, now
        self._width, self.squeezing = drive

    def __getattr__(self, name: str) -> Any:
        return getattr(self._recent[-1], name)

    def sample(self, stamps: NDArray[np.int64]) -> tuple[Array, Array, Array]:
        """A trajectory has no past, so each stamp is read from that of its own tick."""
        stamps = stamps - FRANKA_PLAYBACK_DELAY
        ticks = np.maximum((stamps - self._now) // TICK + len(self._recent) - 1, 0)
        parts = [self._recent[tick].sample(stamps[ticks == tick]) for tick in range(ticks[0], ticks[-1] + 1)]
        positions, velocities, accelerations = np.concatenate(parts, axis=1)
        return positions, velocities, accelerations

    def widths(self, stamps: NDArray[np.int64]) -> Array:
        return np.full(len(stamps), self._width)


class MujocoFrankaBackend(MujocoBackend):
    """Simulates the cell `spec` as `FrankaBackend` would run it. The same `seed` gives the same run.

    The objects' true poses are on /tf, in place of the user's perception.
    """

    traits = replace(FrankaBackend.traits, simulated=True)

    def __init__(self, spec: CellSpec, *, seed: int = 0, unlisted: Mapping[str, Any] | None = None) -> None:
        for name, arm in spec.arms.items():
            if arm.robot != "fr3" or arm.rail:
                cause = "`mujoco-franka` rehearses the driver of real FR3s, which moves nothing else; use `mujoco`"
                raise CellError(f"arms.{name}.{'rail' if arm.rail else 'robot'}", cause)
        super().__init__(spec, seed=seed, unlisted=unlisted)
        self._hands = [SimulatedHand(width) for width in super().measure().widths.tolist()]
        self._drivers = [HandDriver(hand, force=fr3.HAND.force, launch=lambda call: call()) for hand in self._hands]
        self._recent: list[deque[Trajectory]] = [deque(maxlen=FRANKA_PLAYBACK_DELAY // TICK + 2) for _ in spec.arms]

    def measure(self) -> Measurement:
        """The present state, with the widths that the hands last reported, and their faults."""
        measurement = super().measure()
        faults = {arm: one.fault for arm, one in zip(self._spec.arms, self._drivers, strict=True) if one.fault}
        widths = np.array([hand.width for hand in self._hands])
        played = measurement.stamp - FRANKA_PLAYBACK_DELAY
        return replace(measurement, widths=widths, faults={**measurement.faults, **faults}, measured_at=played)

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        """Simulates 20 ms of `trajectories`, one for each arm. The fingers move only on their hands' commands."""
        driven = list(trajectories)
        for arm, (hand, driver, trajectory) in enumerate(zip(self._hands, self._drivers, trajectories, strict=False)):
            driver.width = hand.width
            goal, has_cup = HandCommand.of(trajectory, self._stamp), arm in self._vacuums
            driver.follow(goal._replace(squeezing=False) if has_cup else goal, self._stamp)
            recent = self._recent[arm]
            if recent and recent[-1].compliance.restarts != trajectory.compliance.restarts:
                recent.clear()  # The yield starts afresh, and the old trajectories would press in by all of it.
            recent.append(trajectory)
            drive = hand.drive._replace(squeezing=goal.squeezing) if has_cup else hand.drive
            driven[arm] = cast(Trajectory, _AsPlayed(recent, self._stamp, drive))
        super().advance(driven)
        widths = self._scene.joints.widths(self.data.qpos).tolist()
        for hand, width in zip(self._hands, widths, strict=True):
            hand.update(self._stamp, width)

    def recover(self) -> None:
        """Clears the hands' faults. Raises BackendError while one is still trying to move."""
        for arm, driver in zip(self._spec.arms, self._drivers, strict=True):
            try:
                driver.recover()
            except BackendError as error:
                raise BackendError(f"{arm}: {error}") from None
