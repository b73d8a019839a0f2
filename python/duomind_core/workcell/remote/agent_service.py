"""The cell's side of agents in other processes: each gets its arm's `ArmPort` and a place on the bus."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

from duomind_core.agents.agent_group import AgentGroup
from duomind_core.agents.messages import TOPIC, Message
from duomind_core.agents.usage import CallStatus
from duomind_core.cameras.frames import Frame
from duomind_core.errors import BackendError, InputError, LinkError
from duomind_core.transport.failure import Failure
from duomind_core.transport.images import shrink_image
from duomind_core.transport.rpc_server import Session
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
from duomind_core.workcell.remote.served_cell import ServedCell

_MAX_UNREAD = 256  # An agent that falls further behind loses the oldest messages.


@dataclass(slots=True)
class _JoinedAgent:
    session: Session
    unread: deque[str] = field(default_factory=lambda: deque(maxlen=_MAX_UNREAD))
    granted: int | None = None  # the plan in which it has been offered a choice, and has not yet made one


def _shrunk(frame: Frame) -> Frame:
    image = shrink_image(frame.image)
    return replace(frame, image=image, intrinsics=frame.intrinsics.resized(image.shape[1], image.shape[0]))


class AgentService:
    def __init__(
        self, team: ServedCell, agent_group: AgentGroup, queue: deque[PendingRequest], description: str
    ) -> None:
        self._description = description
        self.over = False
        self.thinking: dict[Session, CallStatus] = {}  # also of agents that have gone, for their usage
        self._team, self._agent_group, self._queue = team, agent_group, queue
        self._agents: dict[str, _JoinedAgent] = {}
        self._latest: dict[str, str] = {}  # each arm's last message, the newest last

    def is_present(self, arm: str) -> bool:
        return arm in self._agents and not self._agents[arm].session.ended

    def dismiss(self) -> None:
        self._agents.clear()

    def serve(self, plan: int | None) -> None:
        """Without a plan, there is nothing to choose. Raises LinkError for an agent that has failed."""
        for arm, agent in tuple(self._agents.items()):
            if agent.session.ended:
                self._remove(arm, "lost", reason=agent.session.ended)
        # Everything is heard before anyone is answered, so two that claim one object at once learn of each other.
        for waiting in [waiting for waiting in drain(self._queue) if self._take_in(waiting)]:
            waiting.answer(self._answer(waiting.session, waiting.request.request, plan))

    def _take_in(self, waiting: PendingRequest) -> bool:
        session, turn = waiting.session, waiting.request
        try:
            for entry in turn.entries:
                self._enter(session.arm, entry)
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
                for agent in self._agents.values():
                    agent.unread.append(text)
            case Note(kind, details):
                self._agent_group.note(arm, kind, **details)
            case Exchanged(content):
                self._team.live.event("models", **{**content, "arm": arm})
            case Shown(camera, file, stamp):
                taken_at = max(0, min(stamp, self._team.live.measurement.stamp))
                self._team.live.image(f"models/{arm}/{camera}", file, taken_at)

    def _answer(self, session: Session, request: Any, plan: int | None) -> Any:
        arm = session.arm
        match request:
            case Describe():
                return self._description
            case Look():
                try:
                    frames = self._agent_group.look(arm)
                except (BackendError, InputError) as error:
                    return Failure.of(error)
                if not self._team.cell.spec.cameras:  # A back end's own `image` may use its buffer again.
                    frames = {view: replace(frame, image=frame.image.copy()) for view, frame in frames.items()}
                return lambda: {view: _shrunk(frame) for view, frame in frames.items()}
            case Leave(failure):
                if arm in self._agents and self._agents[arm].session is session:
                    self._remove(arm, "left")
                    if failure and not self.over:
                        raise LinkError(f"the agent of {arm} failed: {failure}")
                return None
            case Submit():
                return self._submit(self._join(session), request, plan)
        return self._view(self._join(session), plan)

    def _view(self, agent: _JoinedAgent, plan: int | None) -> View:
        observation = None if plan is None else self._agent_group.port(agent.session.arm).observe()
        if observation:
            agent.granted = plan
        messages = tuple(agent.unread)
        agent.unread.clear()
        return View(self._team.time, plan or 0, observation, messages, self.over)

    def _submit(self, agent: _JoinedAgent, request: Submit, plan: int | None) -> str | None:
        arm = agent.session.arm
        if not request.plan == agent.granted == plan:
            refusal = f"{arm} cannot {request.choice}: it was not offered a choice in the present plan"
            if not self.over:
                self._agent_group.count_verdict(arm, request.choice, refusal)
            return refusal
        agent.granted = None
        return self._agent_group.port(arm).submit(request.choice)

    def _join(self, session: Session) -> _JoinedAgent:
        arm = session.arm
        if arm in self._agents and self._agents[arm].session is not session:
            self._remove(arm, "lost", reason="another agent has taken over")
        if arm not in self._agents:
            self._agents[arm] = _JoinedAgent(session)
            self._agents[arm].unread.extend(self._latest.values())
            self._agent_group.note(arm, "joined")
        return self._agents[arm]

    def _remove(self, arm: str, kind: str, **details: str) -> None:
        session = self._agents.pop(arm).session
        if thinking := self.thinking.get(session):
            self.thinking[session] = replace(thinking, last_delay=0.0, longest_wait=0.0)
        if not self.over:
            self._agent_group.note(arm, kind, **details)
