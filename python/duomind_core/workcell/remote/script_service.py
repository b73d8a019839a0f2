"""The cell's side of scripts in other processes. It calls the cell's own `Arm`, which checks every argument."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import fields
from functools import partial
from itertools import count
from typing import Any

from duomind_core.cell.solids import ObjectSpec
from duomind_core.cell.values import unknown
from duomind_core.errors import DuoMindError, InputError, StepRefusedError
from duomind_core.transport.failure import Failure
from duomind_core.transport.rpc_server import Session
from duomind_core.workcell.action import Action
from duomind_core.workcell.arm import ARM_METHODS
from duomind_core.workcell.remote.cell_files import CellFiles
from duomind_core.workcell.remote.cloud_service import CloudService
from duomind_core.workcell.remote.object_service import ObjectService
from duomind_core.workcell.remote.pending_request import PendingRequest, drain
from duomind_core.workcell.remote.protocol import (
    Achieve,
    AddObject,
    Cancel,
    CellState,
    Command,
    Describe,
    DescribeObjects,
    Do,
    Find,
    Leave,
    Measure,
    News,
    RemoveObject,
    Sense,
    SetPose,
    Store,
)
from duomind_core.workcell.remote.served_cell import ServedCell


class ScriptService:
    def __init__(self, team: ServedCell, queue: deque[PendingRequest], files: CellFiles) -> None:
        self._files = files
        self.may_move = True  # until the agents begin
        self._team, self._queue, self._numbers = team, queue, count(1)
        self._actions: dict[Session, dict[int, Action]] = {}  # those whose final end the script has not been told
        self._clouds = CloudService(team)
        self._objects = ObjectService()

    def close(self) -> None:
        self._clouds.close()
        self._objects.close()

    def serve(self) -> None:
        for session in [session for session in self._actions if session.ended]:
            if self._cancel_all(session):
                self._team.live.event("agents", arm=None, kind="script lost", reason=session.ended)
        for waiting in drain(self._queue):
            if isinstance(waiting.request, Sense):
                self._clouds.submit(waiting)
            elif isinstance(waiting.request, AddObject):
                self._objects.submit(waiting)
            else:
                self._reply(waiting, partial(self._answer, waiting.session, waiting.request))
        for waiting, outcome in self._clouds.finished():
            self._reply(waiting, outcome.result)
        for waiting, item in self._objects.finished():
            self._reply(waiting, partial(self._add_object, waiting.request.name, item))

    def _add_object(self, name: str, item: Future[ObjectSpec]) -> None:
        self._team.add_object(name, item.result())

    def _reply(self, waiting: PendingRequest, work: Callable[[], Any]) -> None:
        try:
            answer = work()
        except DuoMindError as error:
            waiting.answer(Failure.of(error))
        else:
            waiting.answer(self._news(waiting.session, answer))

    def _answer(self, session: Session, request: Any) -> Any:
        team = self._team
        match request:
            case Describe():
                return self._files.description
            case DescribeObjects():
                return self._files.describe_objects(team.cell)
            case Store():
                self._objects.store(session, request)
            case RemoveObject(name):
                team.remove_object(name)
            case Measure(None):
                return CellState(*(getattr(team.state, field.name) for field in fields(CellState)))
            case Measure(str(arm)):
                return team[arm].state
            case Do() | Achieve() | Find() | Command("recover") if not self.may_move:
                raise StepRefusedError("the agents are at work, so a script can only watch, or stop the cell")
            case Do():
                return self._register(session, self._do(request))
            case Achieve(goals):
                return self._register(session, team.achieve(*goals))
            case Command("recover"):
                team.recover()
            case Find(names):
                team.find(*names)
            case SetPose(name, X_world, age):
                team.set_object_pose(name, X_world, age=age)
            case Cancel(number) if action := self._actions.get(session, {}).get(number):
                action.cancel()
            case Leave():
                self._cancel_all(session)
        return None

    def _do(self, request: Do) -> Action | None:
        if request.method not in ARM_METHODS:
            raise InputError(unknown("method", request.method, ARM_METHODS))
        try:
            action: Action | None = getattr(self._team[request.arm], request.method)(**request.arguments)
        except DuoMindError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"{request.method} cannot take these arguments: {error}") from None
        return action

    def _register(self, session: Session, action: Action | None) -> tuple[int, str] | None:
        if action is None:
            return None
        self._actions.setdefault(session, {})[number := next(self._numbers)] = action
        return number, action.steps

    def _news(self, session: Session, answer: Any) -> News:
        actions = self._actions.get(session, {})
        ended, provisional = [], []
        for number, action in tuple(actions.items()):
            if not action.done:
                continue
            with suppress(DuoMindError):  # It is now for the script to see.
                action.wait()
            outcome = number, Failure.of(action.error) if action.error else None, action.contact
            if action.is_final:
                ended.append(outcome)
                del actions[number]
            else:
                provisional.append(outcome)
        return News(self._team.time, tuple(ended), tuple(provisional), answer, self._team.live.object_changes)

    def _cancel_all(self, session: Session) -> bool:
        """Whether any was under way."""
        pending = [action for action in self._actions.pop(session, {}).values() if not action.done]
        for action in pending:
            action.cancel()
        return bool(pending)
