"""Hands a served cell's meshes and URDFs to its agents and scripts, which may be on hosts that lack them."""

import atexit
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

from duomind_core.cell.bundle import Bundle, bundle_objects, is_entry
from duomind_core.cell.cache import cache_folder, write_atomically
from duomind_core.cell.cell import Cell
from duomind_core.cell.loading import with_paths_in
from duomind_core.cell.mesh_files import MAX_BYTES
from duomind_core.cell.object_changes import changes_between, parse_object
from duomind_core.errors import InputError, LinkError, os_errors_as
from duomind_core.transport.failure import Failure
from duomind_core.workcell.remote.protocol import Fetch

CHUNK = 1 << 19  # bytes; small, so that other sessions' answers do not wait long behind one


class CellFiles:
    """The cell's side. Any thread may call it."""

    def __init__(self, cell: Cell) -> None:
        bundle = Bundle(cell.spec.model_dump(mode="json"))
        self.description = json.dumps({"keys": bundle.keys, "files": list(bundle.files)})
        self._first, self._files = cell, bundle.files

    def describe_objects(self, cell: Cell) -> str:
        """How `cell` differs from the one in `description`. Raises InputError if a mesh can no longer be read."""
        removed, added = changes_between(self._first.spec, cell.spec)
        entries, files = bundle_objects(added)
        self._files = self._files | files
        return json.dumps({"removed": removed, "added": entries, "files": list(files)})

    def answer(self, request: Fetch) -> bytes | Failure:
        if request.name not in self._files or request.offset < 0:
            return Failure.of(InputError(f"the cell has no file {request.name!r}, or no such place in it"))
        return self._files[request.name][request.offset : request.offset + CHUNK]


def read_cell(description: str, ask: Callable[[Fetch], Any]) -> Cell:
    """The cell that `CellFiles` describes. Its files are fetched once, into the cache."""
    described = json.loads(description)
    return Cell.load(with_paths_in(keep_files(described["files"], partial(_fetch, ask)), described["keys"]))


def read_objects(first: Cell, description: str, ask: Callable[[Fetch], Any]) -> Cell:
    """The cell from `read_cell`, with the changes that `CellFiles.describe_objects` tells of."""
    described = json.loads(description)
    folder = keep_files(described["files"], partial(_fetch, ask))
    added = {name: parse_object(name, entry, folder) for name, entry in described["added"].items()}
    return first.with_objects(removed=described["removed"], added=added)


def keep_files(names: Collection[str], read: Callable[[str], bytes]) -> Path:
    """A folder that has these files of a bundle: the cache, if that can be written. `read` gives any that it lacks."""
    if not all(map(is_entry, names)):
        raise LinkError("the cell names a file in a way that no cell does")
    folder = cache_folder() / "files"
    try:
        _write_into(folder, names, read)
    except OSError:
        folder = Path(mkdtemp(prefix="duomind-"))
        atexit.register(rmtree, folder, ignore_errors=True)
        with os_errors_as(LinkError, f"cannot keep the cell's files in {folder}"):
            _write_into(folder, names, read)
    return folder


def _write_into(folder: Path, names: Collection[str], read: Callable[[str], bytes]) -> None:
    for name in names:
        with suppress(OSError):
            if is_entry(name, (folder / name).read_bytes()):
                continue
        if not is_entry(name, content := read(name)):
            raise LinkError(f"the cell's file {name} arrived with other content than its name says")
        write_atomically(folder / name, content)


def _fetch(ask: Callable[[Fetch], Any], name: str) -> bytes:
    content = bytearray()
    while len(content) <= MAX_BYTES:
        content += (chunk := ask(Fetch(name, len(content))))
        if len(chunk) < CHUNK:
            break
    return bytes(content)
