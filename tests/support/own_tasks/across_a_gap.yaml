# Two tables, and no spot that both arms reach.
version: 1
arms:
  a: {xyz: [0, -0.7, 0], yaw_deg: 90}
  b: {xyz: [0, 0.7, 0], yaw_deg: -90}
fixtures:
  near: {box: [1.2, 0.6, 0.1], xyz: [0, -0.7, -0.05]}
  far: {box: [1.2, 0.6, 0.1], xyz: [0, 0.7, -0.05]}
objects:
  red: {box: [0.05, 0.05, 0.05], xyz: [0.4, -0.6, 0.025]}
  blue: {box: [0.04, 0.04, 0.04], xyz: [-0.4, -0.6, 0.02]}
  can: {cylinder: {radius: 0.02, height: 0.08}, xyz: [-0.45, -0.8, 0.04]}
  green: {box: [0.06, 0.06, 0.04], xyz: [-0.4, 0.6, 0.02]}
randomize: {xy: 0.02, yaw_deg: 180}
goal:
  - stack: {objects: [green, red, blue, can], xy: [0.4, 0.6], ordered: true}
