"""RoboPoly makes one policy object for each robot. Two that are made from one configuration share a team."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from duomind_core.arrays import Image
from duomind_core.errors import InputError
from duomind_core.harnesses.client import open_team, require_arms
from duomind_core.harnesses.maniskill import DRIVE_LAG, JOINTS, STROKE, panda_action
from duomind_core.harnesses.protocol import Sample, Waypoint

_ROBOTS = 2


class _Pair:
    """In each step robot 0 must answer before robot 1 is shown its state, so the team sees robot 1 one step late."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = dict(config)
        self.team = open_team(config, profile="robopoly", drive_lag=DRIVE_LAG)
        require_arms(self.team, "RoboPoly", arms=_ROBOTS, joints=JOINTS)
        self.reset()

    def reset(self) -> None:
        self.team.end()
        self._seen: dict[int, tuple[Any, Image]] = {}
        self._waypoint: Waypoint | None = None
        self._turn = 0

    def act(self, robot: int, observation: Mapping[str, Any]) -> dict[str, Any]:
        if robot != self._turn:
            raise InputError(f"robot {robot} was asked out of turn: both robots must act in each step, robot 0 first")
        self._turn, arms = 1 - robot, self.team.arms
        images = {name: np.moveaxis(image, 0, -1).copy() for name, image in observation["images"].items()}
        state = np.array(observation["state"], float)
        self._seen[robot] = state, images["wrist_camera"]
        if robot == 0 and len(self._seen) == _ROBOTS:
            states, wrists = zip(*(self._seen[index] for index in range(_ROBOTS)), strict=True)
            sample = Sample(
                [own[:JOINTS] for own in states],
                [own[JOINTS] / STROKE for own in states],
                {None: images["head_camera"], **dict(zip(arms, wrists, strict=True))},
                late=arms[1:],
            )
            (self._waypoint,) = self.team.step(sample, observation["prompt"])
        standing = Waypoint([state[:JOINTS]] * _ROBOTS, [state[JOINTS] / STROKE] * _ROBOTS)
        action = panda_action(self._waypoint or standing, robot)
        return {"actions": action, "instruction": self.team.sentences.get(arms[robot], "")}


_unmatched: list[_Pair] = []  # each waits for its second robot


class RobotPolicy:
    """One robot's policy, for RoboPoly's `register_policy`. `config` holds the settings."""

    def __init__(self, *, config: Mapping[str, Any]) -> None:
        if waiting := next((pair for pair in _unmatched if pair.config == config), None):
            _unmatched.remove(waiting)
        else:
            _unmatched.append(_Pair(config))
        self._pair: _Pair = waiting or _unmatched[-1]
        self._robot: int | None = None
        self.team = self._pair.team

    def reset(self, *, seed: int, robot_id: int) -> None:
        """Ends the episode, and takes the part of `robot_id`, 0 or 1, in the next. `seed` is not used."""
        if robot_id not in range(_ROBOTS):
            raise InputError(f"robot_id must be 0 or 1, got {robot_id!r}")
        if self._pair in _unmatched:
            raise InputError("the guard needs both robots: make two policies from one configuration, in one process")
        self._robot = robot_id
        self._pair.reset()

    def act(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """Returns this robot's action for `observation`: one at a time, so that the guard sees every step."""
        if self._robot is None:
            raise InputError("call reset before act")
        return self._pair.act(self._robot, observation)

    def close(self) -> None:
        """Ends the episode, and finishes its record."""
        self.team.end()
