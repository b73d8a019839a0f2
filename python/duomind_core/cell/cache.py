"""Keeps the results of slow fits on disk, under a hash of all that they depend on."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, wraps
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, ParamSpec
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from duomind_core import __version__

Arrays = dict[str, NDArray[Any]]
_Arguments = ParamSpec("_Arguments")


def cache_folder() -> Path:
    """$DUOMIND_CACHE, or duomind-core in the user's cache folder. It may be deleted at any time."""
    if named := os.environ.get("DUOMIND_CACHE"):
        return Path(named).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "duomind-core").absolute()  # noqa: PTH111


def cached_by_content(compute: Callable[_Arguments, Arrays]) -> Callable[_Arguments, Arrays]:
    """Decorates a function whose result, a dict of arrays, depends on nothing but its arguments.

    Arguments may be arrays, bytes, numbers, text, None, and lists, tuples and dicts of these. The key also covers the
    release, and the source of the function's module and of all in `duomind_core.cell`, which it may call. Where the
    cache cannot be written, each call computes anew.
    """

    @wraps(compute)
    def cached(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Arrays:
        key = sha256()
        for chunk in _chunks((__version__, _source(compute.__module__), args, kwargs)):
            key.update(chunk)
        path = cache_folder() / f"{compute.__name__.strip('_')}-{key.hexdigest()[:32]}.npz"
        # A damaged file fails its checksum, and is replaced.
        with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
        result = {name: np.asarray(value) for name, value in compute(*args, **kwargs).items()}
        with suppress(OSError):
            np.savez(packed := BytesIO(), allow_pickle=False, **result)
            write_atomically(path, packed.getvalue())
        return result

    return cached


def write_atomically(path: Path, content: bytes) -> None:
    """Other processes see the file whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@cache
def _source(module: str) -> bytes:
    paths = Path(sys.modules[module].__file__ or ""), *sorted(Path(__file__).parent.rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _chunks(value: object) -> Iterator[bytes]:
    """Bytes that no other value gives."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"array {value.dtype} {value.shape}:".encode()
        yield value.tobytes()
    elif isinstance(value, bytes):
        yield f"bytes {len(value)}:".encode()
        yield value
    elif isinstance(value, Mapping):
        yield b"mapping:"
        yield from _chunks(list(value.items()))
    elif isinstance(value, list | tuple):
        yield f"list {len(value)}:".encode()
        for entry in value:
            yield from _chunks(entry)
    elif value is None or isinstance(value, str | int | float | np.generic):
        yield f"{value!a};".encode()
    else:
        raise TypeError(f"a {type(value).__name__} cannot be part of a cache key")
