"""What agents tell each other, and how each keeps track of it."""

import json
from collections import defaultdict, deque
from dataclasses import asdict, dataclass
from typing import Self

from duomind_core.transport.bus import Bus

TOPIC = "messages"
MAX_LINE = 240  # characters
_KEPT_INTENTIONS = 16  # of each peer; more than it can have under way


@dataclass(frozen=True, slots=True)
class Message:
    """What an arm tells its peers with each decision. `time` is in seconds on the cell's clock."""

    arm: str
    time: float
    intention: str  # the instruction that it has chosen
    subgoal: str  # what will be so once that is done
    belief: str
    uncertainty: str | None = None  # of the belief, such as "low"
    claim: str | None = None  # the object that it means to take, if another arm could take it too
    distance: float = 0.0  # from its base to that object [m]

    @property
    def precedence(self) -> tuple[float, float, str]:
        """Of two claims on one object the lesser wins: the earlier, then the nearer, then the first by name."""
        return self.time, self.distance, self.arm

    def encode(self) -> str:
        """The message as JSON."""
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> Self:
        """The message that `encode` wrote as `text`."""
        return cls(**json.loads(text))


def one_line(text: str, length: int = MAX_LINE) -> str:
    """So that a model's words cannot pass for a line of another's prompt."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text[:length]).split())


def operator_line(text: str) -> str:
    return f"The operator says: {json.dumps(one_line(text), ensure_ascii=False)}"


class Mailbox:
    """Keeps each peer's latest messages and claims, so what an agent knows does not grow with the episode."""

    def __init__(self, arm: str, bus: Bus | None) -> None:
        """Without a bus it sends and hears nothing."""
        self._arm, self._bus = arm, bus
        self._subscription = bus.subscribe(TOPIC) if bus else None
        self._latest: dict[str, Message] = {}
        self._intentions: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=_KEPT_INTENTIONS))
        self._claims: dict[tuple[str, str], Message] = {}

    def send(self, message: Message) -> None:
        if self._bus:
            self._bus.publish(TOPIC, message.encode())

    def peers(self) -> tuple[Message, ...]:
        """The newest last."""
        self._read()
        return tuple(self._latest.values())

    def has_announced(self, peer: str, sentence: str) -> bool:
        self._read()
        return sentence in self._intentions[peer]

    def rival(self, own: Message, *, since: float) -> Message | None:
        """A peer's claim, made at or after `since`, that beats this one."""
        self._read()
        claims = (claim for claim in self._claims.values() if claim.claim == own.claim and claim.time >= since)
        best = min(claims, key=lambda claim: claim.precedence, default=own)
        return best if best.precedence < own.precedence else None

    def _read(self) -> None:
        for message in map(Message.decode, self._subscription.take() if self._subscription else ()):
            if message.arm != self._arm:
                self._latest.pop(message.arm, None)
                self._latest[message.arm] = message
                self._intentions[message.arm].append(message.intention)
                if message.claim is not None:
                    self._claims[message.arm, message.claim] = message
