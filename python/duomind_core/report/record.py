"""Reads a run's folder, also one that a crash cut short. docs/run-folder.md describes the files."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from duomind_core._core import TransformCache
from duomind_core.arrays import Array
from duomind_core.cell.bundle import FOLDER, stored_keys
from duomind_core.cell.cell import Cell
from duomind_core.cell.object_changes import parse_object
from duomind_core.errors import CellError, InputError
from duomind_core.runtime.live_cell import TICK, elapsed
from duomind_core.runtime.mcap_reader import McapReader
from duomind_core.runtime.recorder import SUMMARY_VERSION, RunFolder
from duomind_core.runtime.state import MAX_AGE, WorkspaceState
from duomind_core.transport.cdr_decoder import Cursor, decode_string

MAX_TICKS = 720_000  # four hours
MAX_SUMMARY_BYTES = 8 << 20

_EVENTS = "/duomind/"
_NO_FORCE = np.full(3, np.nan, "<f8").tobytes()


class Event(NamedTuple):
    """What a live listener is told, and the first tick that is not before it. That may lie past the last."""

    topic: str
    time: float
    content: dict[str, Any]
    tick: int


@dataclass(frozen=True, eq=False)
class Record:
    """A recorded run: its ticks, events and summary. Make one with `read`.

    Arrays have a row for each tick, then one for each arm. Joints are in radians, and widths in metres.
    """

    folder: Path
    summary: dict[str, Any]
    cell: Cell  # as it started; `cell_at` has the objects of a later tick
    complete: bool  # False if the file ends early or is damaged: the ticks before that are here
    stamps: NDArray[np.int64]
    times: Array  # seconds since the start; unlike stamps, they never jump
    joints: Array  # (ticks, arms, joints), as measured
    widths: Array  # (ticks, arms)
    commands: Array
    commanded_widths: Array
    forces: Array  # (ticks, arms, 3), on each tool and in the world [N]; NaN where the record has no estimate
    events: list[Event]
    _tf: list[list[bytes]] = field(repr=False)
    _cells: "_Cells" = field(repr=False)

    @classmethod
    def read(cls, folder: str | PathLike[str], *, cell: Cell | None = None, poses: bool = True) -> Self:
        """Reads a run's folder, also one that a crash cut short.

        Args:
            folder: Holds `run.mcap` and `summary.json`.
            cell: The run's cell, which saves loading it from the summary.
            poses: Without them, the record takes less memory and gives no `state`.

        Raises:
            InputError: A file is missing, or is not what a run writes.
        """
        files = RunFolder(Path(folder))
        summary = read_summary(files.summary)
        try:
            cell = cell or Cell.load(stored_keys(files.path, summary["cell"]))
        except CellError as error:
            raise InputError(f"{files.summary}: cell: {error}") from None
        messages = McapReader(files.record)
        ticks = _Ticks(cell, poses)
        try:
            ticks.take(iter(messages))
        except (ValueError, OverflowError, RecursionError) as error:
            raise InputError(f"{files.record} is not a record of this cell: {error}") from None
        recorded = *ticks.arrays(), ticks.forces(), ticks.events, ticks.tf
        return cls(files.path, summary, cell, messages.complete, *recorded, _Cells(cell, files.path, ticks.changes))

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def duration(self) -> float:
        """Seconds, to the end of the last tick."""
        return float(self.times[-1]) + TICK if len(self) else 0.0

    def tick_at(self, time: float) -> int:
        """The last tick that is not after `time`, in seconds since the start, or else the first."""
        return max(0, int(np.searchsorted(self.times, time + 1e-9)) - 1)

    def cell_at(self, tick: int) -> Cell:
        """The cell with the objects that it had at `tick`. Raises InputError if the record misstates one."""
        return self._cells.at(range(len(self))[tick])

    def state(self, tick: int) -> WorkspaceState:
        """The poses of the objects, tools and fingers at `tick`. Raises TransformError if the record lacks one."""
        tick, tf = range(len(self))[tick], TransformCache()
        now = int(self.stamps[tick])
        for earlier in range(max(0, tick - round(MAX_AGE / TICK)), tick + 1):  # Not every frame comes on every tick.
            for message in self._tf[earlier] if self.stamps[earlier] <= now else ():
                tf.ingest(message)
        return WorkspaceState(self.cell_at(tick), tf, now)

    def events_on(self, *topics: str) -> list[Event]:
        """The events on these `topics`, such as "jobs" or "faults", in order."""
        return [event for event in self.events if event.topic in topics]


def read_summary(path: Path) -> dict[str, Any]:
    """Raises InputError unless it is a run's summary.json."""
    try:
        if not path.is_file():
            raise InputError("there is no such file; give the folder of one run")
        if path.stat().st_size > MAX_SUMMARY_BYTES:
            raise InputError(f"it has over {MAX_SUMMARY_BYTES:,} bytes")
        summary = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    return checked_summary(path, summary)


def checked_summary(path: Path, summary: Any) -> dict[str, Any]:
    if (version := summary.get("version") if isinstance(summary, dict) else None) != SUMMARY_VERSION:
        raise InputError(f"{path}: version: this release reads summaries of version {SUMMARY_VERSION}, got {version!r}")
    for key in ("cell", "options"):
        if not isinstance(summary.get(key), dict):
            raise InputError(f"{path}: {key}: a run's summary holds a mapping here")
    return dict(summary)


class _Change(NamedTuple):
    tick: int  # the first that shows it
    name: str
    entry: dict[str, Any] | None  # None for a removal


class _Cells:
    """The cell after each change of its objects. Only the last one asked for is kept, and the next is made from it."""

    def __init__(self, first: Cell, folder: Path, changes: list[_Change]) -> None:
        self._first, self._folder, self._changes = first, folder, changes
        self._last = 0, first  # after so many changes

    def at(self, tick: int) -> Cell:
        count = bisect_right(self._changes, tick, key=lambda change: change.tick)
        done, cell = self._last if self._last[0] <= count else (0, self._first)
        if done < count:
            removed, entries = set[str](), dict[str, Any]()
            for _, name, entry in self._changes[done:count]:
                if entry is not None:
                    entries[name] = entry
                elif entries.pop(name, None) is None:
                    removed.add(name)
            try:
                added = {name: parse_object(name, entry, self._folder / FOLDER) for name, entry in entries.items()}
                cell = cell.with_objects(removed=removed, added=added)
            except CellError as error:
                raise InputError(f"the record in {self._folder} adds an object that cannot be: {error}") from None
        self._last = count, cell
        return cell


class _Ticks:
    """Gathers messages into ticks. A tick is each arm's state and command, then /tf."""

    def __init__(self, cell: Cell, poses: bool) -> None:
        self.events: list[Event] = []
        self.changes: list[_Change] = []
        self.tf: list[list[bytes]] = []
        self._topics = [f"/{arm}/{topic}" for topic in ("joint_states", "joint_commands") for arm in cell.arms]
        self._builds = 2 * list(cell.builds.values())  # by topic
        self._ends = np.cumsum([len(build.joint_names) for build in self._builds]).tolist()  # of each one's positions
        self._keeps_poses = poses
        self._stamps: list[int] = []
        self._times: list[int] = []
        self._positions = bytearray()
        self._forces = bytearray()
        self._latest_forces = {f"/{arm}/external_force": _NO_FORCE for arm in cell.arms}

    def take(self, messages: Iterator[tuple[str, int, bytes]]) -> None:
        builds = dict(zip(self._topics, self._builds, strict=True))
        positions: dict[str, slice] = {}
        row: dict[str, bytes] = {}
        for topic, stamp, message in messages:
            if topic in builds:
                if topic not in positions:
                    positions[topic] = _positions_in(message, builds[topic].joint_names)
                row[topic] = message[positions[topic]]
            elif topic in self._latest_forces:
                if len(message) < len(_NO_FORCE):
                    raise ValueError(f"a message on {topic} is too short")
                self._latest_forces[topic] = message[-len(_NO_FORCE) :]
            elif topic == "/tf":
                if row or not self.tf:
                    self._add_tick(stamp, b"".join([row.get(name, b"") for name in self._topics]))
                    row.clear()
                if self._keeps_poses:
                    self.tf[-1].append(message)
            elif topic.startswith(_EVENTS) and topic.count("/") == 2:  # Images lie deeper.
                self._add_event(topic.removeprefix(_EVENTS), stamp, json.loads(decode_string(message)))

    def arrays(self) -> tuple[NDArray[np.int64], Array, Array, Array, Array, Array]:
        values = np.frombuffer(self._positions, "<f8").reshape(-1, self._ends[-1])
        counts = [len(build.robot.joints) for build in self._builds]
        joints, widths = np.zeros((len(values), len(counts), max(counts))), np.zeros((len(values), len(counts)))
        for topic, (own, count) in enumerate(zip(np.split(values, self._ends[:-1], axis=1), counts, strict=True)):
            joints[:, topic, :count], widths[:, topic] = own[:, :count], own[:, count:].sum(axis=1)
        arms = len(counts) // 2
        stamps, times = np.array(self._stamps, np.int64), np.array(self._times) * 1e-9
        return stamps, times, joints[:, :arms], widths[:, :arms], joints[:, arms:], widths[:, arms:]

    def forces(self) -> Array:
        return np.frombuffer(self._forces, "<f8").reshape(-1, len(self._latest_forces), 3)

    def _add_tick(self, stamp: int, positions: bytes) -> None:
        if len(positions) != 8 * self._ends[-1]:
            raise ValueError(f"a tick lacks one of {', '.join(self._topics)}")
        if len(self._stamps) == MAX_TICKS or stamp >> 63:
            raise ValueError(f"it has over {MAX_TICKS:,} ticks, or a stamp out of range")
        self._times.append(self._time_of(stamp))
        self._stamps.append(stamp)
        self._positions += positions
        self._forces += b"".join(self._latest_forces.values())
        self.tf.append([])

    def _add_event(self, topic: str, stamp: int, content: Any) -> None:
        if not isinstance(content, dict):
            raise ValueError(f"an event on {topic} is not a JSON object")
        tick = len(self._stamps) - (self._stamps[-1:] == [stamp])
        self.events.append(Event(topic, self._time_of(stamp) * 1e-9, content, tick))
        if topic == "objects":
            name, entry = content.get("name"), content.get("entry")
            if not (isinstance(name, str) and isinstance(entry, dict | None)):
                raise ValueError("an event on objects lacks a name or an entry")
            self.changes.append(_Change(len(self._stamps), name, entry))

    def _time_of(self, stamp: int) -> int:
        return self._times[-1] + elapsed(self._stamps[-1], stamp) if self._stamps else 0


def _positions_in(joint_state: bytes, names: tuple[str, ...]) -> slice:
    """Where the positions lie. All messages on one topic have the same names, so that holds for them all."""
    cursor = Cursor(joint_state)
    if cursor.header_and_names()[1] != names:
        raise ValueError(f"its joints are not {', '.join(names)}")
    size = cursor.numbers(len(names)).nbytes
    return slice(cursor.offset - size, cursor.offset)
