# MARS control. One arm steadies the cup, and the other drops the cube in.
extends: mars_table
version: 1
instruction: Hold the cup and put the cube into it.
arms:
  arm_0: {xyz: [0, -0.85, 0]}
objects:
  cup:
    cylinder: {radius: 0.065, height: 0.1}
    xyz: [0.05, -0.15, 0.05]
    wall: 0.005
    mass: 1.2
    color: white
    parts: # its handle
      - {box: [0.014, 0.07, 0.012], xyz: [0, 0.095, 0.04]}
      - {box: [0.014, 0.07, 0.012], xyz: [0, 0.095, -0.025]}
      - {box: [0.014, 0.03, 0.077], xyz: [0, 0.14, 0.0075]}
    grasps:
      - {xyz: [0, 0.143, 0.03], across: [1, 0, 0], approach: [0, -1, -0.5]}
      - {xyz: [0, 0.143, 0.035], across: [1, 0, 0], approach: [0, -1, -1]}
    randomize: {xy: 0.05}
  cube: {box: [0.04, 0.04, 0.04], xyz: [-0.45, -0.15, 0.02], color: orchid, randomize: {xy: 0.05, yaw_deg: 180}}
goal:
  - held: {object: cup}
  - then
  - inside: {objects: [cube], of: cup, drop: 0.1}
success:
  - near: {object: cube, to: cup, offset: [0, 0, -0.05], within_xy: 0.06, height: [0, 0.1]}
  - upright: {object: cup, within_deg: 70}
