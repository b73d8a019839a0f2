"""Jobs of `at`: parts that end at exact poses."""

import itertools

from scipy.spatial.transform import Rotation

from validation.jobs import parts


def _at(name, part, site, *, turned=True, **keys):
    place = site.moved(z=part.origin_height)
    return {"at": {"object": name, **(place.pose if turned else {"xyz": place.xyz}), **keys}}


def _build(bench, arm, placements):
    """Supplies each part, and asks for it at its site."""
    symmetric = {"symmetric": True} if bench.rng.random() < 0.5 else {}
    return [[_at(bench.supply(part, arm, 0.15), part, site, **symmetric) for part, site in placements]]


def _centred(count, pitch):
    return [(index - (count - 1) / 2) * pitch for index in range(count)]


def exact(bench):
    """Parts go to points, some with a heading. One may only have to turn where it lies."""
    rng = bench.rng
    bench.mount()
    goals = []
    for arm in rng.choices(bench.arms, k=rng.randint(1, 4)):
        part = parts.small_part(rng)
        site = bench.pad(arm, 0.09)[1] if rng.random() < 0.3 else bench.site(arm, part.radius)
        if rng.random() < 0.2:
            goals.append(_at(bench.object(part, site.moved(yaw_deg=rng.uniform(20, 340))), part, site))
        else:
            goals.append(_at(bench.supply(part, arm), part, site, turned=rng.random() < 0.6))
    return [goals]


def exact_meshes(bench):
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    chosen = [parts.mesh_part(rng) for _ in range(rng.randint(1, 3))]
    return [[_at(bench.supply(part, arm), part, bench.site(arm, part.radius)) for part in chosen]]


def swap(bench):
    """Each part is to go where the next one lies."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    sites = [bench.site(rng.choice([arm, *bench.arms]), 0.045) for _ in range(rng.randint(2, 3))]
    for other in bench.arms:
        bench.site(other, 0.045)
    goals = []
    for here, there in zip(sites, sites[1:] + sites[:1], strict=True):
        part = parts.small_part(rng)
        goals.append(_at(bench.object(part, here), part, there, turned=rng.random() < 0.5))
    return [goals]


def kit(bench):
    """A grid in a walled tray. Along y the fingers have 4 cm, and no part or wall is taller than another part."""
    rng, arm = bench.rng, bench.mount((1, 1, 2, 2, 3))
    columns, rows = rng.choice([(2, 1), (3, 1), (2, 2), (3, 2)])
    side, height, gap, wall = rng.uniform(0.035, 0.045), rng.uniform(0.03, 0.045), rng.uniform(0.008, 0.02), 0.004
    length, width = columns * (side + gap) + gap + 2 * wall, rows * (side + 0.04) + 0.04 + 2 * wall
    tray = parts.box(length, width, rng.uniform(0.015, 0.03), "tray").having(wall=wall)
    site = bench.site(arm, tray.radius, spare=0.08)
    bench.either(tray, site)
    goals = []
    for x, y in itertools.product(_centred(columns, side + gap), _centred(rows, side + 0.04)):
        is_round = rng.random() < 0.35
        part = parts.cylinder(side / 2, height) if is_round else parts.box(side, rng.uniform(0.032, side), height)
        goals.append(_at(bench.supply(part, arm, 0.15), part, site.moved(x, y, wall), turned=not is_round))
    return [goals]


def pallet(bench):
    """Cartons that are too wide for fingers, a few millimetres apart, in one or two layers."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    length, width, height = rng.uniform(0.09, 0.11), rng.uniform(0.08, 0.09), rng.uniform(0.035, 0.06)
    columns, rows, layers = rng.choice([(2, 1, 2), (2, 2, 1), (2, 1, 1), (1, 3, 1), (1, 3, 2)])
    carton, gap = (
        parts.box(length, width, height, "carton").having(mass=rng.uniform(0.1, 0.6)),
        rng.uniform(0.004, 0.01),
    )
    deck = parts.box(columns * (length + gap) + 0.02, rows * (width + gap) + 0.02, 0.02, "pallet")
    site = bench.site(arm, deck.radius, spare=0.09)
    bench.fixture(deck, site)
    grid = itertools.product(_centred(columns, length + gap), _centred(rows, width + gap), range(layers))
    return _build(bench, arm, [(carton, site.moved(x, y, deck.height + layer * height)) for x, y, layer in grid])


def pyramid(bench):
    rng, arm = bench.rng, bench.mount((1, 1, 2, 3))
    side, base = rng.uniform(0.035, 0.05), rng.choice([2, 2, 3])
    block, pitch = parts.box(side, side, rng.uniform(0.025, side)), side + rng.uniform(0.003, 0.01)
    site = bench.site(arm, base * pitch / 2, spare=0.06)
    places = [site.moved(x, 0, level * block.height) for level in range(base) for x in _centred(base - level, pitch)]
    return _build(bench, arm, [(block, place) for place in places])


def bridge(bench):
    rng, arm = bench.rng, bench.mount((1, 1, 2, 3))
    span = rng.uniform(0.08, 0.13)
    pier = parts.box(0.04, 0.04, rng.uniform(0.03, 0.06), "pier")
    beam = parts.box(span + 0.04, rng.uniform(0.032, 0.04), rng.uniform(0.015, 0.025), "beam")
    site = bench.site(arm, beam.radius, spare=0.07)
    placements = [(pier, site.moved(x)) for x in _centred(2, span)] + [(beam, site.moved(z=pier.height))]
    if rng.random() < 0.4:
        placements.append((parts.box(0.032, 0.032, 0.03), site.moved(z=pier.height + beam.height)))
    return _build(bench, arm, placements)


def row(bench):
    """Blocks 2 mm apart, with both other sides free."""
    rng, arm = bench.rng, bench.mount((1, 1, 2, 3))
    block = parts.box(rng.uniform(0.032, 0.045), rng.uniform(0.035, 0.055), rng.uniform(0.025, 0.05))
    count, pitch = rng.randint(2, 5), block.keys["box"][0] + 0.002
    site = bench.site(arm, count * pitch / 2, spare=0.09)
    return _build(bench, arm, [(block, site.moved(x)) for x in _centred(count, pitch)])


def pegs(bench):
    """Each stands at least 3 cm out of its bore, which is a walled cylinder or a mesh."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    goals = []
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.35:
            socket = parts.from_mesh("socket", parts.ring_mesh(0.017, 0.03, 0.025), rng).having(tolerance=0.00025)
            radius, floor = rng.uniform(0.0145, 0.0155), 0
        else:
            radius, floor = rng.uniform(0.012, 0.02), 0.006
            outside = radius + rng.uniform(0.001, 0.002) + floor
            socket = parts.cylinder(outside, rng.uniform(0.02, 0.03), "socket").having(wall=floor)
        site = bench.site(arm, socket.radius)
        bench.fixture(socket, site)
        peg = parts.cylinder(radius, rng.uniform(0.06, 0.075), "peg")
        goals.append(_at(bench.supply(peg, arm, 0.15), peg, site.moved(z=floor), turned=False))
    return [goals]


def _flip(bench, degrees):
    """A hand that leans 45° one way and then the other tips a block over; twice, for half a turn."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    goals = []
    for _ in range(rng.randint(1, 2)):
        sides = [rng.uniform(0.04, 0.055) for _ in range(3)]
        start = bench.site(arm, 0.1, spare=0.06)
        site = start if rng.random() < 0.3 else bench.site(arm, 0.1, spare=0.06)
        axis = rng.choice("xy")
        R_world_block = Rotation.from_euler(axis + "z", [rng.choice([-1, 1]) * degrees, site.yaw_deg], degrees=True)
        height = sides[2] if degrees == 180 else sides[1 if axis == "x" else 0]
        pose = {"xyz": site.moved(z=height / 2).xyz, "xyzw": R_world_block.as_quat().tolist()}
        goals.append({"at": {"object": bench.object(parts.box(*sides), start), **pose}})
    return [goals]


def quarter_flip(bench):
    return _flip(bench, 90)


def half_flip(bench):
    return _flip(bench, 180)
