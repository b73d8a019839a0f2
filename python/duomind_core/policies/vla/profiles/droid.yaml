# openpi's DROID checkpoints. The "velocities" are normalised: 1.0 is an offset of 0.2 rad in one step, not 1 rad/s.
action: joint_deltas
rate_hz: 15
scale: 0.2
gripper: {open: 0, closed: 1}
execute: 8
state:
  observation/joint_position: [joints]
  observation/gripper_position: [closure]
images:
  observation/exterior_image_1_left: {camera: global, height: 224, width: 224}
  observation/wrist_image_left: {camera: wrist, height: 224, width: 224}
