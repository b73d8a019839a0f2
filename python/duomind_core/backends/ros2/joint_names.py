"""Which of the cell's joints a ROS 2 message speaks of. Joints are matched by name, never by their order."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from duomind_core.cell import fr3
from duomind_core.cell.ros2 import Ros2Spec

JOINTS = len(fr3.JOINTS)
COLUMNS = JOINTS + 2  # An arm's row holds its joints, then its two fingers.
CONTACTS_TOPIC = "/duomind/contacts"  # a latched std_msgs/String: JSON, a list of [name, name, stamp]

Indices = NDArray[np.intp]


class JointTopic:
    """One topic, and the joints on it: their `names`, and their `places` in a flat array of all arms' rows."""

    def __init__(self, topic: str, places: dict[str, int]) -> None:
        self.topic = topic
        self.names = tuple(places)
        self.places: Indices = np.array(list(places.values()))
        self._places = places
        self.find = lru_cache(maxsize=16)(self._find)

    def _find(self, names: Sequence[str]) -> tuple[Indices, Indices]:
        """For the joints that we know among a message's, where they are in it and what their places are."""
        known = [index for index, name in enumerate(names) if name in self._places]
        return np.array(known, np.intp), np.array([self._places[names[index]] for index in known], np.intp)


def joint_topics(settings: Ros2Spec, kind: Literal["state", "command"]) -> list[JointTopic]:
    """`settings` is what `CellSpec.ros2_settings` gives."""
    by_topic: dict[str, dict[str, int]] = {}
    for row, arm in enumerate(settings.arms.values()):
        fingers = () if kind == "command" and arm.gripper_node else arm.fingers
        for column, name in enumerate((*arm.joints, *fingers)):
            topic = getattr(arm, f"{kind}_topic" if column < JOINTS else f"gripper_{kind}_topic")
            by_topic.setdefault(topic, {})[name] = row * COLUMNS + column
    return [JointTopic(topic, places) for topic, places in by_topic.items()]
