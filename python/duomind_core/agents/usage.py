"""What the models' calls came to, and what their tokens cost. Prices change often, so they come from the user."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Self

from duomind_core.cell.values import unknown
from duomind_core.errors import InputError

# By model: for a million tokens in, and for a million out, in any one currency. Thinking is billed as output.
Prices = Mapping[str, Sequence[float]]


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
    def of_call(cls, call: Mapping[str, Any]) -> Self:
        """From a `models` event."""
        tokens = call["tokens_in"] or 0, call["tokens_out"] or 0, call["tokens_thinking"] or 0
        return cls(1, int(call["error"] is not None), int(call["tokens_in"] is None), *tokens, call["latency_s"])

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


@dataclass(frozen=True, slots=True)
class CallStatus:
    """How one process's questions to models stand."""

    last_active: float  # the time at which a question was last open
    last_delay: float  # how long the last answer took [s]
    longest_wait: float  # for how long the oldest open question has been open [s]
    usage: Mapping[str, Usage]  # by model

    @classmethod
    def total(cls, parts: Collection["CallStatus"]) -> Self:
        models = dict.fromkeys(name for part in parts for name in part.usage)
        return cls(
            last_active=max((part.last_active for part in parts), default=0.0),
            last_delay=max((part.last_delay for part in parts), default=0.0),
            longest_wait=max((part.longest_wait for part in parts), default=0.0),
            usage={name: Usage.total([part.usage[name] for part in parts if name in part.usage]) for name in models},
        )


def check_prices(prices: Prices, models: Collection[str] | None) -> None:
    """`models` is None where their names are not known yet."""
    for name, price in prices.items():
        if models is not None and name not in models:
            raise InputError(f"a price for an {unknown('model', name, models)}")
        if len(price) != 2 or not all(0 <= rate < inf for rate in price):
            raise InputError(f"the two prices of {name} must be zero or more, got {' and '.join(map(str, price))}")


def cost_of(models: Mapping[str, Usage], prices: Prices) -> float | None:
    """None if a model has no price, or a server gave no counts."""
    if any(used.uncounted or name not in prices for name, used in models.items()):
        return None
    return 1e-6 * sum(
        used.tokens_in * prices[name][0] + (used.tokens_out + used.tokens_thinking) * prices[name][1]
        for name, used in models.items()
    )
