"""Decides which model, prompt and inputs each arm gets. Only a run with a model imports it."""

from collections.abc import Callable
from dataclasses import replace

from duomind_core.agents.agent import Orchestrator
from duomind_core.agents.agent_group import AgentGroup
from duomind_core.agents.goal_interpreter import Interpretation, describe_objects, goal_question
from duomind_core.agents.minds import Minds, arm_models
from duomind_core.agents.model_calls import ModelCaller, ModelRole, Question
from duomind_core.agents.model_orchestrator import ModelOrchestrator
from duomind_core.agents.observation import ArmPort
from duomind_core.agents.prompts import SYSTEM_PROMPT
from duomind_core.agents.schedule_proposal import schedule_question
from duomind_core.cell.cell import Cell
from duomind_core.cell.schema import AgentSpec, CellSpec
from duomind_core.errors import CellError, InputError, InstructionError
from duomind_core.import_paths import import_path
from duomind_core.models import Model, make_model
from duomind_core.models.choice import is_gemini
from duomind_core.models.protocol import NamedModel
from duomind_core.planning.check import check_cell
from duomind_core.planning.goals import word_goal
from duomind_core.planning.progress import PlanProgress
from duomind_core.runtime.cameras import Cameras
from duomind_core.runtime.live_cell import LiveCell


def model_name(model: str | Model) -> str:
    if isinstance(model, str):
        return model
    return str(model.name) if isinstance(model, NamedModel) else import_path(model)


def model_url(minds: Minds, model: str | Model | None, own_url: str | None) -> str | None:
    """The run's URL is the default, but a server that was given for another kind of model does not serve Gemini."""
    foreign = (
        isinstance(model, str) and is_gemini(model) and isinstance(minds.model, str) and not is_gemini(minds.model)
    )
    return own_url or (None if foreign else minds.url)


class AgentFactory:
    def __init__(self, cell: Cell, minds: Minds) -> None:
        """Raises InputError for a model that cannot be used. Nothing is sent yet."""
        self._minds = minds
        self._clients: dict[tuple[str, str | None], Model] = {}
        self._goal_question: Question[Interpretation] | None = None
        self._strong: ModelRole | None = None
        if minds.strong_model is not None:
            self._strong = self._model_role(minds.strong_model, minds.strong_url, minds.thinking_budget)
        budget = minds.thinking_budget if minds.asks_always or not self._strong else 0
        self.model_roles = {
            arm: self._model_role(model, minds.arm_urls.get(arm), budget)
            for arm, model in arm_models(cell, minds).items()
        }
        if idle := [arm for arm in minds.arm_urls if arm not in self.model_roles]:
            raise InputError(f"a model's URL is given for {', '.join(idle)}, and no model is named")

    @property
    def model_names(self) -> list[str]:
        return list({model_role.name: None for model_role in (*self.model_roles.values(), self._strong) if model_role})

    def interpret(self, cell: Cell, instruction: str) -> Cell:
        """The cell with the instruction's goals. Raises InstructionError if they are missing or impossible."""
        model_role = self._strong or next(iter(self.model_roles.values()))
        self._goal_question = goal_question(model_role, cell, instruction)
        interpretation = self._goal_question.put(self._minds.deadline)
        if not interpretation.spec.goal:
            raise InstructionError(
                f"{model_role.name} found no goal in the instruction: {interpretation.problem or 'it gave no reason'}"
            )
        try:
            check_cell(cell := Cell(interpretation.spec, grippers=cell.own_grippers))
        except CellError as error:
            goals = "; ".join(map(word_goal, interpretation.spec.goal))
            raise InstructionError(f"the instruction, read as '{goals}', cannot be carried out: {error}") from None
        return cell

    def attach(self, live: LiveCell, agent_group: AgentGroup) -> None:
        """Has the models' calls recorded with the run. Agents in other processes bring their own models."""
        self._agent_group = agent_group
        self._model_caller = ModelCaller(live, deadline=self._minds.deadline, latency=self._minds.latency)
        agent_group.model_caller = self._model_caller
        if self._goal_question:
            spec = live.cell.spec
            self._model_caller.record(self._goal_question)
            live.event("goals", instruction=spec.instruction, goals=list(map(word_goal, spec.goal)))
        if agent_group.server:
            self.model_roles = {}

    def orchestrators(self, live: LiveCell) -> dict[str, Orchestrator]:
        """One for each arm that has a model. Call it after `attach`."""
        spec, made = live.cell.spec, {}
        for arm in self.model_roles:
            if self.sees(spec, arm):
                Cameras(live.cell, live.backend, live.cameras).views(arm)  # refuses an arm that no camera serves
            made[arm] = self.orchestrator(spec, arm, self._model_caller, self._agent_group.port(arm))
        return made

    def sees(self, spec: CellSpec, arm: str) -> bool:
        """Whether the arm's model is shown camera frames."""
        return self._observes(spec, arm) != "symbolic"

    def orchestrator(self, spec: CellSpec, arm: str, model_caller: ModelCaller, port: ArmPort) -> Orchestrator:
        model_role, own = self.model_roles[arm], spec.arms[arm].agent or AgentSpec()
        return ModelOrchestrator(
            port,
            model_caller,
            self._minds,
            model_role=model_role,
            strong=model_role if model_role == self._strong else self._strong,
            system_prompt=own.system_prompt or self._minds.system_prompt or SYSTEM_PROMPT,
            looks=None if self._observes(spec, arm) == "camera" else describe_objects(spec),
            sees=self.sees(spec, arm),
        )

    def schedule(self, task: str, progress: PlanProgress, failure: str | None) -> None:
        """Runs the cell until the strong model, if there is one, has ordered the transfers."""
        if self._strong is None or len(progress.places) < 2:
            return
        if failure:
            self._agent_group.note(None, "escalated", to=self._strong.name, reason=failure)
        question = self._model_caller.start(schedule_question(self._strong, task, progress, failure))
        while not question.answered:
            self._agent_group.tick()
        progress.reorder(order := question.answer())
        transfers = [f"{progress.steps[place].arm}: {progress.steps[place].words.sentence}" for place in order]
        self._agent_group.note(None, "scheduled", by=self._strong.name, transfers=transfers)

    def _observes(self, spec: CellSpec, arm: str) -> str:
        return (spec.arms[arm].agent or AgentSpec()).observe or self._minds.observe

    def check_movable(self) -> None:
        """Raises InputError for a model that cannot be moved to another process."""
        clients = set(map(id, self._clients.values()))
        for model_role in filter(None, (self._strong, *self.model_roles.values())):
            if id(model_role.model) not in clients:
                raise InputError(
                    f"on a real clock no model runs in the tick's process, and the object {model_role.name} cannot "
                    "leave it: give a model's name and URL, or serve the cell and give the object to `dm.run_agent`"
                )

    def move_models(self, load: Callable[[str, str | None, float], Model], encode: Callable[..., bytes]) -> None:
        """Puts the models and the image encoder in another process. `load` takes a name, a URL and a deadline."""
        self.check_movable()
        models = {id(client): load(name, url, self._minds.deadline) for (name, url), client in self._clients.items()}

        def moved(model_role: ModelRole) -> ModelRole:
            return replace(model_role, model=models[id(model_role.model)], encode=encode)

        self._strong = self._strong and moved(self._strong)
        self.model_roles = {arm: moved(model_role) for arm, model_role in self.model_roles.items()}

    def _model_role(self, model: str | Model, url: str | None, thinking_budget: int | None) -> ModelRole:
        if not isinstance(model, str):
            if not callable(getattr(model, "complete", None)):
                raise InputError(f"the model, of type {type(model).__name__}, has no method `complete`")
            return ModelRole(model_name(model), model, thinking_budget)
        url = model_url(self._minds, model, url)
        if (model, url) not in self._clients:
            self._clients[model, url] = make_model(model, url, deadline=self._minds.deadline)
        return ModelRole(model, self._clients[model, url], thinking_budget)
