"""Opens the policy that an address, an object or `module:factory` stands for."""

from collections.abc import Mapping
from contextlib import ExitStack
from threading import Lock
from typing import Any

from duomind_core.errors import PolicyError
from duomind_core.policies.inference import Policy
from duomind_core.workcell.parts import make_policy, part_name

PolicySource = str | Policy


class _OneCallAtATime:
    """The user's object need not be safe for threads, though arms share it or a call has outlived its deadline."""

    def __init__(self, policy: Policy, lock: Lock, deadline: float) -> None:
        self._policy, self._lock, self._deadline = policy, lock, deadline

    def infer(self, observation: dict[str, Any]) -> Mapping[str, Any]:
        if not self._lock.acquire(timeout=self._deadline):
            raise PolicyError("an earlier call has still not returned")
        try:
            return self._policy.infer(observation)
        finally:
            self._lock.release()


def open_policy(
    source: PolicySource, deadline: float, warm_up: float, locks: dict[int, Lock], cleanup: ExitStack
) -> tuple[Policy, str]:
    """The policy, in this process, and its name for the record."""
    if is_address(source):
        from duomind_core.policies.client import WebsocketPolicy

        client = cleanup.enter_context(WebsocketPolicy(str(source), deadline=deadline, warm_up=warm_up))
        return client, client.name
    policy = make_policy(source)
    return _OneCallAtATime(policy, locks.setdefault(id(policy), Lock()), deadline), part_name(source)


def is_address(source: PolicySource) -> bool:
    return isinstance(source, str) and "://" in source
