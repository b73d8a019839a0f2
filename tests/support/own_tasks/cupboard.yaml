# A roof keeps a hand from coming from above.
version: 1
arms:
  solo: {xyz: [0, 0, 0]}
fixtures:
  table: {box: [2, 2, 0.1], xyz: [0.3, 0, -0.05]}
  cupboard:
    box: [0.2, 0.36, 0.15]
    xyz: [0.72, 0, 0.075]
    parts:
      - {box: [0.2, 0.01, 0.26], xyz: [0, 0.175, 0.205]}
      - {box: [0.2, 0.01, 0.26], xyz: [0, -0.175, 0.205]}
      - {box: [0.2, 0.36, 0.01], xyz: [0, 0, 0.34]}
objects:
  jar: {cylinder: {radius: 0.028, height: 0.12}, xyz: [0.4, -0.45, 0.06]}
randomize: {xy: 0.02, yaw_deg: 180}
goal:
  - put: {objects: [jar], onto: cupboard}
