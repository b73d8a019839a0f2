"""The robots that a job may have, and where each can work with room to spare."""

from dataclasses import dataclass
from importlib.metadata import distribution

# The makers give 850 or 855 mm for all of these. In this ring the tool points down at up to 0.3 m above the base.
NEAREST, FURTHEST = 0.36, 0.66
WIDEST_BEARING_DEG = 105

FRANKA_HANDS = ("fr3", "fr3_rail", "panda")
CUPS = ("fr3_cup", "ur5_cup")
FINGERS = (*FRANKA_HANDS, "ur5e_robotiq")
SLIM = (*FRANKA_HANDS, *CUPS)
ANY = (*FINGERS, *CUPS)


@dataclass(frozen=True)
class Robot:
    keys: dict
    travel: float = 0.0


def example_urdf(path):
    robots = distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data/robots")
    return str(robots / path)


def robot(model, rng):
    """An arm's entry in a cell file, without its pose. Each starts as an FR3 does: drawn in, with its hand high."""
    if model == "fr3":
        return Robot({})
    if model == "fr3_rail":
        travel = round(rng.uniform(0.6, 1.4), 2)
        return Robot({"rail": {"axis": [0, 1, 0], "travel": travel}}, travel)
    if model == "fr3_cup":
        return Robot({"tool": {"xyz": [0, 0, rng.choice([0.06, 0.08])], "suction": {"radius": 0.011}}})
    if model == "ur5_cup":
        urdf = {"urdf": example_urdf("ur_description/urdf/ur5_robot.urdf"), "tip": "tool0", "max_acceleration": 5}
        tool = {"xyz": [0, 0, 0.1], "suction": {"radius": 0.011}}
        return Robot({"robot": urdf, "tool": tool, "joints": [-0.34, -1.95, 1.64, -1.26, -1.57, -0.34]})
    if model == "panda":
        urdf = {"urdf": example_urdf("panda_description/urdf/panda.urdf"), "tip": "panda_hand_tcp"}
        gripper = {"fingers": ["panda_finger_joint1", "panda_finger_joint2"]}
        ready = [0, -0.785, 0, -2.356, 0, 1.571, 0.785]
        return Robot({"robot": {**urdf, "max_acceleration": 8, "gripper": gripper}, "joints": ready})
    if model == "ur5e_robotiq":
        urdf = {"package": "airo_models", "urdf": "arms/ur5e/ur5e.urdf", "tip": "tool0"}
        gripper = {
            "package": "airo_models",
            "urdf": "grippers/robotiq_2f_85/urdf/robotiq_2f_85.urdf",
            "joint": "finger_joint",
        }
        return Robot(
            {
                "robot": {**urdf, "max_acceleration": 5, "gripper": gripper},
                "joints": [-0.42, -1.98, 1.65, -1.24, -1.57, -0.42],
            }
        )
    raise ValueError(f"unknown robot {model!r}; the robots are {', '.join(ANY)}")
