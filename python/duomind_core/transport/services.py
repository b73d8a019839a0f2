"""Clients of ROS 2 services and actions whose server runs on rmw_fastrtps. Calls wait, so they are not for the tick.

That layer sends a request as a plain message, and pairs it with its reply in DDS's own header, which we cannot read.
An action's goal is therefore followed on its status topic. rmw_cyclonedds lays requests out otherwise.
"""

import struct
import threading
import time
import uuid
from collections.abc import Callable
from typing import TypeVar

from duomind_core.errors import BackendError
from duomind_core.transport.cdr import ENCAPSULATION
from duomind_core.transport.dds import FAST_DDS, Participant, Reader, ros_type

T = TypeVar("T")

_POLL = 0.01  # s
_SUCCEEDED, _CANCELED, _ABORTED = b"\4", b"\5", b"\6"


class _Client:
    def __init__(self, participant: Participant, name: str, service: str, kind: str, answers: Reader) -> None:
        self._name, self._answers = name, answers
        self._requests = participant.writer(f"rq{service}Request", ros_type(f"{kind}_Request"))
        self._one_at_a_time = threading.Lock()
        self._closed = threading.Event()

    def missing(self) -> str | None:
        """Why it cannot be called."""
        if not (vendors := self._requests.vendors) or not self._answers.matches:
            return f"nothing serves {self._name}"
        if len(vendors) > 1:
            return f"{self._name} has several servers: give each a namespace of its own"
        if vendors != [FAST_DDS]:
            return f"{self._name} is not on Fast DDS: start its node with RMW_IMPLEMENTATION=rmw_fastrtps_cpp"
        return None

    def close(self) -> None:
        """Ends any wait. The server carries on."""
        self._closed.set()
        with self._one_at_a_time:
            pass

    def _ask(self, request: bytes, read: Callable[[bytes], T | None], timeout: float) -> T:
        deadline = time.monotonic() + timeout
        with self._one_at_a_time:
            if cause := "the client is closed" if self._closed.is_set() else self.missing():
                raise BackendError(cause)
            self._answers.take()
            self._requests.write(request)
            while not self._closed.wait(_POLL):
                for message in self._answers.take():
                    if (answer := read(message)) is not None:
                        return answer
                if time.monotonic() > deadline:
                    break
        raise BackendError(f"{self._name} did not finish in {timeout:g} s")


class ActionClient(_Client):
    """For a `kind`, such as `franka_msgs/action/Move`, whose goal has only float64 fields."""

    def __init__(self, participant: Participant, name: str, kind: str) -> None:
        statuses = participant.ros_reader(f"{name}/_action/status", "action_msgs/msg/GoalStatusArray", latched=True)
        super().__init__(participant, name, f"{name}/_action/send_goal", f"{kind}_SendGoal", statuses)

    def call(self, *fields: float, timeout: float) -> bool:
        """Whether the goal succeeded. One that is rejected has no status, and times out."""
        goal = uuid.uuid4().bytes

        def outcome(statuses: bytes) -> bool | None:
            before, _, after = statuses.partition(goal)
            status = after[-len(before) % 4 + 8 :][:1]  # past the goal's stamp, which is aligned
            return status == _SUCCEEDED if status in (_SUCCEEDED, _CANCELED, _ABORTED) else None

        return self._ask(ENCAPSULATION + goal + struct.pack(f"<{len(fields)}d", *fields), outcome, timeout)
