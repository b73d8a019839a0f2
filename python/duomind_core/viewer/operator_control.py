"""Carries out what a person at the live page asks for, and records it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from duomind_core.agents.messages import MAX_LINE, one_line
from duomind_core.agents.observation import Choice, Observation, Option
from duomind_core.agents.protocols import Release
from duomind_core.errors import StepRefusedError
from duomind_core.runtime.live_cell import LiveCell
from duomind_core.viewer import protocol as page

MAX_KEPT_MESSAGES = 3

_Observe = Callable[[str], Observation | None]


@dataclass(slots=True)
class _Held:
    number: int
    plan: int
    option: Option
    admissible: tuple[str, ...]
    verdict: str | None = None  # the sentence that the operator has approved


class OperatorControl:
    def __init__(self, live: LiveCell, settings: page.OperatorSettings) -> None:
        self.messages: tuple[str, ...] = ()  # the newest last
        self.waited = 0.0  # seconds for which the cell has been stopped, or an arm has waited for approval
        self.last_waited = 0.0  # the time at which it last was
        self._live, self._settings, self._time = live, page.OperatorSettings(), live.time
        self._commands: deque[page.Command] = deque()
        self._held: dict[str, _Held] = {}
        self._begun: dict[str, tuple[int, str]] = {}  # each arm's last instruction: its plan and its sentence
        self._numbers = count(1)
        if settings.stopped:
            self._obey(page.Stop())
        if settings.asks:
            self._obey(page.AskFirst(True))

    @property
    def stopped(self) -> bool:
        return self._settings.stopped

    @property
    def needs_operator(self) -> bool:
        return self.stopped or bool(self._held)

    @property
    def settings(self) -> page.OperatorSettings:
        held = self._held.items()
        proposals = (page.Proposal(one.number, arm, one.option.sentence, one.admissible) for arm, one in held)
        return replace(self._settings, proposals=tuple(proposals))

    def receive(self, command: page.Command) -> None:
        """Any thread may call it. A stop reaches the controller at once; the rest waits for `attend`."""
        self._commands.append(command)
        if isinstance(command, page.Stop):
            self._live.controller.speed = 0.0

    def attend(self) -> None:
        """Call it before each tick."""
        if self.needs_operator:
            self.waited, self.last_waited = self.waited + self._live.time - self._time, self._live.time
        self._time = self._live.time
        while self._commands:
            self._obey(self._commands.popleft())

    def may_decide(self, arm: str) -> bool:
        return not (self.stopped or arm in self._held)

    def holds_back(self, arm: str, choice: Choice, observation: Observation | None) -> bool:
        """Whether the choice now waits for approval. The rest of a task that has begun never does.

        Raises StepRefusedError for one that would need approval and is not admissible.
        """
        option = next((one for one in (observation.options if observation else ()) if one.instruction == choice), None)
        if observation is None or option is None:
            if self._settings.asks:
                raise StepRefusedError(f"{arm} cannot {choice}: it is not an admissible instruction")
            return False
        begun = observation.plan, option.sentence
        if not self._settings.asks or self._begun.get(arm) == begun:
            self._begun[arm] = begun
            return False
        self._held[arm] = _Held(next(self._numbers), observation.plan, option, _sentences(observation))
        self._record("proposed", arm=arm, instruction=option.sentence)
        return True

    def release(self, observe: _Observe, plan: int) -> Release | None:
        """Of one arm at a time, as its step changes what the others may do."""
        for arm, held in self._held.items():
            observation = observe(arm) if held.plan == plan else None
            held.admissible = _sentences(observation) if observation else ()
            if observation is None or held.option.sentence not in held.admissible:
                del self._held[arm]
                self._record("lapsed", arm=arm, instruction=held.option.sentence)
                return Release(arm, None)
            verdict, held.verdict = held.verdict, None
            if verdict is None and self._settings.asks:
                continue
            sentence = held.option.sentence if verdict is None else verdict
            if sentence not in held.admissible:
                self._record("refused", reason=f"{arm} may not {one_line(sentence)} now")
                continue
            del self._held[arm]
            self._begun[arm] = plan, sentence
            if sentence == held.option.sentence:
                self._record("approved", arm=arm, instruction=sentence)
                return Release(arm, held.option)
            self._record("revised", arm=arm, instruction=sentence, proposed=held.option.sentence)
            return Release(arm, next(one for one in observation.options if one.sentence == sentence), revised=True)
        return None

    def _obey(self, command: page.Command) -> None:
        match command:
            case page.Stop() | page.Resume():
                stopped = isinstance(command, page.Stop)
                self._change("stopped" if stopped else "resumed", replace(self._settings, stopped=stopped))
            case page.SetSpeed(share) if page.MIN_SPEED <= share <= 1:
                self._change("speed", replace(self._settings, speed=share), percent=round(100 * share))
            case page.SetSpeed(share):
                self._record(
                    "refused", reason=f"a speed is {page.MIN_SPEED:.0%} to 100% of the cell's, not {share:.0%}"
                )
            case page.AskFirst(on):
                self._change("asking" if on else "not asking", replace(self._settings, asks=on))
            case page.Approve(number, sentence):
                if held := next((held for held in self._held.values() if held.number == number), None):
                    held.verdict = sentence
                else:
                    self._record("refused", reason="that proposal is no longer open")
            case page.Say(text) if len(text) > MAX_LINE:
                self._record("refused", reason=f"a message may have {MAX_LINE} characters")
            case page.Say(text) if line := one_line(text):
                self.messages = (*self.messages, line)[-MAX_KEPT_MESSAGES:]
                self._record("message", text=line)

    def _change(self, kind: str, settings: page.OperatorSettings, **details: Any) -> None:
        self._live.controller.speed = 0.0 if settings.stopped else settings.speed
        if settings != self._settings:
            self._settings = settings
            self._record(kind, **details)

    def _record(self, kind: str, **details: Any) -> None:
        self._live.event("operator", kind=kind, **details)


def _sentences(observation: Observation) -> tuple[str, ...]:
    return tuple(dict.fromkeys(option.sentence for option in observation.options))
