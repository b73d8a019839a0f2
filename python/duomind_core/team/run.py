"""One whole run of a cell's goal."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from duomind_core.agents.settings import Minds
from duomind_core.agents.usage import Usage
from duomind_core.backends.protocol import Backend
from duomind_core.cell.cell import Cell
from duomind_core.errors import CellError, DuoMindError, InputError
from duomind_core.planning.blueprint import Blueprint, ScheduleKind
from duomind_core.planning.check import check_cell
from duomind_core.runtime.live import Listener
from duomind_core.team.acting import DEFAULT_TIME_LIMIT, Acting, admissible_sentences
from duomind_core.team.crew import Crew, Teamwork
from duomind_core.team.disturb import Disturber
from duomind_core.team.mission import Mission
from duomind_core.team.parts import (
    BackendFactory,
    OrchestratorFactory,
    arm_models,
    describe_minds,
    make_orchestrator,
    part_name,
)
from duomind_core.team.policies import Policies, Profiles
from duomind_core.team.workcell import CellSource, Destination, Workcell

if TYPE_CHECKING:
    from duomind_core.team.casting import Cast


@dataclass(frozen=True, slots=True)
class RunResult:
    success: bool | None  # None where nothing observed it
    makespan_s: float
    failure: str | None
    steps: int
    turns: int  # that the first blueprint takes when each pick and place is one turn
    turns_lower_bound: int
    turns_taken: int  # by the steps in the order that the agents took them
    plans: int
    contacts: list[tuple[str, str]] | None  # of an arm with an arm or a fixture; None where nothing observed them
    teamwork: Teamwork
    usage: Usage  # of all models together
    models: dict[str, Usage]
    wall_s: float
    folder: Path | None


def run(
    cell: CellSource,
    *,
    seed: int = 0,
    out: Destination = None,
    schedule: ScheduleKind = "async",
    backend: str | Backend | BackendFactory = "mujoco",
    orchestrator: str | OrchestratorFactory = "rules",
    minds: Minds | None = None,
    instruction: str | None = None,
    time_limit: float | None = None,
    policy: Policies = None,
    policy_profile: Profiles = None,
    policy_execute: int | None = None,
    policy_latency: float | None = None,
    disturb: bool = False,
    on_event: Listener | None = None,
) -> RunResult:
    """Works until the goal holds or cannot be reached. With `out`, the run is recorded in that new folder.

    `minds` gives the arms models, one of which reads `instruction` as the goal. `time_limit` is in the cell's seconds.
    With `disturb`, a simulated run has one waiting object moved, and later its stack knocked over.
    A task that fails is a result. Bad input raises InputError before anything moves.
    """
    started = perf_counter()
    cell, minds = Cell.load(cell), minds or Minds()
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"the time limit must be above 0 s, got {time_limit}")
    cast = _cast(cell, minds, schedule)
    driven = [arm for arm in cell.arms if policy is not None and (not isinstance(policy, Mapping) or arm in policy)]
    # A policy's own sentences may serve a task that no `goal` could express, such as wiping a table.
    scripted = minds.instructions or any((agent := cell.spec.arms[arm].agent) and agent.instructions for arm in driven)
    cell = _instructed(cell, instruction, None if driven and scripted else cast, bool(driven))
    sentences = admissible_sentences(cell, minds, driven)
    if sentences and cast and not any(arm in cast.advisers for arm in sentences):
        raise InputError("no arm that follows sentences has a model, and a strong model has no schedule to write here")
    if orchestrator != "rules" and cast and all(arm in cast.advisers for arm in cell.arms):
        raise InputError(f"every arm has a model, so the orchestrator {part_name(orchestrator)} would direct none")
    blueprint = Blueprint((), 0, 0) if sentences else check_cell(cell, schedule=schedule)
    orchestrators = {arm: make_orchestrator(orchestrator, arm) for arm in cell.arms}
    options: dict[str, Any] = {"schedule": schedule, "orchestrator": part_name(orchestrator), "disturb": disturb}
    options |= {key: value for key, value in (("minds", describe_minds(minds)), ("time_limit", time_limit)) if value}
    unfinished = {"success": False, "failure": "interrupted", "options": options}
    with Workcell(
        cell,
        backend=backend,
        seed=seed,
        out=out,
        summary=unfinished,
        policy=policy,
        policy_profile=policy_profile,
        policy_execute=policy_execute,
        policy_latency=policy_latency,
    ) as team:
        if on_event:
            team.live.listeners.append(on_event)
        crew = Crew(team, minds, time_limit or (DEFAULT_TIME_LIMIT if sentences else None))
        scheduler = cast.schedule if cast else None
        mission = Acting(team, crew, minds, sentences) if sentences else Mission(team, crew, schedule, scheduler)
        crew.enlist(mission, orchestrators | (cast.join(team, crew) if cast else {}))
        if disturb:
            crew.after_tick = Disturber(team, seed).update
        success, failure = _attempt(mission, team, crew)
        models = crew.thinker.usage if crew.thinker else {}
        contacts = getattr(team.backend, "contacts", None)
        result = RunResult(
            success=success,
            makespan_s=round(team.live.last_motion, 3),
            failure=failure,
            steps=len(blueprint.steps),
            turns=blueprint.turns,
            turns_lower_bound=blueprint.lower_bound,
            turns_taken=mission.turns,
            plans=mission.plan,
            contacts=None if contacts is None else sorted(contacts),
            teamwork=crew.teamwork(),
            usage=Usage.total(models.values()),
            models=models,
            wall_s=round(perf_counter() - started, 3),
            folder=team.folder.path if team.folder else None,
        )
        team.summary |= {key: value for key, value in asdict(result).items() if key != "folder"}
    return result


def _cast(cell: Cell, minds: Minds, schedule: ScheduleKind) -> "Cast | None":
    if minds.strong_model is None and minds.strong_url:
        raise InputError("a strong model's URL is given, and none is named")
    if minds.strong_model is None and not arm_models(cell, minds):
        keys = ("url", "arm_urls", "ask", "observe", "system_prompt", "latency", "thinking_budget")
        if unused := [key for key in keys if getattr(minds, key) != getattr(Minds(), key)]:
            raise InputError(f"options for a model are given ({', '.join(unused)}), and none is named")
        return None
    if minds.strong_model is not None and schedule != "async":
        raise InputError(f"a strong model writes the schedule, so it cannot also be {schedule!r}")
    from duomind_core.team.casting import Cast

    return Cast(cell, minds)


def _instructed(cell: Cell, instruction: str | None, cast: "Cast | None", has_policy: bool) -> Cell:
    """The cell with the task that the run is to do."""
    if instruction is None:
        if cast is None or cell.spec.goal or has_policy:
            return cell
        instruction = cell.spec.instruction
    if not instruction.strip():
        raise InputError("there is nothing to do: give an instruction, or a `goal` in the cell file")
    if cast and cell.objects:
        return cast.interpret(cell, instruction)
    if has_policy:  # The file's goal was for another task.
        return Cell(cell.spec.model_copy(update={"instruction": instruction, "goal": ()}))
    if cast:
        raise InputError("the cell has no `objects`, so only a policy can carry out an instruction")
    raise InputError("it takes a model to read an instruction; give one, or write a `goal` in the cell file")


def _attempt(mission: Mission | Acting, team: Workcell, crew: Crew) -> tuple[bool | None, str | None]:
    """Whether the mission succeeded, and why it failed if it did."""
    try:
        return mission.run(), None
    except DuoMindError as error:
        team.come_to_rest()
        return False, f"as the objects lie now, {error}" if isinstance(error, CellError) else str(error)
    except BaseException as error:
        if isinstance(error, Exception):
            team.summary["failure"] = f"{type(error).__name__}: {error}"
        if team.folder:
            error.add_note(f"the record so far is in {team.folder.path}")
        raise
    finally:
        if crew.thinker:
            crew.thinker.close()
