"""Reads the joints of arms at rest: from an FR3's control unit, or from any arm's ROS 2 topic. It commands nothing."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from time import monotonic, sleep
from typing import Protocol

import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.franka.driver import Driver, DriverError
from duomind_core.backends.franka.preflight import read_state
from duomind_core.cell.cell import Cell
from duomind_core.errors import BackendError, CellError
from duomind_core.transport.network import Network

MAX_RESTING_SPEED = 0.05  # rad/s
_APART = 100_000_000  # ns, between the two readings that show an arm on ROS 2 to be at rest
_POLL = 0.01  # s


class JointSource(Protocol):
    @property
    def place(self) -> str:
        """Where the arm is read. No two arms have the same."""

    def read(self) -> Array:
        """Raises BackendError if the arm cannot be read, or is still moving."""


@contextmanager
def joint_sources(cell: Cell, arms: Sequence[str], network: Network | None) -> Iterator[dict[str, JointSource]]:
    """Raises InputError unless all can be read. Nobody should guide an arm only to learn that a driver is missing."""
    with ExitStack() as stack:
        sources: dict[str, JointSource] = {}
        for name in dict.fromkeys(arms):
            cell.index(name)
            arm = cell.spec.arms[name]
            if arm.is_built_in and arm.address:
                sources[name] = _ControlUnit(arm.address)
            elif arm.is_built_in and cell.spec.ros2 is None:
                cause = "is needed to read the arm's joints, unless the cell has a `ros2` section; there is no default"
                raise CellError(f"arms.{name}.address", cause)
            else:
                sources[name] = _Topic(cell, name, network, stack)
        if any(isinstance(source, _ControlUnit) for source in sources.values()):
            Driver().close()
        yield sources


class _ControlUnit:
    def __init__(self, address: str) -> None:
        self.place = address

    def read(self) -> Array:
        """Each reading has its own connection, since an FR3 in Programming mode, where it is guided, pauses FCI."""
        try:
            with closing(Driver()) as driver:
                state = read_state(driver, self.place)
        except DriverError as error:
            raise BackendError(f"cannot read the robot at {self.place}: {error}") from None
        if np.abs(state.velocities).max() > MAX_RESTING_SPEED:
            raise BackendError(f"the arm at {self.place} is still moving")
        return np.array(state.positions)


class _Topic:
    def __init__(self, cell: Cell, arm: str, network: Network | None, stack: ExitStack) -> None:
        from duomind_core.backends.ros2.joint_names import JointLayout
        from duomind_core.backends.ros2.joint_states import JointStates, RosClock
        from duomind_core.transport.dds import Participant

        settings = cell.spec.ros2_settings(cell.builds)
        # The gripper's driver need not be running.
        arms = {arm: settings.arms[arm].model_copy(update={"fingers": ()})}
        layout = JointLayout(cell.spec, settings=settings.model_copy(update={"arms": arms}))
        participant = stack.enter_context(Participant(network))
        self.place = f"{arm} on {arms[arm].state_topic}"
        self._arm, self._settings = arm, settings
        self._clock, self._states = RosClock(participant, settings), JointStates(participant, layout)

    def read(self) -> Array:
        """Two readings, since a JointState need not hold velocities."""
        first_stamp, first = self._fresh(after=None)
        stamp, q = self._fresh(after=first_stamp + _APART)
        if not np.isfinite(q).all():
            raise BackendError(f"{self.place} has a position that is not finite")
        if np.abs(q - first).max() > MAX_RESTING_SPEED * (stamp - first_stamp) * 1e-9:
            raise BackendError(f"{self.place} is still moving")
        return q

    def _fresh(self, *, after: int | None) -> tuple[int, Array]:
        deadline = monotonic() + self._settings.timeout
        while True:
            now = self._clock.read()
            self._states.update(now or 0)
            if now is None or (after is not None and now < after):
                problem: str | None = f"no time passes on {self._settings.clock_topic}; for real arms, set `ros2.clock`"
            elif not (problem := self._states.problems(now).get(self._arm)):
                return now, self._states.positions[0]
            if monotonic() > deadline:
                raise BackendError(f"cannot read {self._arm}: {problem}")
            sleep(_POLL)
