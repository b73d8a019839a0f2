"""One whole run of a cell's goal."""

from dataclasses import asdict, dataclass
from pathlib import Path
from time import perf_counter

from duomind_core.backends.protocol import Backend
from duomind_core.cell.cell import Cell
from duomind_core.errors import CellError, DuoMindError
from duomind_core.planning.blueprint import ScheduleKind
from duomind_core.planning.check import check_cell
from duomind_core.runtime.live import Listener
from duomind_core.team.disturb import Disturber
from duomind_core.team.mission import Mission
from duomind_core.team.parts import BackendFactory, OrchestratorFactory, make_orchestrator, part_name
from duomind_core.team.workcell import CellSource, Destination, Workcell


@dataclass(frozen=True, slots=True)
class RunResult:
    success: bool | None  # None for a cell without a goal
    makespan_s: float
    failure: str | None
    steps: int
    turns: int  # that the first blueprint takes when each pick and place is one turn
    turns_lower_bound: int
    plans: int
    contacts: list[tuple[str, str]] | None  # of an arm with an arm or a fixture; None where nothing observed them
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
    disturb: bool = False,
    on_event: Listener | None = None,
) -> RunResult:
    """Works until the goal holds or cannot be reached. With `out`, the run is recorded in that new folder.

    With `disturb`, a simulated run has one waiting object moved, and later its stack knocked over.
    A task that fails is a result. Bad input raises InputError before anything moves.
    """
    started = perf_counter()
    cell = Cell.load(cell)
    blueprint = check_cell(cell, schedule=schedule)
    orchestrators = {arm: make_orchestrator(orchestrator, arm) for arm in cell.arms}
    options = {"schedule": schedule, "orchestrator": part_name(orchestrator), "disturb": disturb}
    unfinished = {"success": False, "failure": "interrupted", "options": options}
    with Workcell(cell, backend=backend, seed=seed, out=out, summary=unfinished) as team:
        if on_event:
            team.live.listeners.append(on_event)
        mission = Mission(team, orchestrators.__getitem__, schedule)
        if disturb:
            mission.after_tick = Disturber(team, seed).update
        failure = _attempt(mission, team)
        contacts = getattr(team.backend, "contacts", None)
        result = RunResult(
            success=None if failure is None and not cell.spec.goal else failure is None,
            makespan_s=round(team.live.last_motion, 3),
            failure=failure,
            steps=len(blueprint.steps),
            turns=blueprint.turns,
            turns_lower_bound=blueprint.lower_bound,
            plans=len(mission.blueprints),
            contacts=None if contacts is None else sorted(contacts),
            wall_s=round(perf_counter() - started, 3),
            folder=team.folder.path if team.folder else None,
        )
        team.summary |= {key: value for key, value in asdict(result).items() if key != "folder"}
    return result


def _attempt(mission: Mission, team: Workcell) -> str | None:
    """Why the mission failed, if it did."""
    try:
        mission.run()
    except DuoMindError as error:
        return f"as the objects lie now, {error}" if isinstance(error, CellError) else str(error)
    except BaseException as error:
        if isinstance(error, Exception):
            team.summary["failure"] = f"{type(error).__name__}: {error}"
        if team.folder:
            error.add_note(f"the record so far is in {team.folder.path}")
        raise
    return None
