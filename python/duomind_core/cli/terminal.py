"""All that the command prints goes through here."""

import io
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from duomind_core.report.narration import count as count


def prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    """Spells out control characters, so that text from a file cannot drive the terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def say(*lines: str) -> None:
    write(sys.stdout, "".join(f"{printable(line)}\n" for line in lines))


def complain(*lines: str) -> None:
    write(sys.stderr, "".join(f"duomind: {printable(line)}\n" for line in lines))


def write(stream: TextIO | None, text: str) -> None:
    """A reader that has gone away, such as `head`, does not stop the arms."""
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            complain(f"cannot print: {error.strerror}")


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def plan_size(steps: int, turns: int, lower_bound: int | None) -> str:
    size = f"{count(steps, 'step')} in {count(turns, 'turn')}"
    return size if lower_bound is None else f"{size} (lower bound {lower_bound})"
