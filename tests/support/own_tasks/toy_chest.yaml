# A lid that is hinged to a fixture, and must be closed again from beyond upright.
version: 1
arms:
  l: {xyz: [0, 0.45, 0]}
  r: {xyz: [0, -0.45, 0]}
fixtures:
  table: {box: [2, 2, 0.1], xyz: [0.3, 0, -0.05]}
  chest: {box: [0.2, 0.26, 0.08], xyz: [0.36, 0, 0.04], wall: 0.008}
objects:
  lid:
    box: [0.2, 0.26, 0.008]
    xyz: [0.36, 0, 0.085]
    mass: 0.15
    joint: {hinge: [0, 1, 0], at: [0.1, 0, 0], open: 1.9}
    parts:
      - {box: [0.025, 0.025, 0.04], xyz: [-0.07, 0, 0.024]}
    grasps:
      - {xyz: [-0.07, 0, 0.032], across: [0, 1, 0]}
  toy: {box: [0.05, 0.04, 0.04], xyz: [0.4, -0.7, 0.02]}
  toy2: {box: [0.05, 0.04, 0.04], xyz: [0.4, 0.7, 0.02]}
randomize: {xy: 0.02, yaw_deg: 180}
goal:
  - open: lid
  - then
  - inside: {objects: [toy, toy2], of: chest}
  - then
  - closed: lid
