"""Jobs of `open` and `closed`: drawers, doors, and hinged and loose lids."""

import math

from validation.jobs import parts


def _errand(bench, arm, way, closure, container, floor):
    """Opens or shuts, or opens, moves a block in or out, and shuts again. `floor` is where a block lies inside."""
    if way in ("open", "closed"):
        return [[{way: closure}]]
    block = parts.box(0.035, bench.rng.uniform(0.03, 0.035), 0.03)
    if way == "stow":
        goal = {"inside": {"objects": [bench.supply(block, arm)], "of": container}}
    else:
        goal = {"put": {"objects": [bench.object(block, floor)], "onto": bench.pad(arm, 0.11)[0]}}
    return [[{"open": closure}], [goal], [{"closed": closure}]]


def _way(rng):
    return rng.choice(["open", "closed", "stow", "stow", "fetch"])


def drawer(bench):
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    length, width, height = rng.uniform(0.2, 0.23), rng.uniform(0.18, 0.26), 0.045
    travel, grip, way = length - 0.02, length / 2 + 0.075, _way(rng)
    radius = math.hypot(length, width) / 2
    work = [(x, 0) for x in (grip, travel, grip + travel / 2, grip + travel)]
    site = bench.site(arm, radius, discs=[(travel, 0, radius), (grip + travel, 0, 0.04)], work=work)
    sides = [{"box": [length, 0.01, 0.065], "xyz": [0, y * (width / 2 + 0.01), -0.0375]} for y in (-1, 1)]
    bench.fixture(parts.box(length, width + 0.03, 0.01, "cabinet").having(parts=sides), site.moved(z=0.065))
    tray = parts.box(length, width, height, "drawer").having(
        wall=0.005,
        mass=rng.uniform(0.3, 0.8),
        joint={"slide": [1, 0, 0], "open": travel, "start": travel if way == "closed" else 0},
        parts=[{"box": [0.1, 0.025, 0.025], "xyz": [length / 2 + 0.05, 0, 0.01]}],
        grasps=[{"xyz": [grip, 0, 0.01], "across": [0, 1, 0]}],
    )
    name = bench.object(tray, site.moved(z=0.01))
    return _errand(bench, arm, way, name, name, site.moved(x=0.02, z=0.015))


def door(bench):
    """A low door on an upright hinge, with a handle that a hand takes from above."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    width, height, swing = rng.uniform(0.14, 0.2), rng.uniform(0.08, 0.12), rng.uniform(1.2, 1.6)
    way, grip = rng.choice(["open", "closed", "both"]), (0.06, -width + 0.02)
    # The site is on the hinge. The door hangs along -y, and swings out toward +x.
    arc = [_turned(*grip, angle) for angle in (0, swing / 2, swing)]
    site = bench.site(arm, 0.05, discs=[(-0.06, -width / 2, 0.13), (width / 2, -width / 2, 0.16)], work=arc)
    bench.fixture(parts.box(0.1, width, height, "cupboard"), site.moved(-0.066, -width / 2))
    leaf = parts.box(0.01, width, height - 0.01, "door").having(
        mass=0.3,
        joint={"hinge": [0, 0, 1], "at": [0, width / 2, 0], "open": swing, "start": swing if way == "closed" else 0},
        parts=[{"box": [0.075, 0.022, 0.025], "xyz": [0.0425, 0.02 - width / 2, height / 2 - 0.0175]}],
        grasps=[{"xyz": [0.06, 0.02 - width / 2, height / 2 - 0.0175], "across": [0, 1, 0]}],
    )
    name = bench.object(leaf, site.moved(y=-width / 2, z=0.01))
    return [[{"open": name}], [{"closed": name}]] if way == "both" else [[{way: name}]]


def _turned(x, y, angle):
    return x * math.cos(angle) - y * math.sin(angle), x * math.sin(angle) + y * math.cos(angle)


def hinged_lid(bench):
    """It opens past upright, so that it stays. The hinge points at the arm, whose hand leans from side to side."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    length, width, swing, way = rng.uniform(0.16, 0.19), rng.uniform(0.16, 0.2), rng.uniform(1.8, 1.9), _way(rng)
    site = bench.site(arm, 0.24, radial=True, spare=0.1).moved(yaw_deg=rng.choice([-90, 90]))
    case = bench.fixture(parts.box(length, width, 0.045, "case").having(wall=0.005), site)
    grip, lean = [length / 2 - 0.015, 0, 0.032], swing / 2
    lid = parts.box(length, width, 0.008, "lid").having(
        mass=rng.uniform(0.08, 0.2),
        joint={
            "hinge": [0, -1, 0],
            "at": [-length / 2, 0, 0.004],
            "open": swing,
            "start": swing if way == "closed" else 0,
        },
        parts=[{"box": [0.024, 0.024, 0.04], "xyz": [grip[0], 0, 0.024]}],
        grasps=[{"xyz": grip, "across": [0, 1, 0], "approach": [-math.sin(lean), 0, -math.cos(lean)]}],
    )
    return _errand(bench, arm, way, bench.object(lid, site.moved(z=0.046)), case, site.moved(x=0.02, z=0.005))


def loose_lid(bench):
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    radius, way = rng.uniform(0.07, 0.09), _way(rng)
    if rng.random() < 0.5:
        pot, lid = parts.cylinder(radius, 0.045, "pot"), parts.cylinder(radius, 0.008, "lid")
    else:
        pot, lid = parts.box(2 * radius, 2 * radius, 0.045, "tin"), parts.box(2 * radius, 2 * radius, 0.008, "lid")
    site, aside = bench.site(arm, pot.radius, spare=0.03), bench.site(arm, lid.radius)
    container = bench.either(pot.having(wall=0.005), site)
    lid = lid.having(
        mass=rng.uniform(0.08, 0.25),
        covers=container,
        parts=[{"box": [0.025, 0.025, 0.035], "xyz": [0, 0, 0.0215]}],
        grasps=[{"xyz": [0, 0, 0.026], "across": across} for across in ([0, 1, 0], [1, 0, 0])],
    )
    name = bench.object(lid, aside if way == "closed" else site.moved(z=pot.height))
    return _errand(bench, arm, way, name, container, site.moved(z=0.005))
