"""Which of the cell's joints a ROS 2 message speaks of. Joints are matched by name, never by their order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.robots.cell_arms import robot_models
from duomind_core.cell.ros2 import Ros2Spec
from duomind_core.cell.schema import CellSpec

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


class JointLayout:
    """A row of `columns` for each arm: its joints, zeros up to column `joints`, and then its gripper's joints.

    `settings` takes the place of the cell's own, and may leave arms out.
    """

    def __init__(self, spec: CellSpec, settings: Ros2Spec | None = None) -> None:
        models = robot_models(spec)
        self.settings = settings or spec.ros2_settings(models)
        arms = self.settings.arms
        robots = [models[name].robot for name in arms]
        self.counts = [len(robot.joints) for robot in robots]
        self.joints = max(self.counts, default=0)
        self.columns = self.joints + 2
        # Each is cut down to the joints that have names on ROS 2.
        self.fingers = [_first_joints(models[name].gripper, len(arm.fingers or ())) for name, arm in arms.items()]
        self.lower, self.upper = np.zeros((2, len(arms), self.columns))
        for row, (robot, fingers) in enumerate(zip(robots, self.fingers, strict=True)):
            self.lower[row, : self.counts[row]], self.upper[row, : self.counts[row]] = robot.lower, robot.upper
            if fingers:
                self.lower[row, self.gripper_columns(row)] = fingers.positions.min(axis=0)
                self.upper[row, self.gripper_columns(row)] = fingers.positions.max(axis=0)

    def gripper_columns(self, row: int) -> slice:
        fingers = self.fingers[row]
        return slice(self.joints, self.joints + (len(fingers.joints) if fingers else 0))

    def width(self, row: int, positions: Array) -> float:
        """The opening between an arm's fingers, from the positions in its row."""
        fingers, own = self.fingers[row], positions[self.gripper_columns(row)]
        if not np.isfinite(own).all():
            return np.nan
        return fingers.width_at(own) if fingers else 0.0

    def topics(self, kind: Literal["state", "command"]) -> list[JointTopic]:
        by_topic: dict[str, dict[str, int]] = {}
        for row, arm in enumerate(self.settings.arms.values()):
            for index, (key, name) in enumerate(arm.topic_keys(kind)):
                column = index if index < self.counts[row] else index - self.counts[row] + self.joints
                by_topic.setdefault(getattr(arm, key), {})[name] = row * self.columns + column
        return [JointTopic(topic, places) for topic, places in by_topic.items()]


def _first_joints(fingers: Fingers | None, count: int) -> Fingers | None:
    if fingers is None or not count:
        return None
    return replace(fingers, joints=fingers.joints[:count], positions=fingers.positions[:, :count])
