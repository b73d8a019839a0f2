# Policies trained on RoboPoly: absolute joint positions. A whole chunk is played before the next.
action: joint_positions
rate_hz: 20
gripper: {open: 1, closed: -1, binary: false}
state:
  state: [joints, finger]
images:
  head_camera: {camera: global, height: 384, width: 512, channels_first: true, inside: images}
  wrist_camera: {camera: wrist, height: 128, width: 128, channels_first: true, inside: images}
