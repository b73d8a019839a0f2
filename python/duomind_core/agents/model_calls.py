"""Puts questions to models beside the tick, and records and counts every call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeVar

from duomind_core.agents.usage import CallStatus, Usage
from duomind_core.arrays import Image
from duomind_core.cameras.frames import Frame
from duomind_core.errors import ModelError
from duomind_core.models import Exchange, Model, Reply, Request, ask
from duomind_core.runtime.background import Call, CellClock, check_latency
from duomind_core.transport.images import encode_image, shrink_image

_GRACE = 1.0  # lets a client report its own deadline first [s]
_ROUNDING = 1e-9

_Answer = TypeVar("_Answer")


class CallLog(CellClock, Protocol):
    """The cell's clock and its record."""

    def event(self, topic: str, **content: Any) -> None: ...
    def image(self, topic: str, encoded: bytes, taken_at: int) -> None: ...


@dataclass(frozen=True, slots=True)
class ModelRole:
    """A model in a role."""

    name: str
    model: Model
    thinking_budget: int | None
    encode: Callable[[Image], bytes] = field(default=encode_image, compare=False)  # frames, for the record


@dataclass(eq=False)
class Question(Generic[_Answer]):
    model_role: ModelRole
    purpose: str  # "goal", "schedule" or "step"
    arm: str | None
    request: Request
    parse: Callable[[str], _Answer]  # checks the reply, and raises with a reason that the model can act on
    frames: Mapping[str, Frame] = field(default_factory=dict)
    answered: bool = False
    exchanges: list[Exchange] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # the frames, for the record
    call: Call[_Answer] | None = None

    def put(self, deadline: float) -> _Answer:
        """Waits for the answer. Raises ModelError."""
        shown = {camera: shrink_image(frame.image) for camera, frame in self.frames.items()}
        self.files = {camera: self.model_role.encode(frame) for camera, frame in shown.items()}
        request = replace(self.request, images=tuple(shown.values()), thinking_budget=self.model_role.thinking_budget)
        try:
            return ask(self.model_role.model, request, self.parse, deadline=deadline, on_exchange=self.exchanges.append)
        except ModelError as error:
            raise self._named(error.kind, str(error)) from None

    def answer(self) -> _Answer:
        """Once it is `answered`. Raises ModelError."""
        assert self.call is not None
        try:
            return self.call.result()
        except TimeoutError as error:
            raise self._named("deadline", str(error)) from None

    def _named(self, kind: str, cause: str) -> ModelError:
        subject = f"{self.arm}'s next step" if self.arm else f"the {self.purpose}"
        return ModelError(kind, f"asking {self.model_role.name} for {subject}: {cause}")


class ModelCaller:
    def __init__(self, live: CallLog, *, deadline: float, latency: float | None) -> None:
        check_latency(live, latency)
        self.usage: dict[str, Usage] = {}  # by model
        self.last_active = 0.0  # the time at which a question was last open
        self.last_delay = latency or 0.0  # how long the last answer took [s]
        self._live, self._deadline, self._latency = live, deadline, latency
        self._open: list[Question[Any]] = []

    @property
    def status(self) -> CallStatus:
        longest_wait = max((question.call.waited for question in self._open if question.call), default=0.0)
        return CallStatus(self.last_active, self.last_delay, longest_wait, dict(self.usage))

    def start(self, question: Question[_Answer]) -> Question[_Answer]:
        deadline = self._deadline
        question.call = Call(
            self._live, lambda: question.put(deadline), deadline=deadline + _GRACE, latency=self._latency
        )
        self._open.append(question)
        self.update()
        return question

    def update(self) -> None:
        """Call it after every tick."""
        for question in tuple(self._open):
            assert question.call is not None
            self.last_active, waited = self._live.time, question.call.waited
            # A declared latency is charged for each attempt.
            if question.call.ready() and waited + _ROUNDING >= (self._latency or 0) * len(question.exchanges):
                self._open.remove(question)
                question.answered, self.last_delay = True, waited
                self.record(question)

    def close(self) -> None:
        """Records the questions whose answers the run did not wait for."""
        while self._open:
            self.record(self._open.pop(0))

    def record(self, question: Question[Any]) -> None:
        asked_at = round(question.call.asked_at, 3) if question.call else 0.0
        for camera, file in question.files.items():
            self._live.image(f"models/{question.arm}/{camera}", file, question.frames[camera].stamp)
        unanswered = Exchange(1, question.request, None, ModelError("deadline", "no reply had come"), 0.0)
        for exchange in tuple(question.exchanges) or (unanswered,):
            tokens = 0 if exchange.turned_away else None
            request, reply = exchange.request, exchange.reply or Reply(None, tokens, tokens, tokens, finish="none")
            seconds = round(exchange.seconds if self._latency is None else self._latency, 3)
            content = {
                "arm": question.arm,
                "model": question.model_role.name,
                "purpose": question.purpose,
                "asked_at": asked_at,
                "attempt": exchange.attempt,
                "system": request.system,
                "prompt": request.text,
                "schema": request.schema,
                "frames": list(question.frames),
                "frame_stamps": {camera: frame.stamp for camera, frame in question.frames.items()},
                "reply": reply.text,
                "finish": reply.finish,
                "error": exchange.error and str(exchange.error),
                "tokens_in": reply.tokens_in,
                "tokens_out": reply.tokens_out,
                "tokens_thinking": reply.tokens_thinking,
                "latency_s": seconds,
            }
            self._live.event("models", **content)
            name, call = question.model_role.name, Usage.of_call(content)
            self.usage[name] = Usage.total([self.usage[name], call]) if name in self.usage else call
