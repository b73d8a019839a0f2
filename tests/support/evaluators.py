"""Stand-ins for the benchmarks' evaluators, which call the adapters as those do, and a policy for them."""

from types import SimpleNamespace

import numpy as np

from duomind_core.harnesses.robopoly import RobotPolicy
from support.urdf_arms import BENT
from validation.loop import READY
from validation.loop import ring as fr3_ring


def ring(count):
    """The FR3's wrist has no room for the bound that soft drives need, and these drives do not need it."""
    return fr3_ring(count, tracking={"at_rest": 0.002, "per_speed": 0.005})


class Heading:
    """A policy that goes straight for the goal that its prompt names, and keeps what it was shown."""

    def __init__(self, goals):
        self.goals, self.shown = goals, []

    def infer(self, observation):
        self.shown.append(observation)
        goal, q = np.array(self.goals[observation["prompt"]]), observation["state"][:-1]
        shares = np.minimum(np.arange(1, 9) * 0.05 / max(np.abs(goal[:-1] - q).max(), 1e-9), 1)
        return {"actions": np.column_stack([q + shares[:, None] * (goal[:-1] - q), np.full(8, goal[-1])])}


def picture(level, height, width):
    return np.full((height, width, 3), level, np.uint8)


class Pandas:
    """ManiSkill's drives: first order, with a time constant of 0.1 s. A state is seven joints and a finger."""

    def __init__(self, count=2):
        self.states = np.tile([*READY, 0.04], (count, 1))
        self.history, self.least_finger = [self.states], 0.0

    def step(self, actions):
        targets = np.reshape(actions, (-1, 8)).astype(float)
        targets[:, 7] = np.interp(targets[:, 7], (-1, 1), (-0.01, 0.04))
        self.states = targets + (self.states - targets) * np.exp(-0.5)
        self.states[:, 7] = self.states[:, 7].clip(self.least_finger)
        self.history.append(self.states)


def robopoly(policies, world, steps, prompt="go"):
    for _ in range(steps):
        replies = []
        for robot, policy in enumerate(policies):
            images = {"head_camera": picture(9, 384, 512), "wrist_camera": picture(robot, 128, 128)}
            images = {name: np.moveaxis(image, -1, 0) for name, image in images.items()}
            replies.append(policy.act({"images": images, "state": np.float32(world.states[robot]), "prompt": prompt}))
        world.step([reply["actions"] for reply in replies])
    return replies


def pair(**settings):
    config = {"version": 1, "cell": ring(2)} | settings
    policies = [RobotPolicy(config=config.copy()) for _ in range(2)]
    for robot, policy in enumerate(policies):
        policy.reset(seed=0, robot_id=robot)
    return policies


class Tensor:
    def __init__(self, array):
        self.array = np.asarray(array)

    def __getitem__(self, index):
        return Tensor(self.array[index])

    def cpu(self):
        return self

    def numpy(self):
        return self.array


class Twin:
    """RoboTwin's task. Each action is carried out to its end."""

    def __init__(self):
        self.history = [np.array([[*BENT, 1.0]] * 2)]
        self.robot = SimpleNamespace(
            get_left_arm_real_jointState=lambda: self.history[-1][0].tolist(),
            get_right_arm_real_jointState=lambda: self.history[-1][1].tolist(),
        )

    def get_instruction(self):
        return "hand it over"

    def get_obs(self):
        names = ("head_camera", "left_camera", "right_camera")
        return {"observation": {name: {"rgb": picture(level, 240, 320)} for level, name in enumerate(names)}}

    def take_action(self, action, action_type):
        assert (action.shape, action_type) == ((14,), "qpos")
        self.history.append(action.reshape(2, 7))
