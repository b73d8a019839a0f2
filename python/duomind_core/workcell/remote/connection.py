"""A script's hold on a cell that another process serves."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import wraps
from inspect import signature
from threading import RLock
from typing import Any, Self

import numpy as np

from duomind_core.errors import CancelledError, DuoMindError, FaultError, InputError, MotionError
from duomind_core.runtime.live_cell import TICK
from duomind_core.transport.failure import Failure
from duomind_core.transport.keys import Key, KeyFile, key_path, read_key
from duomind_core.transport.network import Network
from duomind_core.transport.sealing import LOBBY, Link
from duomind_core.workcell.arm import ARM_METHODS, Action, Arm, ArmState
from duomind_core.workcell.remote.client import CellClient, read_cell
from duomind_core.workcell.remote.protocol import Cancel, CellState, Command, Describe, Do, Find, Leave, Measure, News


class RemoteAction(Action):
    def __init__(self, cell: "Connection", number: int, steps: str) -> None:
        self._cell, self._number, self._steps = cell, number, steps
        self._over = False
        self._error: DuoMindError | None = None

    @property
    def _known_final(self) -> bool:
        """By the news so far."""
        with self._cell._lock:
            if self._number in self._cell._ended:
                self._over, self._error = True, self._cell._ended.pop(self._number)
            return self._over

    @property
    def _known_done(self) -> bool:
        with self._cell._lock:
            if self._known_final:
                return True
            self._error = self._cell._provisional.get(self._number)
            return self._number in self._cell._provisional

    @property
    def done(self) -> bool:
        if not self._known_final:
            self._cell._ask(Command("watch"))
        return self._known_done

    @property
    def is_final(self) -> bool:
        return self.done and self._known_final

    @property
    def error(self) -> DuoMindError | None:
        return self._error if self.done else None

    @property
    def steps(self) -> str:
        return self._steps

    def wait(self, *, timeout: float | None = None) -> None:
        self._cell.wait(self, timeout=timeout)

    def cancel(self) -> None:
        self._cell._ask(Cancel(self._number))


class RemoteArm(Arm):
    """Each method of `Arm` is carried out by the served cell's own, which also checks the arguments."""

    def __init__(self, cell: "Connection", name: str) -> None:
        self.name, self._cell = name, cell

    @property
    def state(self) -> ArmState:
        state: ArmState = self._cell._ask(Measure(self.name))
        return state


def _forwarded(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def forward(arm: RemoteArm, /, *given: Any, **named: Any) -> Action | None:
        _, *arguments = signature(method).bind(arm, *given, **named).arguments.items()
        return arm._cell._do(Do(arm.name, method.__name__, {name: _plain(value) for name, value in arguments}))

    return forward


def _plain(value: Any) -> Any:
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else value


for _name in ARM_METHODS:
    setattr(RemoteArm, _name, _forwarded(getattr(Arm, _name)))


class Connection:
    """Like a `Workcell`, but its time runs whether or not anyone waits. Any thread may use it.

    If the script ends or falls silent, its actions are cancelled. If the cell does, every call raises LinkError.
    """

    def __init__(self, key: Key, link: Link, *, timeout: float, cleanup: ExitStack | None = None) -> None:
        self._time, self._lock, self._closed = 0.0, RLock(), False
        self._ended: dict[int, DuoMindError | None] = {}  # until each action has taken its own
        self._provisional: dict[int, DuoMindError | None] = {}
        self._unseen: list[RemoteAction] = []
        self._not_final: list[RemoteAction] = []
        with cleanup or ExitStack() as stack:
            self._line = stack.enter_context(closing(CellClient(key, link, LOBBY, patience=timeout)))
            self.cell = read_cell(self._ask(Describe()))
            self._cleanup = stack.pop_all()
        self._arms = {name: RemoteArm(self, name) for name in self.cell.arms}

    def __getitem__(self, name: str) -> Arm:
        self.cell.index(name)
        return self._arms[name]

    def __iter__(self) -> Iterator[Arm]:
        return iter(self._arms.values())

    @property
    def state(self) -> CellState:
        state: CellState = self._ask(Measure(None))
        return state

    @property
    def time(self) -> float:
        """Seconds since the cell's start."""
        self._ask(Command("watch"))
        return self._time

    def wait(self, *actions: Action, timeout: float | None = None) -> None:
        """Until these actions, or else all of this script's, have ended. Raises the first one's error.

        After `timeout` seconds of the cell's time it raises MotionError, and the actions stay pending.
        """
        ours = [action for action in actions if isinstance(action, RemoteAction) and action._cell is self]
        if strangers := [action for action in actions if action not in ours]:
            raise InputError(f"wait takes what an arm's methods return, one to an argument, not {strangers[0]!r}")
        awaited = ours or list(self._unseen)
        errors: list[DuoMindError] = []

        def have_ended() -> bool:
            with self._lock:
                if not all(action._known_done for action in awaited):
                    return False
                errors.extend(action._error for action in awaited if action._error)
                return True

        if not self.run_until(have_ended, timeout):
            pending = [action for action in awaited if not action._known_done]
            raise MotionError(f"still not done after {timeout:g} s: {', '.join(map(repr, pending))}")
        self._forget(lambda action: action in awaited)
        for error in errors:
            if ours or not isinstance(error, CancelledError):
                raise error

    def sleep(self, seconds: float) -> None:
        self.run_until(lambda: False, seconds)

    def run_until(self, condition: Callable[[], bool], timeout: float | None = None) -> bool:
        """Whether the condition came to hold in time."""
        if timeout is not None and not timeout >= 0:
            raise InputError(f"a time must be zero or more seconds, not {timeout!r}")
        started = now = self.time
        while not condition():
            if timeout is not None and now - started >= timeout - TICK / 2:
                return False
            now = self.time
        return True

    def find(self, *names: str) -> None:
        """As `Workcell.find`."""
        self._ask(Find(names))

    def stop(self) -> None:
        """Brakes every arm and fails its actions, until `recover()`. It returns once the cell has heard."""
        self._ask(Command("stop"))

    def recover(self) -> None:
        """Clears faults. The arms hold their measured poses, with nothing queued."""
        self._ask(Command("recover"))
        self._forget(lambda action: action._known_done and isinstance(action._error, FaultError))

    def close(self) -> None:
        """Cancels the actions that have not ended. The cell goes on being served."""
        if not self._closed:
            self._closed = True
            with self._cleanup:
                self._line.part(Leave())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, request: Any) -> Any:
        news: News = self._line.ask(request)
        with self._lock:
            if news.time >= self._time:  # Another thread may have had later news.
                self._time, self._provisional = news.time, _errors(news.provisional)
            self._ended |= _errors(news.ended)
        return news.answer

    def _do(self, request: Do) -> Action | None:
        if (answer := self._ask(request)) is None:
            return None
        action = RemoteAction(self, *answer)
        self._forget(lambda other: other._known_final and not other._error)
        with self._lock:
            self._unseen.append(action)
            self._not_final = [other for other in (*self._not_final, action) if not other._known_final]
        return action

    def _forget(self, is_seen: Callable[[RemoteAction], bool]) -> None:
        with self._lock:
            self._unseen = [action for action in self._unseen if not is_seen(action)]


def _errors(outcomes: Iterable[tuple[int, Failure | None]]) -> dict[int, DuoMindError | None]:
    return {number: failure.error() if failure else None for number, failure in outcomes}


def connect(
    cell: KeyFile | None, key: KeyFile | None, domain: int | None, peers: Sequence[str], timeout: float
) -> Connection:
    from duomind_core.transport.dds_link import DdsLink

    secret, cleanup = read_key(key_path(cell, key)), ExitStack()
    hosts = (peers,) if isinstance(peers, str) else tuple(peers)
    network = Network(peers=hosts) if domain is None else Network(domain, hosts)
    link = cleanup.enter_context(closing(DdsLink.of_caller(secret, network, LOBBY)))
    return Connection(secret, link, timeout=timeout, cleanup=cleanup)
