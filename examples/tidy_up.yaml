# A task of your own, from the same pieces as the built-in ones: a door, a relay, a container and a hook.
extends: hang_bag
version: 1
instruction: Open the cupboard, put the sponge in the bucket, hang up the bag, and shut the cupboard.
fixtures:
  cupboard: {box: [0.2, 0.2, 0.3], xyz: [-0.6, -0.42, 0.15], color: sienna}
objects:
  door:
    box: [0.012, 0.2, 0.28]
    xyz: [-0.49, -0.42, 0.155]
    mass: 0.3
    color: tan
    joint: {hinge: [0, 0, 1], at: [0.006, 0.1, 0], open: 1.0}
    parts:
      - {box: [0.07, 0.016, 0.03], xyz: [0.041, -0.07, 0.125], color: silver}
    grasps:
      - {xyz: [0.06, -0.07, 0.128], across: [0, 1, 0]}
  sponge: {box: [0.09, 0.05, 0.035], xyz: [0.5, -0.65, 0.0175], mass: 0.02, color: gold}
  bucket: {cylinder: {radius: 0.11, height: 0.08}, xyz: [0.35, 0.4, 0.04], wall: 0.005, mass: 0.5, color: teal}
goal:
  - open: door
  - then
  - inside: {objects: [sponge], of: bucket}
  - hung: {object: bag, on: stand}
  - then
  - closed: door
