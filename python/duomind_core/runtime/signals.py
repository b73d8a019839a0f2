"""Keeps Ctrl-C out of work that must not be left half done."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import current_thread, main_thread
from time import monotonic
from types import FrameType

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE_SECONDS = 1.0


@contextmanager
def signals_held() -> Iterator[None]:
    """Runs Python's handlers after the block. A signal repeated a second later gets through, in case it hangs."""
    endings = _ENDINGS if current_thread() is main_thread() else ()
    handlers = {int(number): handler for number in endings if callable(handler := signal.getsignal(number))}
    arrivals: dict[int, float] = {}

    def hold(number: int, frame: FrameType | None) -> None:
        if monotonic() - arrivals.setdefault(number, monotonic()) > _PATIENCE_SECONDS:
            arrivals.clear()
            handlers[number](number, frame)

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in arrivals:
            handlers[number](number, None)
