"""Processes that run one episode after another, and are replaced when one dies or hangs."""

import fcntl
import json
import os
import shutil
import signal
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Lock
from time import perf_counter

from duomind_core import __version__
from duomind_core.errors import InputError, LinkError
from duomind_core.evaluation.episode import OUTSIDE_SIGNALS, Episode, play
from duomind_core.transport.child_process import Child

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

    def play(self, order: EpisodeRequest, out: Path | None, *, may_retry: bool = True) -> Episode:
        child = self._take()
        started = perf_counter()
        try:
            child.connection.send_bytes(json.dumps([asdict(order), out and str(out)]).encode())
            reply = json.loads(child.connection.recv_bytes()) if child.connection.poll(order.timeout) else None
        except (EOFError, OSError):
            status = self._end(child)
            if may_retry and -status in OUTSIDE_SIGNALS:
                if out:
                    shutil.rmtree(out, ignore_errors=True)
                return self.play(order, out, may_retry=False)
            failure = f"its process {_ending(status)}"
        else:
            if reply:
                self._idle.append(child)
                if "refusal" in reply:
                    raise InputError(reply["refusal"])
                return Episode.model_validate(reply)
            self._end(child)
            failure = f"it hung: no result after {order.timeout:g} s of wall time"
        return Episode.crash(order.cell, order.seed, failure, wall_s=round(perf_counter() - started, 3))

    def close(self) -> None:
        """Ends the episodes in progress too."""
        with self._lock:
            self._closed = True
            for child in self._all:
                _kill(child)
            idle, self._idle = self._idle, []
        for child in idle:
            self._end(child)

    def _take(self) -> Child:
        with self._lock:
            if self._closed:
                raise LinkError("the evaluation has ended")
            while self._idle:
                if not (child := self._idle.pop()).connection.poll():  # Else it died idle, which is no episode's doing.
                    return child
            self._all.add(child := Child(f"{__name__}:serve"))
        with suppress(EOFError, OSError):
            if child.connection.poll(_STARTING_SECONDS) and child.connection.recv_bytes():
                return child
        raise LinkError(f"a worker could not start: it {_ending(self._end(child))}")

    def _end(self, child: Child) -> int:
        with self._lock:
            self._all.discard(child)
        _kill(child)
        child.close()
        child.connection.close()
        return child.process.returncode


def serve(connection: Connection) -> None:
    os.environ[IS_WORKER] = "1"
    os.environ.setdefault("MUJOCO_GL", "disable")
    import duomind_core.backends.mujoco.backend
    import duomind_core.workcell.run  # noqa: F401  Loading counts toward no episode's time.
    from duomind_core.evaluation.settings import unpack

    load = lru_cache(maxsize=64)(unpack)
    flags = fcntl.fcntl(connection, fcntl.F_GETFL)
    fcntl.fcntl(connection, fcntl.F_SETOWN, os.getpid())
    with suppress(EOFError, ConnectionError):
        connection.send_bytes(b"ready")
        while True:
            fields, out = json.loads(connection.recv_bytes())
            order = EpisodeRequest(**fields)
            # The parent is silent during an episode. If it dies, SIGIO ends this process, even one that hangs in C.
            fcntl.fcntl(connection, fcntl.F_SETFL, flags | os.O_ASYNC)
            if connection.poll():
                return
            try:
                if order.release != __version__:
                    raise InputError(f"a worker has release {__version__}, and the evaluation {order.release}")
                cell, options = load(order.packed)
                reply = play(cell, order.seed, options, out and Path(out)).model_dump_json()
            except InputError as error:
                reply = json.dumps({"refusal": str(error)})
            fcntl.fcntl(connection, fcntl.F_SETFL, flags)
            connection.send_bytes(reply.encode())


def _kill(child: Child) -> None:
    """With whatever the episode has started in its group."""
    if child.process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(child.process.pid, signal.SIGKILL)


def _ending(status: int) -> str:
    return f"was killed: {signal.strsignal(-status)}" if status < 0 else f"ended with status {status}"
