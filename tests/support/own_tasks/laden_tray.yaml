# A tray is carried with a cup on it, past a vase.
extends: robopoly_table
version: 1
objects:
  tray:
    box: [0.2, 0.3, 0.01]
    xyz: [0.25, 0, 0.005]
    mass: 0.4
    parts:
      - {box: [0.06, 0.015, 0.05], xyz: [0, 0.1575, 0.02]}
      - {box: [0.06, 0.015, 0.05], xyz: [0, -0.1575, 0.02]}
    grasps:
      - {xyz: [0, 0.1575, 0.035], across: [0, 1, 0]}
      - {xyz: [0, -0.1575, 0.035], across: [0, 1, 0]}
    randomize: {xy: 0.02, yaw_deg: 10}
  cup: {cylinder: {radius: 0.025, height: 0.05}, xyz: [0.35, 0.45, 0.025]}
  vase: {cylinder: {radius: 0.03, height: 0.12}, xyz: [0, 0, 0.06], randomize: {xy: 0}}
fixtures:
  counter: {box: [0.25, 0.4, 0.06], xyz: [-0.28, 0, 0.03]}
goal:
  - put: {objects: [cup], onto: tray}
  - then
  - put: {objects: [tray], onto: counter}
