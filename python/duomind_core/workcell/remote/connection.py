"""A script's hold on a cell that another process serves."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from inspect import signature
from threading import Lock
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.cameras.depth import checked_depth
from duomind_core.cell.bundle import bundle_objects
from duomind_core.cell.cell import Cell
from duomind_core.cell.object_changes import ObjectEntry, parse_object, with_goals
from duomind_core.errors import CancelledError, FaultError
from duomind_core.runtime.given_poses import checked_object_pose
from duomind_core.runtime.point_clouds import CloudSummary, checked_points
from duomind_core.transport.keys import Key, KeyFile, key_path, read_key
from duomind_core.transport.network import Network
from duomind_core.transport.rpc import MAX_PAYLOAD
from duomind_core.workcell.action import Action, ActionStatus
from duomind_core.workcell.arm import Arm, ArmState
from duomind_core.workcell.base import BaseWorkcell
from duomind_core.workcell.remote.cell_files import CHUNK, read_cell, read_objects
from duomind_core.workcell.remote.client import CellClient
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
    Outcome,
    RemoveObject,
    Sense,
    SetPose,
    Store,
)

_PART_BYTES = MAX_PAYLOAD * 15 // 16  # of a cloud, which leaves room for the rest of a message


class RemoteAction(Action):
    """An action on a served cell, as its news has it."""

    def __init__(self, connection: "Connection", number: int, steps: str) -> None:
        super().__init__(connection)
        self._connection, self._number, self._steps = connection, number, steps
        self._final: ActionStatus | None = None

    @property
    def steps(self) -> str:
        return self._steps

    def cancel(self) -> None:
        self._connection._ask(Cancel(self._number))

    def _status(self) -> ActionStatus:
        connection, number = self._connection, self._number
        with connection._actions_lock:
            if number in connection._ended:
                self._final = connection._ended.pop(number)
            return self._final or connection._provisional.get(number, ActionStatus(False, False, None))

    def _fresh_status(self) -> ActionStatus:
        if not self._status().is_final:
            self._connection.tick()
        return self._status()


class RemoteArm(Arm):
    """An arm of a served cell. The cell's own `Arm` carries out each command, and checks its arguments."""

    def __init__(self, connection: "Connection", name: str) -> None:
        self.name, self._connection = name, connection

    @property
    def state(self) -> ArmState:
        state: ArmState = self._connection._ask(Measure(self.name))
        return state

    def _execute(self, method: Callable[..., Any], /, *given: Any, **named: Any) -> Action | None:
        _, *arguments = signature(method).bind(self, *given, **named).arguments.items()
        return self._connection._do(Do(self.name, method.__name__, {name: _plain(value) for name, value in arguments}))


def _plain(value: Any) -> Any:
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else value


class Connection(BaseWorkcell):
    """A script's session with a served cell, as `Workcell.connect` opens it. Any thread may use it.

    It is like a `Workcell`, but its time runs whether or not anyone waits, and `wait` covers only this script's
    actions. If the script ends or falls silent, they are cancelled. If the cell does, every call raises LinkError.
    """

    _EXCUSED = (CancelledError,)  # The news of a cancelled action comes only once its arm has braked.

    def __init__(self, key: Key, network: Network, *, timeout: float) -> None:
        """Looks on `network` for the cell that has `key`, for up to `timeout` seconds."""
        self._time, self._closed, self._tick_lock = 0.0, False, nullcontext()
        self._ended: dict[int, ActionStatus] = {}  # until each action has taken its own
        self._provisional: dict[int, ActionStatus] = {}
        self._not_final: list[RemoteAction] = []
        self._sensing, self._adding = Lock(), Lock()  # The parts of two clouds, or of two objects, must not mix.
        with ExitStack() as stack:
            self._client = stack.enter_context(closing(CellClient(key, network, timeout=timeout)))
            news: News = self._client.ask(Describe())
            self._first_cell = read_cell(news.answer, self._client.ask)
            stack.pop_all()
        self._object_changes, self._described = 0, (0, self._first_cell)  # the cell after so many changes
        super().__init__(RemoteArm(self, name) for name in self._first_cell.arms)
        self._take(news)

    @property
    def cell(self) -> Cell:
        """The cell with the objects that it had at its last answer."""
        if self._described[0] != (changes := self._object_changes):
            self._described = changes, read_objects(self._first_cell, self._ask(DescribeObjects()), self._client.ask)
        return self._described[1]

    @property
    def state(self) -> CellState:
        """A copy of the objects' and tools' poses, the fingers' openings and the loads, as last measured."""
        state: CellState = self._ask(Measure(None))
        return state

    @property
    def time(self) -> float:
        """Seconds since the cell's start."""
        self.tick()
        return self._time

    def tick(self) -> None:
        """Waits for the news of the cell's next tick."""
        self._ask(Command("watch"))

    def find(self, *names: str) -> None:
        """Has the cell look for the objects `names`, as `Workcell.find` does."""
        self._ask(Find(names))

    def achieve(self, *goals: Mapping[str, Any] | str) -> Action:
        checked = with_goals(self.cell.spec, goals).goal
        action = self._do(Achieve(tuple(goal.model_dump(mode="json", exclude_defaults=True) for goal in checked)))
        assert action
        return action

    def add_object(self, name: str, entry: ObjectEntry) -> None:
        entries, files = bundle_objects({name: parse_object(name, entry)})
        with self._adding:
            for file, content in files.items():
                for offset in range(0, len(content), CHUNK):
                    self._ask(Store(file, offset, content[offset : offset + CHUNK]))
            self._ask(AddObject(name, json.dumps(entries[name])))

    def remove_object(self, name: str) -> None:
        self._ask(RemoveObject(name))

    def set_object_pose(self, name: str, X_world: ArrayLike, *, age: float | None = None) -> None:
        X_world_object = checked_object_pose(self.cell, name, X_world, age)
        self._ask(SetPose(name, X_world_object, None if age is None else float(age)))

    def set_obstacle_points(
        self, points: ArrayLike, *, source: str = "points", age: float | None = None, max_age: float | None = None
    ) -> CloudSummary:
        return self._sense("points", source, checked_points(points), age, max_age)

    def set_obstacle_depth(
        self, camera: str, image: ArrayLike, *, age: float | None = None, max_age: float | None = None
    ) -> CloudSummary:
        return self._sense("depth", camera, checked_depth(image), age, max_age)

    def stop(self) -> None:
        """Brakes every arm and fails its actions, until `recover()`. It returns once the cell has heard."""
        self._ask(Command("stop"))

    def recover(self) -> None:
        """Clears faults. The arms hold their measured poses, with nothing queued."""
        self._ask(Command("recover"))
        self._forget(lambda status: isinstance(status.error, FaultError))

    def close(self) -> None:
        """Cancels the actions that have not ended. The cell goes on being served."""
        if not self._closed:
            self._closed = True
            with closing(self._client):
                self._client.part(Leave())

    def _last_tick_time(self) -> float:
        return self._time

    def _ask(self, request: Any) -> Any:
        return self._take(self._client.ask(request))

    def _take(self, news: News) -> Any:
        with self._actions_lock:
            self._object_changes = max(self._object_changes, news.object_changes)
            if news.time >= self._time:  # Another thread may have had later news.
                self._time, self._provisional = news.time, _statuses(news.provisional, is_final=False)
            self._ended |= _statuses(news.ended, is_final=True)
        return news.answer

    def _sense(
        self,
        kind: Literal["points", "depth"],
        source: str,
        rows: NDArray[Any],
        age: float | None,
        max_age: float | None,
    ) -> CloudSummary:
        parts = np.array_split(rows, 1 + rows.nbytes // _PART_BYTES)
        with self._sensing:
            for index, part in enumerate(parts):
                summary: CloudSummary = self._ask(Sense(kind, source, part, index, len(parts), age, max_age))
        return summary

    def _do(self, request: Do | Achieve) -> Action | None:
        if (answer := self._ask(request)) is None:
            return None
        action = RemoteAction(self, *answer)
        with self._actions_lock:
            self._not_final = [other for other in (*self._not_final, action) if not other._status().is_final]
        return self._track(action)


def _statuses(outcomes: Iterable[Outcome], *, is_final: bool) -> dict[int, ActionStatus]:
    return {
        number: ActionStatus(True, is_final, failure.error() if failure else None, contact)
        for number, failure, contact in outcomes
    }


def connect(
    cell: KeyFile | None, key: KeyFile | None, domain: int | None, peers: Sequence[str], timeout: float
) -> Connection:
    hosts = (peers,) if isinstance(peers, str) else tuple(peers)
    network = Network(peers=hosts) if domain is None else Network(domain, hosts)
    return Connection(read_key(key_path(cell, key)), network, timeout=timeout)
