"""Every error that the package raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class DuoMindError(Exception):
    """The base of all our errors."""


class InputError(DuoMindError, ValueError):
    """An argument or file that cannot be used as given."""


class CellError(InputError):
    """A mistyped or impossible cell. `key` is the dotted path of the entry at fault, or empty; `cause` says why."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(key, cause)
        self.key = key
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}" if self.key else self.cause


class InstructionError(InputError):
    """An instruction in which a model found no goal, or one that the arms cannot reach."""


class TransformError(DuoMindError, LookupError):
    """A transform that the cache cannot give: an unknown frame, no route, or no data for that time."""


class StaleTransformError(TransformError):
    """A transform older than the age limit."""


class StepRefusedError(DuoMindError):
    """The verifier refused a step."""


class NoPlanError(DuoMindError):
    """A symbolic goal for which no valid plan was found."""


class MotionError(DuoMindError):
    """A motion that could not be planned or finished."""


class CancelledError(MotionError):
    """A motion that was cancelled before it finished."""


class FaultError(DuoMindError):
    """The controller stopped the arms, and needs `recover()`."""


class BackendError(DuoMindError):
    """A simulator or robot that cannot be started or has failed."""


class CameraError(BackendError):
    """A camera that cannot be opened, has failed, or has no frame that is fresh enough."""


class ModelError(DuoMindError):
    """A language model that gave no usable answer.

    Args:
        kind: One of the kinds that docs/models.md lists.
        cause: The message.
        retry_after: The wait that the server asked for, if any [s].
    """

    def __init__(self, kind: str, cause: str, retry_after: float | None = None) -> None:
        super().__init__(kind, cause, retry_after)
        self.kind = kind
        self.cause = cause
        self.retry_after = retry_after

    def __str__(self) -> str:
        return self.cause


class PolicyError(DuoMindError):
    """A learned policy that cannot be reached, or gave no usable actions."""


class ProtocolError(PolicyError):
    """A message that is not what the wire format or the policy's profile says it must be."""


class LinkError(DuoMindError):
    """A served cell, or a process of ours, that cannot be reached or has gone."""


class SilenceError(LinkError):
    """A served cell that has stopped answering. Whether it acted on the last request is unknown."""


@contextmanager
def require(extra: str, purpose: str) -> Iterator[None]:
    """Wraps the import of an optional package, so that its absence names what to install."""
    try:
        yield
    except ImportError as error:
        raise InputError(f"{purpose} needs an extra ({error}): pip install 'duomind-core[{extra}]'") from None


@contextmanager
def os_errors_as(kind: type[DuoMindError], failure: str) -> Iterator[None]:
    """Raises `kind` in place of an OSError, with `failure`, such as "cannot write PATH", before the system's reason."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror}") from None


def require_between(name: str, value: float, least: float, most: float) -> None:
    if not (isinstance(value, int | float) and least <= value <= most):
        raise InputError(f"{name} must be a number from {least:g} to {most:g}, got {value!r}")
