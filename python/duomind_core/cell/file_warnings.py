"""Warnings about a cell's files, which the guard, the simulator and the record each read."""

import logging
from functools import lru_cache


@lru_cache(maxsize=1024)
def warn_once(text: str) -> None:
    logging.getLogger(__name__).warning(text)
