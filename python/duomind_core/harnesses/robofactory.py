"""RoboFactory's `DeployPolicy`: one object for all of its Pandas, which returns a chunk of waypoints at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duomind_core.errors import InputError
from duomind_core.harnesses.client import open_team, require_arms
from duomind_core.harnesses.maniskill import JOINTS, STROKE, first_of_batch, panda_action
from duomind_core.harnesses.protocol import Sample, SettingsSource


class DeployPolicy:
    """The team as RoboFactory's policy. `ckpt_path` names the settings, since the evaluator passes nothing else."""

    def __init__(self, ckpt_path: SettingsSource) -> None:
        # The evaluator gives each waypoint the time that it takes, so the drives need no lead.
        self.team = open_team(ckpt_path, profile="robofactory", chunked=True)
        require_arms(self.team, "RoboFactory", joints=JOINTS)
        self._observation: Mapping[str, Any] | None = None

    def reset(self) -> None:
        """Ends the episode, and finishes its record."""
        self._observation = None
        self.team.end()

    def update_obs(self, obs: Mapping[str, Any]) -> None:
        """Keeps `obs`, the environment's observation, for `get_action`."""
        self._observation = obs

    def get_action(self) -> list[NDArray[np.float32]]:
        """Returns the next waypoints. Each holds seven joints [rad] and a gripper for each arm."""
        if (observation := self._observation) is None:
            raise InputError("call update_obs before get_action")
        agents, sensors, arms = observation["agent"], observation.get("sensor_data", {}), self.team.arms
        require_arms(self.team, "RoboFactory", arms=len(agents))
        states = [first_of_batch(agents[f"panda-{index}"]["qpos"]) for index in range(len(arms))]
        cameras = {None: "head_camera_global"} | {arm: f"head_camera_agent{index}" for index, arm in enumerate(arms)}
        sample = Sample(
            [state[:JOINTS] for state in states],
            [state[JOINTS:].mean() / STROKE for state in states],
            {view: first_of_batch(sensors[name]["rgb"]) for view, name in cameras.items() if name in sensors},
        )
        chunk = self.team.step(sample)
        return [np.concatenate([panda_action(waypoint, index) for index in range(len(arms))]) for waypoint in chunk]
