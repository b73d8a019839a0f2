# openpi's DROID checkpoints. The "velocities" are normalised: 1.0 is an offset of 0.2 rad in one step, not 1 rad/s.
action: joint_deltas
rate_hz: 15
scale: 0.2
# DROID adds each offset to the measured joints, and follows it with a soft spring. In steady motion its gains make the
# joints cover about this share of it in a step.
response: 0.45
gripper: {open: 0, closed: 1}
execute: 8
state:
  observation/joint_position: [joints]
  observation/gripper_position: [closure]
# Its cameras are 16:9, and openpi pads their frames with black rows.
images:
  observation/exterior_image_1_left: {camera: global, height: 224, width: 224, aspect: 1.778}
  observation/wrist_image_left: {camera: wrist, height: 224, width: 224, aspect: 1.778}
