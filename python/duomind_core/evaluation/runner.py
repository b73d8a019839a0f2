"""Runs episodes in this process, or many at once in local ones."""

from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

from duomind_core.cell.cell import Cell
from duomind_core.evaluation.episode import Episode, play
from duomind_core.evaluation.workers import EpisodeRequest, Workers

Keep = Literal["failures", "all", "none"]
# Where the episode of that cell and seed is recorded while it runs, if at all.
Drafts = Callable[[str, int], Path | None]
Episodes = Generator[Episode, None, None]
_Result = TypeVar("_Result")


class Operator(Protocol):
    """The person at a real cell."""

    def reset(self, cell: Cell, seed: int) -> bool:
        """Returns once the cell is ready for that episode. False ends the evaluation, which can be resumed."""

    def judge(self, episode: Episode) -> tuple[bool, str]:
        """Whether it succeeded, and if not, why. The reason may be empty."""


def is_kept(episode: Episode, keep: Keep) -> bool:
    return keep == "all" or (keep == "failures" and (not episode.success or bool(episode.contacts)))


def in_this_process(
    todo: Iterable[tuple[Cell, int]], options: Mapping[str, Any], drafts: Drafts, operator: Operator | None
) -> Episodes:
    for cell, seed in todo:
        if operator and not operator.reset(cell, seed):
            return
        episode = play(cell, seed, options, drafts(cell.name, seed))
        yield episode.judged(*operator.judge(episode)) if operator and not episode.is_lost else episode


def in_local_processes(requests: Iterable[EpisodeRequest], count: int, drafts: Drafts) -> Episodes:
    workers = Workers()
    with ThreadPoolExecutor(count, thread_name_prefix="duomind-eval") as threads:

        def submit(request: EpisodeRequest) -> Future[Episode]:
            return threads.submit(workers.play, request, drafts(request.cell, request.seed))

        try:
            for _, future in as_they_end(requests, submit, ahead=2 * count):
                yield future.result()
        finally:
            workers.close()


def as_they_end(
    requests: Iterable[EpisodeRequest], submit: Callable[[EpisodeRequest], Future[_Result]], *, ahead: int
) -> Generator[tuple[EpisodeRequest, Future[_Result]], None, None]:
    """No more than `ahead` are submitted at a time."""
    waiting, pending = iter(requests), dict[Future[_Result], EpisodeRequest]()
    while True:
        pending |= {submit(request): request for request in islice(waiting, ahead - len(pending))}
        if not pending:
            return
        ended = wait(pending, return_when=FIRST_COMPLETED).done
        for future in [future for future in pending if future in ended]:
            yield pending.pop(future), future
