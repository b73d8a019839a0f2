"""Decides which model, prompt and senses each arm gets. Only a run with a model imports it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from duomind_core.agents.agent import Orchestrator
from duomind_core.agents.interpreting import Reading, describe_objects, goal_question
from duomind_core.agents.prompts import SYSTEM_PROMPT
from duomind_core.agents.reasoning import ModelOrchestrator, Senses
from duomind_core.agents.scheduling import schedule_question
from duomind_core.agents.settings import Minds
from duomind_core.agents.thinking import Adviser, Question, Thinker
from duomind_core.cameras.frames import Frame
from duomind_core.cell.cell import Cell
from duomind_core.cell.schema import AgentSpec, CellSpec
from duomind_core.errors import CellError, InputError, InstructionError
from duomind_core.models import Model, make_model
from duomind_core.models.choice import is_gemini
from duomind_core.planning.check import check_cell
from duomind_core.planning.progress import Progress
from duomind_core.planning.wording import Wording, word_goal
from duomind_core.runtime.background import is_simulated
from duomind_core.runtime.cameras import Cameras
from duomind_core.team.crew import Crew
from duomind_core.team.parts import arm_models, part_name
from duomind_core.team.sidecar import Sidecar, SidecarModel
from duomind_core.team.workcell import Workcell


def model_name(model: str | Model) -> str:
    return str(getattr(model, "name", part_name(model)))


def model_url(minds: Minds, model: str | Model | None, own_url: str | None) -> str | None:
    """The run's URL is the default, but a server that was given for another kind of model does not serve Gemini."""
    foreign = (
        isinstance(model, str) and is_gemini(model) and isinstance(minds.model, str) and not is_gemini(minds.model)
    )
    return own_url or (None if foreign else minds.url)


class Cast:
    def __init__(self, cell: Cell, minds: Minds) -> None:
        """Raises InputError for a model that cannot be used. Nothing is sent yet."""
        self._minds = minds
        self._clients: dict[tuple[str, str | None], Model] = {}
        self._reading: Question[Reading] | None = None
        self._strong: Adviser | None = None
        if minds.strong_model is not None:
            self._strong = self._adviser(minds.strong_model, minds.strong_url, minds.thinking_budget)
        budget = minds.thinking_budget if minds.asks_always or not self._strong else 0
        self.advisers = {
            arm: self._adviser(model, minds.arm_urls.get(arm), budget) for arm, model in arm_models(cell, minds).items()
        }
        if idle := [arm for arm in minds.arm_urls if arm not in self.advisers]:
            raise InputError(f"a model's URL is given for {', '.join(idle)}, and no model is named")

    @property
    def model_names(self) -> list[str]:
        return list({adviser.name: None for adviser in (*self.advisers.values(), self._strong) if adviser})

    def interpret(self, cell: Cell, instruction: str) -> Cell:
        """The cell with the instruction's goals. Raises InstructionError if they are missing or impossible."""
        adviser = self._strong or next(iter(self.advisers.values()))
        self._reading = goal_question(adviser, cell, instruction)
        reading = self._reading.put(self._minds.deadline)
        if not reading.spec.goal:
            raise InstructionError(
                f"{adviser.name} found no goal in the instruction: {reading.problem or 'it gave no reason'}"
            )
        try:
            check_cell(cell := Cell(reading.spec))
        except CellError as error:
            goals = "; ".join(map(word_goal, reading.spec.goal))
            raise InstructionError(f"the instruction, read as '{goals}', cannot be carried out: {error}") from None
        return cell

    def join(self, team: Workcell, crew: Crew, cleanup: ExitStack) -> dict[str, Orchestrator]:
        """An orchestrator for each arm that has a model, unless the agents are elsewhere."""
        minds, spec = self._minds, team.cell.spec
        self._crew, self._thinker = crew, Thinker(team.live, deadline=minds.deadline, latency=minds.latency)
        crew.thinker = self._thinker
        if self._reading:
            self._thinker.record(self._reading)
            team.live.event("goals", instruction=spec.instruction, goals=list(map(word_goal, spec.goal)))
        if crew.host:
            self.advisers = {}
        if not is_simulated(team.live) and (self._strong or self.advisers):
            self._move_to(cleanup.enter_context(Sidecar()))
        seeing = [arm for arm in self.advisers if self.sees(spec, arm)]
        captures = {}
        for arm in seeing:
            (cameras := Cameras(team.cell, team.backend, team.live.cameras)).views(arm)
            captures[arm] = partial(cameras.frames, arm)
        return {
            arm: self.orchestrator(spec, arm, self._thinker, captures.get(arm), partial(crew.note, arm))
            for arm in self.advisers
        }

    def sees(self, spec: CellSpec, arm: str) -> bool:
        """Whether the arm's model is shown camera frames."""
        return self._observes(spec, arm) != "symbolic"

    def orchestrator(
        self,
        spec: CellSpec,
        arm: str,
        thinker: Thinker,
        capture: Callable[[], Mapping[str, Frame]] | None,
        note: Callable[..., None],
    ) -> Orchestrator:
        adviser, own = self.advisers[arm], spec.arms[arm].agent or AgentSpec()
        return ModelOrchestrator(
            thinker,
            self._minds,
            adviser=adviser,
            strong=adviser if adviser == self._strong else self._strong,
            system_prompt=own.system_prompt or self._minds.system_prompt or SYSTEM_PROMPT,
            senses=Senses(None if self._observes(spec, arm) == "camera" else describe_objects(spec), capture),
            note=note,
        )

    def schedule(self, task: str, progress: Progress, words: Sequence[Wording], mishap: str | None) -> None:
        """Runs the cell until the strong model, if there is one, has ordered the transfers."""
        if self._strong is None or len(progress.places) < 2:
            return
        if mishap:
            self._crew.note(None, "escalated", to=self._strong.name, reason=mishap)
        question = self._thinker.start(schedule_question(self._strong, task, progress, words, mishap))
        while not question.answered:
            self._crew.tick()
        progress.reorder(order := question.answer())
        transfers = [f"{progress.steps[place].arm}: {words[place].sentence}" for place in order]
        self._crew.note(None, "scheduled", by=self._strong.name, transfers=transfers)

    def _observes(self, spec: CellSpec, arm: str) -> str:
        return (spec.arms[arm].agent or AgentSpec()).observe or self._minds.observe

    def check_movable(self) -> None:
        """Raises InputError for a model that cannot be moved to another process."""
        clients = set(map(id, self._clients.values()))
        for adviser in filter(None, (self._strong, *self.advisers.values())):
            if id(adviser.model) not in clients:
                raise InputError(
                    f"on a real clock no model runs in the tick's process, and the object {adviser.name} cannot leave "
                    "it: give a model's name and URL, or serve the cell and give the object to `dm.run_agent`"
                )

    def _move_to(self, sidecar: Sidecar) -> None:
        """From now on, this process only waits for models and encoders."""
        self.check_movable()
        deadline = self._minds.deadline
        models = {id(client): SidecarModel(sidecar, *where, deadline) for where, client in self._clients.items()}

        def moved(adviser: Adviser) -> Adviser:
            return replace(adviser, model=models[id(adviser.model)], encode=sidecar.encode_image)

        self._strong = self._strong and moved(self._strong)
        self.advisers = {arm: moved(adviser) for arm, adviser in self.advisers.items()}

    def _adviser(self, model: str | Model, url: str | None, thinking_budget: int | None) -> Adviser:
        if not isinstance(model, str):
            if not callable(getattr(model, "complete", None)):
                raise InputError(f"the model, of type {type(model).__name__}, has no method `complete`")
            return Adviser(model_name(model), model, thinking_budget)
        url = model_url(self._minds, model, url)
        if (model, url) not in self._clients:
            self._clients[model, url] = make_model(model, url, deadline=self._minds.deadline)
        return Adviser(model, self._clients[model, url], thinking_budget)
