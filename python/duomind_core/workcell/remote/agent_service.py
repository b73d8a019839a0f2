"""The cell's side of agents in other processes: each gets its arm's `ArmPort` and a place on the bus."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

from duomind_core.agents.agent_group import AgentGroup
from duomind_core.agents.messages import TOPIC, Message
from duomind_core.agents.usage import CallStatus
from duomind_core.cameras.frames import Frame
from duomind_core.errors import BackendError, InputError, LinkError
from duomind_core.transport.hub import Session
from duomind_core.transport.images import shrink_image
from duomind_core.transport.wire import Failure
from duomind_core.workcell.local import Workcell
from duomind_core.workcell.remote.pending_request import PendingRequest, drain
from duomind_core.workcell.remote.protocol import (
    MAX_MESSAGE_CHARACTERS,
    Describe,
    Entry,
    Exchanged,
    Leave,
    Look,
    Note,
    Shown,
    Submit,
    View,
)

_MAX_UNHEARD = 256  # An agent that falls further behind loses the oldest messages.


@dataclass(slots=True)
class _Seat:
    session: Session
    unheard: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_UNHEARD))
    granted: int | None = None  # the plan in which it has been offered a choice, and has not yet made one


def _shrunk(frame: Frame) -> Frame:
    image = shrink_image(frame.image)
    return replace(frame, image=image, intrinsics=frame.intrinsics.resized(image.shape[1], image.shape[0]))


class AgentService:
    def __init__(self, team: Workcell, agent_group: AgentGroup, queue: deque[PendingRequest]) -> None:
        self.over = False
        self.thinking: dict[Session, CallStatus] = {}  # also of agents that have gone, for their usage
        self._team, self._agent_group, self._queue = team, agent_group, queue
        self._seats: dict[str, _Seat] = {}
        self._latest: dict[str, str] = {}  # each arm's last message, the newest last

    def is_present(self, arm: str) -> bool:
        return arm in self._seats and not self._seats[arm].session.ended

    def dismiss(self) -> None:
        self._seats.clear()

    def serve(self, plan: int | None) -> None:
        """Without a plan, there is nothing to choose. Raises LinkError for an agent that has failed."""
        for arm, seat in tuple(self._seats.items()):
            if seat.session.ended:
                self._unseat(arm, "lost", reason=seat.session.ended)
        # Everything is heard before anyone is answered, so two that claim one object at once learn of each other.
        for waiting in [waiting for waiting in drain(self._queue) if self._take_in(waiting)]:
            waiting.answer(self._answer(waiting.session, waiting.request.request, plan))

    def _take_in(self, waiting: PendingRequest) -> bool:
        session, turn = waiting.session, waiting.request
        try:
            for entry in turn.entries:
                self._enter(session.address, entry)
            if isinstance(turn.request, Submit):
                str(turn.request.choice)  # A pose of the wrong shape cannot even be refused in words.
        except (LookupError, TypeError, ValueError) as error:
            waiting.answer(Failure.of(InputError(f"a malformed message: {error}")))
            return False
        if turn.thinking:
            self.thinking[session] = turn.thinking
        return True

    def _enter(self, arm: str, entry: Entry) -> None:
        match entry:
            case Message() if self._agent_group.bus:
                # A claim from the future would outlast every later one.
                text = replace(entry, arm=arm, time=min(entry.time, self._team.time)).encode()
                if len(text) > MAX_MESSAGE_CHARACTERS:
                    raise InputError(f"a message to peers may have {MAX_MESSAGE_CHARACTERS:,} characters")
                self._agent_group.bus.publish(TOPIC, text)
                self._latest.pop(arm, None)
                self._latest[arm] = text
                for seat in self._seats.values():
                    seat.unheard.append(text)
            case Note(kind, details):
                self._agent_group.note(arm, kind, **details)
            case Exchanged(content):
                self._team.live.event("models", **{**content, "arm": arm})
            case Shown(camera, file, stamp):
                taken_at = max(0, min(stamp, self._team.live.measurement.stamp))
                self._team.live.image(f"models/{arm}/{camera}", file, taken_at)

    def _answer(self, session: Session, request: Any, plan: int | None) -> Any:
        arm = session.address
        match request:
            case Describe():
                return self._team.cell.spec.model_dump_json()
            case Look():
                try:
                    frames = self._agent_group.look(arm)
                except (BackendError, InputError) as error:
                    return Failure.of(error)
                if not self._team.cell.spec.cameras:  # A back end's own `image` may use its buffer again.
                    frames = {view: replace(frame, image=frame.image.copy()) for view, frame in frames.items()}
                return lambda: {view: _shrunk(frame) for view, frame in frames.items()}
            case Leave(failure):
                if arm in self._seats and self._seats[arm].session is session:
                    self._unseat(arm, "left")
                    if failure and not self.over:
                        raise LinkError(f"the agent of {arm} failed: {failure}")
                return None
            case Submit():
                return self._submit(self._seat(session), request, plan)
        return self._view(self._seat(session), plan)

    def _view(self, seat: _Seat, plan: int | None) -> View:
        observation = None if plan is None else self._agent_group.port(seat.session.address).observe()
        if observation:
            seat.granted = plan
        messages = tuple(seat.unheard)
        seat.unheard.clear()
        return View(self._team.time, plan or 0, observation, messages, self.over)

    def _submit(self, seat: _Seat, request: Submit, plan: int | None) -> str | None:
        arm = seat.session.address
        if not request.plan == seat.granted == plan:
            refusal = f"{arm} cannot {request.choice}: it was not offered a choice in the present plan"
            if not self.over:
                self._agent_group.count_verdict(arm, request.choice, refusal)
            return refusal
        seat.granted = None
        return self._agent_group.port(arm).submit(request.choice)

    def _seat(self, session: Session) -> _Seat:
        arm = session.address
        if arm in self._seats and self._seats[arm].session is not session:
            self._unseat(arm, "lost", reason="another agent has taken over")
        if arm not in self._seats:
            self._seats[arm] = _Seat(session)
            self._seats[arm].unheard.extend(self._latest.values())
            self._agent_group.note(arm, "joined")
        return self._seats[arm]

    def _unseat(self, arm: str, kind: str, **details: str) -> None:
        session = self._seats.pop(arm).session
        if thinking := self.thinking.get(session):
            self.thinking[session] = replace(thinking, last_delay=0.0, longest_wait=0.0)
        if not self.over:
            self._agent_group.note(arm, kind, **details)
