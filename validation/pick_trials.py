"""An arm picks a part and places it in MuJoCo, while an FR3 beside it does the same. True poses and contacts judge."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import duomind_core as dm

TABLE = {"box": [3, 2, 0.1], "xyz": [0.5, 0, -0.05]}
CUP = {"xyz": [0, 0, 0.1], "suction": {"radius": 0.012}}
PLACED_WITHIN, LEVEL_WITHIN = 0.003, 0.02  # m, rad


def box_part(size, mass=0.1):
    return {"box": list(size), "mass": mass}


def mesh_part(mesh: trimesh.Trimesh, path, *, tilted=False, mass=0.1):
    """The file's origin is far from the part. If `tilted`, its axes lie along none of the part's."""
    turn = Rotation.from_rotvec([0.7, -0.4, 1.1] if tilted else [0, 0, 0])
    X_file_part = np.eye(4)
    X_file_part[:3, :3], X_file_part[:3, 3] = turn.as_matrix(), (0.05, -0.11, 0.08)
    mesh.copy().apply_transform(X_file_part).export(path)
    return {"mesh": str(path), "mass": mass, "xyzw": turn.inv().as_quat().tolist()}


def _corners(part):
    return (trimesh.load(part["mesh"]) if "mesh" in part else trimesh.creation.box(part["box"])).vertices


def _middle(part):
    return (_corners(part).min(0) + _corners(part).max(0)) / 2


def lying(part, xy, yaw=0.0):
    """The part as an object of a cell file, on the table with its middle over `xy`."""
    turn = Rotation.from_rotvec([0, 0, yaw]) * Rotation.from_quat(part.get("xyzw", [0, 0, 0, 1]))
    xyz = [*(xy - turn.apply(_middle(part))[:2]), -turn.apply(_corners(part))[:, 2].min()]
    return part | {"xyz": list(map(float, xyz)), "xyzw": turn.as_quat().tolist()}


def cell_with(arm, **objects):
    arms = {"a": {"xyz": [0, 0, 0]} | arm, "fr3": {"xyz": [1.2, 0, 0], "yaw_deg": 180}}
    return {"version": 1, "arms": arms, "fixtures": {"table": TABLE}, "objects": objects}


def faults(arm, part, seed):
    """All that goes wrong when `arm` moves `part` between two random places. A second attempt counts as a fault."""
    random = np.random.default_rng(seed)
    angles = random.choice([-1, 1]) * random.uniform([0.35, -1.2], [1.2, -0.35])
    start, goal = random.uniform(0.4, 0.6, (2, 1)) * np.column_stack((np.cos(angles), np.sin(angles)))
    cube = box_part([0.04] * 3)
    objects = {"part": lying(part, start, random.uniform(-np.pi, np.pi)), "cube": lying(cube, (0.8, 0.2))}
    with dm.Workcell(cell_with(arm, **objects), seed=seed) as team:
        found, tell = [], team.live.event

        def listen(topic, **fields):
            if fields.get("outcome") == "retry":
                found.append(fields["reason"])
            tell(topic, **fields)

        team.live.event, up = listen, team.state.objects["part"][2, :3].copy()
        team["fr3"].pick("cube")
        moved = team["fr3"].place((0.8, -0.2))
        team["a"].pick("part").wait()
        if _lowest(part, team.state.objects["part"]) < 0.02 or team["a"].state.holding != "part":
            found.append("it was not lifted")
        team["a"].place(goal).wait()
        moved.wait()
        team.sleep(0.3)
        for name, shape, xy in (("part", part, goal), ("cube", cube, (0.8, -0.2))):
            X_world = team.state.objects[name]
            if (miss := np.linalg.norm(X_world[:2] @ (*_middle(shape), 1) - xy)) > PLACED_WITHIN:
                found.append(f"{name} lies {miss * 1e3:.1f} mm off")
            if abs(_lowest(shape, X_world)) > 0.0025:
                found.append(f"{name} is not on the table")
        if np.linalg.norm(team.state.objects["part"][2, :3] - up) > LEVEL_WITHIN:
            found.append("it has tipped")
        return found + [f"{first} touched {second}" for first, second in team.backend.contacts]


def _lowest(part, X_world):
    return (_corners(part) @ X_world[2, :3]).min() + X_world[2, 3]
