"""Jobs of `visit` and `trace`: inspecting, dispensing and drawing."""

import math

from scipy.spatial.transform import Rotation

from validation.jobs import parts


def _tool_rotation(rng, site, tilt_deg):
    """Near the way in which a hand points down over a radial site."""
    angles = [
        180 + rng.uniform(-tilt_deg, tilt_deg),
        rng.uniform(-tilt_deg, tilt_deg),
        site.yaw_deg + rng.uniform(-45, 45),
    ]
    return Rotation.from_euler("xyz", angles, degrees=True).as_quat().tolist()


def _visit(bench, arms):
    rng = bench.rng
    poses = []
    for arm in arms:
        site = bench.site(arm, 0.07, radial=True, spare=0.08)
        sample = parts.box(0.1, 0.1, rng.uniform(0.02, 0.06), "sample")
        bench.fixture(sample, site)
        for _ in range(rng.randint(1, 4)):
            above = site.moved(
                rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05), sample.height + rng.uniform(0.05, 0.18)
            )
            rotation = {"xyzw": _tool_rotation(rng, site, 18)} if rng.random() < 0.5 else {}
            poses.append({"xyz": above.xyz, **rotation})
    named = {"arm": arms[0].name} if len(arms) == 1 and rng.random() < 0.4 else {}
    return {"visit": {"poses": rng.sample(poses, len(poses)), "dwell": rng.choice([0, 0, 0.2, 0.5]), **named}}


def visit(bench):
    bench.mount()
    return [[_visit(bench, bench.rng.sample(bench.arms, bench.rng.randint(1, len(bench.arms))))]]


def _figure(rng):
    size = rng.uniform(0.04, 0.07)
    return rng.choice(
        [
            [(0, -size), (0, size)],
            [(-size, -size), (size, -size), (size, size), (-size, size), (-size, -size)],
            [(size * (index / 2 - 1), size * (-1) ** index / 2) for index in range(5)],
            [(size * math.cos(math.radians(a)), size * math.sin(math.radians(a))) for a in range(0, 271, 10)],
        ]
    )


def _trace(bench, arm, height):
    """A figure at that height over a plate; returns the goal's keys, and the plate."""
    rng = bench.rng
    site = bench.site(arm, 0.13, radial=True, spare=0.1)
    plate = parts.box(0.18, 0.18, rng.uniform(0.01, 0.05), "plate")
    over = site.moved(z=plate.height + height, yaw_deg=rng.uniform(-180, 180))
    rotation = {"xyzw": _tool_rotation(rng, site, 0)} if rng.random() < 0.4 else {}
    poses = [{"xyz": over.moved(x, y).xyz, **rotation} for x, y in _figure(rng)]
    return {"poses": poses, "speed": rng.choice([0.03, 0.05, 0.08, 0.1])}, bench.fixture(plate, site)


def trace(bench):
    rng = bench.rng
    bench.mount((1, 1, 2, 2, 3))
    goals = []
    for arm in rng.sample(bench.arms, min(len(bench.arms), rng.randint(1, 2))):
        keys, _ = _trace(bench, arm, rng.uniform(0.025, 0.1))
        goals.append({"trace": {**keys, **({"arm": arm.name} if rng.random() < 0.4 else {})}})
    return [goals]


def draw(bench):
    """A pen's tip runs half a millimetre over a plate, which it may touch."""
    arm = bench.mount((1, 1, 2))
    pen = {"cylinder": {"radius": 0.004, "height": 0.09}, "xyz": [0, 0, 0.015]}
    bench.cell["arms"][arm.name]["tool"] = {"xyz": [0, 0, 0.06], "mass": 0.03, "shapes": [pen]}
    keys, plate = _trace(bench, arm, 0.0005)
    return [[{"trace": {**keys, "arm": arm.name, "touch": [plate]}}]]


def inspect(bench):
    """A part goes to a station, is looked at from above, and goes on."""
    rng, arm = bench.rng, bench.mount((1, 2, 2))
    _, station = bench.pad(arm, 0.1)
    onto, _ = bench.pad(rng.choice(bench.arms), 0.12)
    part = parts.small_part(rng)
    name = bench.supply(part, arm)
    return [
        [{"at": {"object": name, "xyz": station.moved(z=part.origin_height).xyz}}],
        [{"visit": {"poses": [{"xyz": station.moved(z=part.height + rng.uniform(0.06, 0.15)).xyz}], "dwell": 0.3}}],
        [{"put": {"objects": [name], "onto": onto}}],
    ]
