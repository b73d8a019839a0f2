"""Takes in the objects that scripts add, on a thread of its own, since a mesh may take seconds to read."""

import json
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from duomind_core.cell.bundle import is_entry
from duomind_core.cell.loading import with_mesh_paths
from duomind_core.cell.mesh_files import MAX_BYTES
from duomind_core.cell.object_changes import parse_object
from duomind_core.cell.solids import ObjectSpec
from duomind_core.errors import InputError
from duomind_core.transport.rpc_server import Session
from duomind_core.workcell.remote.cell_files import keep_files
from duomind_core.workcell.remote.pending_request import PendingRequest
from duomind_core.workcell.remote.protocol import AddObject, Store

_MAX_STORED = 4 * MAX_BYTES  # of one object's meshes together


class ObjectService:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "objects")
        self._pending: deque[tuple[PendingRequest, Future[ObjectSpec]]] = deque()
        self._files: dict[Session, dict[str, bytearray]] = {}  # for each script's next object

    def store(self, session: Session, request: Store) -> None:
        self._files = {other: files for other, files in self._files.items() if not other.ended}
        files = self._files.pop(session, {})
        content = files.pop(request.name, bytearray())
        del content[request.offset :]
        if not is_entry(request.name) or len(content) != request.offset:
            raise InputError("the parts of a mesh do not belong together")
        content += request.content
        if len(content) + sum(map(len, files.values())) > _MAX_STORED:
            raise InputError(f"an object's meshes are over the limit of {_MAX_STORED:,} bytes")
        self._files[session] = files | {request.name: content}

    def submit(self, waiting: PendingRequest) -> None:
        files = self._files.pop(waiting.session, {})
        self._pending.append((waiting, self._thread.submit(_read, waiting.request, files)))

    def finished(self) -> Iterator[tuple[PendingRequest, Future[ObjectSpec]]]:
        while self._pending and self._pending[0][1].done():
            yield self._pending.popleft()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def _read(request: AddObject, files: dict[str, bytearray]) -> ObjectSpec:
    """A script can name only the files that it has sent, and none of this host's."""
    try:
        entry = with_mesh_paths(json.loads(request.entry), partial(_sent, files))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"an object's entry is not JSON: {error}") from None
    return parse_object(request.name, entry, keep_files(files, lambda name: bytes(files[name])))


def _sent(files: dict[str, bytearray], name: str) -> str:
    if name not in files:
        raise InputError(f"the mesh {name!r} was not sent with its object")
    return name
