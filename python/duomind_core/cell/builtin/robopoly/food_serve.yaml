# RoboPoly. The tray is out of the left arm's reach, so its bread must pass to the right arm.
extends: robopoly_table
version: 1
instruction: Put both pieces of bread on the serving tray.
objects:
  bread_1: {box: [0.1, 0.04, 0.04], xyz: [0.35, -0.42, 0.02], mass: 0.05, color: peru}
  bread_2: {box: [0.1, 0.04, 0.04], xyz: [-0.33, 0.36, 0.02], mass: 0.05, color: peru}
  tray:
    box: [0.32, 0.24, 0.02]
    xyz: [0.33, 0.38, 0.01]
    wall: 0.005
    mass: 0.6
    color: steelblue
    randomize: {xy: 0.03, yaw_deg: 20}
goal:
  - inside: {objects: [bread_2, bread_1], of: tray}
