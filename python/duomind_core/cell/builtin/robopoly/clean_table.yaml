# RoboPoly. Only the right arm reaches the bin, so the red cube must pass from one arm to the other.
extends: robopoly_table
version: 1
instruction: Put both cubes into the bin.
objects:
  red_cube: {box: [0.0512, 0.0512, 0.0512], xyz: [-0.33, -0.4, 0.0256], color: red}
  green_cube: {box: [0.0512, 0.0512, 0.0512], xyz: [0.33, 0.36, 0.0256], color: green}
  bin:
    box: [0.26, 0.26, 0.07]
    xyz: [-0.35, 0.38, 0.035]
    wall: 0.006
    mass: 0.8
    color: slategray
    randomize: {xy: 0.03, yaw_deg: 20}
goal:
  - inside: {objects: [green_cube, red_cube], of: bin}
