"""Arms behind ROS 2 topics, and the simulator served on them. docs/ros2.md is the manual."""

from duomind_core.backends.ros2.backend import Ros2Backend

__all__ = ["Ros2Backend"]
