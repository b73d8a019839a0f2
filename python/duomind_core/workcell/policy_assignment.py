"""Gives each of a run's policies its arms and its profile."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from threading import Lock
from typing import Any

from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError
from duomind_core.policies.inference import Policy
from duomind_core.policies.profile import SERVER_WARM_UP, Profile, ProfileSource, builtin_profiles, load_profile
from duomind_core.runtime.background import LATENCY_ON_A_REAL_CLOCK
from duomind_core.workcell.parts import part_name
from duomind_core.workcell.policy_source import PolicySource, is_address, open_policy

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


def assign_policies(
    cell: Cell, policies: Policies, profiles: Profiles, cleanup: ExitStack, *, simulated: bool = True, **overrides: Any
) -> list[Assignment]:
    """Connects to each server, and leaves the closing to `cleanup`. `overrides` go into every profile.

    Unless the cell is `simulated`, the policies, or their clients, are put in another process.
    """
    if policies is None:
        if profiles is not None or any(value is not None for value in overrides.values()):
            raise InputError("a policy's profile or options were given, but no policy")
        return []
    sources = dict(policies) if isinstance(policies, Mapping) else dict.fromkeys(cell.arms, policies)
    by_arm = isinstance(profiles, Mapping) and bool(profiles) and all(key in cell.arms for key in profiles)
    groups: list[tuple[list[str], PolicySource, Profile]] = []
    for arm in sorted(sources, key=cell.index):
        if arm in cell.spec.arms_with_cups:
            raise InputError(
                f"{arm} has a suction cup, which a policy cannot switch; give policies by arm, and leave this one out"
            )
        declared = profiles.get(arm) if by_arm and isinstance(profiles, Mapping) else profiles
        if declared is None:
            raise InputError(
                f"the policy of {arm} needs a profile, which says what its numbers mean: "
                f"{', '.join(builtin_profiles())}, or a file of your own"
            )
        profile = load_profile(declared, **overrides)
        if profile.warm_up is None and is_address(sources[arm]):
            profile = profile.model_copy(update={"warm_up": SERVER_WARM_UP})
        joint = [arms for arms, *alike in groups if profile.all_arms and alike == [sources[arm], profile]]
        if joint:
            joint[0].append(arm)
        else:
            groups.append(([arm], sources[arm], profile))
    if not simulated:
        return _assign_out_of_process(groups, cleanup)
    locks: dict[int, Lock] = {}
    opened = (
        (arms, *open_policy(source, profile.deadline, profile.warm_up or 0.0, locks, cleanup), profile)
        for arms, source, profile in groups
    )
    return [Assignment(tuple(arms), policy, profile, name) for arms, policy, name, profile in opened]


def _assign_out_of_process(
    groups: list[tuple[list[str], PolicySource, Profile]], cleanup: ExitStack
) -> list[Assignment]:
    from duomind_core.workcell.inference_process import InferenceProcess, OutOfProcessPolicy

    for _, source, profile in groups:
        if profile.latency is not None:
            raise InputError(LATENCY_ON_A_REAL_CLOCK)
        if not isinstance(source, str):
            raise InputError(
                f"on a real clock no policy runs in the tick's process, and the object {part_name(source)} cannot "
                "leave it: give ws://HOST:PORT or module:factory"
            )
    inference_process = cleanup.enter_context(InferenceProcess())
    made = (
        (arms, OutOfProcessPolicy(inference_process, str(source), profile.deadline, profile.warm_up or 0.0), profile)
        for arms, source, profile in groups
    )
    return [Assignment(tuple(arms), policy, profile, policy.name) for arms, policy, profile in made]
