# Two arms side by side fill a crate, and lift it onto a shelf.
version: 1
arms:
  l: {xyz: [0, 0.4, 0]}
  r: {xyz: [0, -0.4, 0]}
fixtures:
  table: {box: [2, 2, 0.1], xyz: [0.3, 0, -0.05]}
  shelf: {box: [0.24, 0.5, 0.08], xyz: [0.6, 0, 0.04]}
objects:
  crate:
    box: [0.2, 0.4, 0.08]
    xyz: [0.3, 0, 0.04]
    wall: 0.008
    mass: 0.7
    parts:
      - {box: [0.02, 0.08, 0.03], xyz: [0, 0.24, 0.025]}
      - {box: [0.02, 0.08, 0.03], xyz: [0, -0.24, 0.025]}
    grasps:
      - {xyz: [0, 0.26, 0.028], across: [1, 0, 0]}
      - {xyz: [0, -0.26, 0.028], across: [1, 0, 0]}
    randomize: {xy: 0.02, yaw_deg: 5}
  apple: {sphere: 0.03, xyz: [0.3, 0.7, 0.03]}
  milk: {box: [0.05, 0.05, 0.1], xyz: [0.3, -0.7, 0.05]}
randomize: {xy: 0.02, yaw_deg: 180}
goal:
  - inside: {objects: [apple, milk], of: crate}
  - then
  - held: {object: crate, by: 2, over: shelf}
  - then
  - put: {objects: [crate], onto: shelf}
