"""Carries text between agents. Nothing but text crosses it, so the agents need not share a process."""

from collections import deque
from typing import Protocol

_DEPTH = 1024  # a reader that falls further behind loses the oldest


class Subscription(Protocol):
    """One reader's place in a topic."""

    def take(self) -> list[str]:
        """What has arrived since the last call, oldest first. It never waits."""


class Bus(Protocol):
    """Carries text from each publisher of a topic to all its subscribers."""

    def publish(self, topic: str, text: str) -> None:
        """Sends `text` to every subscription of `topic`, the sender's own included."""

    def subscribe(self, topic: str) -> Subscription:
        """Receives what is published on `topic` from now on."""


class LocalBus(Bus):
    """Delivers at once, within one process."""

    def __init__(self) -> None:
        self._queues: dict[str, list[_Queue]] = {}

    def publish(self, topic: str, text: str) -> None:
        for queue in self._queues.get(topic, ()):
            queue.texts.append(text)

    def subscribe(self, topic: str) -> Subscription:
        self._queues.setdefault(topic, []).append(queue := _Queue())
        return queue


class _Queue:
    def __init__(self) -> None:
        self.texts: deque[str] = deque(maxlen=_DEPTH)

    def take(self) -> list[str]:
        return [self.texts.popleft() for _ in range(len(self.texts))]
