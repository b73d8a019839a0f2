"""The operator's buttons. They only send commands, and show the settings that the cell reports back.

Their callbacks are coroutines, which viser runs in the order of the clicks.
"""

from collections.abc import Callable, Coroutine
from math import inf
from time import monotonic
from typing import Any

import viser

from duomind_core.viewer.protocol import (
    MIN_SPEED,
    Approve,
    AskFirst,
    Command,
    OperatorSettings,
    Proposal,
    Resume,
    Say,
    SetSpeed,
    Stop,
)
from duomind_core.viewer.status_panel import line_html

_DOUBLE_CLICK = 0.5  # s

_Send = Callable[[Command], None]


class Controls:
    def __init__(self, gui: viser.GuiApi, send: _Send, settings: OperatorSettings) -> None:
        self._gui, self._send = gui, send
        # Two buttons, so that a second click on Stop can never start the arms.
        stop = gui.add_button("Stop", color="red")
        self._resume = gui.add_button("Resume", color="green")
        speed = gui.add_slider("Speed [%]", round(100 * MIN_SPEED), 100, 5, round(100 * settings.speed))
        asks = gui.add_checkbox("Ask me first", settings.asks, hint="Each instruction waits for your approval")
        self._text = gui.add_text("Tell the team", "")
        # Not Enter: viser drops keystrokes that another message follows within 50 ms, which would cut the text short.
        say = gui.add_button("Send", color="gray")
        self._widgets = (stop, self._resume, speed, asks, self._text, say)
        self._approved_at = -inf
        self._cards: dict[int, _Card] = {}
        stop.on_click(_sending(send, Stop))
        self._resume.on_click(_sending(send, Resume))
        speed.on_update(_sending(send, lambda: SetSpeed(speed.value / 100)))
        asks.on_update(_sending(send, lambda: AskFirst(asks.value)))
        say.on_click(_sending(send, self._take_text))
        self.show(settings)

    def show(self, settings: OperatorSettings) -> None:
        self._resume.disabled = not settings.stopped
        proposals = {proposal.number: proposal for proposal in settings.proposals}
        for number in self._cards.keys() - proposals:
            self._cards.pop(number).remove()
        for number, proposal in proposals.items():
            if number not in self._cards:
                self._cards[number] = _Card(self._gui, self._approve, proposal)
            self._cards[number].offer(proposal.admissible)

    def close(self) -> None:
        self.show(OperatorSettings())
        for widget in self._widgets:
            widget.disabled = True

    def _approve(self, approval: Command) -> None:
        """The next card slides under the pointer, and the second half of a double click must not approve it."""
        if (now := monotonic()) - self._approved_at > _DOUBLE_CLICK:
            self._approved_at = now
            self._send(approval)

    def _take_text(self) -> Say:
        text, self._text.value = self._text.value, ""  # type: ignore[misc]
        return Say(text)


class _Card:
    """Each proposal has a button of its own, so a late click cannot approve the one after it."""

    def __init__(self, gui: viser.GuiApi, send: _Send, proposal: Proposal) -> None:
        self._proposed = proposal.sentence
        with gui.add_folder(None) as self._folder:
            gui.add_html(line_html(f"{proposal.arm} proposes: {proposal.sentence}"))
            self._choice = gui.add_dropdown("Instruction", [proposal.sentence])
            approve = gui.add_button(f"Approve for {proposal.arm}")
        approve.on_click(_sending(send, lambda: Approve(proposal.number, self._choice.value)))

    def offer(self, admissible: tuple[str, ...]) -> None:
        # What is selected stays, even if a peer has taken it: the click is then refused, and approves nothing else.
        options = tuple(dict.fromkeys((self._proposed, *admissible, self._choice.value)))
        if options != self._choice.options:
            self._choice.options = options

    def remove(self) -> None:
        self._folder.remove()


def _sending(send: _Send, command: Callable[[], Command]) -> Callable[[Any], Coroutine[Any, Any, None]]:
    async def callback(_event: Any) -> None:
        send(command())

    return callback
