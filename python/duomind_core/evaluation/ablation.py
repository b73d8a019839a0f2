"""The same seeds three ways: under the orchestrators, without their messages, and with the policy alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from duomind_core.agents.minds import Minds
from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError
from duomind_core.evaluation.episode import Episode
from duomind_core.evaluation.evaluate import evaluate
from duomind_core.evaluation.statistics import Evaluation
from duomind_core.planning.goals import word_task
from duomind_core.workcell.local import CellSource
from duomind_core.workcell.policy_assignment import Policies

SETUPS = ("orchestrated", "no-messages", "policy-alone")


def ablate(
    cell: CellSource,
    *,
    out: str | PathLike[str],
    policy: Policies,
    alone_policy: Policies = None,
    minds: Minds | None = None,
    on_episode: Callable[[str, Episode], None] | None = None,
    **options: Any,
) -> dict[str, Evaluation]:
    """One evaluation for each of `SETUPS`, in a folder of that name under `out`. The options are `evaluate`'s.

    `alone_policy` is one that was trained on the high-level instruction; by default it is `policy` too.
    """
    cell, minds = Cell.load(cell), minds or Minds()
    if policy is None:
        raise InputError("the comparison is of a learned policy, so give one")
    if not minds.messages:
        raise InputError("the comparison turns the messages off by itself")
    if not cell.spec.goal or options.get("instruction"):
        raise InputError("the comparison takes its goal and its instruction from the cell file, which must have a goal")
    # An arm's own model or sentences would take precedence over the run's.
    arms = {name: arm.model_copy(update={"agent": None}) for name, arm in cell.spec.arms.items()}
    bare = Cell(cell.spec.model_copy(update={"arms": arms}), grippers=cell.own_grippers)
    only_the_task = Minds(instructions=(word_task(cell.spec),), messages=False)
    setups: list[tuple[Cell, dict[str, Any]]] = [
        (cell, {"policy": policy, "minds": minds}),
        (cell, {"policy": policy, "minds": replace(minds, messages=False)}),
        (bare, {"policy": alone_policy or policy, "minds": only_the_task, "orchestrator": "rules"}),
    ]
    return {
        name: evaluate(own, out=Path(out, name), on_episode=on_episode and partial(on_episode, name), **options | more)
        for name, (own, more) in zip(SETUPS, setups, strict=True)
    }
