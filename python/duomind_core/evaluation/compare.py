"""Runs one task with a single model, with the strong model, and with hybrid routing."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path

from duomind_core.agents.agent_factory import AgentFactory, model_name, model_url
from duomind_core.agents.minds import Minds
from duomind_core.agents.usage import Prices, check_prices
from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError
from duomind_core.report.page import replacing
from duomind_core.workcell.local import CellSource
from duomind_core.workcell.run import RunResult, run


@dataclass(frozen=True, slots=True)
class Stage:
    """What came of one choice of models."""

    name: str
    models: list[str]
    success: bool | None
    failure: str | None
    turns: int
    makespan_s: float
    calls: int
    mean_latency_s: float | None
    tokens_in: int
    tokens_out: int
    tokens_thinking: int
    cost: float | None  # None if a model has no price, or a server gave no counts
    verifier_pass_rate: float | None
    workload_gini: float
    forced: int
    escalated: int


def compare(
    cell: CellSource,
    minds: Minds,
    *,
    prices: Prices | None = None,
    seed: int = 0,
    disturb: bool = False,
    out: str | PathLike[str] | None = None,
    on_stage: Callable[[Stage], object] | None = None,
) -> list[Stage]:
    """Runs a cell with a single model, with the strong model and with both, each time in a fresh simulation.

    Args:
        cell, prices, seed, disturb: As for `run`.
        minds: With both a model and a strong model.
        out: A new folder, which gets a run folder for each stage, and `comparison.json`.
        on_stage: Hears each stage's result.

    Raises:
        InputError: An option is bad for any stage. No model has been asked.
    """
    cell, stages = Cell.load(cell), _stages(minds)
    if not cell.spec.goal:
        raise InputError("a comparison needs a cell with a `goal`")
    # Bad input for a later stage is refused before the first one spends anything.
    AgentFactory(cell, minds)
    if minds.arm_models or minds.arm_urls or any(arm.agent and arm.agent.model for arm in cell.spec.arms.values()):
        raise InputError("a comparison gives every arm the same model, so no arm may name its own")
    names = [model_name(model) for model in (minds.model, minds.strong_model) if model is not None]
    check_prices(prices or {}, names)
    folder = None if out is None else Path(out)
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder; a run is never overwritten")

    results: list[Stage] = []
    for name, settings in stages.items():
        used = [model_name(model) for model in (settings.model, settings.strong_model) if model is not None]
        rates = {model: price for model, price in (prices or {}).items() if model in used}
        result = run(cell, seed=seed, minds=settings, prices=rates, disturb=disturb, out=folder and folder / name)
        results.append(_stage(name, result))
        if folder:
            with replacing(folder / "comparison.json") as draft:
                draft.write_text(json.dumps({"stages": list(map(asdict, results))}, indent=2) + "\n", encoding="utf-8")
        if on_stage:
            on_stage(results[-1])
    return results


def _stages(minds: Minds) -> dict[str, Minds]:
    """In each, a model first writes the schedule."""
    if minds.model is None or minds.strong_model is None:
        raise InputError("a comparison needs both a model and a strong model")
    strong_url = model_url(minds, minds.strong_model, minds.strong_url)
    return {
        "single": replace(minds, strong_model=minds.model, strong_url=minds.url, ask="always"),
        "strong": replace(minds, model=minds.strong_model, url=strong_url, ask="always"),
        "hybrid": minds,
    }


def _stage(name: str, result: RunResult) -> Stage:
    usage, teamwork = result.usage, result.teamwork
    return Stage(
        name=name,
        models=list(result.models),
        success=result.success,
        failure=result.failure,
        turns=result.turns_taken,
        makespan_s=result.makespan_s,
        calls=usage.calls,
        mean_latency_s=round(usage.latency_s / usage.calls, 3) if usage.calls else None,
        tokens_in=usage.tokens_in,
        tokens_out=usage.tokens_out,
        tokens_thinking=usage.tokens_thinking,
        cost=result.cost,
        verifier_pass_rate=teamwork.verifier_pass_rate,
        workload_gini=teamwork.workload_gini,
        forced=teamwork.forced,
        escalated=teamwork.escalated,
    )
