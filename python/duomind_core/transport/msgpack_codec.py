"""openpi's wire format: msgpack, in which an array is a map with binary keys. Decoding builds plain data only."""

import re
from collections.abc import Mapping
from math import prod
from reprlib import repr as brief
from typing import Any

import msgpack
import numpy as np

from duomind_core.errors import InputError, ProtocolError

MAX_MESSAGE_BYTES = 4 << 20
MAX_DIMENSIONS = 8
_ARRAY, _SCALAR = b"__ndarray__", b"__npgeneric__"
# Booleans, integers, floats and fixed-length text. NumPy would parse much more, objects among it.
_PLAIN_TYPE = re.compile(r"[<>|=](b1|[iu][1248]|f[248]|[SU][1-9][0-9]{0,5})")


def encode(message: Mapping[str, Any]) -> bytes:
    packed: bytes = msgpack.packb(message, default=_flatten)
    return packed


def decode(data: bytes, *, limit: int = MAX_MESSAGE_BYTES) -> dict[str, Any]:
    """Raises ProtocolError for anything but one whole map of plain values and arrays."""
    if len(data) > limit:
        raise ProtocolError(f"a message of {len(data):,} bytes; the limit is {limit:,}")
    try:
        message = msgpack.unpackb(data, object_hook=_restore, ext_hook=_refuse_extension)
    except (ValueError, TypeError, OverflowError) as error:
        raise ProtocolError(f"not a message in openpi's format: {str(error) or type(error).__name__}") from None
    if not isinstance(message, dict):
        raise ProtocolError(f"expected a map, got {type(message).__name__}")
    return message


class Codec:
    """Encodes any plain value or array, in up to `limit` bytes. Tuples arrive as lists, and arrays read-only."""

    def __init__(self, *, limit: int = 2 << 30) -> None:
        self._limit = limit

    def encode(self, value: Any) -> bytes:
        """Raises InputError for what is not plain data, or is too large."""
        try:
            data = encode({"value": self._to_plain(value)})
        except (OverflowError, UnicodeError, RecursionError) as error:
            raise InputError(f"cannot send {brief(value)}: {error}") from None
        if len(data) > self._limit:
            raise InputError(f"a message of {len(data):,} bytes; the limit is {self._limit:,}")
        return data

    def decode(self, data: bytes) -> Any:
        """Raises InputError."""
        try:
            return self._from_plain(decode(data, limit=self._limit).get("value"))
        except (ProtocolError, RecursionError) as error:
            raise InputError(f"a malformed message: {error}") from None

    def _to_plain(self, value: Any) -> Any:
        return value

    def _from_plain(self, value: Any) -> Any:
        return value


def _flatten(value: Any) -> dict[bytes, Any]:
    if not isinstance(value, np.ndarray | np.generic) or not _PLAIN_TYPE.fullmatch(value.dtype.str):
        raise InputError(f"cannot send {brief(value)}: only plain values and arrays of numbers or text")
    if isinstance(value, np.generic):
        return {_SCALAR: True, b"data": value.item(), b"dtype": value.dtype.str}
    return {_ARRAY: True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}


def _restore(entries: dict[Any, Any]) -> Any:
    if _ARRAY not in entries and _SCALAR not in entries:
        if b"nd" in entries:
            raise ValueError("an array in msgpack-numpy's layout")
        return entries
    name, data, shape = entries.get(b"dtype"), entries.get(b"data"), entries.get(b"shape")
    if not isinstance(name, str) or not _PLAIN_TYPE.fullmatch(name):
        raise ValueError(f"the dtype {brief(name)} is not one of numbers or text")
    dtype = np.dtype(name)
    if _SCALAR in entries:
        if not isinstance(data, {"S": bytes, "U": str}.get(dtype.kind, int | float)):
            raise ValueError(f"{brief(data)} is not a scalar of type {name}")
        with np.errstate(over="ignore"):
            return dtype.type(data)
    if not isinstance(shape, list) or len(shape) > MAX_DIMENSIONS or any(type(n) is not int or n < 0 for n in shape):
        raise ValueError(f"{brief(shape)} is not a shape")
    if not isinstance(data, bytes) or len(data) != prod(shape) * dtype.itemsize:
        raise ValueError(f"the data does not fill an array of shape {tuple(shape)} and type {name}")
    return np.frombuffer(data, dtype).reshape(shape)


def _refuse_extension(code: int, _: bytes) -> None:
    raise ValueError(f"a msgpack extension of type {code}")
