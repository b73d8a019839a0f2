"""Says what is awaited while a policy compiles its model."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

_QUIET_SECONDS = 2.0


@contextmanager
def announced_wait(what: str, limit: float) -> Iterator[None]:
    """Logs one warning if the block is slow. `limit` is in seconds."""
    text = f"waiting up to {limit:g} s for {what}; a policy compiles its model on the first call"
    timer = Timer(_QUIET_SECONDS, logging.getLogger(__name__).warning, [text])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
