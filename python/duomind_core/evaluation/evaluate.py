"""Runs cells by seeds, and sums up what came of it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from math import inf
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Unpack, get_args

from duomind_core import __version__
from duomind_core.cell.cell import Cell
from duomind_core.cell.values import unknown
from duomind_core.errors import DuoMindError, InputError
from duomind_core.evaluation.episode import Episode
from duomind_core.evaluation.folder import open_folder
from duomind_core.evaluation.runner import Episodes, Keep, Operator, in_local_processes, in_this_process, is_kept
from duomind_core.evaluation.settings import RunOptions, describe_cell, describe_options, pack, resolve_options
from duomind_core.evaluation.statistics import Evaluation
from duomind_core.evaluation.workers import IS_WORKER, EpisodeRequest
from duomind_core.report.optional import only_warning, try_report
from duomind_core.runtime.signals import signals_held
from duomind_core.workcell.local import CellSource
from duomind_core.workcell.parts import BACKENDS, BackendFactory, Configured, load_factory, part_name

MAX_EPISODES = 1_000_000  # over all cells
MAX_WORKERS = 1024
MAX_TIMEOUT = 7 * 86_400.0  # s
_MAX_LOST_IN_A_ROW = 3


def evaluate(
    cells: CellSource | Iterable[CellSource],
    *,
    episodes: int,
    out: str | PathLike[str],
    seed: int = 0,
    workers: int | None = None,
    dask: str | None = None,
    timeout: float = 600.0,
    keep: Keep = "failures",
    operator: Operator | None = None,
    simulated: bool = False,
    on_start: Callable[[Sequence[Episode], int], None] | None = None,
    on_episode: Callable[[Episode], None] | None = None,
    **run_options: Unpack[RunOptions],
) -> Evaluation:
    """Runs each cell with a range of seeds, except those that the folder already holds, and sums up the results.

    Args:
        cells: One cell or several, each as `run` takes it.
        episodes: The number of seeds for each cell.
        out: The evaluation's folder: new, empty, or that of one to resume.
        seed: The first seed.
        workers: The number of processes, by default one a core. With 0, episodes run in this one.
        dask: The address of a Dask scheduler, whose workers run the episodes instead.
        timeout: The wall time on one episode after which a worker is killed [s].
        keep: Whose records stay: `failures`, `all` or `none`.
        operator: The person who resets and judges a real cell. A real back end needs one.
        simulated: Vouches that a factory without `traits` moves no real arm.
        on_start: Hears which of the episodes are already there, and how many were asked for.
        on_episode: Hears each new episode.
        run_options: Those of `run`.

    Raises:
        InputError: A cell or an option is bad, or the folder holds another evaluation.
        DuoMindError: Episodes were lost to trouble with the host. The same call runs them again.
    """
    if IS_WORKER in os.environ:
        raise InputError("a worker imports the script, so call evaluate under `if __name__ == '__main__':`")
    loaded = _load(cells)
    require_whole("the number of episodes", episodes, 1, MAX_EPISODES // len(loaded))
    require_whole("the seed", seed, 0, 2**63 - episodes)
    require_whole("the number of workers", workers or 0, 0, MAX_WORKERS)
    if not 0 < timeout <= MAX_TIMEOUT:
        raise InputError(f"the timeout must be above 0 and at most {MAX_TIMEOUT:g} s, got {timeout}")
    if keep not in get_args(Keep):
        raise InputError(unknown("choice of records to keep", str(keep), get_args(Keep)))
    if dask is not None and workers is not None:
        raise InputError("a Dask cluster has its own workers, so give its address or their number, not both")
    options = resolve_options(run_options, {arm for cell in loaded for arm in cell.arms})
    if not 0 < options["time_limit"] < inf:
        raise InputError(f"the time limit must be finite and above 0 s, got {options['time_limit']}")
    if operator is None and not is_simulated(options["backend"], vouched=simulated):
        raise InputError(f"the back end {part_name(options['backend'])} may move real arms, so it needs an operator")
    if operator and (dask is not None or (workers or 0) > 1):
        raise InputError("with an operator, episodes run one at a time in this process: give no workers or cluster")
    if "instruction" in options:
        loaded = [_with_goal_as_test(cell, options["instruction"]) for cell in loaded]
    is_here = operator is not None or workers == 0
    packed = {} if is_here else {cell.name: pack(cell, options) for cell in loaded}
    judge = "operator" if operator else "measurement"
    settings = describe_options(options) | {"timeout": timeout, "judge": judge, "release": __version__}
    # Seed by seed, so that an evaluation cut short is balanced, and a bad cell shows at once.
    asked = [(cell, number) for number in range(seed, seed + episodes) for cell in loaded]

    with open_folder(Path(out).absolute()) as folder:
        folder.resume(settings, {cell.name: describe_cell(cell) for cell in loaded})
        todo = [(cell, number) for cell, number in asked if (cell.name, number) not in folder.episodes]
        if on_start:
            earlier = (folder.episodes.get((cell.name, number)) for cell, number in asked)
            on_start([episode for episode in earlier if episode], len(asked))

        def drafts(cell: str, number: int) -> Path | None:
            return None if keep == "none" else folder.draft(cell, number)

        requests = (EpisodeRequest(cell.name, number, packed[cell.name], timeout) for cell, number in todo)
        results: Episodes
        if is_here or not todo:
            results = in_this_process(todo, options, drafts, operator)
        elif dask is not None:
            from duomind_core.evaluation.cluster import on_cluster

            results = on_cluster(requests, dask, drafts, keep)
        else:
            results = in_local_processes(requests, workers or len(os.sched_getaffinity(0)), drafts)
        try:
            with closing(results):
                for episode in _not_lost(results):
                    with signals_held():
                        added = folder.add(episode, keep_record=is_kept(episode, keep))
                    if added.record:
                        try_report(folder.path / added.record)
                    if on_episode:
                        on_episode(added)
        finally:
            folder.drop_drafts()
            complete = all((cell.name, number) in folder.episodes for cell, number in todo)
            evaluation = folder.sum_up([cell.name for cell in loaded], settings, complete=complete)
            with only_warning(folder.path):
                from duomind_core.evaluation.page import write_evaluation_report

                write_evaluation_report(evaluation, settings)
    return evaluation


def is_simulated(backend: str | BackendFactory, *, vouched: bool = False) -> bool:
    """Read from the factory's `traits`, since making a real back end would connect to the robots."""
    name = backend.name if isinstance(backend, Configured) else backend
    factory = load_factory("back end", name, BACKENDS) if isinstance(name, str) else name
    if not callable(factory):
        raise InputError("each episode needs a back end of its own, so give its name or factory")
    traits = getattr(factory, "traits", None)
    if vouched and (name == "ros2" or (traits and not traits.simulated)):
        raise InputError(f"the back end {part_name(backend)} runs on a real clock, and cannot be taken as simulated")
    return vouched or bool(traits and traits.simulated)


def _load(sources: CellSource | Iterable[CellSource]) -> list[Cell]:
    is_one = isinstance(sources, Cell | str | PathLike | Mapping)
    given: Any = [sources] if is_one else sources
    cells: dict[str, Cell] = {}
    for cell in map(Cell.load, given):
        if cell.name in cells:
            raise InputError(f"two cells are called {cell.name}; give each a `name` of its own")
        cells[cell.name] = cell
    if not cells:
        raise InputError("there is no cell to evaluate")
    return list(cells.values())


def _with_goal_as_test(cell: Cell, instruction: str) -> Cell:
    """A model's reading of the instruction replaces the goal, but it must not become what the model is judged by."""
    test = cell.spec.success or cell.spec.goal
    return type(cell)(cell.spec.model_copy(update={"instruction": instruction, "success": test})) if test else cell


def _not_lost(results: Iterable[Episode]) -> Iterator[Episode]:
    """Raises DuoMindError at the end if any was lost to the host, and at once if that keeps happening."""
    lost, in_a_row = None, 0
    for episode in results:
        if episode.is_lost:
            lost, in_a_row = episode, in_a_row + 1
        else:
            in_a_row = 0
            yield episode
        if in_a_row == _MAX_LOST_IN_A_ROW:
            break
    if lost:
        raise DuoMindError(
            f"seed {lost.seed} of {lost.cell} was lost to trouble with the host: {lost.failure}. "
            "Lost episodes are not counted, and the same command runs them again"
        )


def require_whole(what: str, value: int, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= value <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, got {value!r}")
