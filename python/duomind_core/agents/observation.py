"""What an agent knows of its arm and the cell. It is plain data, so an agent need not share the arm's process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from duomind_core.agents.messages import Message
from duomind_core.cameras.frames import Frame
from duomind_core.planning.instructions import Instruction

WAIT = "wait"


@dataclass(frozen=True, slots=True)
class Finish:
    """Where no task plan says when the work is over, an agent says so."""

    def __str__(self) -> str:
        return "done"


Choice = Instruction | Finish


@dataclass(frozen=True, slots=True)
class Option:
    """An admissible instruction, and the words in which agents speak of it."""

    instruction: Choice
    sentence: str  # the same for a pick and its place: "put B1 on the stack"
    subgoal: str
    own: bool = True  # False for a transfer that the plan gives to another arm
    claim: str | None = None  # its object, if another arm could take that too
    distance: float = 0.0  # from the arm's base to that object [m]
    continues: bool = False  # it is a further step of what the arm last chose


@dataclass(frozen=True, slots=True)
class Observation:
    """What an orchestrator decides from: one arm's view of the task, at `time` seconds on the cell's clock."""

    arm: str
    time: float
    task: str
    objects: Mapping[str, tuple[float, float, float]]  # centres in the world [m]
    holding: str | None  # once the instructions already accepted have run
    options: tuple[Option, ...]  # the arm's next by the schedule comes first
    scheduled: Choice | None  # the one that the schedule wants now; None if it wants the arm to wait
    status: str = ""  # how far the task has come
    plan: int = 0  # rises when a failure has made earlier choices void
    failure: str | None = None  # what ended the plan before this one
    refusal: str | None = None  # why the arm's last choice was refused
    forced: bool = False  # the stagnation rule has left it only the scheduled instruction
    awaited: tuple[tuple[str, str], ...] = ()  # (arm, sentence) of unfinished steps that the scheduled one follows
    peers: tuple[Message, ...] = ()  # each one's latest message, the newest last
    operator: tuple[str, ...] = ()  # the last few messages of the person at the live page, the newest last
    stamp: int = 0  # `time` on the back end's clock [ns], on which frames are stamped too

    @property
    def admissible(self) -> tuple[Choice, ...]:
        """The instructions of `options`, in the same order."""
        return tuple(option.instruction for option in self.options)


class ArmPort(Protocol):
    """An agent's only way to its arm."""

    def observe(self) -> Observation | None:
        """None while the arm has enough to do, or nothing that it may do."""

    def submit(self, instruction: Choice) -> str | None:
        """Returns the verifier's reason if it refuses."""

    def look(self) -> Mapping[str, Frame]:
        """The newest frames of the "global" camera and of its own "wrist". Raises CameraError for one that is stale."""

    def note(self, kind: str, **details: Any) -> None:
        """Records and counts something that the agent did of its own accord."""
