"""Finds the part that a name or `module:factory` stands for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from duomind_core.agents.agent import Orchestrator, RuleOrchestrator
from duomind_core.agents.minds import Minds, arm_models
from duomind_core.backends.protocol import Backend, Traits
from duomind_core.cameras.protocol import CameraSource
from duomind_core.cell.cell import Cell
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError
from duomind_core.import_paths import import_path
from duomind_core.policies.inference import Policy

if TYPE_CHECKING:
    from duomind_core.agents.agent_factory import AgentFactory

BACKENDS = {
    "mujoco": "duomind_core.backends.mujoco:MujocoBackend",
    "mujoco-cameras": "duomind_core.backends.mujoco.tracked:TrackedMujocoBackend",
    "mujoco-franka": "duomind_core.backends.mujoco.franka:MujocoFrankaBackend",
    "ros2": "duomind_core.backends.ros2:Ros2Backend",
    "franka": "duomind_core.backends.franka:FrankaBackend",
}
ORCHESTRATORS = {"rules": f"{__name__}:_follow_schedule"}

# Called with the cell's `spec` and `seed=`.
BackendFactory = Callable[..., Backend]
# By camera, an object or `module:factory`.
CameraSources = Mapping[str, CameraSource | str] | None
# Called with an arm's name.
OrchestratorFactory = Callable[[str], Orchestrator]


@dataclass(frozen=True, slots=True)
class Configured:
    """A back end's name, and options for its factory."""

    name: str
    options: Mapping[str, Any]

    def __call__(self, spec: CellSpec, *, seed: int) -> Backend:
        return cast(Backend, _make("back end", self.name, BACKENDS, spec, seed=seed, **self.options))


def load_factory(kind: str, name: str, built_in: dict[str, str]) -> Callable[..., Any]:
    if name not in built_in and ":" not in name:
        raise InputError(f"{unknown(kind, name, built_in)}, or give module:factory")
    try:
        factory: Callable[..., Any] = resolve_name(built_in.get(name, name))
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot load the {kind} {name!r}: {error}") from None
    return factory


def declared_traits(backend: object) -> Traits | None:
    """What the back end's class says before one is made."""
    if isinstance(backend, partial):
        return declared_traits(backend.func)
    if isinstance(backend, str | Configured):
        backend = load_factory("back end", part_name(backend), BACKENDS)
    return traits if isinstance(traits := getattr(backend, "traits", None), Traits) else None


def is_known_to_be_real(backend: object) -> bool:
    return (traits := declared_traits(backend)) is not None and not traits.simulated


def make_backend(backend: str | Backend | BackendFactory, cell: Cell, seed: int) -> Backend:
    made = backend
    if isinstance(backend, str) or callable(backend):
        made = _make("back end", backend, BACKENDS, cell.spec, seed=seed)
    return cast(Backend, _offering(made, "back end", ["measure", "advance", "close"]))


def make_orchestrator(orchestrator: str | OrchestratorFactory, arm: str) -> Orchestrator:
    made = _make("orchestrator", orchestrator, ORCHESTRATORS, arm)
    return cast(Orchestrator, _offering(made, "orchestrator", ["decide"]))


def make_policy(policy: str | Policy, *arguments: Any) -> Policy:
    """A factory is called with the arguments."""
    if isinstance(policy, str) and ":" not in policy:
        raise InputError(f"the policy {policy!r} is neither ws://HOST:PORT nor module:factory")
    made = _make("policy", policy, {}, *arguments) if isinstance(policy, str) else policy
    return cast(Policy, _offering(made, "policy", ["infer"]))


def make_camera_sources(cell: Cell, sources: CameraSources) -> dict[str, CameraSource]:
    """A factory is called with the camera's entry in the cell file."""
    if not isinstance(sources, Mapping | None):
        raise InputError(f"`cameras` maps cameras' names to their sources, got a {type(sources).__name__}")
    made = {}
    for name, source in (sources or {}).items():
        if name not in cell.spec.cameras:
            raise InputError(unknown("camera", str(name), cell.spec.cameras))
        if isinstance(source, str) and ":" not in source:
            raise InputError(f"the source {source!r} of camera {name} is not module:factory")
        part = _make("camera source", source, {}, cell.spec.cameras[name]) if isinstance(source, str) else source
        made[name] = cast(CameraSource, _offering(part, f"source of camera {name}", ["read"]))
    return made


def make_agent_factory(cell: Cell, minds: Minds, schedule: str = "async") -> "AgentFactory | None":
    """None where there is no model, and then nothing of theirs is loaded."""
    if minds.strong_model is None and minds.strong_url:
        raise InputError("a strong model's URL is given, and none is named")
    if minds.strong_model is None and not arm_models(cell, minds):
        keys = ("url", "arm_urls", "ask", "observe", "system_prompt", "latency", "thinking_budget")
        if unused := [key for key in keys if getattr(minds, key) != getattr(Minds(), key)]:
            raise InputError(f"options for a model are given ({', '.join(unused)}), and none is named")
        return None
    if minds.strong_model is not None and schedule != "async":
        raise InputError(f"a strong model writes the schedule, so it cannot also be {schedule!r}")
    from duomind_core.agents.agent_factory import AgentFactory

    return AgentFactory(cell, minds)


def describe_minds(minds: Minds) -> dict[str, Any]:
    """The settings that differ from the defaults, as plain data. Addresses stay out of the record."""
    changed = {key: value for key in Minds.__slots__ if (value := getattr(minds, key)) != getattr(Minds(), key)}
    changed = {key: value for key, value in changed.items() if "url" not in key}
    changed |= {key: part_name(changed[key]) for key in ("model", "strong_model") if key in changed}
    if minds.arm_models:
        changed["arm_models"] = {arm: part_name(model) for arm, model in minds.arm_models.items()}
    return changed


def part_name(part: Any) -> str:
    """As the command line would name it."""
    if isinstance(part, Configured):
        return part.name
    return part if isinstance(part, str) else import_path(part)


def _make(kind: str, part: str | Callable[..., Any], built_in: dict[str, str], *given: Any, **named: Any) -> Any:
    factory = load_factory(kind, part, built_in) if isinstance(part, str) else part
    try:
        signature(factory).bind(*given, **named)
    except TypeError as error:
        raise InputError(f"{part_name(part)} cannot make the {kind}: {error}") from None
    except ValueError:
        pass  # A compiled factory may have no signature to check.
    return factory(*given, **named)


def _offering(part: object, kind: str, methods: Iterable[str]) -> object:
    for method in methods:
        if not callable(getattr(part, method, None)):
            raise InputError(f"the {kind}, of type {type(part).__name__}, has no method `{method}`")
    return part


def _follow_schedule(arm: str) -> Orchestrator:
    return RuleOrchestrator()
