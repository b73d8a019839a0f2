"""MotionBenchMaker's 700 Panda problems, from VAMP's source archive, and coal's verdict on a path."""

import json
from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

import coal
import numpy as np
import pinocchio as pin

import duomind_core as dm
from peers.vamp_planner import FOLDER

ARM = "panda"
PANDA = FOLDER / "resources/panda"
THIN = {"margins": {"fixtures": 1e-4}, "tracking": {"at_rest": 1e-4}}


class Problem(NamedTuple):
    scene: str
    number: int
    start: list
    goal: list
    fixtures: dict

    def cell(self, **settings):
        robot = {"urdf": str(PANDA / "panda.urdf"), "tip": "panda_grasptarget", "max_acceleration": 10}
        arms = {ARM: {"xyz": [0, 0, 0], "joints": self.start, "robot": robot}}
        return dm.Cell.load({"version": 1, "floor": False, "arms": arms, "fixtures": self.fixtures} | settings)


def problems():
    return [Problem(**entry) for entry in json.loads((FOLDER / "problems.json").read_text())]


@cache
def _panda():
    """Its meshes as triangles. Any two links may meet that are more than one joint apart."""
    urdf = str(PANDA / "panda.urdf")
    model = pin.buildModelFromUrdf(urdf)
    geometry = pin.buildGeomFromUrdf(model, urdf, pin.COLLISION, package_dirs=[str(PANDA)])
    for (a, one), (b, other) in combinations(enumerate(geometry.geometryObjects), 2):
        if abs(one.parentJoint - other.parentJoint) > 1:
            geometry.addCollisionPair(pin.CollisionPair(a, b))
    return model, geometry


def touches(problem, corners, *, step=0.01):
    """Whether coal finds a contact on the way, in postures at most `step` apart [rad]."""
    model, geometry = _panda()
    geometry, links = geometry.copy(), range(geometry.ngeoms)
    for name, fixture in problem.fixtures.items():
        size = fixture.get("cylinder")
        shape = coal.Cylinder(size["radius"], size["height"]) if size else coal.Box(*fixture["box"])
        pose = pin.XYZQUATToSE3([*fixture["xyz"], *fixture["xyzw"]])
        obstacle = geometry.addGeometryObject(pin.GeometryObject(name, 0, pose, shape))
        for link in links:
            geometry.addCollisionPair(pin.CollisionPair(link, obstacle))
    data, results = model.createData(), pin.GeometryData(geometry)
    lines = (np.linspace(a, b, 2 + int(np.linalg.norm(b - a) / step)) for a, b in pairwise(corners))
    return any(pin.computeCollisions(model, data, geometry, results, q, True) for line in lines for q in line)
