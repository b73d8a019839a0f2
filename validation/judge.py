"""Judges a finished run from the simulator's own poses and contacts. It shares no code with the product's goals."""

from math import dist

import numpy as np

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend


def run_and_judge(source, *, seed=0, backend=MujocoBackend, **options):
    """The run's result, and all that is wrong at its end."""
    cell = dm.Cell.load(source)
    simulator = backend(cell.spec, seed=seed)
    result = dm.run(cell, seed=seed, backend=simulator, **options)
    return result, faults(cell.spec, simulator)


def faults(spec, simulator):
    model, data = simulator.model, simulator.data
    bodies = {name: model.body(f"object{index}").id for index, name in enumerate(spec.objects)}
    bodies |= {name: model.body(f"fixture{index}").id for index, name in enumerate(spec.fixtures)}
    names = {body: name for name, body in bodies.items()}
    under = {name: set() for name in spec.objects}
    found = [f"{first} touched {second}" for first, second in simulator.contacts]
    for pair, normal in zip(model.geom_bodyid[data.contact.geom].tolist(), data.contact.frame[:, :3], strict=True):
        lower, upper = (names.get(body, "an arm or the floor") for body in (pair if normal[2] > 0 else pair[::-1]))
        if upper in under and (abs(normal[2]) > 0.9 or lower not in bodies):
            under[upper].add(lower)
        elif lower in under and upper not in bodies:
            under[lower].add(upper)

    def expect(name, supports):
        if not under[name] or not under[name] <= set(supports):
            found.append(f"{name} rests on {sorted(under[name])}")
        if np.linalg.norm(data.qvel[model.body_dofadr[bodies[name]] :][:3]) > 0.01:
            found.append(f"{name} is still moving")

    for goal in spec.goal:
        if goal.put:
            for name in goal.objects:
                expect(name, [goal.put.onto])
            continue
        column = sorted(goal.objects, key=lambda name: data.xpos[bodies[name], 2])
        if goal.stack.ordered and tuple(column) != goal.objects:
            found.append(f"the order is {column}")
        for level, name in enumerate(column):
            expect(name, column[level - 1 : level] if level else spec.fixtures)
            if dist(data.xpos[bodies[name], :2], goal.stack.xy) > 0.015:
                found.append(f"{name} is off the column's axis")
            stood = spec.objects[name].cylinder and abs(spec.objects[name].pose[2, 2]) > 0.99
            if stood and abs(data.xmat[bodies[name], 8]) < 0.99:
                found.append(f"{name} does not stand upright")
    return found
