# The straight way from the cup to its goal leads through the arm's own base. The second arm has nothing to do.
version: 1
arms:
  busy: {xyz: [0, 0, 0]}
  idle: {xyz: [1.6, 0, 0], yaw_deg: 180}
fixtures:
  table: {box: [2.4, 1.4, 0.1], xyz: [0.8, 0, -0.05]}
objects:
  cup: {cylinder: {radius: 0.03, height: 0.06}, xyz: [0.1, 0.45, 0.03], wall: 0.003}
  die: {box: [0.02, 0.02, 0.02], xyz: [0.1, 0.45, 0.013], mass: 0.01}
  plinth: {box: [0.07, 0.07, 0.04], xyz: [0.1, -0.45, 0.02]}
goal:
  - stack: {objects: [plinth, cup], xy: [0.1, -0.45], ordered: true}
