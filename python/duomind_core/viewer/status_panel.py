"""What the events so far say of each arm, as HTML. It is never markdown: viser's is MDX, which runs code."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from duomind_core.agents.messages import one_line
from duomind_core.report.charts import arm_color
from duomind_core.report.markup import Content, tag
from duomind_core.report.narration import narrate

_LINES, _LINE_CHARACTERS = 12, 320
_BLOCK = "font-size:12px;margin:0 10px 8px;padding-left:6px;overflow-wrap:anywhere;"


def outcome(summary: Mapping[str, Any]) -> str:
    if failure := summary.get("failure"):
        return f"failed: {failure}"
    return "success" if summary.get("success") else "ended; the outcome was not observed"


class StatusPanel:
    def __init__(self, arms: Sequence[str]) -> None:
        self.holders: dict[str, str | None] = {}  # by zone
        self._statuses = dict.fromkeys(arms, "idle")
        self._said: dict[str, Mapping[str, Any]] = {}  # each arm's latest message
        self._lines: deque[tuple[float, str]] = deque(maxlen=_LINES)

    def take(self, topic: str, time: float, event: Mapping[str, Any]) -> None:
        with suppress(LookupError, TypeError, AttributeError):  # A record is a file, and may hold anything.
            if line := self._follow(topic, event):
                self._lines.append((time, line))

    def arms_html(self) -> str:
        return "".join(self._card(index, arm) for index, arm in enumerate(self._statuses))

    def messages_html(self) -> str:
        """The newest first."""
        return _block([_row(f"{time:.1f} s", line) for time, line in reversed(self._lines)])

    def _follow(self, topic: str, event: Mapping[str, Any]) -> str | None:
        match topic:
            case "status" if event["arm"] in self._statuses:
                status = event["state"]
                if whom := event["waiting_for"]:
                    link = "to" if status == "yielding" else "for"
                    status += f" {link} zone {whom}" if event["kind"] == "zone" else f" {link} {whom}"
                self._statuses[event["arm"]] = str(status)
            case "locks":
                self.holders[event["zone"]] = event["holder"]
            case "messages":
                before, self._said[event["arm"]] = self._said.get(event["arm"], {}), event
                if before.get("intention") != event["intention"]:  # A pick and its place have the same words.
                    return f"{event['arm']} says: {event['intention']}"
            case "jobs" if event["outcome"] == "done":
                pass
            case _:
                return narrate(topic, event)
        return None

    def _card(self, index: int, arm: str) -> str:
        said = self._said.get(arm, {})
        held = [f"zone {zone}" for zone, holder in self.holders.items() if holder == arm]
        status, intention, belief = self._statuses[arm], said.get("intention"), str(said.get("belief", ""))
        if claims := ", ".join(map(str, filter(None, [*held, said.get("claim")]))):
            status += f"; claims {claims}"
        if doubt := said.get("uncertainty"):
            belief += f" (uncertainty: {doubt})"
        rows = [tag("b", arm), " ", _text(status), _row("intends", intention or "-"), _row("believes", belief or "-")]
        return _block(rows, f"border-left:4px solid {arm_color(index)}")


def line_html(text: str, *, alarm: bool = False) -> str:
    return _block(tag("b", _text(text)), "color:#c92a2a" if alarm else "")


def _row(label: str, text: object) -> Content:
    return tag("div", tag("span", label, style="opacity:.6"), " ", _text(text))


def _block(content: Content, style: str = "") -> str:
    return str(tag("div", content, style=_BLOCK + style))


def _text(value: object) -> str:
    return one_line(str(value), _LINE_CHARACTERS)
