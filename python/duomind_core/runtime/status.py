"""What the controller says of an arm."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array

State = Literal["idle", "moving", "waiting", "yielding", "stuck", "fault"]
ChunkState = Literal["playing", "finished", "cut_short"]
BlockerKind = Literal["arm", "obstacle", "zone", "itself", "cloud"]
_Xyz = tuple[float, float, float]
RawBlocker = tuple[BlockerKind, str, str] | tuple[BlockerKind, str, str, _Xyz]  # as the core gives it
FaultKind = Literal["stopped", "invalid_state", "stale_state", "tracking", "clock_jump", "fingers", "robot", "camera"]


@dataclass(frozen=True, slots=True)
class Blocker:
    """What is in an arm's way, and which of the arm's bodies it holds up."""

    kind: BlockerKind
    name: str
    body: str
    xyz: _Xyz | None = None  # of a point cloud, a place on the voxels that are too near

    def __str__(self) -> str:
        if self.xyz:
            return "the point cloud at ({:.2f}, {:.2f}, {:.2f})".format(*self.xyz)
        return {"zone": f"zone {self.name}", "itself": "its own body"}.get(self.kind, self.name)


@dataclass(frozen=True, slots=True, eq=False)
class Fault:
    """Why an arm has stopped, with the last second of states and commands of the arm that caused it."""

    kind: FaultKind
    arm: str | None  # None if no arm's state caused it
    stamp: int
    amount: float  # the tracking error [m], or the state's age or the clock's jump [s]
    stamps: NDArray[np.int64] = field(repr=False)
    measured: Array = field(repr=False)
    commanded: Array = field(repr=False)
    report: str = ""  # what the back end said of a robot's own fault

    def __str__(self) -> str:
        return {
            "stopped": "stop() was called",
            "invalid_state": f"the measured state of {self.arm} is not finite, or far outside its limits",
            "stale_state": f"the measured state of {self.arm} is stale: its age is {self.amount:.3g} s",
            "tracking": f"tracking error: {self.arm} is {self.amount * 1e3:.1f} mm from its command",
            "clock_jump": f"the clock jumped by {self.amount:+.3g} s",
            "fingers": f"the fingers of {self.arm} have stopped {self.amount * 1e3:.1f} mm from their command",
            "camera": self.report,
            "robot": f"{self.arm}: {self.report}",
        }[self.kind]


@dataclass(frozen=True, slots=True)
class Status:
    state: State
    blocker: Blocker | None
    blocked_seconds: float  # for how long it has stood still, held up by something that has no ticket to pass
    residual: float  # how far a stuck tool is from its pose target [m]; a radian counts as 0.1 m
    actions_played: int  # of the last chunk
    fault: Fault | None
    chunk: ChunkState | None = None  # what has become of the last one, if there was any

    @property
    def waiting_for(self) -> str | None:
        return self.blocker.name if self.blocker else None

    def __str__(self) -> str:
        if self.fault:
            return f"fault: {self.fault}"
        if self.blocker:
            words = {"yielding": "yielding to", "stuck": "stuck, waiting for"}.get(self.state, "waiting for")
            return f"{words} {self.blocker}"
        if self.state == "idle" and self.chunk == "cut_short":
            return "idle, with its last chunk cut short"
        return f"stuck {self.residual:.3f} m from its target" if self.state == "stuck" else self.state
