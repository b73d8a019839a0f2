"""A Franka Hand behind franka_ros2's gripper node, which takes only actions."""

from duomind_core.backends.hand_driver import HandDriver
from duomind_core.errors import BackendError
from duomind_core.transport.dds import Participant
from duomind_core.transport.services import ActionClient

_TIMEOUT = 200.0  # s; a blocked move is given up by the hand itself after two or three minutes


class GripperNode:
    """Its `gripper_action` is not used: that fails a grasp which ends over 5 mm from the width asked for."""

    def __init__(self, participant: Participant, name: str) -> None:
        self._move = ActionClient(participant, f"{name}/move", "franka_msgs/action/Move")
        self._grasp = ActionClient(participant, f"{name}/grasp", "franka_msgs/action/Grasp")
        self.clients = (self._move, self._grasp)

    def missing(self) -> str | None:
        return next(filter(None, (client.missing() for client in self.clients)), None)

    def move(self, width: float, speed: float) -> bool:
        return self._move.call(width, speed, timeout=_TIMEOUT)

    def grasp(self, width: float, speed: float, force: float, inner: float, outer: float) -> bool:
        return self._grasp.call(width, inner, outer, speed, force, timeout=_TIMEOUT)


class NodeHand(HandDriver):
    """Its `width` is for the caller to set, from the node's joint states."""

    def __init__(self, participant: Participant, node: str, *, force: float) -> None:
        self.node = GripperNode(participant, node)
        super().__init__(self.node, force=force)

    def recover(self) -> None:
        """It also raises if the node has gone."""
        if self.fault and (cause := self.node.missing()):
            raise BackendError(cause)
        super().recover()

    def close(self) -> None:
        """What the fingers hold, they keep."""
        self.wait()
        for client in self.node.clients:
            client.close()
