# RoboPoly. Each bread belongs in the box beside the other arm, so each must pass from one arm to the other.
extends: robopoly_table
version: 1
instruction: Put each arm's bread into the box on the other side of the table.
objects:
  left_bread: {box: [0.1, 0.04, 0.04], xyz: [0.35, -0.42, 0.02], mass: 0.05, color: peru}
  right_bread: {box: [0.1, 0.04, 0.04], xyz: [-0.35, 0.42, 0.02], mass: 0.05, color: saddlebrown}
  left_box: &box
    box: [0.2, 0.2, 0.05]
    xyz: [-0.35, -0.42, 0.025]
    wall: 0.005
    mass: 0.5
    color: seagreen
    randomize: {xy: 0.03, yaw_deg: 20}
  right_box: {<<: *box, xyz: [0.35, 0.42, 0.025], color: steelblue}
goal:
  - inside: {objects: [left_bread], of: right_box}
  - inside: {objects: [right_bread], of: left_box}
