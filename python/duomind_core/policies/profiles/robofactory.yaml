# One arm of RoboFactory, with RoboPoly's keys. Its own camera is fixed in the scene, and takes the wrist camera's place.
action: joint_positions
rate_hz: 20
gripper: {open: 1, closed: -1}
state:
  state: [joints, finger]
images:
  head_camera: {camera: global, height: 240, width: 320, channels_first: true, inside: images}
  wrist_camera: {camera: wrist, height: 240, width: 320, channels_first: true, inside: images}
