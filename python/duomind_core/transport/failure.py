"""Carries an error to another process, as text."""

from dataclasses import dataclass

from duomind_core import errors
from duomind_core.errors import CellError, DuoMindError, ModelError

_MAX_CAUSE = 2000


@dataclass(frozen=True, slots=True)
class Failure:
    """An error, on its way to be raised in another process."""

    name: str
    cause: str
    kind: str = ""  # of a ModelError, or the key of a CellError
    retry_after: float | None = None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        if isinstance(error, ModelError):
            return cls("ModelError", error.cause, error.kind, error.retry_after)
        if isinstance(error, CellError):
            return cls("CellError", _short(error.cause), _short(error.key))
        name = next((kind.__name__ for kind in type(error).__mro__ if kind in _ERRORS.values()), None)
        cause = str(error) if name else f"{type(error).__name__}: {error}"
        return cls(name or "DuoMindError", _short(cause))

    def error(self) -> DuoMindError:
        if self.name == "ModelError":
            return ModelError(self.kind, self.cause, self.retry_after)
        if self.name == "CellError":
            return CellError(self.kind, self.cause)
        return _ERRORS.get(self.name, DuoMindError)(self.cause)


def _short(text: str) -> str:
    return text[:_MAX_CAUSE].encode(errors="replace").decode()


# Those that take nothing but their text.
_ERRORS: dict[str, type[DuoMindError]] = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, DuoMindError) and "__init__" not in vars(kind)
}
