"""What a page is shown, and what its operator may ask for."""

from dataclasses import dataclass

from duomind_core.arrays import Array

CLAIM_SAMPLES = 3
MIN_SPEED = 0.1
# Events that a live page is not sent: they hold whole prompts and chunks.
BULKY_TOPICS = frozenset({"models", "chunks"})


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Arrays follow the cell file's order."""

    time: float
    joints: Array
    widths: Array
    object_poses: Array | None  # None where a record does not show them
    ahead: tuple[Array, ...] = ()  # for each arm, joint positions along its committed trajectory; none at rest


@dataclass(frozen=True, slots=True)
class Proposal:
    """An agent's choice that waits for the operator."""

    number: int
    arm: str
    sentence: str
    admissible: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class OperatorSettings:
    stopped: bool = False
    speed: float = 1.0  # a share of the cell's own
    asks: bool = False  # whether instructions wait for approval
    proposals: tuple[Proposal, ...] = ()


@dataclass(frozen=True, slots=True)
class Stop:
    pass


@dataclass(frozen=True, slots=True)
class Resume:
    pass


@dataclass(frozen=True, slots=True)
class SetSpeed:
    share: float


@dataclass(frozen=True, slots=True)
class AskFirst:
    on: bool


@dataclass(frozen=True, slots=True)
class Approve:
    """With another sentence than the proposal's own, it is a revision."""

    number: int
    sentence: str


@dataclass(frozen=True, slots=True)
class Say:
    text: str


Command = Stop | Resume | SetSpeed | AskFirst | Approve | Say
