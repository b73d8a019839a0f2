"""Jobs of `stack`, `put` and `inside` on an open table. Each kind furnishes a bench, and returns its stages."""

import math

from validation.jobs import parts


def stack(bench):
    rng, arm = bench.rng, bench.mount()
    site = bench.pad(arm, 0.1)[1] if rng.random() < 0.4 else bench.site(arm, 0.05)
    ordered = rng.random() < 0.6
    # Parts of much the same width stand in any order.
    widths = sorted(rng.uniform(0.032 if ordered else 0.045, 0.055) for _ in range(rng.randint(2, 5)))
    names = [bench.supply(parts.small_part(rng, width), arm) for width in reversed(widths)]
    return [[{"stack": {"objects": names, "xy": site.xy, "ordered": ordered}}]]


def put(bench):
    rng = bench.rng
    bench.mount()
    goals = []
    for arm in rng.choices(bench.arms, k=rng.randint(1, 2)):
        count = rng.randint(1, 3)
        side = 0.12 if count == 1 else rng.uniform(0.22, 0.26)
        plate = parts.box(side, side, rng.uniform(0.008, 0.04), "plate")
        if rng.random() < 0.3:
            plate = parts.cylinder(0.6 * side, plate.height, "plate")
        onto = bench.either(plate, bench.site(arm, plate.radius, spare=side / 3))
        names = [bench.supply(parts.small_part(rng), arm) for _ in range(count)]
        goals.append({"put": {"objects": names, "onto": onto}})
    return [goals]


def shallow_bin(rng):
    """A hand stays above its rim, and the fingers have room for four parts."""
    height, wall = rng.uniform(0.03, 0.045), rng.uniform(0.003, 0.008)
    if rng.random() < 0.3:
        return parts.cylinder(rng.uniform(0.15, 0.17), height, "bowl").having(wall=wall)
    return parts.box(rng.uniform(0.26, 0.3), rng.uniform(0.24, 0.26), height, "bin").having(wall=wall)


def inside(bench):
    rng, arm = bench.rng, bench.mount()
    container = shallow_bin(rng)
    of = bench.either(container, bench.site(arm, container.radius, spare=0.08))
    has_cup = any("cup" in other.model for other in bench.arms)
    names = []
    for _ in range(rng.randint(1, 4)):
        is_ball = not has_cup and rng.random() < 0.2
        names.append(bench.supply(parts.ball(rng.uniform(0.018, 0.028)) if is_ball else parts.small_part(rng), arm))
    return [[{"inside": {"objects": names, "of": of}}]]


def deep_bin(bench):
    """No hand fits into it, so the goal allows a fall from above the rim."""
    rng, arm = bench.rng, bench.mount()
    side, depth = rng.uniform(0.13, 0.17), rng.uniform(0.1, 0.16)
    container = parts.box(side, side, depth, "bin").having(wall=0.004)
    of = bench.fixture(container, bench.site(arm, container.radius + 0.04, spare=0.04))
    names = [bench.supply(parts.box(0.035, 0.032, 0.025), arm) for _ in range(rng.randint(1, 3))]
    return [[{"inside": {"objects": names, "of": of, "drop": depth + 0.05}}]]


def unpack(bench):
    rng, arm = bench.rng, bench.mount()
    container = shallow_bin(rng)
    site = bench.site(arm, container.radius, spare=0.08)
    bench.either(container, site)
    names = []
    for x, y in rng.sample([(-1, -1), (-1, 1), (1, -1), (1, 1)], rng.randint(1, 3)):
        place = site.moved(0.052 * x, 0.052 * y, container.keys["wall"], rng.uniform(-15, 15))
        names.append(bench.object(parts.box(0.04, rng.uniform(0.032, 0.04), 0.04), place))
    return [[{"put": {"objects": names, "onto": bench.pad(rng.choice(bench.arms), 0.22)[0]}}]]


def relay(bench):
    """Parts cross the whole cell, perhaps both ways."""
    rng = bench.rng
    bench.mount((2, 2, 3, 3, 4))
    ends = [bench.arms[0], bench.arms[-1]]
    goals = []
    for source, target in (ends, ends[::-1])[: rng.randint(1, 2)]:
        names = []
        for _ in range(rng.randint(1, 2)):
            part = parts.small_part(rng, 0.045)
            site = bench.site(source, part.radius, accept=lambda site, to=target: _is_far(to, site))
            names.append(bench.object(part, site))
        site = bench.site(target, 0.05, accept=lambda site, arm=source: _is_far(arm, site))
        goals.append({"stack": {"objects": names, "xy": site.xy}})
    return [goals]


def _is_far(arm, site):
    return math.hypot(*arm.offset_to(site)) > 1


def rail(bench):
    """From one end of a rail to the other."""
    rng, arm = bench.rng, bench.mount((1,))
    site = bench.site(arm, 0.05, accept=lambda site: arm.base.offset_to(site)[1] > arm.travel)
    names = []
    for _ in range(rng.randint(1, 3)):
        part = parts.small_part(rng, 0.045)
        names.append(bench.object(part, bench.site(arm, 0.04, accept=lambda site: arm.base.offset_to(site)[1] < 0.3)))
    return [[{"stack": {"objects": names, "xy": site.xy}}]]


def meshes(bench):
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    if rng.random() < 0.5:
        onto = bench.pad(arm, 0.26)[0]
    else:
        slab = parts.prism(
            [(0.17 * math.cos(a * math.pi / 3), 0.17 * math.sin(a * math.pi / 3)) for a in range(6)], 0.02
        )
        onto = bench.fixture(parts.from_mesh("jig", slab, rng), bench.site(arm, 0.17, spare=0.08))
    return [
        [
            {
                "put": {
                    "objects": [bench.supply(parts.mesh_part(rng), arm) for _ in range(rng.randint(1, 2))],
                    "onto": onto,
                }
            }
        ]
    ]


def stages(bench):
    """Parts call at a station, such as a scale, on their way to a pile."""
    rng, arm = bench.rng, bench.mount((1, 2, 2, 3))
    station, _ = bench.pad(arm, 0.11)
    site = bench.site(rng.choice(bench.arms), 0.05)
    names = [bench.supply(parts.small_part(rng, 0.045), arm) for _ in range(rng.randint(1, 2))]
    calls = []
    for count, name in enumerate(names, 1):
        calls.append([{"put": {"objects": [name], "onto": station}}])
        calls.append([{"stack": {"objects": names[:count], "xy": site.xy, "ordered": True}}])
    return calls
