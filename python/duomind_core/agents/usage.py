"""What the models' calls came to."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens are the server's own counts."""

    calls: int
    rejected: int  # calls that gave no usable answer
    uncounted: int  # calls for which the server gave no counts
    tokens_in: int
    tokens_out: int
    tokens_thinking: int
    latency_s: float  # of all calls together, as charged to the cell's clock

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out + self.tokens_thinking

    @classmethod
    def total(cls, parts: Collection["Usage"]) -> Self:
        return cls(
            calls=sum(part.calls for part in parts),
            rejected=sum(part.rejected for part in parts),
            uncounted=sum(part.uncounted for part in parts),
            tokens_in=sum(part.tokens_in for part in parts),
            tokens_out=sum(part.tokens_out for part in parts),
            tokens_thinking=sum(part.tokens_thinking for part in parts),
            latency_s=round(sum(part.latency_s for part in parts), 3),
        )
