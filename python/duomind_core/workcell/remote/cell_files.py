"""Hands a served cell's meshes and URDFs to its agents and scripts, which may be on hosts that lack them."""

import atexit
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

from duomind_core.cell.bundle import Bundle, is_entry
from duomind_core.cell.cache import cache_folder, write_atomically
from duomind_core.cell.cell import Cell
from duomind_core.cell.loading import with_paths_in
from duomind_core.cell.mesh_files import MAX_BYTES
from duomind_core.errors import InputError, LinkError, os_errors_as
from duomind_core.transport.failure import Failure
from duomind_core.workcell.remote.protocol import Fetch

_CHUNK = 1 << 19  # bytes; small, so that other sessions' answers do not wait long behind one


class CellFiles:
    """The cell's side. Any thread may call it."""

    def __init__(self, cell: Cell) -> None:
        bundle = Bundle(cell.spec.model_dump(mode="json"))
        self.description = json.dumps({"keys": bundle.keys, "files": list(bundle.files)})
        self._files = bundle.files

    def answer(self, request: Fetch) -> bytes | Failure:
        if request.name not in self._files or request.offset < 0:
            return Failure.of(InputError(f"the cell has no file {request.name!r}, or no such place in it"))
        return self._files[request.name][request.offset : request.offset + _CHUNK]


def read_cell(description: str, ask: Callable[[Fetch], Any]) -> Cell:
    """The cell that `CellFiles` describes. Its files are fetched once, into the cache."""
    described = json.loads(description)
    names, folder = described["files"], cache_folder() / "files"
    if not all(map(is_entry, names)):
        raise LinkError("the cell names a file in a way that no cell does")
    try:
        _fetch_into(folder, names, ask)
    except OSError:
        folder = Path(mkdtemp(prefix="duomind-"))
        atexit.register(rmtree, folder, ignore_errors=True)
        with os_errors_as(LinkError, f"cannot keep the cell's files in {folder}"):
            _fetch_into(folder, names, ask)
    return Cell.load(with_paths_in(folder, described["keys"]))


def _fetch_into(folder: Path, names: list[str], ask: Callable[[Fetch], Any]) -> None:
    for name in names:
        with suppress(OSError):
            if is_entry(name, (folder / name).read_bytes()):
                continue
        write_atomically(folder / name, _fetch(name, ask))


def _fetch(name: str, ask: Callable[[Fetch], Any]) -> bytes:
    content = bytearray()
    while len(content) <= MAX_BYTES:
        content += (chunk := ask(Fetch(name, len(content))))
        if len(chunk) < _CHUNK:
            break
    if not is_entry(name, whole := bytes(content)):
        raise LinkError(f"the cell's file {name} arrived with other content than its name says")
    return whole
