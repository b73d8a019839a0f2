"""Fills a LeRobot dataset with the team's successes: new runs of a cell, or recorded ones."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from pydantic import BaseModel, StrictBool, ValidationError

from duomind_core.cell.cell import Cell
from duomind_core.errors import DuoMindError, InputError
from duomind_core.evaluation.episode import Episode
from duomind_core.evaluation.evaluate import require_whole
from duomind_core.evaluation.folder import MAX_LINE_BYTES
from duomind_core.learning.checked_json import parse_json, read_json
from duomind_core.learning.columns import Columns
from duomind_core.learning.dataset import Contents, Recipe, Source, open_dataset
from duomind_core.learning.demonstration import Demonstration, UnusableRunError
from duomind_core.learning.from_record import demonstration_in
from duomind_core.learning.replay import replay, with_noise
from duomind_core.planning.check import check_cell, takes_only_picks
from duomind_core.planning.task_plan import ScheduleKind
from duomind_core.report.record import Record
from duomind_core.runtime.backend_limits import dump_spec
from duomind_core.runtime.recorder import RunFolder
from duomind_core.workcell.local import CellSource
from duomind_core.workcell.run import run

MAX_RUNS = 100_000
MAX_NOISE = 0.2  # rad
MAX_FAILURES = 20  # in a row
_TIME_LIMIT = 600.0  # s
_NOISY_TRIES = 3
_SIMULATORS = ("mujoco", "mujoco-cameras")

Folder = str | PathLike[str]
# Hears each run that is tried, its folder or seed, and how many of those asked for the dataset now holds.
Listener = Callable[[Source, str, int], None]


class _Outcome(BaseModel):
    """Of a run's summary."""

    success: StrictBool | None
    contacts: list[tuple[str, str]] | None = None
    frames: dict[str, Any] = {}  # by camera, if the record keeps its frames


def make_demos(
    cell: CellSource,
    *,
    episodes: int,
    out: Folder,
    seed: int = 0,
    noise: float = 0.0,
    schedule: ScheduleKind | None = None,
    lerobot: str | None = None,
    on_run: Listener | None = None,
    **columns: Any,
) -> Contents:
    """Runs the cell with seeds from `seed` on, until the dataset `out` holds that many of its successes.

    `lerobot` is a Python that has LeRobot. The other options are the fields of `Columns`.
    """
    cell, scene = Cell.load(cell), _columns(columns)
    require_whole("the number of episodes", episodes, 1, MAX_RUNS)
    require_whole("the seed", seed, 0, 2**62)
    if not 0 <= noise <= MAX_NOISE:
        raise InputError(f"the noise must be from 0 to {MAX_NOISE} rad, got {noise}")
    if not cell.spec.goal:
        raise InputError(f"{cell.name} has no `goal`, so there is nothing to demonstrate")
    # A policy is not told to reach for what is still on its way, so neither should its examples.
    schedule = schedule or ("turns" if takes_only_picks(cell) else "async")
    check_cell(cell, schedule=schedule)
    digest = hashlib.sha256(json.dumps(dump_spec(cell.spec)).encode()).hexdigest()
    recipe = Recipe(cell=digest, schedule=schedule, noise=float(noise))
    with open_dataset(Path(out).absolute(), scene, lerobot) as dataset:
        dataset.accept(cell)
        for key, before in dataset.contents.recipes.setdefault(cell.name, recipe):
            if before != getattr(recipe, key):
                raise InputError(f"{out} has runs of {cell.name} with another {key}. Give a new folder")
        own = [source for source in dataset.contents.sources if source.cell == cell.name and source.seed is not None]
        tried, kept, failures = {source.seed for source in own}, sum(bool(source.episodes) for source in own), 0
        seeds = (number for number in count(seed) if number not in tried)
        while kept < episodes:
            dataset.start_writer()  # Without LeRobot, no run should be made.
            source, demonstration = Source(cell=cell.name, seed=int(number := next(seeds))), None
            try:
                demonstration, source.noise = demonstrate(cell, number, fps=scene.fps, noise=noise, schedule=schedule)
            except UnusableRunError as reason:
                source.left_out = str(reason)
            dataset.add(source, demonstration)
            kept, failures = (kept + 1, 0) if demonstration else (kept, failures + 1)
            if on_run:
                on_run(source, f"seed {number}", kept)
            if failures == MAX_FAILURES:
                raise DuoMindError(f"{MAX_FAILURES} runs in a row were left out, the last because {source.left_out}")
    return dataset.contents


def demonstrate(
    cell: Cell, seed: int, *, fps: int, noise: float, schedule: ScheduleKind
) -> tuple[Demonstration, float]:
    """One run of the built-in skills whose actions repeat its success, and the noise under which it is shown.

    The noise is in the states alone. The actions stay clean, and so lead back. Raises UnusableRunError.
    """
    with TemporaryDirectory(prefix="duomind-") as folder:
        result = run(cell, seed=seed, out=folder, schedule=schedule, time_limit=_TIME_LIMIT, report=False)
        _require_success(result.success, result.contacts, result.failure)
        clean = demonstration_in(Record.read(folder, cell=cell), fps)
    if failure := replay(cell, clean.actions, seed=seed, fps=fps).failure:
        raise UnusableRunError(f"when its actions were replayed, {failure}")
    random = np.random.default_rng(seed)
    for sigma in (noise / 2**halvings for halvings in range(_NOISY_TRIES if noise else 0)):
        noisy = replay(cell, with_noise(clean, sigma, random), seed=seed, fps=fps)
        if noisy.failure is None:
            return replace(clean, states=noisy.states, tools=noisy.tools, objects=noisy.objects), sigma
    return clean, 0.0


def export_runs(
    runs: Iterable[Folder],
    *,
    out: Folder,
    unjudged: bool = False,
    lerobot: str | None = None,
    on_run: Listener | None = None,
    **columns: Any,
) -> Contents:
    """Adds the successes among these runs' and evaluations' folders that the dataset lacks.

    With `unjudged`, a run whose outcome nothing observed counts as one.
    """
    scene = _columns(columns)
    found = [one for folder in ([runs] if isinstance(runs, str | PathLike) else runs) for one in _runs_in(Path(folder))]
    require_whole("the number of recorded runs", len(found), 1, MAX_RUNS)
    with open_dataset(Path(out).absolute(), scene, lerobot) as dataset:
        held, added = {source.record for source in dataset.contents.sources}, 0
        for folder, verdict in found:
            summary = read_json(RunFolder(folder).summary, _Outcome)
            if (digest := _digest(RunFolder(folder).record)) in held:
                continue
            record = Record.read(folder)
            dataset.accept(cell := record.cell)
            cameras = scene.cameras_in(cell) if summary.frames else []
            drawable = record.summary["options"].get("backend") in _SIMULATORS
            # A record that was cut short has no count of its frames, and is left out below.
            if scene.has_images and record.complete and not (cameras or drawable):
                raise InputError(f"{folder} kept no camera frames, and is not from our simulator: observe `symbolic`")
            source, success = Source(cell=cell.name, record=digest), summary.success if verdict is None else verdict
            try:
                _require_success(True if success is None and unjudged else success, summary.contacts, None)
                dataset.add(source, demonstration_in(record, scene.fps, cameras))
                held.add(digest)
                added += 1
            except UnusableRunError as reason:
                source.left_out = str(reason)  # It is not listed, since a later call may judge otherwise.
            if on_run:
                on_run(source, str(folder), added)
    return dataset.contents


def _require_success(success: bool | None, contacts: list[tuple[str, str]] | None, failure: str | None) -> None:
    if not success:
        raise UnusableRunError(failure or ("nothing observed its outcome" if success is None else "it failed"))
    if contacts:
        raise UnusableRunError(" touched ".join(contacts[0]))


def _runs_in(folder: Path) -> Iterator[tuple[Path, bool | None]]:
    """Each run's folder, and the evaluation's verdict on it, which may be an operator's."""
    lines = folder / "episodes.jsonl"
    if not lines.is_file():
        if not RunFolder(folder).record.is_file():
            raise InputError(f"{folder} is neither a run's folder nor an evaluation's")
        yield folder, None
        return
    with lines.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
            if line.strip() and (episode := parse_json(line, Episode, f"{lines}, line {number}")).record:
                yield folder / episode.record, episode.success


def _digest(record: Path) -> str:
    if not record.is_file():
        raise InputError(f"{record} is not a file")
    with record.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _columns(options: dict[str, Any]) -> Columns:
    try:
        return Columns(**options)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(f"{error['loc'][0]}: {error['msg']}, got {error['input']!r}") from None
