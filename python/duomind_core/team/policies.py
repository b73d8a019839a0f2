"""Finds the policies that addresses, objects and `module:factory` names stand for, and gives each its arms."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Lock
from typing import Any

from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError, PolicyError
from duomind_core.policies.vla.inference import Policy
from duomind_core.policies.vla.profile import Profile, ProfileSource, builtin_profiles, load_profile
from duomind_core.team.parts import make_policy, part_name

PolicySource = str | Policy
Policies = PolicySource | Mapping[str, PolicySource] | None
Profiles = ProfileSource | Mapping[str, ProfileSource] | None


@dataclass(frozen=True, slots=True)
class Assignment:
    arms: tuple[str, ...]
    policy: Policy
    profile: Profile
    name: str

    def describe(self) -> dict[str, Any]:
        """As the record has it."""
        return {"arms": self.arms, "policy": self.name, "profile": self.profile.model_dump(mode="json")}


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


def assign_policies(
    cell: Cell, policies: Policies, profiles: Profiles, cleanup: ExitStack, **overrides: Any
) -> list[Assignment]:
    """Connects to each server, and leaves the closing to `cleanup`. `overrides` go into every profile."""
    if policies is None:
        if profiles is not None or any(value is not None for value in overrides.values()):
            raise InputError("a policy's profile or options were given, but no policy")
        return []
    sources = dict(policies) if isinstance(policies, Mapping) else dict.fromkeys(cell.arms, policies)
    by_arm = isinstance(profiles, Mapping) and bool(profiles) and all(key in cell.arms for key in profiles)
    groups: list[tuple[list[str], PolicySource, Profile]] = []
    for arm in sorted(sources, key=cell.index):
        declared = profiles.get(arm) if by_arm and isinstance(profiles, Mapping) else profiles
        if declared is None:
            raise InputError(
                f"the policy of {arm} needs a profile, which says what its numbers mean: "
                f"{', '.join(builtin_profiles())}, or a file of your own"
            )
        profile = load_profile(declared, **overrides)
        joint = [arms for arms, *alike in groups if profile.all_arms and alike == [sources[arm], profile]]
        if joint:
            joint[0].append(arm)
        else:
            groups.append(([arm], sources[arm], profile))
    locks: dict[int, Lock] = {}
    return [_assign(tuple(arms), source, profile, locks, cleanup) for arms, source, profile in groups]


def _assign(
    arms: tuple[str, ...], source: PolicySource, profile: Profile, locks: dict[int, Lock], cleanup: ExitStack
) -> Assignment:
    if isinstance(source, str) and "://" in source:
        from duomind_core.policies.vla.client import WebsocketPolicy

        client = cleanup.enter_context(WebsocketPolicy(source, deadline=profile.deadline))
        return Assignment(arms, client, profile, client.name)
    policy = make_policy(source)
    guarded = _OneCallAtATime(policy, locks.setdefault(id(policy), Lock()), profile.deadline)
    return Assignment(arms, guarded, profile, part_name(source))
