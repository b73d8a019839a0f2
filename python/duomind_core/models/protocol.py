"""What a language model must offer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from duomind_core.arrays import Image
from duomind_core.errors import InputError
from duomind_core.transport.images import check_image

DEFAULT_DEADLINE = 120.0  # s
THINKING_ROOM = 8192  # tokens for a model that thinks without a budget, out of the same allowance as its answer


@dataclass(frozen=True, slots=True)
class Request:
    """One question, with no history."""

    system: str
    text: str
    images: tuple[Image, ...] = field(default=(), repr=False)
    schema: Mapping[str, Any] | None = None  # the JSON schema of the answer
    thinking_budget: int | None = None  # tokens; 0 for no thinking, None for the model's own default
    max_tokens: int = 512  # for the answer; room to think comes on top
    deadline: float | None = None  # seconds that the caller will wait, if less than the model's own limit
    temperature: float | None = None  # None for the server's own
    seed: int | None = None  # of the sampling, where the server takes one

    def __post_init__(self) -> None:
        for image in self.images:
            check_image(image)
        if self.max_tokens < 1:
            raise InputError(f"max_tokens must be 1 or more, got {self.max_tokens}")
        if self.thinking_budget is not None and self.thinking_budget < 0:
            raise InputError(f"thinking_budget must be 0 or more, or None, got {self.thinking_budget}")
        if self.temperature is not None and not 0 <= self.temperature <= 2:
            raise InputError(f"temperature must be 0 to 2, or None, got {self.temperature}")
        if self.seed is not None and not 0 <= self.seed < 2**31:
            raise InputError(f"a seed must be 0 to 2**31 - 1, or None, got {self.seed}")
        if self.deadline is not None:
            check_deadline(self.deadline)


@dataclass(frozen=True, slots=True)
class Reply:
    """The counts are the server's own, or None where it gave none. They do not overlap, so they add up to the total."""

    text: str | None
    tokens_in: int | None = None
    tokens_out: int | None = None
    tokens_thinking: int | None = None
    seconds: float = 0.0
    finish: str = "stop"  # "stop", "length", "refusal", or the server's own word for another reason


class Model(Protocol):
    """Answers requests, from any number of threads at once."""

    def complete(self, request: Request) -> Reply:
        """Makes one call and waits for it, no longer than `request.deadline`. Raises ModelError if it fails."""


@runtime_checkable
class NamedModel(Protocol):
    """A model that goes by a name of its own, and not by that of its class."""

    @property
    def name(self) -> str:
        """What records and prices call it."""


def check_deadline(seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise InputError(f"a deadline must be a positive, finite number of seconds, got {seconds}")
