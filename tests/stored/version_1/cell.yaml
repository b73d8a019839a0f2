version: 1
name: bench
instruction: Put the cube in the bin.
arms:
  left:
    xyz: [0, 0, 0]
    robot: fr3
    address: 127.0.0.1
    joints: [0.1, -0.7, 0, -2.3, 0, 1.6, 0.8]
    tool:
      mass: 0.1
      shapes: [{box: [0.03, 0.06, 0.03], xyz: [0.06, 0, -0.07]}]
    agent: {observe: symbolic, system_prompt: You direct the left arm.}
fixtures:
  table: {box: [1.6, 1.6, 0.1], xyz: [0.2, 0, -0.05], color: "#a08060"}
  stand:
    cylinder: {radius: 0.02, height: 0.2}
    xyz: [-0.45, 0.5, 0.1]
    parts: [{box: [0.08, 0.01, 0.01], xyz: [0.06, 0, 0.09]}]
    points: {hook: {xyz: [0.07, 0, 0.095]}}
zones:
  corner: {sphere: 0.1, xyz: [0.8, 0.6, 0.2]}
objects:
  cube: {box: [0.04, 0.04, 0.04], xyz: [0.45, 0.1, 0.02], yaw_deg: 20, color: red, mass: 0.05}
  bin: {box: [0.16, 0.16, 0.04], xyz: [0.45, -0.12, 0.02], wall: 0.005, mass: 0.5, randomize: {xy: 0}}
  drawer:
    box: [0.1, 0.1, 0.04]
    xyz: [-0.4, -0.5, 0.1]
    xyzw: [0, 0, 0, 1]
    wall: 0.005
    joint: {slide: [1, 0, 0], open: 0.08}
    parts: [{box: [0.04, 0.02, 0.02], xyz: [0.07, 0, 0]}]
    grasps: [{xyz: [0.075, 0, 0], across: [0, 1, 0]}]
cameras:
  front: {xyz: [1.3, 0, 0.9], look_at: [0.4, 0, 0], size: [64, 48], intrinsics: {fx: 60, fy: 60, cx: 32, cy: 24, distortion: [0.01, 0, 0, 0]}}
global_camera: front
ros2: {world_frame: map, frames: {cube: tag_7}}
work_surfaces: [table]
load_envelope: {box: [0.04, 0.04, 0.04], xyz: [0, 0, 0], mass: 0.05}
randomize: {xy: 0.01, yaw_deg: 10}
speed: 0.9
margins: {arms: 0.025, fixtures: 0.003}
tracking: {at_rest: 0.002, per_speed: 0.002}
goal:
  - inside: {objects: [cube], of: bin}
success:
  - near: {object: cube, to: bin, within_xy: 0.08}
  - released: cube
