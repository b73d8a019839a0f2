"""What a served cell is asked, and what it answers. A change here needs a new `rpc.VERSION`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from duomind_core.agents.messages import Message
from duomind_core.agents.observation import Choice, Observation, Option
from duomind_core.agents.usage import CallStatus, Usage
from duomind_core.arrays import Array
from duomind_core.cameras.frames import Frame, Intrinsics
from duomind_core.execution.jobs import Contact
from duomind_core.execution.policy_jobs import PolicyStatus
from duomind_core.runtime.point_clouds import CloudSummary
from duomind_core.runtime.status import Blocker, Fault, Status
from duomind_core.transport.failure import Failure
from duomind_core.transport.rpc import MAX_PAYLOAD
from duomind_core.transport.wire import Wire
from duomind_core.workcell.arm import ArmState

MAX_MESSAGE_CHARACTERS = 4096  # of one agent's message to its peers, as JSON


@dataclass(frozen=True, slots=True)
class Describe:
    """Asks for the cell file's content and the names of its files, as JSON."""


@dataclass(frozen=True, slots=True)
class Fetch:
    """Asks for some bytes of one of those files. An agent and a script send it alike, and get the bytes alone."""

    name: str
    offset: int


@dataclass(frozen=True, slots=True)
class Leave:
    failure: str | None = None  # an agent's, which ends the run


# From an agent. Its arm is that of its session, and is never taken from a message.


@dataclass(frozen=True, slots=True)
class Observe:
    """Asks for a `View`."""


@dataclass(frozen=True, slots=True)
class Look:
    """Asks for the frames of the global camera and the arm's own."""


@dataclass(frozen=True, slots=True)
class Submit:
    """Asks for the verifier's objection, if it has one."""

    plan: int  # that of the observation on which it was chosen
    choice: Choice


@dataclass(frozen=True, slots=True)
class Note:
    kind: Literal["yielded", "unasked", "forced", "escalated"]
    details: Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Exchanged:
    """One call to a model, as the record has it."""

    content: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Shown:
    """A frame that a model was sent."""

    camera: Literal["global", "wrist"]
    file: bytes
    stamp: int  # of its exposure


Entry = Message | Note | Exchanged | Shown
AgentRequest = Describe | Observe | Look | Submit | Leave


@dataclass(frozen=True, slots=True)
class Turn:
    """A request, and all that has happened at the agent since its last."""

    request: AgentRequest
    entries: tuple[Entry, ...] = ()
    thinking: CallStatus | None = None


@dataclass(frozen=True, slots=True)
class View:
    time: float
    plan: int
    observation: Observation | None
    messages: tuple[str, ...]  # since the last view; in the first, each arm's latest
    over: bool


# From a script. Each is answered with `News`.


@dataclass(frozen=True, slots=True)
class Do:
    """Calls a method of `Arm`. An action comes back as its number and its steps in words."""

    arm: str
    method: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Achieve:
    """Its action comes back as that of a `Do`."""

    goals: tuple[Mapping[str, Any], ...]  # as in a cell file


@dataclass(frozen=True, slots=True)
class Measure:
    arm: str | None  # None for the whole cell


@dataclass(frozen=True, slots=True)
class Cancel:
    action: int


@dataclass(frozen=True, slots=True)
class Command:
    name: Literal["watch", "stop", "recover"]


@dataclass(frozen=True, slots=True)
class Find:
    names: tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Sense:
    """A part of the points or the depth image of `source`, which are joined along their first axis."""

    kind: Literal["points", "depth"]
    source: str
    values: Any
    part: int  # counted from 0
    parts: int
    age: float | None
    max_age: float | None


@dataclass(frozen=True, slots=True, eq=False)
class SetPose:
    object: str
    X_world: Array
    age: float | None


@dataclass(frozen=True, slots=True)
class Store:
    """Some bytes of a mesh for the script's next `AddObject`."""

    name: str
    offset: int
    content: bytes


@dataclass(frozen=True, slots=True)
class AddObject:
    name: str
    entry: str  # as JSON


@dataclass(frozen=True, slots=True)
class RemoveObject:
    name: str


@dataclass(frozen=True, slots=True)
class DescribeObjects:
    """Asks for the objects that have been removed and added since `Describe`'s cell, and their files, as JSON."""


_ObjectRequest = Store | AddObject | RemoveObject | DescribeObjects
ScriptRequest = Describe | Do | Achieve | Measure | Cancel | Command | Find | Sense | SetPose | Leave | _ObjectRequest


@dataclass(frozen=True, slots=True, eq=False)
class CellState:
    """A copy of `WorkspaceState`."""

    stamp: int
    objects: dict[str, Array]
    centres: dict[str, tuple[float, float, float]]
    tools: dict[str, Array]
    widths: dict[str, float]
    held: dict[str, str | None]


Outcome = tuple[int, Failure | None, Contact | None]  # of an action, by its number


@dataclass(frozen=True, slots=True)
class News:
    time: float
    ended: tuple[Outcome, ...]  # the script's actions that have for good, since the last news
    provisional: tuple[Outcome, ...]  # all that are done for now, and whose arms may be moved aside
    answer: Any
    object_changes: int = 0  # how many objects have been added or removed so far


_CHOICES = get_args(Choice)
_TO_AGENTS = (View, Observation, Option, *_CHOICES, Frame, Intrinsics)
TO_CELL = Wire(
    [*get_args(AgentRequest), *get_args(ScriptRequest), *get_args(Entry), *_CHOICES, Fetch, Turn, CallStatus, Usage],
    limit=MAX_PAYLOAD,
    finite=True,
)
FROM_CELL = Wire(
    [*_TO_AGENTS, News, CellState, ArmState, Contact, Status, Blocker, Fault, PolicyStatus, CloudSummary],
    limit=MAX_PAYLOAD,
)
