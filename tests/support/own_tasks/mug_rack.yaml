# Three arms in a line, and a mug with no declared grasps, whose handle is in the way of the usual one.
version: 1
arms:
  a: {xyz: [-1.3, 0, 0], yaw_deg: 0}
  b: {xyz: [0, 0, 0], yaw_deg: 90}
  c: {xyz: [1.3, 0, 0], yaw_deg: 180}
fixtures:
  table: {box: [3.6, 1.6, 0.1], xyz: [0, 0, -0.05]}
  rack:
    box: [0.04, 0.04, 0.5]
    xyz: [1.3, 0.65, 0.25]
    yaw_deg: -90
    parts:
      - {cylinder: {radius: 0.005, height: 0.12}, xyz: [0.08, 0, 0.15], xyzw: [0, 0.7071, 0, 0.7071]}
    points:
      hook: {xyz: [0.09, 0, 0.155]}
objects:
  mug:
    cylinder: {radius: 0.033, height: 0.1}
    xyz: [-1.2, 0.45, 0.05]
    mass: 0.15
    parts:
      - {box: [0.012, 0.01, 0.06], xyz: [0, 0.028, 0.08]}
      - {box: [0.012, 0.01, 0.06], xyz: [0, -0.028, 0.08]}
      - {box: [0.012, 0.066, 0.01], xyz: [0, 0, 0.115]}
    points:
      loop: {xyz: [0, 0, 0.09]}
randomize: {xy: 0.02, yaw_deg: 180}
goal:
  - hung: {object: mug, on: rack}
