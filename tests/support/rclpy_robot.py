"""An ideal arm and a stand-in for franka_ros2's gripper node, on the real rclpy. It shares no code with the project.

It publishes /clock, which moves on once a tick's command has come. It prints each goal, and ends with its input.
"""

import json
import sys
import threading
import time

import rclpy
from franka_msgs.action import Grasp, Move
from rclpy.action import ActionServer
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import MultiThreadedExecutor
from rclpy.node import Node
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

TICK = 20_000_000
DEAD_TIME = 50 * TICK
HAND_PERIOD = 8 * TICK  # longer than an arm's state may be silent


class Robot(Node):
    def __init__(self, joints, between_fingers):
        super().__init__("franka_gripper", namespace="left")
        self.joints, self.between_fingers = joints, between_fingers
        self.now, self.command = 1000 * HAND_PERIOD, None
        self.width = self.goal = 0.08
        self.speed, self.gripping, self.busy = 0.0, False, threading.Lock()
        self.clock_out = self.create_publisher(Clock, "/clock", 1)
        self.arm_out = self.create_publisher(JointState, "joint_states", 1)
        self.hand_out = self.create_publisher(JointState, "~/joint_states", 1)
        self.create_subscription(JointTrajectory, "joint_commands", lambda sent: setattr(self, "command", sent), 1)
        self.create_timer(TICK * 1e-9, self.step)
        group = ReentrantCallbackGroup()
        self.create_service(Trigger, "~/stop", self.stop, callback_group=group)
        ActionServer(self, Move, "~/move", self.move, callback_group=group)
        ActionServer(self, Grasp, "~/grasp", self.grasp, callback_group=group)

    def step(self):
        if (command := self.command) and Time.from_msg(command.header.stamp).nanoseconds == self.now:
            assert sorted(command.joint_names) == sorted(self.joints)  # as ros2_control demands
            self.joints = dict(zip(command.joint_names, command.points[1].positions, strict=True))
            self.now += TICK
            reach = self.speed * TICK * 1e-9
            self.width += min(max(max(self.goal, self.between_fingers) - self.width, -reach), reach)
        self.publish(self.arm_out, self.joints)
        if self.now % HAND_PERIOD == 0:
            self.publish(self.hand_out, {f"fr3_finger_joint{side}": self.width / 2 for side in (1, 2)})
        self.clock_out.publish(Clock(clock=Time(nanoseconds=self.now).to_msg()))

    def publish(self, publisher, positions):
        state = JointState(name=list(positions), position=list(positions.values()))
        state.header.stamp = Time(nanoseconds=self.now).to_msg()
        publisher.publish(state)

    def stop(self, _, response):
        print(json.dumps(["stop"]), flush=True)
        with self.busy:  # It interrupts nothing.
            self.goal, self.gripping, response.success = self.width, False, True
        return response

    def move(self, handle):
        goal = handle.request
        print(json.dumps(["move", goal.width, goal.speed]), flush=True)
        return Move.Result(success=self.drive(handle, 1e-4, 1e-4, grasps=False))

    def grasp(self, handle):
        goal, within = handle.request, handle.request.epsilon
        print(json.dumps(["grasp", goal.width, goal.speed, goal.force, within.inner, within.outer]), flush=True)
        return Grasp.Result(success=self.drive(handle, within.inner, within.outer, grasps=True))

    def drive(self, handle, inner, outer, *, grasps):
        """It starts after a dead time. A blocked move never ends, and a grasp while it grips fails."""
        with self.busy:
            starts_at = self.now + DEAD_TIME
            while self.now < starts_at and rclpy.ok():
                time.sleep(0.01)
            self.goal, self.speed = handle.request.width, handle.request.speed
            while abs(self.width - max(self.goal, self.between_fingers * grasps)) > 1e-6 and rclpy.ok():
                time.sleep(0.01)
            success = not (grasps and self.gripping) and -inner < self.width - handle.request.width < outer
            self.gripping = grasps
        handle.succeed() if success else handle.abort()
        return success


if __name__ == "__main__":
    rclpy.init()
    executor = MultiThreadedExecutor(4)
    executor.add_node(Robot(*json.loads(sys.argv[1])))
    threading.Thread(target=lambda: (sys.stdin.read(), rclpy.shutdown()), daemon=True).start()
    while rclpy.ok():
        executor.spin_once(timeout_sec=0.1)
