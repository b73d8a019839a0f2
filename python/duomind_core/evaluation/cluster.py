"""Runs episodes on a Dask cluster. Each thread of a Dask worker drives one of the processes that run them locally."""

import json
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from duomind_core.cell.bundle import Bundle
from duomind_core.errors import InputError, LinkError, require
from duomind_core.evaluation.episode import WORKERS_DIED, Episode
from duomind_core.evaluation.runner import Drafts, Episodes, Keep, as_they_end, is_kept
from duomind_core.evaluation.workers import EpisodeRequest, Workers

with require("dask", "evaluation on a Dask cluster"):
    import distributed

_CONNECTING_SECONDS, _FIRST_WORKER_SECONDS = 10, 60
_AHEAD = 1024
_RECORD_FILES = ("summary.json", "run.mcap")

# On a Dask worker, by evaluation: no two share a process, so each imports the user's code afresh.
_workers: dict[str, Workers] = {}


def on_cluster(requests: Iterable[EpisodeRequest], address: str, drafts: Drafts, keep: Keep) -> Episodes:
    token = uuid4().hex
    with _connect(address) as client:
        executor = client.get_executor(pure=False)

        def submit(request: EpisodeRequest) -> Future[dict[str, Any]]:
            future: Future[dict[str, Any]] = executor.submit(play_there, token, asdict(request), keep)
            return future

        try:
            for request, future in as_they_end(requests, submit, ahead=_AHEAD):
                yield _received(request, future, drafts(request.cell, request.seed))
        except (CancelledError, distributed.client.ClosedClientError, OSError):
            raise LinkError(f"the Dask cluster at {address} has gone; the same command resumes") from None
        finally:
            if client.status == "running":
                with suppress(OSError):
                    executor.shutdown(wait=False)
                    client.run(release, token, on_error="ignore")


def play_there(token: str, request: dict[str, Any], keep: Keep) -> dict[str, Any]:
    """The record comes back with the result, so the hosts need share no disk."""
    with TemporaryDirectory(dir=distributed.get_worker().local_directory) as scratch:
        out = None if keep == "none" else Path(scratch, "run")
        try:
            episode = _workers.setdefault(token, Workers()).play(EpisodeRequest(**request), out)
        except (InputError, LinkError) as error:
            return {"refusal" if isinstance(error, InputError) else "lost": str(error)}
        written = Path(scratch).glob("run/*") if is_kept(episode, keep) else ()
        files = {path.name: path.read_bytes() for path in written if path.is_file()}
    return {"episode": episode.model_dump_json(), "files": files}


def release(token: str) -> None:
    if workers := _workers.pop(token, None):
        workers.close()


def _connect(address: str) -> Any:
    scheme, _, place = address.partition("://")
    host, _, port = place.rpartition(":")
    if scheme not in ("tcp", "tls") or not host or not port.isdecimal():
        raise InputError(f"a Dask scheduler's address is tcp://HOST:PORT or tls://HOST:PORT, got {address!r}")
    try:
        client = distributed.Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except OSError as error:
        raise LinkError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise LinkError(f"the Dask scheduler at {address} has had no worker for {_FIRST_WORKER_SECONDS} s") from None
    return client


def _received(request: EpisodeRequest, future: Future[dict[str, Any]], draft: Path | None) -> Episode:
    try:
        reply = future.result()
    except distributed.KilledWorker:
        return Episode.crash(request.cell, request.seed, WORKERS_DIED)
    if "refusal" in reply:
        raise InputError(reply["refusal"])
    if "lost" in reply:
        raise LinkError(reply["lost"])
    for name in reply["files"].keys() & _RECORD_FILES:
        if draft:
            draft.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(reply["files"][name])
    if draft and "summary.json" in reply["files"]:  # This host has the cell's files, so they are not sent back.
        Bundle(json.loads(reply["files"]["summary.json"])["cell"]).write(draft)
    return Episode.model_validate_json(reply["episode"])
