"""The Franka Hand: it takes one command at a time, starts about a second later, and cannot be relied on to stop."""

import math
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from duomind_core.backends.protocol import MILLISECOND, Trajectory
from duomind_core.backends.threads import in_thread
from duomind_core.cell.fr3 import FINGER_SPEED, MAX_WIDTH
from duomind_core.errors import BackendError, require_between

_SPEED = 2 * FINGER_SPEED  # of the opening [m/s]
_SAME = 0.0005  # m
DEAD_TIME = 1000 * MILLISECOND  # from a command until the fingers start, as users of the FR3 have measured it
STALL = 4000 * MILLISECOND  # The dead time and a full stroke take 2 s.
_LAST_WAIT = 2.0  # s, for a command that is still open
_AT_REST = 10**12  # ns, later than any trajectory ends


def check_force(force: float) -> None:
    """The hand presses with about 30 N however little it is asked for."""
    require_between("grip_force", force, 30, 70)


class HandCommand(NamedTuple):
    width: float
    squeezing: bool

    @classmethod
    def of(cls, trajectory: Trajectory, now: int) -> Self:
        return cls(float(trajectory.widths(np.array([now + _AT_REST], dtype=np.int64))[0]), trajectory.squeezing)

    def differs(self, other: "HandCommand") -> bool:
        return self.squeezing != other.squeezing or (not self.squeezing and abs(self.width - other.width) > _SAME)

    def __str__(self) -> str:
        return "grasp" if self.squeezing else f"move to {self.width * 1e3:.0f} mm"


class HandDriver:
    """Sends one command for each stroke that the controller has claimed. Its owner keeps `width` up to date.

    Args:
        gripper: Has libfranka's `move` and `grasp`.
        force: Of a grasp [N].
        launch: Starts a call of one of those without waiting for it.
    """

    def __init__(
        self, gripper: Any, *, force: float, launch: Callable[[Callable[[], Any]], Future[Any]] = in_thread
    ) -> None:
        self.width = math.nan
        self.fault: str | None = None
        self._gripper, self._force, self._launch = gripper, force, launch
        self._sent: HandCommand | None = None  # None takes the first goal as done
        self._sent_at = 0
        self._call: Future[bool] | None = None

    def follow(self, goal: HandCommand, now: int) -> None:
        """Never waits. A goal that comes while a command is open is sent once that has returned."""
        self._sent = sent = self._sent or goal
        if self._call and not self.fault:
            self._supervise(self._call, now)
        if self._call or self.fault or not goal.differs(sent):
            return
        self._sent, self._sent_at = goal, now
        if goal.squeezing:  # Whatever width the fingers stop at counts as a grasp.
            self._call = self._launch(partial(self._gripper.grasp, 0.0, _SPEED, self._force, MAX_WIDTH, 2 * MAX_WIDTH))
        elif sent.squeezing:  # A move into what they hold would never end.
            self._move(max(goal.width, self.width + _SAME))
        elif not abs(goal.width - self.width) <= _SAME:
            self._move(goal.width)

    def wait(self) -> None:
        """Gives an open command a moment to return."""
        if self._call:
            wait([self._call], _LAST_WAIT)

    def recover(self) -> None:
        """Clears the fault, and does not repeat the command that failed. Raises BackendError while that is open."""
        if not self.fault:
            return
        self.wait()
        if self._call and not self._call.done():
            raise BackendError(f"the hand is still trying to {self._sent}: take away what is in the fingers' way")
        self.fault = self._call = None

    def _move(self, width: float) -> None:
        self._call = self._launch(partial(self._gripper.move, min(max(width, 0.0), MAX_WIDTH), _SPEED))

    def _supervise(self, call: Future[bool], now: int) -> None:
        where = f"the fingers are at {self.width * 1e3:.0f} mm"
        if call.done():
            self._call = None
            if error := call.exception():
                where = str(error)
            if error or not call.result():
                self.fault = f"its hand failed to {self._sent}: {where}"
                if self._sent and self._sent.squeezing:
                    self.fault += ". A hand refuses if it grips already, and may if the object fills its opening"
        elif now - self._sent_at > STALL:
            self.fault = f"its hand has stalled: it did not {self._sent} in {STALL * 1e-9:g} s, and {where}"
