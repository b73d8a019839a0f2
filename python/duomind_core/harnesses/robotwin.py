"""The three functions of RoboTwin's `deploy_policy`. Its two arms are separate agents: the cell's first is the left."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from duomind_core.errors import InputError
from duomind_core.harnesses.client import open_team, require_arms
from duomind_core.harnesses.protocol import Sample, Team

__all__ = ["eval", "get_model", "reset_model"]


def get_model(usr_args: Mapping[str, Any]) -> Team:
    """Makes the team. `usr_args` has its settings, or their file, under "duomind"; else it raises InputError."""
    if "duomind" not in usr_args:
        raise InputError("deploy_policy.yml needs the key `duomind`, with the settings or the path of their file")
    team = open_team(usr_args["duomind"], profile="robotwin")
    require_arms(team, "RoboTwin", arms=2)
    return team


def eval(TASK_ENV: Any, model: Team, observation: Mapping[str, Any]) -> None:
    """Takes one action in `TASK_ENV`: that which the team `model` gives for `observation`."""
    # The observation's `joint_action` holds the drives' targets, which would hide an arm that has been held back.
    states = TASK_ENV.robot.get_left_arm_real_jointState(), TASK_ENV.robot.get_right_arm_real_jointState()
    (left, right), shown = model.arms, observation["observation"]
    cameras = {None: "head_camera", left: "left_camera", right: "right_camera"}
    sample = Sample(
        [state[:-1] for state in states],
        [state[-1] for state in states],
        {view: np.array(shown[name]["rgb"]) for view, name in cameras.items() if name in shown},
    )
    (waypoint,) = model.step(sample, TASK_ENV.get_instruction())
    arms = zip(waypoint.joints, np.clip(waypoint.openings, 0, 1), strict=True)
    TASK_ENV.take_action(np.concatenate([np.append(q, opening) for q, opening in arms]), action_type="qpos")


def reset_model(model: Team) -> None:
    """Ends the episode of the team `model`, and finishes its record."""
    model.end()
