"""Dataclasses as msgpack, for other processes. Decoding builds only the listed classes, and checks every field."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from reprlib import repr as brief
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from duomind_core.errors import InputError
from duomind_core.transport.failure import Failure
from duomind_core.transport.msgpack_codec import Codec

_CLASS = b"class"  # No key of ours is bytes.


class Wire(Codec):
    """A codec that also carries these dataclasses, and `Failure`."""

    def __init__(self, classes: Iterable[type], *, limit: int, finite: bool = False) -> None:
        """`limit` is in bytes. With `finite`, a field of type float refuses NaN and infinity."""
        super().__init__(limit=limit)
        self._classes = {kind.__name__: kind for kind in (*classes, Failure)}
        self._config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=not finite, extra="forbid")
        self._checkers: dict[str, TypeAdapter[Any]] = {}

    def _to_plain(self, value: Any) -> Any:
        if is_dataclass(value) and self._classes.get(name := type(value).__name__) is type(value):
            return {_CLASS: name} | {field.name: self._to_plain(getattr(value, field.name)) for field in fields(value)}
        if isinstance(value, Mapping):
            return {key: self._to_plain(item) for key, item in value.items()}
        return [self._to_plain(item) for item in value] if isinstance(value, list | tuple) else value

    def _from_plain(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._from_plain(item) for item in value]
        if not isinstance(value, dict):
            return value
        name = value.pop(_CLASS, None)
        built = {key: self._from_plain(item) for key, item in value.items()}
        if name is None:
            return built
        if not isinstance(name, str) or name not in self._classes:
            raise InputError(f"a malformed message: {brief(name)} has no place in it")
        if name not in self._checkers:
            # A plain dataclass takes a configuration only from a type around it.
            self._checkers[name] = TypeAdapter(list[self._classes[name]], config=self._config)  # type: ignore[name-defined]
        try:
            return self._checkers[name].validate_python([built])[0]
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"a malformed message: {'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}") from None
