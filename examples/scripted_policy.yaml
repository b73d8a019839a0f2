# What the scripted stand-in reads and answers. Unlike a real VLA, it is told where the objects are.
action: joint_positions
rate_hz: 20
gripper: {open: 1, closed: -1}
execute: 5
state:
  joints: [joints]
  width: [width]
  base: [base_pose]
  objects: [object_poses]
