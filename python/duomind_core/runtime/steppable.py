"""Waiting on a cell's clock, for a cell in this process or in another."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager

from duomind_core.errors import InputError
from duomind_core.runtime.live_cell import TICK


class Steppable(ABC):
    """A cell whose time advances in ticks."""

    _tick_lock: AbstractContextManager[None]  # held from the test of a condition to the end of the next tick

    @property
    @abstractmethod
    def time(self) -> float:
        """Seconds since the cell's start."""

    @abstractmethod
    def tick(self) -> None:
        """Lets one tick of 20 ms pass."""

    def sleep(self, seconds: float) -> None:
        """Runs the cell for `seconds` of its own time. Raises InputError if that is negative."""
        self.run_until(lambda: False, seconds)

    def run_until(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        """Runs the cell until a condition holds.

        Args:
            condition: Tested before each tick.
            timeout: In seconds of the cell's time. None waits for ever.

        Returns:
            Whether the condition came to hold in time.

        Raises:
            InputError: The timeout is negative.
        """
        if timeout is not None and not timeout >= 0:
            raise InputError(f"a time must be zero or more seconds, not {timeout!r}")
        started = self.time
        while True:
            with self._tick_lock:
                if condition():
                    return True
                if timeout is not None and self._last_tick_time() - started >= timeout - TICK / 2:
                    return False
                self.tick()

    def _last_tick_time(self) -> float:
        return self.time
