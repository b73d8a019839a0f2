action: joint_positions
execute: 5
gripper: {binary: false, closed: 0.0, open: 0.08}
images: {}
rate_hz: 25
state:
  observation.environment_state: [tool_in_base, objects_in_base]
  observation.state: [joints, width]
