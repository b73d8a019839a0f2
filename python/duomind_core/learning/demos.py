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
from duomind_core.cell.loading import with_mesh_paths
from duomind_core.cell.mesh_files import read_bytes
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
    **options: Any,
) -> Contents:
    """Runs the cell with seeds from `seed` on, until the dataset `out` holds that many of its successes.

    Args:
        cell: The cell, or its file. It needs a goal.
        episodes: How many successful runs are wanted. Each gives one LeRobot episode an arm.
        out: The dataset's folder, which is made or added to.
        seed: The first to try.
        noise: The standard deviation of the offsets on the joints [rad], up to 0.2.
        schedule: As for `run`. By default the arms take turns if the cell needs only picks.
        lerobot: A Python that has LeRobot.
        on_run: Is given each run that is tried, its seed in words, and the count of successes so far.
        **options: The fields of `Columns`.

    Returns:
        The dataset's list of its runs.

    Raises:
        InputError: An argument is out of range, the folder holds another dataset, or LeRobot cannot be loaded.
        DuoMindError: Twenty runs in a row were left out, or the dataset cannot be written.
    """
    cell, columns = Cell.load(cell), _columns(options)
    require_whole("the number of episodes", episodes, 1, MAX_RUNS)
    require_whole("the seed", seed, 0, 2**62)
    if not 0 <= noise <= MAX_NOISE:
        raise InputError(f"the noise must be from 0 to {MAX_NOISE} rad, got {noise}")
    if not cell.spec.goal:
        raise InputError(f"{cell.name} has no `goal`, so there is nothing to demonstrate")
    # A policy is not told to reach for what is still on its way, so neither should its examples.
    schedule = schedule or ("turns" if takes_only_picks(cell) else "async")
    check_cell(cell, schedule=schedule)
    keys = with_mesh_paths(dump_spec(cell.spec), lambda path: hashlib.sha256(read_bytes(Path(path))).hexdigest())
    digest = hashlib.sha256(json.dumps(keys).encode()).hexdigest()
    recipe = Recipe(cell=digest, schedule=schedule, noise=float(noise))
    with open_dataset(Path(out).absolute(), columns, lerobot) as dataset:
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
                demonstration, source.noise = demonstrate(cell, number, fps=columns.fps, noise=noise, schedule=schedule)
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

    The noise is in the states alone. The actions stay clean, and so lead back. `cell`, `seed`, `fps`, `noise` and
    `schedule` are as for `make_demos`. Raises UnusableRunError.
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
    **options: Any,
) -> Contents:
    """Adds to a dataset the recorded successes that it lacks.

    Args:
        runs: Folders of runs and of evaluations.
        out: The dataset's folder, which is made or added to.
        unjudged: Whether a run whose outcome nothing observed counts as a success.
        lerobot: A Python that has LeRobot.
        on_run: Is given each run that is tried, its folder, and the count of runs added so far.
        **options: The fields of `Columns`.

    Returns:
        The dataset's list of its runs.

    Raises:
        InputError: A folder is not a run's, a run does not fit the dataset, or LeRobot cannot be loaded.
    """
    columns = _columns(options)
    found = [one for folder in ([runs] if isinstance(runs, str | PathLike) else runs) for one in _runs_in(Path(folder))]
    require_whole("the number of recorded runs", len(found), 1, MAX_RUNS)
    with open_dataset(Path(out).absolute(), columns, lerobot) as dataset:
        held, added = {source.record for source in dataset.contents.sources}, 0
        for folder, verdict in found:
            summary = read_json(RunFolder(folder).summary, _Outcome)
            if (digest := _digest(RunFolder(folder).record)) in held:
                continue
            record = Record.read(folder)
            dataset.accept(cell := record.cell)
            cameras = columns.cameras_in(cell) if summary.frames else []
            drawable = record.summary["options"].get("backend") in _SIMULATORS
            # A record that was cut short has no count of its frames, and is left out below.
            if columns.has_images and record.complete and not (cameras or drawable):
                raise InputError(f"{folder} kept no camera frames, and is not from our simulator: observe `symbolic`")
            source, success = Source(cell=cell.name, record=digest), summary.success if verdict is None else verdict
            try:
                _require_success(True if success is None and unjudged else success, summary.contacts, None)
                dataset.add(source, demonstration_in(record, columns.fps, cameras))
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
