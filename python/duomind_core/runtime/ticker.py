"""Keeps a cell on a real clock ticking while its user's code does something else."""

from collections.abc import Callable
from contextlib import nullcontext
from threading import Event, Lock, RLock, Thread

from duomind_core.runtime.live_cell import TICK, LiveCell

# A caller who is waiting on the cell starts its next tick well within this time [s].
_UNATTENDED = TICK / 8


class TurnLock:
    """A reentrant lock that a thread cannot take again ahead of one that is waiting for it.

    A tick on a real clock sleeps with it held, so a plain lock would starve every other thread.
    """

    def __init__(self) -> None:
        self._lock, self._next_in_line = RLock(), Lock()

    def __enter__(self) -> None:
        # The lock's own record of its owner stays right if Ctrl-C arrives in here, as one of ours would not.
        with nullcontext() if self._lock._is_owned() else self._next_in_line:  # type: ignore[attr-defined]
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Ticker:
    def __init__(self, live: LiveCell, lock: TurnLock, tick: Callable[[], None]) -> None:
        self._live, self._lock, self._tick = live, lock, tick
        self._stopped = Event()
        self._failure: Exception | None = None
        Thread(target=self._run, name="ticker", daemon=True).start()

    def stop(self) -> None:
        """Call it with the lock held."""
        self._stopped.set()

    def raise_failure(self) -> None:
        """Hands on, once, what went wrong while nobody was waiting."""
        if failure := self._failure:
            self._failure = None
            raise failure

    def _run(self) -> None:
        while not self._stopped.wait(_UNATTENDED):
            with self._lock:
                if self._stopped.is_set() or self._failure or self._live.idle_for < _UNATTENDED:
                    continue
                try:
                    self._tick()
                except Exception as error:  # raised again in the caller's thread
                    self._failure = error
