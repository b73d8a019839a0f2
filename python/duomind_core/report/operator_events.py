"""Puts what the operator did into words."""

from collections.abc import Mapping
from typing import Any

_WORDS = {
    "stopped": "stopped the arms",
    "resumed": "resumed",
    "speed": "set the speed to {percent}%",
    "asking": "approves each instruction",
    "not asking": "no longer approves instructions",
    "approved": "approved for {arm}: {instruction}",
    "revised": "told {arm} to {instruction}, and not to {proposed}",
    "message": '"{text}"',
    "refused": "refused, as {reason}",
}


def narrate_operator(event: Mapping[str, Any]) -> str | None:
    """None for an event that is not worth a line."""
    words = _WORDS.get(event["kind"])
    return words and f"operator: {words.format_map(event)}"
