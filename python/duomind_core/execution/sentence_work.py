"""Work without a task plan: each agent picks sentences for its arm's policy until it is done, or the goal holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from duomind_core.agents.agent_group import AgentGroup, TimeLimitError
from duomind_core.agents.minds import Minds
from duomind_core.agents.observation import WAIT, Choice, Finish, Observation, Option
from duomind_core.cell.cell import Cell
from duomind_core.cell.schema import MAX_INSTRUCTIONS
from duomind_core.errors import InputError, MotionError, StepRefusedError
from duomind_core.execution.control_loop import ControlLoop
from duomind_core.execution.jobs import Job
from duomind_core.execution.verdict import JUDGING_DELAY, confirm
from duomind_core.planning.check import check_cell, takes_only_picks
from duomind_core.planning.goals import word_task
from duomind_core.planning.goals.monitor import GoalMonitor, word_missing
from duomind_core.planning.instructions import Act
from duomind_core.runtime.live_cell import TICK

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
    own = {arm: tuple(dict.fromkeys(step.words.sentence for step in steps if step.arm == arm)) for arm in cell.arms}
    return {arm: sentences or (word_task(cell.spec),) for arm, sentences in own.items()}


@dataclass(slots=True)
class _ArmProgress:
    """One arm's way through its sentences."""

    acts: list[Act]
    current: int = 0
    repeats: int = 0  # how often in a row the current one has been chosen
    job: Job | None = None
    served: bool = False  # whether its policy has ever given it a chunk
    finished: bool = False


class SentenceWork:
    """Offers the agents their policies' sentences, and watches for the goal."""

    def __init__(
        self, loop: ControlLoop, agent_group: AgentGroup, minds: Minds, sentences: Mapping[str, Sequence[str]]
    ) -> None:
        self.plan = self.turns = 0
        self._goal_monitor = GoalMonitor(loop.cell.spec.success or loop.cell.spec.goal)
        self._loop, self._agent_group, self._minds = loop, agent_group, minds
        self._arms = {arm: _ArmProgress([Act(text, minds.interval) for text in own]) for arm, own in sentences.items()}

    def run(self) -> bool | None:
        """True once the goals hold, or None if nothing can tell. Raises a DuoMindError that says why they do not."""
        loop, judged = self._loop, bool(self._goal_monitor.stages)
        ending = "every arm is done"
        loop.find()
        try:
            while not all(progress.finished for progress in self._arms.values()):
                self._agent_group.step()
                self._agent_group.tick()
                self._raise_errors()
                self._goal_monitor.follow(loop.state, loop.time)
                if judged and loop.live.objects_still_for >= JUDGING_DELAY and not self._missing():
                    ending = "the goal holds"
                    break
        except TimeLimitError as limit:
            ending = str(limit)
            if stall := self._stall():
                raise TimeLimitError(f"{ending}, and {stall}") from None
        self._agent_group.note(None, "ended", reason=ending)
        loop.come_to_rest()
        if not judged:
            return None
        loop.sleep(JUDGING_DELAY)
        if missing := self._missing():
            raise MotionError(f"{ending}, but {word_missing(loop.state.scene(), missing)}")
        return confirm(loop.live, self._goal_monitor)

    def observe(self, arm: str) -> Observation | None:
        loop, progress = self._loop, self._arms.get(arm)
        if progress is None or progress.finished:
            return None
        # The next decision is asked for so that it arrives as this one runs out.
        lead = TICK + self._agent_group.call_status.last_delay
        if progress.job and not progress.job.ended:
            # A sentence that the policy has not begun to follow is never replaced, or a silent policy would go unseen.
            followed = loop.dispatcher.policy_jobs.followed_for(progress.job)
            progress.served |= followed > 0
            if not followed or followed + TICK < self._minds.interval - lead - TICK / 2:
                return None
        acts = progress.acts[progress.current :] + progress.acts[: progress.current]
        options = [*(Option(act, act.text, "") for act in acts), _DONE]
        if forced := self._forced(progress):
            options = [option for option in options if option.instruction == forced]
        status = f"I have followed '{acts[0]}' for {progress.repeats * self._minds.interval:g} s."
        return Observation(
            arm=arm,
            time=loop.time,
            task=loop.cell.spec.instruction,
            objects=loop.state.centres,
            holding=loop.state.held[arm],
            options=tuple(options),
            scheduled=options[0].instruction,
            status=status if progress.repeats else "",
            forced=forced is not None,
        )

    def submit(self, arm: str, choice: Choice) -> str | None:
        progress = self._arms[arm]
        if forced := self._forced(progress):
            reason = f"'{progress.acts[progress.current]}' was chosen {progress.repeats} times in a row"
            self._agent_group.note(arm, "forced", instruction=str(choice := forced), reason=reason)
        if isinstance(choice, Finish):
            progress.finished = True
            return None
        if not isinstance(choice, Act) or choice not in progress.acts:
            return f"{arm} cannot {choice}: it is not an admissible instruction"
        try:
            progress.job = self._loop.submit(arm, choice)
        except StepRefusedError as refusal:
            return str(refusal)
        index = progress.acts.index(choice)
        progress.current, progress.repeats = index, progress.repeats + 1 if index == progress.current else 1
        return None

    def _forced(self, progress: _ArmProgress) -> Choice | None:
        """The stagnation rule. It never ends an only instruction, nor the last while a goal is being watched for."""
        if progress.repeats < self._minds.patience:
            return None
        if progress.current + 1 < len(progress.acts):
            return progress.acts[progress.current + 1]
        return None if self._goal_monitor.stages or len(progress.acts) == 1 else Finish()

    def _stall(self) -> str | None:
        """The time limit may come before a silent model's or policy's own deadline."""
        if (wait := self._agent_group.call_status.longest_wait) > (self._loop.time - self._agent_group.started_at) / 2:
            return f"a model has not answered for {wait:.3g} s"
        if absent := [arm for arm in self._agent_group.absent() if arm in self._arms]:
            return f"there is no agent for {', '.join(absent)}"
        for arm, progress in self._arms.items():
            if progress.job and not progress.job.ended and not progress.served:
                return f"the policy of {arm} gave it nothing to do"
        return None

    def _raise_errors(self) -> None:
        for progress in self._arms.values():
            if progress.job and progress.job.error:
                raise progress.job.error

    def _missing(self) -> list[str]:
        state = self._loop.state
        return self._goal_monitor.missing(state.scene(), state.held)
