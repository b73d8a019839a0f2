"""Work without a task plan: each agent picks sentences for its arm's policy until it is done, or the goal holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from duomind_core.agents.agent_group import AgentGroup, TimeLimitError
from duomind_core.agents.minds import Minds
from duomind_core.agents.observation import WAIT, Choice, Finish, Observation, Option
from duomind_core.cell.cell import Cell
from duomind_core.cell.schema import MAX_INSTRUCTIONS
from duomind_core.errors import InputError, MotionError, StepRefusedError
from duomind_core.execution.jobs import Job
from duomind_core.execution.verdict import JUDGING_DELAY, confirm
from duomind_core.planning.check import check_cell, takes_only_picks
from duomind_core.planning.descriptions import word_steps, word_task
from duomind_core.planning.goal_monitor import GoalMonitor
from duomind_core.planning.instructions import Act
from duomind_core.runtime.live_cell import TICK
from duomind_core.workcell.local import Workcell

DEFAULT_TIME_LIMIT = 120.0  # s
_DONE = Option(Finish(), str(Finish()), "my part of the task is complete")


def admissible_sentences(cell: Cell, minds: Minds, driven: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For each of the arms that policies drive. It is empty if they are to follow a task plan."""
    if minds.instructions and not driven:
        raise InputError("admissible instructions are for a policy to follow, and no arm has one")
    agents = {arm: cell.spec.arms[arm].agent for arm in driven}
    given = {arm: (agent and agent.instructions) or tuple(minds.instructions) for arm, agent in agents.items()}
    if cell.spec.goal and not any(given.values()):
        if not driven or takes_only_picks(cell):
            return {}
        if undriven := [arm for arm in cell.arms if arm not in driven]:
            raise InputError(f"this goal takes more than picks and places, so {undriven[0]} needs a policy too")
        given = _planned_sentences(cell)
    sentences = {arm: own or (cell.spec.instruction,) for arm, own in given.items()}
    for arm, own in sentences.items():
        if not all(sentence.strip() for sentence in own):
            raise InputError(f"the policy of {arm} needs words to follow: give an instruction, or admissible ones")
        if len(own) > MAX_INSTRUCTIONS or len({*own, WAIT, _DONE.sentence}) < len(own) + 2:
            raise InputError(f"{arm} may have up to {MAX_INSTRUCTIONS} different instructions, besides wait and done")
    return sentences


def _planned_sentences(cell: Cell) -> dict[str, tuple[str, ...]]:
    """What each arm would do with built-in skills, in words, or else the task. No skill stands in for the policy."""
    steps = check_cell(cell).steps
    worded = list(zip(steps, word_steps(cell.spec.goal, steps), strict=True))
    own = {arm: tuple(dict.fromkeys(words.sentence for step, words in worded if step.arm == arm)) for arm in cell.arms}
    return {arm: sentences or (word_task(cell.spec),) for arm, sentences in own.items()}


@dataclass(slots=True)
class _Part:
    """One arm's way through its sentences."""

    acts: list[Act]
    current: int = 0
    repeats: int = 0  # how often in a row the current one has been chosen
    job: Job | None = None
    served: bool = False  # whether its policy has ever given it a chunk
    finished: bool = False


class PolicyExecutive:
    def __init__(
        self, team: Workcell, agent_group: AgentGroup, minds: Minds, sentences: Mapping[str, Sequence[str]]
    ) -> None:
        self.plan = self.turns = 0
        self._goal_monitor = GoalMonitor(team.cell.spec.success or team.cell.spec.goal)
        self._team, self._agent_group, self._minds = team, agent_group, minds
        self._parts = {arm: _Part([Act(text, minds.interval) for text in own]) for arm, own in sentences.items()}

    def run(self) -> bool | None:
        """True once the goals hold, or None if nothing can tell. Raises a DuoMindError that says why they do not."""
        team, judged = self._team, bool(self._goal_monitor.stages)
        ending = "every arm is done"
        team.find()
        try:
            while not all(part.finished for part in self._parts.values()):
                self._agent_group.step()
                self._agent_group.tick()
                self._raise_errors()
                self._goal_monitor.follow(team.state, team.time)
                if judged and team.live.objects_still_for >= JUDGING_DELAY and not self._missing():
                    ending = "the goal holds"
                    break
        except TimeLimitError as limit:
            ending = str(limit)
            if stall := self._stall():
                raise TimeLimitError(f"{ending}, and {stall}") from None
        self._agent_group.note(None, "ended", reason=ending)
        team.come_to_rest()
        if not judged:
            return None
        team.sleep(JUDGING_DELAY)
        if missing := self._missing():
            raise MotionError(f"{ending}, but {', '.join(missing)} did not end up in place")
        return confirm(team, self._goal_monitor)

    def observe(self, arm: str) -> Observation | None:
        team, part = self._team, self._parts.get(arm)
        if part is None or part.finished:
            return None
        # The next decision is asked for so that it arrives as this one runs out.
        lead = TICK + self._agent_group.thinking.last_delay
        if part.job and not part.job.ended:
            # A sentence that the policy has not begun to follow is never replaced, or a silent policy would go unseen.
            followed = team.dispatcher.policy_jobs.followed_for(part.job)
            part.served |= followed > 0
            if not followed or followed + TICK < self._minds.interval - lead - TICK / 2:
                return None
        acts = part.acts[part.current :] + part.acts[: part.current]
        options = [*(Option(act, act.text, "") for act in acts), _DONE]
        if forced := self._forced(part):
            options = [option for option in options if option.instruction == forced]
        status = f"I have followed '{acts[0]}' for {part.repeats * self._minds.interval:g} s." if part.repeats else ""
        return Observation(
            arm=arm,
            time=team.time,
            task=team.cell.spec.instruction,
            objects=team.state.centres,
            holding=team.state.held[arm],
            options=tuple(options),
            scheduled=options[0].instruction,
            status=status,
            forced=forced is not None,
        )

    def submit(self, arm: str, choice: Choice) -> str | None:
        part = self._parts[arm]
        if forced := self._forced(part):
            reason = f"'{part.acts[part.current]}' was chosen {part.repeats} times in a row"
            self._agent_group.note(arm, "forced", instruction=str(choice := forced), reason=reason)
        if isinstance(choice, Finish):
            part.finished = True
            return None
        if not isinstance(choice, Act) or choice not in part.acts:
            return f"{arm} cannot {choice}: it is not an admissible instruction"
        try:
            part.job = self._team.submit(arm, choice)
        except StepRefusedError as refusal:
            return str(refusal)
        index = part.acts.index(choice)
        part.current, part.repeats = index, part.repeats + 1 if index == part.current else 1
        return None

    def _forced(self, part: _Part) -> Choice | None:
        """The stagnation rule. It never ends an only instruction, nor the last while a goal is being watched for."""
        if part.repeats < self._minds.patience:
            return None
        if part.current + 1 < len(part.acts):
            return part.acts[part.current + 1]
        return None if self._goal_monitor.stages or len(part.acts) == 1 else Finish()

    def _stall(self) -> str | None:
        """The time limit may come before a silent model's or policy's own deadline."""
        if (wait := self._agent_group.thinking.longest_wait) > (self._team.time - self._agent_group.started_at) / 2:
            return f"a model has not answered for {wait:.3g} s"
        if self._agent_group.host and (
            absent := [arm for arm in self._agent_group.host.absent() if arm in self._parts]
        ):
            return f"there is no agent for {', '.join(absent)}"
        for arm, part in self._parts.items():
            if part.job and not part.job.ended and not part.served:
                return f"the policy of {arm} gave it nothing to do"
        return None

    def _raise_errors(self) -> None:
        for part in self._parts.values():
            if part.job and part.job.error:
                raise part.job.error

    def _missing(self) -> list[str]:
        state = self._team.state
        return self._goal_monitor.missing(state.scene(), state.held)
