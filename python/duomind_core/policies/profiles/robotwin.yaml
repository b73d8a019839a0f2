# One arm of RoboTwin, with RoboPoly's keys. Its actions have no period of their own.
action: joint_positions
rate_hz: 20
gripper: {open: 1, closed: 0, binary: false}
state:
  state: [joints, opening]
images:
  head_camera: {camera: global, height: 240, width: 320, channels_first: true, inside: images}
  wrist_camera: {camera: wrist, height: 240, width: 320, channels_first: true, inside: images}
