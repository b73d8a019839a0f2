"""Jobs in which something is in the way: other parts, a wall or a shelf."""

from validation.jobs import parts


def _pile(bench, site, count):
    """Blocks on one another, from the bottom up."""
    names = []
    for level in range(count):
        part = parts.box(0.05 - 0.002 * level, 0.048 - 0.002 * level, bench.rng.uniform(0.025, 0.045))
        names.append(bench.object(part, site))
        site = site.moved(z=part.height, yaw_deg=bench.rng.uniform(-8, 8))
    return names


def _keep_room(bench, arm, count):
    for _ in range(count):
        bench.site(arm, 0.04)


def buried(bench):
    """The part that is wanted lies under others, which the goal does not name."""
    rng, arm = bench.rng, bench.mount((1, 1, 2, 3))
    onto, _ = bench.pad(rng.choice(bench.arms), 0.12)
    names = _pile(bench, bench.site(arm, 0.04), rng.randint(2, 4))
    _keep_room(bench, arm, len(names) - 1)
    return [[{"put": {"objects": [rng.choice(names[:-1])], "onto": onto}}]]


def restack(bench):
    """A pile is put in another order, where it stands or elsewhere."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    site = bench.site(arm, 0.04)
    names = _pile(bench, site, rng.randint(2, 4))
    order = rng.sample(names, len(names))
    target = site if rng.random() < 0.5 else bench.site(rng.choice(bench.arms), 0.04)
    _keep_room(bench, arm, len(names))
    return [[{"stack": {"objects": order if order != names else names[::-1], "xy": target.xy, "ordered": True}}]]


def occupied(bench):
    """A stray part lies where the pile is to go."""
    rng, arm = bench.rng, bench.mount((1, 1, 2, 3))
    site = bench.site(arm, 0.06)
    bench.object(parts.small_part(rng), site.moved(rng.uniform(-0.02, 0.02), rng.uniform(-0.02, 0.02)))
    names = [bench.supply(parts.small_part(rng, 0.045), arm) for _ in range(rng.randint(1, 3))]
    _keep_room(bench, arm, 1)
    return [[{"stack": {"objects": names, "xy": site.xy}}]]


def hemmed_in(bench):
    """Neighbours stand close on two adjoining sides, so one of them has to go first."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    onto, _ = bench.pad(rng.choice(bench.arms), 0.12)
    site, side = bench.site(arm, 0.09, spare=0.06), rng.uniform(0.04, 0.05)
    pitch, block = side + rng.uniform(0.004, 0.01), parts.box(side, side, side)
    wanted, *_ = [bench.object(block, site.moved(x, y)) for x, y in ((0, 0), (pitch, 0), (0, pitch))]
    _keep_room(bench, arm, 2)
    return [[{"put": {"objects": [wanted], "onto": onto}}]]


def clutter(bench):
    """Tall loose bottles and a fixed wall stand about, clear of every part."""
    rng, arm = bench.rng, bench.mount((1, 2, 2))
    wall = parts.box(0.2, 0.015, rng.uniform(0.1, 0.2), "wall")
    bench.fixture(wall, bench.site(arm, 0.13, radial=True, spare=0.1))
    site = bench.site(arm, 0.05)
    names = [bench.supply(parts.small_part(rng, 0.045), arm) for _ in range(rng.randint(1, 3))]
    for _ in range(rng.randint(1, 3)):
        bottle = parts.cylinder(rng.uniform(0.02, 0.03), rng.uniform(0.1, 0.18), "bottle")
        bench.object(bottle, bench.site(rng.choice(bench.arms), 0.06))
    return [[{"stack": {"objects": names, "xy": site.xy}}]]


def shelf(bench):
    """Onto a raised board, down from it, or both."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    height = rng.uniform(0.1, 0.22)
    legs = [{"box": [0.14, 0.012, height], "xyz": [0, y, -height / 2 - 0.006]} for y in (-0.14, 0.14)]
    site = bench.site(arm, 0.18, radial=True, spare=0.12)
    board = bench.fixture(parts.box(0.16, 0.3, 0.012, "shelf").having(parts=legs), site.moved(z=height))
    goals, way = [], rng.choice(["up", "down", "both"])
    if way != "up":
        name = bench.object(parts.small_part(rng), site.moved(0, 0.09, height + 0.012, rng.uniform(-90, 90)))
        goals.append({"put": {"objects": [name], "onto": bench.pad(arm, 0.12)[0]}})
    if way != "down":
        names = [bench.supply(parts.small_part(rng), arm) for _ in range(rng.randint(1, 2))]
        goals.append({"put": {"objects": names, "onto": board}})
    return [goals]


def under_shelf(bench):
    """A board hangs over the work, high enough for an upright hand and its forearm."""
    rng, arm = bench.rng, bench.mount((1,))
    site = bench.site(arm, 0.18, radial=True, spare=0.06, accept=lambda site: arm.base.distance_to(site) > 0.56)
    height = arm.base.z - site.z + rng.uniform(0.66, 0.75)
    post = {"box": [0.02, 0.3, height], "xyz": [0.13, 0, -height / 2 - 0.01]}
    bench.fixture(parts.box(0.24, 0.4, 0.02, "shelf").having(parts=[post]), site.moved(x=0.07, z=height))
    pad = parts.box(0.1, 0.1, 0.01, "pad")
    under = bench.fixture(pad, site.moved(y=0.08))
    fetched = bench.object(parts.small_part(rng), site.moved(y=-0.08, yaw_deg=rng.uniform(-90, 90)))
    return [
        [
            {"put": {"objects": [bench.supply(parts.small_part(rng), arm)], "onto": under}},
            {"put": {"objects": [fetched], "onto": bench.pad(arm, 0.12)[0]}},
        ]
    ]
