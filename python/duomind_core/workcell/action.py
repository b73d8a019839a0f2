"""The handle that a script gets for each thing that it has told an arm to do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from duomind_core.errors import DuoMindError
from duomind_core.execution.control_loop import ControlLoop
from duomind_core.execution.executive import Executive
from duomind_core.execution.jobs import Contact, Job
from duomind_core.execution.orders import Order


class ActionStatus(NamedTuple):
    done: bool
    is_final: bool
    error: DuoMindError | None
    contact: Contact | None = None


class Waiter(Protocol):
    def wait(self, *actions: "Action", timeout: float | None = None) -> None: ...


class Action(ABC):
    """An instruction that an arm of `workcell` has accepted. In simulation, it runs while anyone waits."""

    def __init__(self, workcell: Waiter) -> None:
        self._workcell = workcell

    @property
    def done(self) -> bool:
        """Whether it has ended, well or not. A move is not done while its arm is off its goal to make room."""
        return self._fresh_status().done

    @property
    def is_final(self) -> bool:
        """Whether it is done for good. An arm's last move is not, since the arm may yet be moved off its goal."""
        return self._fresh_status().is_final

    @property
    def error(self) -> DuoMindError | None:
        """Why it has failed, if it has."""
        return self._fresh_status().error

    @property
    def contact(self) -> Contact | None:
        """Where a guarded move met its force, or another move in contact was held off its goal. Otherwise None."""
        return self._fresh_status().contact

    @property
    @abstractmethod
    def steps(self) -> str:
        """What it does, in words."""

    def wait(self, *, timeout: float | None = None) -> None:
        """Runs the cell until the action is done, and raises its error.

        Args:
            timeout: In seconds of the cell's time. After that it raises MotionError, and the action goes on.
        """
        self._workcell.wait(self, timeout=timeout)

    @abstractmethod
    def cancel(self) -> None:
        """Cancels it and what was queued behind it. The arm brakes on its path, and keeps hold of any load."""

    @abstractmethod
    def _status(self) -> ActionStatus:
        """As far as this process knows."""

    def _fresh_status(self) -> ActionStatus:
        return self._status()

    def __repr__(self) -> str:
        status = self._fresh_status()
        return f"<Action {self.steps}; {status.error or 'done' if status.done else 'pending'}>"


class LocalAction(Action):
    """Some jobs of a cell in this process."""

    def __init__(self, workcell: Waiter, loop: ControlLoop, jobs: Sequence[Job]) -> None:
        super().__init__(workcell)
        self._loop, self._jobs = loop, jobs

    @property
    def steps(self) -> str:
        return ", ".join(f"{job.arm}: {job.instruction}" for job in self._jobs)

    def cancel(self) -> None:
        with self._loop.lock:
            for job in self._jobs:
                self._loop.dispatcher.cancel(job)

    def _status(self) -> ActionStatus:
        done, goals = self._loop.are_done(self._jobs), self._loop.dispatcher.jobs.goals
        is_final = done and not any(goals.get(job.arm) is job for job in self._jobs)
        error = next((job.failure for job in self._jobs if job.failure), None)
        return ActionStatus(done, is_final, error, next((job.contact for job in self._jobs if job.contact), None))


class OrderAction(Action):
    """Goals that the executive of a cell in this process works toward."""

    def __init__(self, workcell: Waiter, loop: ControlLoop, executive: Executive, order: Order) -> None:
        super().__init__(workcell)
        self._loop, self._executive, self._order = loop, executive, order

    @property
    def steps(self) -> str:
        return self._order.words

    def cancel(self) -> None:
        with self._loop.lock:
            self._executive.cancel(self._order)

    def _status(self) -> ActionStatus:
        done = self._order.done and (not self._order.error or self._loop.are_done(self._order.jobs))
        return ActionStatus(done, done, self._order.error)
