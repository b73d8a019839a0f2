"""Slow calls, such as to a model, that run beside the tick and are charged to the cell's clock."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Thread
from time import perf_counter
from typing import Generic, Protocol, TypeVar

from duomind_core.backends.protocol import Backend, traits_of
from duomind_core.errors import InputError
from duomind_core.runtime.live_cell import LiveCell

LATENCY_ON_A_REAL_CLOCK = "a latency can be declared only in simulation; on a real clock, calls take what they take"

# A back end on the wall clock may seem this far ahead of it [s], and is never held back.
_JITTER = 0.1
_SPARE = 0.004  # s after a measurement, by which the next tick should have begun
_ROUNDING = 1e-9

_Result = TypeVar("_Result")


class CellClock(Protocol):
    """A live cell or, in an agent's own process, what is known of it."""

    @property
    def time(self) -> float: ...
    @property
    def backend(self) -> Backend | None: ...


def is_simulated(live: CellClock) -> bool:
    """Whether the back end says that its time stands still between ticks."""
    return live.backend is not None and traits_of(live.backend).simulated


def check_latency(live: CellClock, latency: float | None) -> None:
    if latency is not None and not is_simulated(live):
        raise InputError(LATENCY_ON_A_REAL_CLOCK)


def while_ticking(live: LiveCell, function: Callable[[], _Result]) -> _Result:
    """For work that releases the GIL. On a real clock, the cell ticks on while it runs on another thread."""
    if is_simulated(live):
        return function()
    with ThreadPoolExecutor(1, "planner") as planner:
        future = planner.submit(function)
        while not wait([future], max(_SPARE - live.idle_for, 0)).done:
            live.tick()
    return future.result()


class Call(Generic[_Result]):
    """Starts `function` on a thread of its own. Ask `ready()` once a tick, and then take `result()`.

    With a declared `latency` [s], which needs a simulation, it is ready exactly that much simulated time later,
    however long it really takes. Without, it is ready once as much of the cell's time has passed as it really took.
    After `deadline` seconds of wall time it is ready with a TimeoutError, and a late result is never seen.
    """

    def __init__(
        self, live: CellClock, function: Callable[[], _Result], *, deadline: float, latency: float | None = None
    ) -> None:
        check_latency(live, latency)
        self.asked_at = live.time
        self.wall_seconds = deadline  # what it really took, once it is ready
        self._live, self._deadline, self._latency = live, deadline, latency
        self._slack = 0.0 if is_simulated(live) else _JITTER
        self._started = perf_counter()
        self._future: Future[_Result] = Future()
        # A daemon, so that a call that hangs cannot keep the process alive.
        Thread(target=self._run, args=(function,), name="background call", daemon=True).start()

    @property
    def waited(self) -> float:
        """Seconds of the cell's time since it was made."""
        return self._live.time - self.asked_at

    def ready(self) -> bool:
        """A simulation that has run ahead of the call is held back here."""
        waited = self.waited + _ROUNDING
        if self._latency is not None:
            if waited < self._latency:
                return False
            self._wait_until(self._deadline)
            return True
        self._wait_until(min(waited - self._slack, self._deadline))
        return waited >= self.wall_seconds and (self._future.done() or self._wall_time() >= self._deadline)

    def result(self) -> _Result:
        """Raises what the function raised, or TimeoutError."""
        if not self._future.done() or self.wall_seconds >= self._deadline:
            raise TimeoutError(f"no reply within {self._deadline:g} s")
        return self._future.result()

    def _wall_time(self) -> float:
        return perf_counter() - self._started

    def _wait_until(self, wall_time: float) -> None:
        if not self._future.done() and (remaining := wall_time - self._wall_time()) > 0:
            wait([self._future], remaining)

    def _run(self, function: Callable[[], _Result]) -> None:
        try:
            try:
                result = function()
            finally:
                self.wall_seconds = min(self._wall_time(), self._deadline)
        except BaseException as error:  # raised again by `result`
            self._future.set_exception(error)
        else:
            self._future.set_result(result)
