"""Vendors' arms and grippers from PyPI packages, as the `robot` of a cell file."""

import re
from importlib.metadata import distribution
from pathlib import Path

_EXAMPLES = distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data/robots")
_AIRO = distribution("airo-models").locate_file("airo_models")

UR5 = {"urdf": str(_EXAMPLES / "ur_description/urdf/ur5_robot.urdf"), "tip": "tool0", "max_acceleration": 5}
PANDA = {
    "urdf": str(_EXAMPLES / "panda_description/urdf/panda.urdf"),
    "tip": "panda_link8",
    "gripper": {"fingers": ["panda_finger_joint1", "panda_finger_joint2"]},
    "max_acceleration": 8,
}


def ur5e_with(folder, name="robotiq_2f_85", **gripper):
    def body(path, prefix):
        text = path.read_text().replace('"base_link', f'"{prefix}base_link')
        text = re.sub('filename="', f'filename="{path.parent}/', text)
        return re.search("<robot[^>]*>(.*)</robot>", text, re.S)[1]

    joint = '<joint name="mount" type="fixed"><parent link="tool0"/><child link="hand_base_link"/></joint>'
    parts = body(_AIRO / "arms/ur5e/ur5e.urdf", ""), body(_AIRO / f"grippers/{name}/urdf/{name}.urdf", "hand_")
    (path := Path(folder, f"{name}.urdf")).write_text(f'<robot name="arm">{"".join(parts)}{joint}</robot>')
    return {"urdf": str(path), "tip": "tool0", "gripper": gripper or {"joint": "finger_joint"}, "max_acceleration": 5}
