"""Cells for whole jobs, at any size."""

import numpy as np
from scipy.spatial.transform import Rotation

TABLE = {"box": [20, 20, 0.1], "xyz": [0, 0, -0.05]}


def round_the_middle(count, radius):
    """Arms that face the origin."""
    angles = np.pi / 4 + np.arange(count) * 2 * np.pi / count
    return {
        f"arm{index}": {"xyz": [radius * np.cos(angle), radius * np.sin(angle), 0], "yaw_deg": np.degrees(angle) + 180}
        for index, angle in enumerate(angles.tolist())
    }


def cubes_to_the_middle(arms, kind):
    """Forty cubes lie in four groups, between the places of four arms. They go onto a tray, or into a bin."""
    objects = {}
    for group, turn in enumerate(Rotation.from_euler("z", [[0], [90], [180], [270]], degrees=True)):
        for index in range(10):
            xyz = turn.apply([0.5 + 0.09 * (index // 2), 0.1 * (index % 2) - 0.05, 0.0175])
            objects[f"cube{group}_{index}"] = {"box": [0.035] * 3, "xyz": xyz.tolist()}
    if kind == "put":
        middle, goal = {"box": [0.5, 0.5, 0.01], "xyz": [0, 0, 0.005]}, {"objects": list(objects), "onto": "middle"}
    else:
        middle = {"box": [0.52, 0.52, 0.03], "xyz": [0, 0, 0.015], "wall": 0.005}
        goal = {"objects": list(objects), "of": "middle"}
    fixtures = {"table": TABLE, "middle": middle}
    bases = round_the_middle(arms, 0.62)
    return {"version": 1, "arms": bases, "fixtures": fixtures, "objects": objects, "goal": [{kind: goal}]}


def visits_on_a_part(seed, count=40):
    """Four arms stand round a block. The tool points down over it, turned by up to 1 rad from the nearest's heading."""
    random, arms, poses = np.random.default_rng(seed), round_the_middle(4, 0.7), []
    for _ in range(count):
        xy = random.uniform(-0.24, 0.24, 2)
        nearest = min(arms.values(), key=lambda arm: np.linalg.norm(arm["xyz"][:2] - xy))
        yaw = np.radians(nearest["yaw_deg"]) + random.uniform(-1, 1)
        poses.append({"xyz": [*xy.tolist(), 0.24], "xyzw": Rotation.from_euler("xz", [np.pi, yaw]).as_quat().tolist()})
    fixtures = {"table": TABLE, "part": {"box": [0.5, 0.5, 0.2], "xyz": [0, 0, 0.1]}}
    return {"version": 1, "arms": arms, "fixtures": fixtures, "goal": [{"visit": {"poses": poses}}]}


KINDS = ("put", "inside", "stack", "at", "visit", "trace")


def stations(kind, arms, each, pitch=2.5):
    """A row of arms, each with that many cubes or poses and a goal of its own."""
    cell = {"version": 1, "arms": {}, "fixtures": {"table": TABLE}, "objects": {}, "goal": []}
    for arm in range(arms):
        x, y = pitch * (arm % 4) - 4, pitch * (arm // 4) - 4
        places = [(x + 0.3 + 0.08 * (index % 4), 0.14 + 0.08 * (index // 4)) for index in range(each)]
        cubes = {f"cube{arm}_{i}": {"box": [0.04] * 3, "xyz": [u, y - v, 0.02]} for i, (u, v) in enumerate(places)}
        names, tray = list(cubes), f"tray{arm}"
        cell["arms"][f"arm{arm}"] = {"xyz": [x, y, 0]}
        if kind in ("put", "inside"):
            walls = {"wall": 0.005} if kind == "inside" else {}
            cell["fixtures"][tray] = {"box": [0.36, 0.36, 0.03], "xyz": [x + 0.42, y + 0.2, 0.015]} | walls
        if kind not in ("visit", "trace"):
            cell["objects"] |= cubes
        poses = [{"xyz": [u, y + v, 0.1]} for u, v in places]
        columns = [(names[start : start + 4], [x + 0.42, y + 0.04 * start]) for start in range(0, each, 4)]
        cell["goal"] += {
            "put": [{"put": {"objects": names, "onto": tray}}],
            "inside": [{"inside": {"objects": names, "of": tray}}],
            "stack": [{"stack": {"objects": column, "xy": xy}} for column, xy in columns],
            "at": [{"at": {"object": n, "xyz": [u, y + v, 0.02]}} for n, (u, v) in zip(names, places, strict=True)],
            "visit": [{"visit": {"poses": poses}}],
            "trace": [{"trace": {"poses": poses, "speed": 0.05}}],
        }[kind]
    return cell
