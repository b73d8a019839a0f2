"""An evaluation's folder. A line of episodes.jsonl is the only proof that an episode has run."""

import fcntl
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from pydantic import ValidationError

from duomind_core.errors import DuoMindError, InputError, os_errors_as
from duomind_core.evaluation.episode import Episode
from duomind_core.evaluation.statistics import CONFIDENCE, Evaluation, Statistics
from duomind_core.import_paths import with_current_paths
from duomind_core.runtime.recorder import REPORT

VERSION = 1
MAX_LINE_BYTES = 1024 * 1024
_LINES, _SETTINGS, _SUMMARY, _RECORDS, _DRAFTS = "episodes.jsonl", "settings.json", "summary.json", "runs", "running"


class EvaluationFolder:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file
        self.episodes: dict[tuple[str, int], Episode] = {}

    def resume(self, options: Mapping[str, Any], cells: Mapping[str, Any]) -> None:
        """Raises InputError, and changes nothing, unless the episodes so far had these settings."""
        end = self._read()
        earlier = self._earlier_settings() if self.episodes else {"options": options, "cells": {}}
        counted = {cell for cell, _ in self.episodes}
        for name in counted - earlier["cells"].keys():
            raise InputError(f"{self.path / _LINES} has the cell {name!r}, which {_SETTINGS} lacks")
        changes = [*_changes("", earlier["options"], options)]
        for name in sorted(counted & cells.keys()):
            before = earlier["cells"][name]
            if isinstance(before, dict) and "files" in cells[name]:  # Not every folder has their hashes.
                before.setdefault("files", cells[name]["files"])
            changes += _changes(name, before, cells[name])
        if changes:
            raise InputError(f"{self.path} holds another evaluation: {'; '.join(changes[:3])}. Give a new folder")
        self._write(_SETTINGS, {"options": options, "cells": {**earlier["cells"], **cells}})
        for name in (_SUMMARY, REPORT):  # They would be stale after a kill.
            with suppress(OSError):
                (self.path / name).unlink()
        self.drop_drafts()
        self._file.truncate(end)
        if end and os.pread(self._file.fileno(), 1, end - 1) != b"\n":
            self._append(b"\n")

    def draft(self, cell: str, seed: int) -> Path:
        return self.path / _DRAFTS / f"{quote(cell, safe='')[:200]}_{seed}"

    def add(self, episode: Episode, *, keep_record: bool) -> Episode:
        draft = self.draft(episode.cell, episode.seed)
        record = self.path / _RECORDS / draft.name
        with self._writing():
            shutil.rmtree(record, ignore_errors=True)  # of an attempt that was killed before its line
            if keep_record and draft.is_dir():
                record.parent.mkdir(exist_ok=True)
                draft.rename(record)
                episode = episode.model_copy(update={"record": f"{_RECORDS}/{draft.name}"})
            shutil.rmtree(draft, ignore_errors=True)
        self._append(episode.model_dump_json().encode() + b"\n")
        self.episodes[episode.cell, episode.seed] = episode
        return episode

    def sum_up(self, names: Iterable[str], settings: Mapping[str, Any], *, complete: bool) -> Evaluation:
        """Also writes summary.json. The cells `names` come first, even those that have no episode."""
        by_cell: dict[str, list[Episode]] = {name: [] for name in names}
        for key in sorted(self.episodes):
            by_cell.setdefault(key[0], []).append(self.episodes[key])
        episodes = [episode for group in by_cell.values() for episode in group]
        cells, overall = {name: Statistics.of(group) for name, group in by_cell.items()}, Statistics.of(episodes)
        figures = {"overall": asdict(overall), "cells": {name: asdict(one) for name, one in cells.items()}}
        self._write(_SUMMARY, {"complete": complete, "confidence": CONFIDENCE, **figures, "options": settings})
        return Evaluation(episodes, cells, overall, complete, self.path)

    def drop_drafts(self) -> None:
        shutil.rmtree(self.path / _DRAFTS, ignore_errors=True)

    def _read(self) -> int:
        """Returns where the last whole line ends."""
        self._file.seek(end := 0)
        for number, line in enumerate(iter(lambda: self._file.readline(MAX_LINE_BYTES), b""), 1):
            where = f"{self.path / _LINES}, line {number}"
            if len(line) == MAX_LINE_BYTES:
                raise InputError(f"{where}: a line may have up to {MAX_LINE_BYTES:,} bytes")
            try:
                episode = Episode.model_validate(json.loads(line)) if line.strip() else None
            except ValidationError as failure:
                error = failure.errors()[0]
                raise InputError(f"{where}: {'.'.join(map(str, error['loc']))}: {error['msg']}") from None
            except (ValueError, RecursionError):
                if b"\r" in line.rstrip():
                    raise InputError(f"{where}: lines must end in a line feed, not a carriage return") from None
                if not line.endswith(b"\n"):  # torn by a kill
                    break
                raise InputError(f"{where}: it is not JSON; delete it, and its episode runs again") from None
            if episode and not episode.is_lost:
                if (episode.cell, episode.seed) in self.episodes:
                    raise InputError(f"{where}: seed {episode.seed} of {episode.cell} is there twice; delete one")
                self.episodes[episode.cell, episode.seed] = episode
            end += len(line)
        return end

    def _earlier_settings(self) -> dict[str, Any]:
        path = self.path / _SETTINGS
        try:
            settings = with_current_paths(json.loads(path.read_bytes()))
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"cannot resume without {path}: {error}") from None
        if not isinstance(settings, dict) or settings.get("version") != VERSION:
            raise InputError(f"{path}: version: this release reads settings of version {VERSION}")
        if not all(isinstance(settings.get(key), dict) for key in ("options", "cells")):
            raise InputError(f"{path}: it must hold the mappings `options` and `cells`")
        return settings

    def _append(self, data: bytes) -> None:
        with self._writing():
            while data:  # Unbuffered, so that closing the file does not repeat a write that has failed.
                data = data[os.write(self._file.fileno(), data) :]
            os.fsync(self._file.fileno())

    def _write(self, name: str, content: Mapping[str, Any]) -> None:
        draft = self.path / f"{name}.part"
        with self._writing():
            with draft.open("w", encoding="utf-8") as file:
                print(json.dumps({"version": VERSION, **content}, indent=2), file=file, flush=True)
                os.fsync(file.fileno())
            draft.replace(self.path / name)

    def _writing(self) -> AbstractContextManager[None]:
        return os_errors_as(DuoMindError, f"cannot write in {self.path}")


@contextmanager
def open_folder(folder: Path) -> Iterator[EvaluationFolder]:
    """The kernel holds the lock, so it ends with the process. Bad input leaves no new folder behind."""
    path = folder / _LINES
    with os_errors_as(InputError, f"cannot open {path}"):
        is_new = not folder.exists()
        if not is_new and not path.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is neither an empty folder nor an evaluation's")
        folder.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another evaluation is writing to {folder}") from None
        try:
            yield EvaluationFolder(folder, file)
        except InputError:
            if is_new and not os.fstat(file.fileno()).st_size:
                with suppress(OSError):
                    for name in (_SETTINGS, _SUMMARY, REPORT, _LINES):
                        (folder / name).unlink(missing_ok=True)
                    folder.rmdir()
            raise


def _changes(key: str, before: Any, now: Any) -> Iterator[str]:
    if isinstance(before, Mapping) and isinstance(now, Mapping):
        for name in {**before, **now}:
            yield from _changes(f"{key}.{name}" if key else name, before.get(name), now.get(name))
        if key.endswith((".arms", ".objects")) and before == now and list(before) != list(now):
            yield f"{key} are in another order"
    elif before != now:
        yield f"{key} was {json.dumps(before)[:80]} and is now {json.dumps(now)[:80]}"
