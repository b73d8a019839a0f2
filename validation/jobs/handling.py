"""Jobs of `hung`, `held` and `struck`."""

from validation.jobs import layouts, parts


def hang(bench):
    """A bag with a square loop goes on a level rod. It is held by a tab above the loop, clear of the rod."""
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    height, opening, body = rng.uniform(0.18, 0.23), rng.uniform(0.04, 0.055), rng.uniform(0.04, 0.06)
    site = bench.site(arm, 0.04, discs=[(0.13, 0, 0.1)], work=[(0.08, 0), (0.2, 0)])
    rod = height / 2 - 0.01
    stand = parts.box(0.03, 0.03, height, "stand").having(
        parts=[{"box": [0.13, 0.01, 0.01], "xyz": [0.075, 0, rod]}], points={"hook": {"xyz": [0.1, 0, rod]}}
    )
    middle, top = (body + opening) / 2, body / 2 + opening
    posts = [{"box": [0.012, 0.008, opening], "xyz": [0, y * (opening / 2 + 0.004), middle]} for y in (-1, 1)]
    bar = {"box": [0.012, opening + 0.016, 0.008], "xyz": [0, 0, top + 0.004]}
    tab = {"box": [0.02, 0.02, 0.04], "xyz": [0, 0, top + 0.028]}
    bag = parts.box(0.05, 0.075, body, "bag").having(
        mass=rng.uniform(0.05, 0.25),
        parts=[*posts, bar, tab],
        points={"loop": {"xyz": [0, 0, middle]}},
        grasps=[{"xyz": [0, 0, top + 0.034], "across": [0, 1, 0]}],
    )
    return [[{"hung": {"object": bench.supply(bag, arm), "on": bench.fixture(stand, site)}}]]


def hold(bench):
    rng, arm = bench.rng, bench.mount((1, 2, 2, 3))
    keys = {"raised": rng.uniform(0.06, 0.2)}
    if rng.random() < 0.6:
        keys["over"] = bench.pad(arm, 0.1)[0]
    if rng.random() < 0.5:
        keys["by"] = 1
    return [[{"held": {"object": bench.supply(parts.small_part(rng), arm), **keys}}]]


def hold_together(bench):
    """A long bar lies between two arms, and each has an end well within its reach."""
    rng = bench.rng
    bench.mount(bases=layouts.facing(rng, 1.22, 1.28))
    first, second = bench.arms
    x, y = first.base.offset_to(second.base)
    middle = first.base.moved(x / 2, y / 2, bench.origin.z - first.base.z, rng.uniform(-10, 10))
    grip = rng.uniform(0.15, 0.18)
    bar = parts.box(2 * grip + 0.06, 0.04, 0.04, "bar").having(mass=rng.uniform(0.5, 2.5))
    if rng.random() < 0.6:
        bar = bar.having(grasps=[{"xyz": [end * grip, 0, 0.005], "across": [0, 1, 0]} for end in (-1, 1)])
    keys = {"by": 2, "raised": rng.uniform(0.05, 0.15)}
    if rng.random() < 0.5:
        keys["over"] = bench.fixture(parts.box(0.1, 0.1, 0.01, "pad"), middle.moved(y=rng.choice([-0.18, 0.18])))
    return [[{"held": {"object": bench.object(bar, middle), **keys}}]]


def strike(bench):
    rng, arm = bench.rng, bench.mount((1, 1, 2))
    length = rng.uniform(0.14, 0.18)
    hammer = parts.box(length, 0.025, 0.025, "hammer").having(
        mass=rng.uniform(0.15, 0.35),
        parts=[{"box": [0.035, 0.04, 0.04], "xyz": [length / 2, 0, 0.0075]}],
        points={"head": {"xyz": [length / 2, 0, rng.choice([-0.0125, 0.0075])]}},
        grasps=[{"xyz": [0.01, 0, 0], "across": [0, 1, 0]}],
    )
    tool = bench.object(hammer, bench.site(arm, hammer.radius + 0.02))
    block = parts.box(0.05, 0.05, rng.uniform(0.03, 0.06))
    names = [bench.object(block, bench.site(arm, 0.08, spare=0.07)) for _ in range(rng.randint(1, 2))]
    return [[{"struck": {"object": name, "tool": tool}}] for name in names]
