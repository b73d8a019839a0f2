# openpi's LIBERO checkpoints, which drive robosuite's OSC_POSE controller: 1.0 sets a goal 5 cm or 0.5 rad away.
action: tool_deltas
rate_hz: 20
scale: 0.05
rotation_scale: 0.5
# That controller is a critically damped spring (kp 150), which in steady motion covers this share of it in a step.
response: 0.27
gripper: {open: -1, closed: 1}
execute: 5
state:
  observation/state: [tool_position, tool_rotation, fingers]
# LIBERO renders upside down and openpi turns the picture by 180 degrees, which leaves it mirrored.
images:
  observation/image: {camera: global, height: 224, width: 224, mirrored: true}
  observation/wrist_image: {camera: wrist, height: 224, width: 224, mirrored: true}
