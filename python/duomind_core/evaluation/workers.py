"""Processes that run one episode after another, and are replaced when one dies or hangs."""

import os
import shutil
import signal
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from socket import socket
from threading import Lock
from time import perf_counter
from typing import Any

from duomind_core import __version__
from duomind_core.errors import DuoMindError, InputError, LinkError
from duomind_core.evaluation.episode import OUTSIDE_SIGNALS, Episode, play
from duomind_core.transport.child_process import Child, ChildEndedError, Parent

IS_WORKER = "DUOMIND_EVALUATION_WORKER"
_STARTING_SECONDS = 120.0


@dataclass(frozen=True, slots=True)
class EpisodeRequest:
    cell: str
    seed: int
    packed: str  # the cell and the options
    timeout: float  # on the wall clock [s]
    release: str = __version__


class Workers:
    """As many as there are threads that call `play` at once."""

    def __init__(self) -> None:
        self._idle: list[Child] = []
        self._all: set[Child] = set()
        self._closed = False
        self._lock = Lock()

    def play(self, request: EpisodeRequest, out: Path | None, *, may_retry: bool = True) -> Episode:
        """A process that dies or hangs gives a crashed episode. Raises InputError if the request is refused."""
        child = self._take()
        started = perf_counter()
        try:
            reply = child.submit("play", asdict(request), out and os.fsencode(out)).result(request.timeout)
        except InputError:
            self._idle.append(child)
            raise
        except ChildEndedError:
            status = self._end(child)
            if may_retry and -status in OUTSIDE_SIGNALS:
                if out:
                    shutil.rmtree(out, ignore_errors=True)
                return self.play(request, out, may_retry=False)
            failure = f"its process {_ending(status)}"
        except TimeoutError:
            self._end(child)
            failure = f"it hung: no result after {request.timeout:g} s of wall time"
        except DuoMindError as error:
            self._end(child)
            failure = str(error)
        else:
            self._idle.append(child)
            return Episode.model_validate_json(reply)
        return Episode.crash(request.cell, request.seed, failure, wall_s=round(perf_counter() - started, 3))

    def close(self) -> None:
        """Ends the episodes in progress too."""
        with self._lock:
            self._closed = True
            for child in self._all:
                child.kill()
            idle, self._idle = self._idle, []
        for child in idle:
            self._end(child)

    def _take(self) -> Child:
        with self._lock:
            if self._closed:
                raise LinkError("the evaluation has ended")
            while self._idle:
                if not (child := self._idle.pop()).has_ended:
                    return child
                self._all.discard(child)  # It died idle, which is no episode's doing.
                child.close()
            self._all.add(child := Child(f"{__name__}:serve", "an evaluation's worker"))
        try:
            child.submit("wait_until_ready").result(_STARTING_SECONDS)
        except (ChildEndedError, TimeoutError):
            raise LinkError(f"a worker could not start: it {_ending(self._end(child))}") from None
        return child

    def _end(self, child: Child) -> int:
        with self._lock:
            self._all.discard(child)
        child.kill()
        return child.close()


class _WorkerService:
    def __init__(self, parent: Parent) -> None:
        import duomind_core.backends.mujoco.backend
        import duomind_core.workcell.run  # noqa: F401  Loading counts toward no episode's time.
        from duomind_core.evaluation.settings import unpack

        self._parent, self._unpack = parent, lru_cache(maxsize=64)(unpack)

    def wait_until_ready(self) -> None:
        """Its reply shows that all is loaded."""

    def play(self, fields: dict[str, Any], out: bytes | None) -> str:
        request = EpisodeRequest(**fields)
        if request.release != __version__:
            raise InputError(f"a worker has release {__version__}, and the evaluation {request.release}")
        with self._parent.dying_with_it():
            cell, options = self._unpack(request.packed)
            return play(cell, request.seed, options, Path(os.fsdecode(out)) if out else None).model_dump_json()


def serve(connection: socket) -> None:
    """The child's side."""
    os.environ[IS_WORKER] = "1"
    os.environ.setdefault("MUJOCO_GL", "disable")
    parent = Parent(connection)
    parent.serve(_WorkerService(parent))


def _ending(status: int) -> str:
    return f"was killed: {signal.strsignal(-status)}" if status < 0 else f"ended with status {status}"
