"""A policy of your own, which turns the wrist to an angle and keeps the other joints where they are."""

from typing import Any

import numpy as np

import duomind_core as dm

# What the policy is shown, and what its actions mean.
PROFILE = {
    "action": "joint_positions",
    "rate_hz": 20,
    "gripper": {"open": 1, "closed": -1},
    "state": {"joints": ["joints"]},
}
HORIZON = 20
WRIST_ANGLE = 1.2  # rad


class TurnWrist:
    def infer(self, observation: dict[str, Any]) -> dict[str, Any]:
        joints = observation["joints"]
        path = np.linspace(joints, [*joints[:-1], WRIST_ANGLE], HORIZON)
        return {"actions": np.column_stack((path, np.ones(HORIZON)))}  # The last column keeps the fingers open.


if __name__ == "__main__":
    policy: dm.Policy = TurnWrist()
    with dm.Workcell("tower", policy=policy, policy_profile=PROFILE) as team:
        arm = team["FR3_1"]
        arm.act("turn the wrist", seconds=4).wait()
        print(f"The wrist is at {arm.state.q[-1]:.1f} rad")
