# Two FR3s with Franka Hands under franka_ros2, as cell.launch.py starts them.
version: 1
speed: 0.25 # At most 0.8: the controller needs room to correct.
arms:
  left: {xyz: [0, 0, 0], address: 172.16.0.2}
  right: {xyz: [1.1, 0, 0], yaw_deg: 180, address: 172.16.1.2}
fixtures:
  bench: {box: [2, 1, 0.1], xyz: [0.55, 0, -0.05]}
objects:
  red: {box: [0.04, 0.04, 0.04], xyz: [0.4, 0.2, 0.02], color: red}
  blue: {box: [0.04, 0.04, 0.04], xyz: [0.7, -0.2, 0.02], color: blue}
goal:
  - stack: {objects: [red, blue], xy: [0.55, 0]}
ros2:
  clock: wall
  arms:
    left:
      state_topic: /left/franka/joint_states # /left/joint_states is a relay, which stamps old values as new.
      command_topic: /left/arm_controller/joint_trajectory
      gripper_node: /left/franka_gripper
    right:
      state_topic: /right/franka/joint_states
      command_topic: /right/arm_controller/joint_trajectory
      gripper_node: /right/franka_gripper
