"""A Franka Hand behind franka_ros2's gripper node, which takes only actions."""

from duomind_core.backends.hand_driver import STALL, HandDriver
from duomind_core.errors import BackendError
from duomind_core.transport.dds import Participant
from duomind_core.transport.services import ActionClient, TriggerClient

_TIMEOUT = STALL * 1e-9 + 1.0  # s; the hand has reported a stall by then


class GripperNode:
    """Its `gripper_action` is not used: that fails a grasp which ends over 5 mm from the width asked for."""

    def __init__(self, participant: Participant, name: str) -> None:
        self._move = ActionClient(participant, f"{name}/move", "franka_msgs/action/Move")
        self._grasp = ActionClient(participant, f"{name}/grasp", "franka_msgs/action/Grasp")
        self._stop = TriggerClient(participant, f"{name}/stop")
        self.clients = (self._move, self._grasp, self._stop)

    def missing(self) -> str | None:
        return next(filter(None, (client.missing() for client in self.clients)), None)

    def move(self, width: float, speed: float) -> bool:
        return self._move.call(width, speed, timeout=_TIMEOUT)

    def grasp(self, width: float, speed: float, force: float, inner: float, outer: float) -> bool:
        if not self._grasp.call(width, inner, outer, speed, force, timeout=_TIMEOUT):
            raise BackendError("the node aborted the goal; its log says why")
        return True

    def stop(self) -> bool:
        return self._stop.call(timeout=_TIMEOUT)


class NodeHand(HandDriver):
    """Its `width` is for the caller to set, from the node's joint states."""

    def __init__(self, participant: Participant, node: str, *, force: float) -> None:
        self.node = GripperNode(participant, node)
        super().__init__(self.node, force=force)

    def recover(self) -> None:
        """Leaves the fingers as they are until their goal changes. It waits, and raises if the node has gone."""
        self._changed_at = self._grip_changed_at = 0  # The clock may have gone back.
        if self.fault:
            self._await_calls()
            if cause := self.node.missing():
                raise BackendError(cause)
            self.fault = self._command = self._stop = self._sent = None
            self._interrupted = False

    def close(self) -> None:
        """What the fingers hold, they keep."""
        self._await_calls()
        for client in self.node.clients:
            client.close()
