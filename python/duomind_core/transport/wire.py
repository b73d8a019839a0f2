"""Dataclasses as msgpack, for other processes. Decoding builds only the listed classes, and checks every field."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from reprlib import repr as brief
from typing import Any, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError

from duomind_core import errors
from duomind_core.errors import DuoMindError, InputError, ModelError, ProtocolError
from duomind_core.transport import msgpack_codec

_CLASS = b"class"  # No key of ours is bytes.
_MAX_CAUSE = 2000


@dataclass(frozen=True, slots=True)
class Failure:
    """An error, on its way to be raised in another process."""

    name: str
    cause: str
    kind: str = ""  # of a ModelError
    retry_after: float | None = None

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, ModelError):
            return cls("ModelError", error.cause, error.kind, error.retry_after)
        name = next((kind.__name__ for kind in type(error).__mro__ if kind in _ERRORS.values()), None)
        cause = str(error) if name else f"{type(error).__name__}: {error}"
        return cls(name or "DuoMindError", cause[:_MAX_CAUSE].encode(errors="replace").decode())

    def error(self) -> DuoMindError:
        if self.name == "ModelError":
            return ModelError(self.kind, self.cause, self.retry_after)
        return _ERRORS.get(self.name, DuoMindError)(self.cause)


# Those that take nothing but their text.
_ERRORS: dict[str, type[DuoMindError]] = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, DuoMindError) and "__init__" not in vars(kind)
}


class Wire:
    def __init__(self, classes: Iterable[type], *, limit: int, finite: bool = False) -> None:
        """`limit` is in bytes. With `finite`, a field of type float refuses NaN and infinity."""
        self._classes, self._limit = {kind.__name__: kind for kind in (*classes, Failure)}, limit
        self._config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=not finite, extra="forbid")
        self._checkers: dict[str, TypeAdapter[Any]] = {}

    def encode(self, value: Any) -> bytes:
        """Raises InputError for what is not plain data, or is too large."""
        try:
            data = msgpack_codec.encode({"value": self._flatten(value)})
        except (OverflowError, UnicodeError, RecursionError) as error:
            raise InputError(f"cannot send {brief(value)}: {error}") from None
        if len(data) > self._limit:
            raise InputError(f"a message of {len(data):,} bytes; the limit is {self._limit:,}")
        return data

    def decode(self, data: bytes) -> Any:
        """Raises InputError."""
        try:
            return self._build(msgpack_codec.decode(data, limit=self._limit).get("value"))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"a malformed message: {'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}") from None
        except (ProtocolError, RecursionError) as error:
            raise InputError(f"a malformed message: {error}") from None

    def _flatten(self, value: Any) -> Any:
        if is_dataclass(value) and self._classes.get(name := type(value).__name__) is type(value):
            return {_CLASS: name} | {field.name: self._flatten(getattr(value, field.name)) for field in fields(value)}
        if isinstance(value, Mapping):
            return {key: self._flatten(item) for key, item in value.items()}
        return [self._flatten(item) for item in value] if isinstance(value, list | tuple) else value

    def _build(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._build(item) for item in value]
        if not isinstance(value, dict):
            return value
        name = value.pop(_CLASS, None)
        built = {key: self._build(item) for key, item in value.items()}
        if name is None:
            return built
        if not isinstance(name, str) or name not in self._classes:
            raise InputError(f"a malformed message: {brief(name)} has no place in it")
        if name not in self._checkers:
            # A plain dataclass takes a configuration only from a type around it.
            self._checkers[name] = TypeAdapter(list[self._classes[name]], config=self._config)  # type: ignore[name-defined]
        return self._checkers[name].validate_python([built])[0]
