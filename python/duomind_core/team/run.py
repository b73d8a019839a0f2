"""One whole run of a cell's goal."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from duomind_core.agents.prices import Prices, check_prices, cost_of
from duomind_core.agents.settings import Minds
from duomind_core.agents.usage import Usage
from duomind_core.backends.protocol import Backend
from duomind_core.cell.cell import Cell
from duomind_core.cell.layout import CONTACT, Layout
from duomind_core.errors import CellError, DuoMindError, InputError
from duomind_core.planning.blueprint import Blueprint, ScheduleKind
from duomind_core.planning.check import check_cell
from duomind_core.runtime.live import TICK, Listener
from duomind_core.team.acting import DEFAULT_TIME_LIMIT, Acting, admissible_sentences
from duomind_core.team.crew import Crew, Teamwork
from duomind_core.team.disturb import Disturber
from duomind_core.team.mission import Mission
from duomind_core.team.parts import (
    BackendFactory,
    CameraSources,
    OrchestratorFactory,
    describe_minds,
    make_cast,
    make_orchestrator,
    part_name,
)
from duomind_core.team.policies import Policies, Profiles
from duomind_core.team.workcell import CellSource, Destination, Workcell, is_known_to_be_real

if TYPE_CHECKING:
    from duomind_core.team.casting import Cast
    from duomind_core.team.watching import Watch
    from duomind_core.transport.keys import KeyFile
    from duomind_core.transport.network import Network


@dataclass(frozen=True, slots=True)
class RunResult:
    success: bool | None  # None where nothing observed it
    makespan_s: float
    failure: str | None
    steps: int
    turns: int  # that the first blueprint takes when each pick and place is one turn
    turns_lower_bound: int | None  # None for a plan of routines
    turns_taken: int  # by the steps in the order that the agents took them
    plans: int
    contacts: list[tuple[str, str]] | None  # of an arm with anything but what it grasps; None if unobserved
    guard_interventions: int  # how often the guard brought an arm to a stand; waiting its turn is not that
    guard_held_s: float  # for how long, summed over the arms
    teamwork: Teamwork
    usage: Usage  # of all models together
    models: dict[str, Usage]
    cost: float | None  # None if a model has no price, or a server gave no counts
    wall_s: float
    folder: Path | None
    fallen: tuple[str, ...] = ()  # objects that have ended on the floor, and did not begin there


def run(
    cell: CellSource,
    *,
    seed: int = 0,
    out: Destination = None,
    report: bool = True,
    schedule: ScheduleKind = "async",
    backend: str | Backend | BackendFactory = "mujoco",
    orchestrator: str | OrchestratorFactory = "rules",
    minds: Minds | None = None,
    prices: Prices | None = None,
    instruction: str | None = None,
    time_limit: float | None = None,
    cameras: CameraSources = None,
    record_fps: float | None = None,
    policy: Policies = None,
    policy_profile: Profiles = None,
    policy_execute: int | None = None,
    policy_latency: float | None = None,
    disturb: bool = False,
    distributed: bool = False,
    serve: "KeyFile | None" = None,
    network: "Network | None" = None,
    watch: "Watch | None" = None,
    on_event: Listener | None = None,
) -> RunResult:
    """Works until the goal holds or cannot be reached. With `out`, the run is recorded in that new folder.

    `minds` gives the arms models, one of which reads `instruction` as the goal. `time_limit` is in the cell's seconds.
    `prices` gives a model's name what a million tokens in and out cost. `report` adds report.html to the record.
    That keeps `record_fps` frames a second of each camera: by default all on a real clock, and none in simulation.
    With `disturb`, a simulated run has one waiting object moved, and later its stack knocked over.
    With `distributed`, each agent is a process of its own. With `serve`, the path of a key file, the agents and any
    scripts are started by others. Both use DDS on `network`, and keep a simulation to the wall clock.
    With `watch`, a page in the browser shows the run, and lets a person steer it.
    A task that fails is a result. Bad input raises InputError before anything moves.
    """
    started = perf_counter()
    cell, minds = Cell.load(cell), minds or Minds()
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"the time limit must be above 0 s, got {time_limit}")
    if serve is not None:
        if distributed or orchestrator != "rules" or minds.model or minds.arm_models:
            raise InputError("the agents of a served cell are started by others, each with its orchestrator or model")
        minds = replace(minds, arm_models=dict.fromkeys(cell.arms, "rules"))
    cast = make_cast(cell, minds, schedule)
    check_prices(prices or {}, None if serve else cast.model_names if cast else [])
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
    if is_known_to_be_real(backend):  # These must show before robots are connected and confirmed.
        if disturb:
            raise InputError(f"`disturb` needs a simulation that can move and push objects, not {part_name(backend)}")
        if cast and not (distributed or serve):
            cast.check_movable()
    remote = None
    if distributed or serve is not None:
        from duomind_core.team.remote.serving import Remote

        modelled = list(cast.advisers) if cast else []
        remote = Remote(cell.arms, orchestrator, minds, modelled, key_file=serve, network=network)
    orchestrators = {} if remote else {arm: make_orchestrator(orchestrator, arm) for arm in cell.arms}
    options: dict[str, Any] = {"schedule": schedule, "orchestrator": part_name(orchestrator), "disturb": disturb}
    options |= {key: value for key, value in (("minds", describe_minds(minds)), ("time_limit", time_limit)) if value}
    options |= {"prices": prices} if prices else {}
    options |= {"watched": True} if watch else {}
    options |= {"agents": "distributed" if distributed else "served"} if remote else {}
    unfinished = {"success": False, "failure": "interrupted", "options": options}
    with (
        remote or ExitStack(),
        (watch.open if watch else Workcell)(
            cell,
            backend=backend,
            seed=seed,
            out=out,
            summary=unfinished,
            report=report,
            cameras=cameras,
            record_fps=record_fps,
            policy=policy,
            policy_profile=policy_profile,
            policy_execute=policy_execute,
            policy_latency=policy_latency,
        ) as team,
        ExitStack() as cleanup,
    ):
        if on_event:
            team.live.listeners.append(on_event)
        crew = Crew(team, minds, time_limit or (DEFAULT_TIME_LIMIT if sentences else None))
        crew.steering = getattr(team, "steering", None)
        if remote:
            crew.host = cleanup.enter_context(remote.hosting(team, crew, has_work=bool(sentences or cell.spec.goal)))
        scheduler = cast.schedule if cast else None
        mission = Acting(team, crew, minds, sentences) if sentences else Mission(team, crew, schedule, scheduler)
        crew.enlist(mission, orchestrators | (cast.join(team, crew, cleanup) if cast else {}))
        if disturb:
            crew.after_tick = Disturber(team, seed).update
        cleanup.callback(team.come_to_rest)  # first, as other processes may take seconds to end
        # On a real clock, the cell would otherwise tick by itself under the mission's feet.
        with team.lock:
            success, failure = _attempt(mission, team, crew)
        cleanup.close()
        models = dict(crew.thinking.usage)
        contacts = getattr(team.backend, "contacts", None)
        result = RunResult(
            success=success,
            makespan_s=round(max(0.0, team.live.last_motion - crew.started_at), 3),
            failure=failure,
            steps=len(blueprint.steps),
            turns=blueprint.turns,
            turns_lower_bound=blueprint.lower_bound,
            turns_taken=mission.turns,
            plans=mission.plan,
            contacts=None if contacts is None else sorted(contacts),
            guard_interventions=team.live.interventions.count,
            guard_held_s=round(team.live.interventions.ticks * TICK, 3),
            teamwork=crew.teamwork(),
            usage=Usage.total(models.values()),
            models=models,
            cost=cost_of(models, prices or {}),
            wall_s=round(perf_counter() - started, 3),
            folder=team.folder.path if team.folder else None,
            fallen=_fallen(team.state.layout()),
        )
        team.summary |= {key: value for key, value in asdict(result).items() if key != "folder"}
    return result


def _fallen(layout: Layout) -> tuple[str, ...]:
    start = Layout.of_file(layout.cell)
    low = (name for name in layout.cell.objects if layout.floor_near(name, CONTACT))
    return tuple(name for name in low if start.support(name) and not layout.support(name))


def _instructed(cell: Cell, instruction: str | None, cast: "Cast | None", has_policy: bool) -> Cell:
    """The cell with the task that the run is to do."""
    if instruction is None:
        if cast is None or cell.spec.goal or has_policy:
            return cell
        instruction = cell.spec.instruction
    if not instruction.strip():
        raise InputError("there is nothing to do: give an instruction, or a `goal` in the cell file")
    # The file's test is for the file's instruction. For any other, it belongs to another task.
    success = cell.spec.success if instruction == cell.spec.instruction else ()
    if cast and cell.objects:
        return Cell(cast.interpret(cell, instruction).spec.model_copy(update={"success": success}))
    if has_policy:
        return Cell(cell.spec.model_copy(update={"instruction": instruction, "goal": (), "success": success}))
    if cast:
        raise InputError("the cell has no `objects`, so only a policy can carry out an instruction")
    raise InputError("it takes a model to read an instruction; give one, or write a `goal` in the cell file")


def _attempt(mission: Mission | Acting, team: Workcell, crew: Crew) -> tuple[bool | None, str | None]:
    """Whether the mission succeeded, and why it failed if it did."""
    try:
        if crew.host and not crew.host.idle():
            return None, None
        crew.await_operator()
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
