"""Starts franka_ros2 for each arm of cell.yaml, in the arm's name as a namespace: `ros2 launch cell.launch.py`."""

from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import GroupAction, IncludeLaunchDescription, SetEnvironmentVariable
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import Node

HERE = Path(__file__).resolve().parent


def start_arm(name: str, address: str) -> GroupAction:
    """The group keeps one arm's launch arguments from the next."""
    bringup = Path(get_package_share_directory("franka_bringup"), "launch", "franka.launch.py")
    arguments = {
        "robot_type": "fr3",
        "namespace": name,
        "robot_ip": address,
        "load_gripper": "true",
        "controllers_yaml": str(HERE / "controllers.yaml"),
    }
    robot = IncludeLaunchDescription(PythonLaunchDescriptionSource(str(bringup)), launch_arguments=arguments.items())
    spawner = Node(package="controller_manager", executable="spawner", namespace=name, arguments=["arm_controller"])
    return GroupAction([robot, spawner])


def generate_launch_description() -> LaunchDescription:
    arms = yaml.safe_load((HERE / "cell.yaml").read_text())["arms"]
    fast_dds = SetEnvironmentVariable("RMW_IMPLEMENTATION", "rmw_fastrtps_cpp")  # The hands' actions need it.
    return LaunchDescription([fast_dds, *(start_arm(name, arm["address"]) for name, arm in arms.items())])
