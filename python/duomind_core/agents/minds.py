"""How the arms think."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, Literal, get_args

from duomind_core.cell.cell import Cell
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError
from duomind_core.planning.instructions import PLANNING_INTERVAL

if TYPE_CHECKING:
    from duomind_core.models import Model

Observe = Literal["symbolic", "camera", "both"]
Ask = Literal["always", "choices"]

MAX_SECONDS = 600.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Minds:
    """Which language models decide for the arms, and how they are asked. docs/agents.md has the details.

    A model is a name, with its server's URL, or an object with `complete`. Raises InputError for a value out of range.
    """

    model: "str | Model | None" = None  # for each arm's steps; None for the rules
    url: str | None = None
    strong_model: "str | Model | None" = None  # writes the schedule, and is asked when something goes wrong
    strong_url: str | None = None  # `url` by default
    arm_models: "Mapping[str, str | Model]" = field(default_factory=dict)
    arm_urls: Mapping[str, str] = field(default_factory=dict)
    ask: Ask | None = None  # by default "choices" with a strong model, else "always"
    observe: Observe = "symbolic"
    system_prompt: str | None = None
    instructions: Sequence[str] = ()  # the admissible ones, for arms that a policy drives
    messages: bool = True
    interval: float = PLANNING_INTERVAL  # how long a wait, or a policy's instruction, lasts [s]
    patience: int = 5  # decisions without progress, after which the next step is forced
    latency: float | None = None  # simulated seconds that each call takes; None for as long as it really does
    deadline: float = 120.0  # for one answer, retries included [s]
    thinking_budget: int | None = None  # tokens; None for the model's own default

    def __post_init__(self) -> None:
        if self.observe not in get_args(Observe):
            raise InputError(unknown("kind of observation", str(self.observe), get_args(Observe)))
        if self.ask not in (None, *get_args(Ask)):
            raise InputError(unknown("time to ask", str(self.ask), get_args(Ask)))
        for name, seconds in (("planning interval", self.interval), ("model deadline", self.deadline)):
            if not 0 < seconds <= MAX_SECONDS:
                raise InputError(f"the {name} must be above 0 and at most {MAX_SECONDS:g} s, got {seconds}")
        if self.latency is not None and not 0 <= self.latency <= MAX_SECONDS:
            raise InputError(f"the model latency must be from 0 to {MAX_SECONDS:g} s, got {self.latency}")
        if not 1 <= self.patience < inf:
            raise InputError(f"the patience must be 1 or more decisions, got {self.patience}")
        if self.thinking_budget is not None and self.thinking_budget < 0:
            raise InputError(f"the thinking budget must be 0 or more tokens, got {self.thinking_budget}")
        if isinstance(self.instructions, str):
            raise InputError("instructions is a list of sentences, not one string")

    @property
    def asks_always(self) -> bool:
        """Whether the model is asked at every step, and not only where there is a choice."""
        return self.ask == "always" or (self.ask is None and self.strong_model is None)


def arm_models(cell: Cell, minds: Minds) -> dict[str, "str | Model"]:
    """For each arm that has one: the model given for that arm, else its cell file's, else the run's."""
    for arm in (*minds.arm_models, *minds.arm_urls):
        cell.index(arm)
    of_file = {arm: spec.agent.model for arm, spec in cell.spec.arms.items() if spec.agent and spec.agent.model}
    models = dict.fromkeys(cell.arms, minds.model) | of_file | dict(minds.arm_models)
    return {arm: model for arm, model in models.items() if model is not None and model != "rules"}
