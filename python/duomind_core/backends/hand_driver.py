"""The Franka Hand. It takes one command at a time and every call to it waits, so all calls run on other threads."""

import math
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, Self

import numpy as np

from duomind_core.backends.protocol import MILLISECOND, Trajectory
from duomind_core.backends.threads import in_thread
from duomind_core.cell.fr3 import FINGER_SPEED, MAX_WIDTH
from duomind_core.errors import require_between

_SPEED = 2 * FINGER_SPEED  # of the opening [m/s]
_SAME = 0.0005  # m
# A width is sent once it has stood for this long, or has run this far [m] from the last one sent.
_STEADY, _STRIDE = 40 * MILLISECOND, 0.02
# Gripping or letting go is sent at once, unless it last changed this recently.
_HOLD_OFF = 300 * MILLISECOND
STALL = 3000 * MILLISECOND  # A full stroke takes 0.8 s.
_AT_REST = 10**12  # ns, later than any trajectory ends


def check_force(force: float) -> None:
    require_between("grip_force", force, 1, 70)


class HandCommand(NamedTuple):
    width: float
    squeezing: bool

    @classmethod
    def of(cls, trajectory: Trajectory, now: int) -> Self:
        return cls(float(trajectory.widths(np.array([now + _AT_REST], dtype=np.int64))[0]), trajectory.squeezing)

    def differs(self, other: "HandCommand", by: float) -> bool:
        return self.squeezing != other.squeezing or (not self.squeezing and abs(self.width - other.width) > by)


class HandDriver:
    """Sends only widths that are claimed already, so the fingers lag their command and never lead it.

    `gripper` has libfranka's `move`, `grasp` and `stop`.
    """

    def __init__(self, gripper: Any, *, force: float) -> None:
        self.width = math.nan  # as last reported
        self.fault: str | None = None
        self._gripper, self._force = gripper, force
        self._sent: HandCommand | None = None  # None takes the next goal as done
        self._wanted = HandCommand(0.0, False)
        self._interrupted = False
        self._changed_at = self._sent_at = self._grip_changed_at = 0
        self._command: Future[bool] | None = None
        self._stop: Future[bool] | None = None

    def follow(self, goal: HandCommand, now: int) -> None:
        if self.fault:
            return
        if goal.differs(self._wanted, _SAME / 10):
            self._wanted, self._changed_at = goal, now
        self._sent = sent = self._sent or goal
        if self._command:
            self._supervise(self._command, sent, now)
        if self._command or self.fault or not self._pending(sent):
            return
        if goal.squeezing != sent.squeezing:
            due = now - self._grip_changed_at >= _HOLD_OFF
        else:
            due = now - self._changed_at >= _STEADY or goal.differs(sent, _STRIDE)
        if due:
            self._grip_changed_at = now if goal.squeezing != sent.squeezing else self._grip_changed_at
            holding = sent.squeezing and not self._interrupted
            self._sent, self._sent_at, self._interrupted = goal, now, False
            self._command = in_thread(lambda: self._carry_out(goal, holding=holding))

    def _await_calls(self, *others: Future[Any] | None) -> None:
        wait([call for call in (self._command, self._stop, *others) if call], STALL * 1e-9 / 2)

    def _pending(self, sent: HandCommand) -> bool:
        return self._interrupted or self._wanted.differs(sent, _SAME)

    def _supervise(self, command: Future[bool], sent: HandCommand, now: int) -> None:
        if command.done() and (self._stop is None or self._stop.done()):
            # Closing fingers may well meet something. The controller sees that in their width.
            blocked = not command.exception() and not command.result() and sent.width > self.width + 10 * _SAME
            if self._stop is None and (blocked or command.exception()):
                cause = command.exception() or f"the fingers are at {self.width * 1e3:.0f} mm"
                self.fault = f"its hand failed to {_describe(sent)}: {cause}"
            self._command = self._stop = None
            return
        if now - self._sent_at > STALL:
            self.fault = f"its hand has stalled: it did not {_describe(sent)} in {STALL * 1e-9:g} s"
        if self._stop is None and (self.fault or self._contradicts(sent)):
            self._stop, self._interrupted = in_thread(self._gripper.stop), True

    def _contradicts(self, sent: HandCommand) -> bool:
        """Whether the command under way leads anywhere but towards the newest goal."""
        if sent.squeezing or self._wanted.squeezing:
            return sent.squeezing != self._wanted.squeezing
        least, most = sorted((self.width, self._wanted.width))
        return not least - 10 * _SAME <= sent.width <= most + 10 * _SAME

    def _carry_out(self, goal: HandCommand, *, holding: bool) -> bool:
        gripper = self._gripper
        if goal.squeezing:  # Whatever width the fingers stop at counts as a grasp.
            return bool(gripper.grasp(0.0, _SPEED, self._force, MAX_WIDTH, 2 * MAX_WIDTH))
        if holding:
            gripper.stop()
        return bool(gripper.move(min(max(goal.width, 0.0), MAX_WIDTH), _SPEED))


def _describe(goal: HandCommand) -> str:
    return "grasp" if goal.squeezing else f"move to {goal.width * 1e3:.0f} mm"
