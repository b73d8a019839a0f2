"""Suction cups over ROS 2: a std_msgs/Bool switches each, and another reports its vacuum switch."""

from collections.abc import Sequence

from duomind_core.backends.protocol import Trajectory
from duomind_core.cell.ros2 import Ros2Spec
from duomind_core.errors import InputError
from duomind_core.transport.cdr import BOOL, encode_bool
from duomind_core.transport.cdr_decoder import decode_bool
from duomind_core.transport.dds import Participant


class SuctionValves:
    """Each is told its state on every tick, so a node that starts late or again is never left in the wrong one."""

    def __init__(self, participant: Participant, settings: Ros2Spec) -> None:
        self._valves = {
            index: (topic, participant.ros_writer(topic, BOOL, depth=1))
            for index, arm in enumerate(settings.arms.values())
            if (topic := arm.suction_command_topic)
        }

    def missing(self) -> str | None:
        unheard = (topic for topic, writer in self._valves.values() if not writer.matches)
        return next(
            (f"nothing subscribes to {topic} for a std_msgs/Bool, to switch the cup" for topic in unheard), None
        )

    def send(self, trajectories: Sequence[Trajectory]) -> None:
        for index, (_, writer) in self._valves.items():
            writer.write(encode_bool(trajectories[index].squeezing))


class VacuumSwitches:
    """A cup need not have one. A Bool has no stamp, so the last one counts for as long as its publisher is there."""

    def __init__(self, participant: Participant, settings: Ros2Spec) -> None:
        self._readers = {
            name: participant.ros_reader(topic, BOOL, reliable=False, depth=1)
            for name, arm in settings.arms.items()
            if (topic := arm.suction_state_topic)
        }
        self._sealed: dict[str, bool] = {}

    def read(self) -> dict[str, bool]:
        """By arm, whether its cup is sealed, if that is known."""
        for arm, reader in self._readers.items():
            try:
                for message in reader.take():
                    self._sealed[arm] = decode_bool(message)
            except InputError:
                self._sealed.pop(arm, None)
            if not reader.matches:
                self._sealed.pop(arm, None)
        return dict(self._sealed)
