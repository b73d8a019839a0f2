"""Cells and the options of a run as plain data: for other processes, and to tell whether they have changed."""

import json
import sys
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypedDict
from urllib.parse import urlsplit

from duomind_core.agents.minds import Minds
from duomind_core.agents.usage import Prices
from duomind_core.cell.bundle import Bundle
from duomind_core.cell.cell import Cell
from duomind_core.cell.loading import parse_spec
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError
from duomind_core.execution.sentence_work import DEFAULT_TIME_LIMIT
from duomind_core.planning.task_plan import ScheduleKind
from duomind_core.policies.profile import load_profile
from duomind_core.runtime.backend_limits import dump_spec
from duomind_core.transport.network import Network
from duomind_core.workcell.parts import (
    BackendFactory,
    CameraSources,
    Configured,
    OrchestratorFactory,
    describe_minds,
    load_factory,
    part_name,
)
from duomind_core.workcell.policy_assignment import Policies, Profiles


class RunOptions(TypedDict, total=False):
    """As `run` takes them."""

    schedule: ScheduleKind
    backend: str | BackendFactory
    orchestrator: str | OrchestratorFactory
    minds: Minds | None
    prices: Prices | None
    instruction: str | None
    time_limit: float | None
    cameras: CameraSources
    policy: Policies
    policy_profile: Profiles
    policy_execute: int | None
    policy_latency: float | None
    disturb: bool
    distributed: bool
    network: Network | None


def resolve_options(given: Mapping[str, Any], arms: Collection[str]) -> dict[str, Any]:
    """With the defaults filled in, and the profiles read, so that editing a file cannot change later episodes."""
    for key in given.keys() - RunOptions.__annotations__.keys():
        raise InputError(unknown("option", key, RunOptions.__annotations__))
    defaults = {"schedule": "async", "backend": "mujoco", "orchestrator": "rules", "time_limit": DEFAULT_TIME_LIMIT}
    options: dict[str, Any] = defaults | {"minds": Minds()}
    options |= {key: value for key, value in given.items() if value is not None and value is not False and value != {}}
    profile = options.get("policy_profile")
    if isinstance(profile, Mapping) and all(key in arms for key in profile):
        options["policy_profile"] = {arm: load_profile(one).model_dump(mode="json") for arm, one in profile.items()}
    elif profile is not None:
        options["policy_profile"] = load_profile(profile).model_dump(mode="json")
    return options


def describe_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """What decides the results. Passwords, and where the models are served, stay out."""
    described = {key: value for key, value in options.items() if key != "network"}
    described["minds"] = describe_minds(options["minds"])
    if isinstance(policy := options.get("policy"), Mapping):
        described["policy"] = {arm: _without_secrets(one) for arm, one in policy.items()}
    elif policy is not None:
        described["policy"] = _without_secrets(policy)
    plain: dict[str, Any] = json.loads(json.dumps(described, default=part_name))
    return plain


def describe_cell(cell: Cell) -> dict[str, Any]:
    described = {"class": part_name(type(cell)), "spec": (keys := dump_spec(cell.spec))}
    return described | ({"files": digests} if (digests := Bundle(keys).digests) else {})


def pack(cell: Cell, options: Mapping[str, Any]) -> str:
    """JSON, in which code appears only by name. Raises InputError for a part that has none."""
    minds = options["minds"]
    packed = {**options, "minds": {key: getattr(minds, key) for key in Minds.__slots__}}
    for key in ("backend", "orchestrator"):
        if isinstance(part := options[key], Configured):
            packed[key] = asdict(part)
        elif not isinstance(part, str):
            packed[key] = _importable_name(part)
    if "network" in options:
        packed["network"] = asdict(options["network"])
    named = describe_cell(cell) | {"class": _importable_name(type(cell)), "options": packed}
    return json.dumps(named, default=_refuse)


def unpack(text: str) -> tuple[Cell, dict[str, Any]]:
    packed = json.loads(text)
    options = packed["options"]
    options["minds"]["instructions"] = tuple(options["minds"]["instructions"])
    for key, kind in (("minds", Minds), ("backend", Configured), ("network", Network)):
        if isinstance(options.get(key), dict):
            options[key] = kind(**options[key])
    cell = load_factory("class of cell", packed["class"], {})(parse_spec(packed["spec"]))
    for name, _ in sorted(Bundle(packed["spec"]).digests.items() - packed.get("files", {}).items()):
        raise InputError(f"{name} has changed since the evaluation began, or a worker's host has another one")
    return cell, options


def _importable_name(part: Any) -> str:
    name = part_name(part)
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError):
        found = None
    if found is not part:
        _refuse(part)
    if part.__module__ != "__main__":
        return name
    main = sys.modules["__main__"]
    if not (script := getattr(main, "__file__", None)):
        _refuse(part)
    return f"{main.__spec__.name if main.__spec__ else Path(str(script)).stem}:{part.__qualname__}"


def _refuse(part: object) -> None:
    raise InputError(
        f"{part_name(part)} cannot be sent to another process: name it as module:factory, or pass workers=0 to run "
        "the episodes in this one"
    )


def _without_secrets(policy: Any) -> str:
    if not isinstance(policy, str) or "://" not in policy:
        return part_name(policy)
    try:
        address = urlsplit(policy)
    except ValueError as error:
        raise InputError(f"the policy's address cannot be read: {error}") from None
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"
