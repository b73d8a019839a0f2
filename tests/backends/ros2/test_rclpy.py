"""A pick and a place through the real rclpy on Fast DDS, with the fingers behind franka_ros2's actions.

DUOMIND_ROS_PYTHON names a Python that can import rclpy and franka_msgs, as in a sourced franka_ros2 workspace.
"""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import pytest

import duomind_core as dm
from duomind_core.backends.ros2 import Ros2Backend
from duomind_core.cell.fr3 import READY
from support.ros_wire import JOINTS, PATIENCE, own_network
from support.small_cells import BENCH, ONE_ARM, cube

PYTHON = os.environ.get("DUOMIND_ROS_PYTHON")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not PYTHON, reason="DUOMIND_ROS_PYTHON is not set")]

LOOPBACK = "<locator><udpv4><address>127.0.0.1</address></udpv4></locator>"
PROFILES = f"""<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors><transport_descriptor>
    <transport_id>loopback</transport_id><type>UDPv4</type>
    <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
  </transport_descriptor></transport_descriptors>
  <participant profile_name="loopback" is_default_profile="true"><rtps>
    <userTransports><transport_id>loopback</transport_id></userTransports>
    <useBuiltinTransports>false</useBuiltinTransports>
    <builtin>
      <initialPeersList>{LOOPBACK}</initialPeersList>
      <metatrafficUnicastLocatorList>{LOOPBACK}</metatrafficUnicastLocatorList>
    </builtin>
  </rtps></participant>
</profiles>"""


def test_a_cube_is_picked_and_placed_through_the_gripper_nodes_actions(tmp_path):
    (profiles := tmp_path / "loopback.xml").write_text(PROFILES)
    ros2 = {
        "command": "joint_trajectory",
        "timeout": PATIENCE,
        "arms": {"left": {"gripper_node": "/left/franka_gripper"}},
    }
    cell = {"version": 1, "arms": ONE_ARM, "fixtures": BENCH, "objects": {"cube": cube(0.5, 0)}, "ros2": ros2}
    start = json.dumps([dict(zip(JOINTS, READY, strict=True)), 0.04])
    with own_network() as network:
        environment = os.environ | {
            "ROS_DOMAIN_ID": str(network.domain),
            "ROS_HOME": str(tmp_path),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
            "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
            "FASTDDS_DEFAULT_PROFILES_FILE": str(profiles),
            "FASTRTPS_DEFAULT_PROFILES_FILE": str(profiles),
        }
        command = [PYTHON, Path(__file__).parents[2] / "support/rclpy_robot.py", start]
        with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as robot:
            try:
                with dm.Workcell(cell, backend=partial(Ros2Backend, network=network, grip_force=35)) as team:
                    team.wait(team["left"].pick("cube"))
                    assert team.live.measurement.widths[0] == pytest.approx(0.04)
                    team.wait(team["left"].place([0.5, 0.15]))
                    width = team.live.measurement.widths[0]
            finally:
                calls = [json.loads(line) for line in robot.communicate()[0].splitlines()]
    assert calls == [["grasp", 0.0, 0.1, 35.0, 0.08, 0.16], ["move", pytest.approx(width, abs=3e-3), 0.1]]
    assert width > 0.045
