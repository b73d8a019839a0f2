# One container goes into another, with something in it.
extends: robopoly_table
version: 1
objects:
  mug: {cylinder: {radius: 0.033, height: 0.06}, xyz: [0.35, -0.4, 0.03], wall: 0.003}
  pea: {sphere: 0.01, xyz: [-0.3, -0.4, 0.01], mass: 0.01}
  basin: {box: [0.28, 0.28, 0.04], xyz: [0.3, -0.05, 0.02], wall: 0.005, mass: 1, randomize: {xy: 0.01}}
goal:
  - inside: {objects: [pea], of: mug, drop: 0.06}
  - then
  - inside: {objects: [mug], of: basin}
