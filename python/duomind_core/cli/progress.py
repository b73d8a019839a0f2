"""Shows a run as it goes: a line for each thing that happens and, on a terminal, a bar below them."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Self

from duomind_core.cli.terminal import say, write
from duomind_core.report.narration import narrate

_BAR_WIDTH = 20
_ERASE_LINE = "\r\x1b[K"


class Bar:
    """On a terminal, it stays below the lines that are printed through it."""

    def __init__(self) -> None:
        self._has_bar = sys.stdout is not None and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._is_drawn = False

    def above(self, lines: Sequence[str], done: int, total: int, note: str = "") -> None:
        """A total of zero draws no bar."""
        self._erase()
        say(*lines)
        if self._has_bar and total:
            filled = "#" * (_BAR_WIDTH * done // total)
            write(sys.stdout, f"[{filled:.<{_BAR_WIDTH}}] {done} of {total}{note}")
            self._is_drawn = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._erase()

    def _erase(self) -> None:
        if self._is_drawn:
            write(sys.stdout, _ERASE_LINE)
            self._is_drawn = False


class RunProgress(Bar):
    def __init__(self) -> None:
        super().__init__()
        self._done = self._steps = 0

    def show(self, topic: str, time: float, event: Mapping[str, Any]) -> None:
        if (topic, event.get("outcome")) == ("plans", "made"):
            self._done, self._steps = 0, len(event["steps"])
        elif (topic, event.get("outcome")) == ("jobs", "done"):
            self._done = min(self._done + 1, self._steps)
        if line := narrate(topic, event):
            self.above([f"{time:6.2f} s  {line}"], self._done, self._steps)
