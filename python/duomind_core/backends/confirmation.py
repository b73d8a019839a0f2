"""Asks a person before real arms are commanded."""

import sys
from collections.abc import Callable, Iterable, Mapping

from duomind_core.errors import BackendError, InputError

Confirm = Callable[[str], bool]


def ask_at_terminal(summary: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("real arms move only once someone confirms: run this at a terminal, or pass `confirm`")
    print(summary, "Type yes to go on: ", sep="\n", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() == "yes"


def describe_joints(joints: Iterable[float]) -> str:
    return "joints " + " ".join(f"{angle:.2f}" for angle in joints)


def require_confirmation(confirm: Confirm, cell: str, speed: float, arms: Mapping[str, str]) -> None:
    """`arms` says, after each one's name, where and how it stands."""
    lines = [
        f"The arms of {cell!r} are about to move, at {speed:.0%} of full speed, from where they stand:",
        *(f"  {name} {description}" for name, description in arms.items()),
        "Nothing here protects people. Clear the cell, and keep the stop button in reach.",
    ]
    if confirm("\n".join(lines)) is not True:
        raise BackendError("not confirmed, so nothing has moved")
