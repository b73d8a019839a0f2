"""Puts one task's questions to the models, and counts what they cost."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image as Pillow
from PIL import ImageOps

from duomind_core.arrays import Image
from duomind_core.errors import InputError, ModelError
from duomind_core.models.exchange import Exchange, ask
from duomind_core.models.protocol import DEFAULT_DEADLINE, Model, Request
from duomind_core.planning.mars.fields import Field, Pairs
from duomind_core.transport.images import MAX_SHOWN_SIDE, check_size

T = TypeVar("T")


@dataclass(slots=True, kw_only=True)
class Panel:
    """`model` does the routine work. `strong`, if there is one, judges, and takes over where `model` fails."""

    model: Model
    strong: Model | None = None
    attempts: int = 3  # at a well-formed answer to one question
    deadline: float = DEFAULT_DEADLINE
    thinking_budget: int | None = None
    images: tuple[Image, ...] = field(default=(), repr=False)
    calls: int = 0
    tokens_in: int = 0
    tokens_out: int = 0  # thinking included

    def ask(self, question: Request, read: Callable[[Field], T], *, hard: bool = False, seed: int | None = None) -> T:
        """With a `seed`, the answer is one random sample. Raises ModelError."""
        request = replace(question, images=self.images, thinking_budget=self.thinking_budget)
        if seed is not None:
            request = replace(request, temperature=1.0, seed=seed)

        def put(model: Model) -> T:
            def parse(text: str) -> T:
                return read(Field(json.loads(text, object_pairs_hook=Pairs)))

            return ask(model, request, parse, attempts=self.attempts, deadline=self.deadline, on_exchange=self._count)

        if self.strong is None or not hard:
            try:
                return put(self.model)
            except ModelError:
                if self.strong is None:
                    raise
        return put(self.strong)

    def _count(self, exchange: Exchange) -> None:
        self.calls += 1
        if reply := exchange.reply:
            self.tokens_in += reply.tokens_in or 0
            self.tokens_out += (reply.tokens_out or 0) + (reply.tokens_thinking or 0)


def is_outage(error: ModelError) -> bool:
    """Whether the server is at fault and not the answer, so that asking about the next task is pointless."""
    return error.kind in ("unreachable", "rejected", "rate_limit")


def load_image(path: Path) -> Image:
    try:
        with Pillow.open(path, formats=("PNG", "JPEG")) as file:
            check_size(*file.size)
            image = ImageOps.exif_transpose(file).convert("RGB")
    except (OSError, SyntaxError, ValueError, Pillow.DecompressionBombError) as error:
        raise InputError(f"cannot read {path} as PNG or JPEG: {getattr(error, 'strerror', None) or error}") from None
    image.thumbnail((MAX_SHOWN_SIDE, MAX_SHOWN_SIDE))
    return np.asarray(image)
