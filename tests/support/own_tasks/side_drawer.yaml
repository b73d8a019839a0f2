# One arm, and a drawer that faces sideways, with a handle that is taken level.
version: 1
arms:
  solo: {xyz: [0, 0, 0]}
fixtures:
  table: {box: [2, 2, 0.1], xyz: [0.3, 0, -0.05]}
  chest:
    box: [0.24, 0.26, 0.02]
    xyz: [0.5, 0.4, 0.2]
    yaw_deg: -90
    parts:
      - {box: [0.24, 0.01, 0.19], xyz: [0, 0.125, -0.105]}
      - {box: [0.24, 0.01, 0.19], xyz: [0, -0.125, -0.105]}
      - {box: [0.24, 0.24, 0.1], xyz: [0, 0, -0.15]}
objects:
  drawer:
    box: [0.24, 0.23, 0.06]
    xyz: [0.5, 0.4, 0.135]
    yaw_deg: -90
    wall: 0.006
    mass: 0.4
    joint: {slide: [1, 0, 0], open: 0.2}
    parts:
      - {box: [0.05, 0.02, 0.02], xyz: [0.145, 0, 0]}
    grasps:
      - {xyz: [0.158, 0, 0], across: [0, 1, 0], approach: [-1, 0, 0]}
  pen: {box: [0.1, 0.02, 0.02], xyz: [0.35, -0.4, 0.01], mass: 0.02}
  key: {box: [0.03, 0.03, 0.03], xyz: [0.55, 0.34, 0.126], mass: 0.02, randomize: {xy: 0}}
randomize: {xy: 0.02, yaw_deg: 180}
goal:
  - open: drawer
  - then
  - put: {objects: [key], onto: table}
  - inside: {objects: [pen], of: drawer}
  - then
  - closed: drawer
