"""A dataset's folder: LeRobot's files, a policy profile, and our own list of where each episode came from."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt
from ruamel.yaml import YAML

from duomind_core.cell.cell import Cell
from duomind_core.errors import DuoMindError, InputError, os_errors_as
from duomind_core.learning import journal
from duomind_core.learning.arm_columns import ArmColumns, robot_type
from duomind_core.learning.checked_json import read_json
from duomind_core.learning.columns import Columns
from duomind_core.learning.demonstration import Demonstration
from duomind_core.learning.lerobot_process import LeRobotProcess

CONTENTS, PROFILE = "meta/duomind.json", "profile.yaml"
_MAX_CONTENTS_BYTES = 256 << 20
_COMMIT_SECONDS = 30.0


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class Source(_Entry):
    """A run that was tried. Each of its arms is an episode, unless it was left out."""

    cell: str
    seed: NonNegativeInt | None = None  # of a run that was made for the dataset
    record: str | None = None  # the SHA-256 of an exported run.mcap
    noise: NonNegativeFloat = 0.0  # that it was played with [rad]
    left_out: str | None = None  # why
    episodes: dict[str, NonNegativeInt] = {}  # by arm, LeRobot's index
    frames: NonNegativeInt = 0  # of each


class Recipe(_Entry):
    cell: str  # the SHA-256 of its content
    schedule: str
    noise: NonNegativeFloat


class Contents(_Entry):
    version: Literal[1]
    columns: Columns
    arms: ArmColumns = Field(default=ArmColumns(), exclude_if=lambda arms: arms == ArmColumns())
    objects: list[str] | None = None  # whose poses it holds
    recipes: dict[str, Recipe] = {}  # by the cell's name
    sources: list[Source] = []


class Dataset:
    def __init__(self, root: Path, contents: Contents, lock: int, python: str | None, stack: ExitStack) -> None:
        self.root, self.contents = root, contents
        self._lock, self._python, self._stack = lock, python, stack
        self._episodes = sum(len(source.episodes) for source in contents.sources)
        self._writer: LeRobotProcess | None = None
        self._begun_at: float | None = None
        self._is_torn = False

    def accept(self, cell: Cell) -> None:
        """Raises InputError unless this cell's runs fit the columns."""
        contents = self.contents
        if not self._episodes:
            contents.arms = ArmColumns.of(cell)
        elif contents.arms != ArmColumns.of(cell):
            raise InputError(
                f"{self.root} holds arms with other joints or grippers than {cell.name}'s. Give a new folder"
            )
        contents.columns.cameras_in(cell)
        if contents.columns.has_poses:
            if contents.objects not in (None, list(cell.objects)):
                raise InputError(f"{self.root} holds the poses of other objects than {cell.name}'s. Give a new folder")
            contents.objects = list(cell.objects)

    def start_writer(self) -> LeRobotProcess:
        if self._writer is None:
            self._writer = LeRobotProcess("writer", self._python, holding=[self._lock])
            self._stack.callback(self._writer.close)
        return self._writer

    def add(self, source: Source, demonstration: Demonstration | None) -> None:
        if demonstration:
            writer, columns = self.start_writer(), self.contents.columns
            self._is_torn = True
            if self._begun_at is None:
                journal.begin(self.root)
                self._begun_at = monotonic()
                folder = self.root if self._episodes else self.root / journal.FIRST
                features, robots = columns.features(demonstration.cell), robot_type(demonstration.cell)
                writer.call("begin", root=str(folder), fps=columns.fps, features=features, robot_type=robots)
            source.frames = len(demonstration.actions)
            for pieces, arm in zip(columns.trajectories(demonstration), demonstration.cell.arms, strict=True):
                for piece in pieces:
                    writer.call("add", **piece)
                writer.call("end_episode")
                source.episodes[arm], self._episodes = self._episodes, self._episodes + 1
        self.contents.sources.append(source)
        self._is_torn = False
        if self._begun_at is not None and monotonic() - self._begun_at >= _COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        """Does nothing if an interruption has left a run half written."""
        if self._is_torn or not self._episodes:
            return
        self._is_torn = True
        if self._begun_at is None:
            journal.begin(self.root)
        else:
            self.start_writer().call("finish")
        if (first := self.root / journal.FIRST).exists():
            for path in first.iterdir():
                path.rename(self.root / path.name)
            first.rmdir()
        (self.root / CONTENTS).write_text(self.contents.model_dump_json(indent=1), encoding="utf-8")
        if not (self.root / PROFILE).exists():
            YAML(typ="safe", pure=True).dump(self.contents.columns.profile(self.contents.arms), self.root / PROFILE)
        journal.commit(self.root)
        self._begun_at, self._is_torn = None, False


@contextmanager
def open_dataset(root: Path, columns: Columns, python: str | None) -> Iterator[Dataset]:
    """However it ends, the folder is a whole dataset, or becomes one when it is next opened."""
    is_new = not root.exists()
    with os_errors_as(InputError, f"cannot open the folder {root}"):
        root.mkdir(parents=True, exist_ok=True)
        lock = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    with os_errors_as(DuoMindError, f"cannot write in {root}"), ExitStack() as stack:
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another command is writing to {root}") from None
        journal.roll_back(root)
        if is_new:
            stack.callback(_remove_if_empty, root)
        stack.callback(journal.roll_back, root)
        dataset = Dataset(root, _contents(root, columns), lock, python, stack)
        try:
            yield dataset
        finally:
            dataset.commit()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _contents(root: Path, columns: Columns) -> Contents:
    if not (root / CONTENTS).exists():
        if any(path.name != PROFILE for path in root.iterdir()):
            raise InputError(f"{root} is neither an empty folder nor a dataset of ours")
        return Contents(version=1, columns=columns)
    contents = read_json(root / CONTENTS, Contents, limit=_MAX_CONTENTS_BYTES)
    for key, before in contents.columns:
        if before != (now := getattr(columns, key)):
            raise InputError(f"{root} holds another dataset: {key} was {before} and is now {now}. Give a new folder")
    listed = sum(len(source.episodes) for source in contents.sources)
    if (held := read_json(root / "meta/info.json", _Info).total_episodes) != listed:
        raise InputError(f"{root} has {held} episodes and {CONTENTS} lists {listed}, so it cannot be added to")
    return contents


class _Info(BaseModel):
    total_episodes: int
