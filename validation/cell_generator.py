"""Seeded cell files that can be done. What is feasible follows from plain geometry here, never from the product.

An FR3 is taken to work from above between 0.36 and 0.68 m from its base, and up to 0.4 m over it.
"""

from itertools import combinations
from math import atan2, cos, degrees, dist, hypot, pi, sin
from random import Random

NEAR, FAR = 0.36, 0.68
SCHEDULES = ("async", "async", "turns", "waves")
WORDS = ("part", "Würfel", "块", "деталь", "pièce nº", "007", "κύβος", "item-")
ARM_WORDS = ("arm", "Roboter_", "臂", "bras gauche ", "R")


class NoRoomError(Exception):
    """This draw does not fit; another is made."""


def generate(kind, seed):
    """A cell mapping of this kind, and the schedule to run it under."""
    random = Random(f"{kind} {seed}")
    while True:
        try:
            return KINDS[kind](random).finish(f"{kind}-{seed}"), random.choice(SCHEDULES)
        except NoRoomError:
            continue


def step(xy, heading, distance):
    return xy[0] + distance * cos(heading), xy[1] + distance * sin(heading)


def height_of(shape):
    return (
        shape["box"][2]
        if "box" in shape
        else shape["cylinder"]["height"]
        if "cylinder" in shape
        else 2 * shape["sphere"]
    )


def radius_of(shape):
    if "box" in shape:
        return hypot(*shape["box"][:2]) / 2
    return shape["cylinder"]["radius"] if "cylinder" in shape else shape["sphere"]


class Draft:
    """A cell under construction. Heights count from the bench's top until `finish` moves the whole cell."""

    def __init__(self, random, *, arms=None, formation=None, bench=True):
        self.random, self.uniform = random, random.uniform
        self.cell = {"version": 1, "arms": {}, "fixtures": {}, "zones": {}, "objects": {}, "goal": []}
        self.bench = bench
        self.taken = []  # circles of the plane: xy and radius
        self.word, arm_word = random.choice(WORDS), random.choice(ARM_WORDS)
        self.bases = self._formation(
            formation or random.choice(("ring", "line", "pairs")), arms or random.randint(1, 6)
        )
        self.headings = self._headings()
        for index, (xy, heading) in enumerate(zip(self.bases, self.headings, strict=True)):
            height = random.choice((0.0, self.uniform(0.02, 0.15)))
            self.cell["arms"][f"{arm_word}{index}"] = {"xyz": [*xy, height], "yaw_deg": degrees(heading)}
            if height or not bench:
                post = {"cylinder": {"radius": 0.16, "height": height + 0.1}, "xyz": [*xy, height / 2 - 0.05]}
                self.cell["fixtures"][f"pedestal {index}"] = post
        if bench:
            xs, ys = zip(*self.bases, strict=True)
            sides = [max(xs) - min(xs) + 1.8, max(ys) - min(ys) + 1.8, 0.1]
            centre = [(max(xs) + min(xs)) / 2, (max(ys) + min(ys)) / 2, -0.05]
            self.cell["fixtures"]["bench"] = {"box": sides, "xyz": centre}

    def _formation(self, formation, count):
        """Neighbours stand 1.2 m apart at most, so some of the bench lies within the reach of both."""
        if formation == "ring":
            radius = self.uniform(0.62 if count > 4 else 0.48, 0.6 if count == 2 else 0.66)
            return [step((0, 0), 2 * pi * index / count, radius) for index in range(count)]
        along, across = self.uniform(0.85, 1.15), self.uniform(0.95, 1.15)
        rows = 2 if formation == "pairs" else 1
        return [(index // rows * along, index % rows * across + self.uniform(-0.025, 0.025)) for index in range(count)]

    def _headings(self):
        """Any at which the ready poses, each a strip from elbow to hand, stay apart."""
        for _ in range(200):
            headings = [self.uniform(-pi, pi) for _ in self.bases]
            strips = [
                [step(xy, heading, reach) for reach in (-0.2, -0.1, 0.0, 0.1, 0.2, 0.32)]
                for xy, heading in zip(self.bases, headings, strict=True)
            ]
            if all(dist(a, b) > 0.3 for ours, theirs in combinations(strips, 2) for a in ours for b in theirs):
                return headings
        raise NoRoomError

    def site(self, radius, *, arm=None, gap=0.12):
        """Claims a free circle that lies wholly within an arm's reach."""
        for _ in range(200):
            index = self.random.randrange(len(self.bases)) if arm is None else arm
            heading = self.headings[index] + self.uniform(-2.6, 2.6)
            xy = step(self.bases[index], heading, self.uniform(NEAR + radius, FAR - radius))
            if self.is_free(xy, radius, gap):
                self.taken.append((xy, radius))
                return xy
        raise NoRoomError

    def is_free(self, xy, radius, gap):
        clear_of_bases = all(dist(xy, base) > NEAR + radius for base in self.bases)
        return clear_of_bases and all(dist(xy, other) > radius + size + gap for other, size in self.taken)

    def table(self, xy, side, *, top=None):
        top = self.uniform(0.01, 0.1) if top is None else top
        name = f"Tisch {len(self.cell['fixtures'])}"
        shape = {"box": [side, side, top + 0.1], "yaw_deg": self.uniform(0, 90)}
        if self.random.random() < 0.3:
            shape = {"cylinder": {"radius": side * 0.6, "height": top + 0.1}}
        self.cell["fixtures"][name] = shape | {"xyz": [*xy, top / 2 - 0.05]}
        return name, top

    def shape(self, *, least=0.03, most=0.06):
        width, height = self.uniform(least, most), self.uniform(0.025, 0.06)
        if self.random.random() < 0.35:
            return {"cylinder": {"radius": width / 2, "height": height}}
        return {"box": [width, self.random.choice((width, self.uniform(least, most))), height]}

    def add(self, shape, xy, level, *, heading=None):
        name = f"{self.word}{len(self.cell['objects'])}"
        self.cell["objects"][name] = shape | {
            "xyz": [*xy, level + height_of(shape) / 2],
            "yaw_deg": degrees(self.uniform(-pi, pi) if heading is None else heading),
            "mass": self.uniform(0.03, 0.4),
        }
        return name

    def surface(self, radius, *, arm=None):
        """A point with that much room around it, on the bench or a table of its own, and its height."""
        if self.bench and self.random.random() < 0.6:
            return self.site(radius, arm=arm), 0.0
        xy = self.site(radius + 0.03, arm=arm)
        return xy, self.table(xy, 2 * radius + 0.02)[1]

    def loose(self, count, *, arm=None, shape=None):
        shapes = [(shape or self.shape)() for _ in range(count)]
        return [self.add(shape, *self.surface(radius_of(shape), arm=arm)) for shape in shapes]

    def pile(self, count):
        """From the bottom up."""
        xy, level = self.surface(0.05)
        names = []
        for _ in range(count):
            shape = self.shape(least=0.04)
            names.append(self.add(shape, step(xy, self.uniform(-pi, pi), self.uniform(0, 0.004)), level))
            level += height_of(shape)
        return names

    def stack(self, names, *, ordered=None, arm=None, at=None):
        xy, level = at or self.surface(0.06, arm=arm)
        ordered = self.random.random() < 0.5 if ordered is None else ordered
        self.cell["goal"].append({"stack": {"objects": names, "xy": list(xy), "ordered": ordered}})
        if self.random.random() < 0.5:
            zone = {"box": [0.12, 0.12, 0.25], "xyz": [*xy, level + 0.125]}
            self.cell["zones"][f"zône {len(self.cell['zones'])}"] = zone
        return self

    def put(self, names, onto=None, *, arm=None):
        """A new tray holds four, with a finger's room between them."""
        if onto is None:
            side = 0.1 if len(names) == 1 else 0.24
            onto, _ = self.table(self.site(side * 0.6, arm=arm), side, top=self.uniform(0.01, 0.08))
        self.cell["goal"].append({"put": {"objects": names, "onto": onto}})
        return self

    def any_goal(self, names, *, arm=None):
        return self.stack(names, arm=arm) if self.random.random() < 0.6 else self.put(names, arm=arm)

    def count(self, least=2, most=4):
        return self.random.randint(least, most)

    def finish(self, name):
        turn, shift = self.uniform(-pi, pi), [self.uniform(-3, 3), self.uniform(-3, 3), self.uniform(0, 0.9)]

        def moved(x, y):
            return list(step(shift, atan2(y, x) + turn, hypot(x, y)))

        for section in ("arms", "fixtures", "zones", "objects"):
            for entry in self.cell[section].values():
                x, y, z = entry["xyz"]
                entry |= {"xyz": [*moved(x, y), z + shift[2]], "yaw_deg": entry.get("yaw_deg", 0) + degrees(turn)}
        for goal in self.cell["goal"]:
            if "stack" in goal:
                goal["stack"]["xy"] = moved(*goal["stack"]["xy"])
        return self.cell | {"name": name}


def stack(random):
    draft = Draft(random)
    ball = draft.loose(random.random() < 0.3, shape=lambda: {"sphere": draft.uniform(0.015, 0.03)})
    return draft.stack(ball + draft.loose(draft.count(2, 5)), ordered=False)


def ordered(random):
    draft = Draft(random)
    return draft.stack(draft.loose(draft.count(3, 5)), ordered=True)


def put_on_fixture(random):
    draft = Draft(random)
    ball = draft.loose(random.random() < 0.4, shape=lambda: {"sphere": draft.uniform(0.015, 0.03)})
    return draft.put(ball + draft.loose(draft.count(1, 3)))


def put_on_object(random):
    """Onto a block, which may have to move first, or two onto a plank."""
    draft = Draft(random)
    if random.random() < 0.5:
        (support,) = draft.loose(1, shape=lambda: {"box": [0.2, 0.065, 0.025]})
        draft.put(draft.loose(2, shape=lambda: draft.shape(most=0.04)), support)
    else:
        (support,) = draft.loose(1, shape=lambda: draft.shape(least=0.045))
        draft.put(draft.loose(1), support)
    return draft.stack([support]) if random.random() < 0.5 else draft


def several_goals(random):
    draft = Draft(random, arms=random.randint(2, 6))
    for _ in range(draft.count(2, 3)):
        draft.any_goal(draft.loose(draft.count(1, 3)))
    return draft


def twin_stacks(random):
    """So near each other that the hand fits only while both are about as tall."""
    draft = Draft(random)
    xy, heading, half = draft.site(0.11), draft.uniform(-pi, pi), draft.uniform(0.05, 0.07)
    for side in (-half, half):
        names = draft.loose(3, shape=lambda: draft.shape(most=0.045))
        draft.stack(names, at=(step(xy, heading, side), 0.0))
    return draft


def wall(random):
    """It stands between the objects and their goal, both of which the first arm reaches."""
    draft = Draft(random, arms=random.randint(1, 3))
    base, heading = draft.bases[0], draft.headings[0] + draft.uniform(-1.2, 1.2)
    height, side = draft.uniform(0.2, 0.42), random.choice((-1, 1))
    if not all(draft.is_free(step(base, heading, reach), 0.0, 0.0) for reach in (0.37, 0.55, 0.75)):
        raise NoRoomError
    solid = {"box": [0.38, 0.03, height], "xyz": [*step(base, heading, 0.56), height / 2], "yaw_deg": degrees(heading)}
    draft.cell["fixtures"]["wall"] = solid
    target, *sources = (step(base, heading + side * turn, draft.uniform(0.45, 0.6)) for turn in (-0.6, 0.55, 0.9, 1.25))
    if not all(draft.is_free(xy, 0.04, 0.0) for xy in (target, *sources)):
        raise NoRoomError
    return draft.stack([draft.add(draft.shape(), xy, 0.0) for xy in sources], at=(target, 0.0))


def piled(random):
    draft = Draft(random)
    names = draft.pile(draft.count(2, 3)) + draft.loose(1)
    return draft.any_goal(random.sample(names, len(names)))


def buried(random):
    draft = Draft(random)
    return draft.any_goal([draft.pile(draft.count(2, 4))[0], *draft.loose(1)])


def crowded(random):
    """A row with no room for a finger between neighbours. The tallest can always be taken across the row."""
    draft = Draft(random)
    shapes = [draft.shape(most=0.05) for _ in range(draft.count(3, 4))]
    centre, heading, along, names = draft.site(0.13), draft.uniform(-pi, pi), -0.11, []
    for shape in shapes:
        length = shape["box"][0] if "box" in shape else 2 * shape["cylinder"]["radius"]
        names.append(draft.add(shape, step(centre, heading, along + length / 2), 0.0, heading=heading))
        along += length + draft.uniform(0.001, 0.012)
    return draft.any_goal(random.sample(names, draft.count(2, len(names))))


def hovering(random):
    draft = Draft(random)
    draft.any_goal(draft.loose(2) + draft.pile(2))
    lift = 0.0
    for entry in draft.cell["objects"].values():
        lift += draft.uniform(0.001, 0.004)
        entry["xyz"][2] += lift
    return draft


def one_way(random):
    draft = Draft(random)

    def bar():
        sides = [draft.uniform(0.035, 0.065), draft.uniform(0.085, 0.13)]
        return {"box": [*random.sample(sides, 2), draft.uniform(0.025, 0.05)]}

    return draft.stack(draft.loose(draft.count(2, 3), shape=bar))


def relay(random, arms, bench):
    """The objects lie beyond one end of a line of arms, and their goal beyond the other."""
    draft = Draft(random, arms=arms, formation="line", bench=bench)
    for first, second in zip(draft.bases, draft.bases[1:], strict=False):
        between = ((first[0] + second[0]) / 2, draft.uniform(-0.2, 0.2))
        draft.taken.append((between, 0.3))
        if not bench:
            draft.table(between, draft.uniform(0.09, 0.14))
    draft.any_goal(draft.loose(draft.count(2, 3), arm=0), arm=arms - 1)
    if any(dist(entry["xyz"][:2], draft.bases[1]) < 1.0 for entry in draft.cell["objects"].values()):
        raise NoRoomError
    return draft


def site_taken(random):
    """By a stranger, or by one of the stack's own, off centre."""
    draft = Draft(random)
    xy = draft.site(0.09)
    squatter = draft.add(draft.shape(), step(xy, draft.uniform(-pi, pi), draft.uniform(0, 0.05)), 0.0)
    return draft.stack(draft.loose(2) + [squatter] * (random.random() < 0.5), at=(xy, 0.0))


def slow(random):
    draft = Draft(random, arms=random.randint(1, 3))
    draft.cell["speed"] = draft.uniform(0.25, 0.8)
    return draft.any_goal(draft.loose(2))


def tool(random):
    """A wrist camera, and a tool point that is not between the fingertips."""
    draft = Draft(random, arms=random.randint(1, 3))
    for arm in draft.cell["arms"].values():
        camera = {"box": [0.03, 0.09, 0.03], "xyz": [draft.uniform(0.05, 0.07), 0, -0.07]}
        point = {"xyz": [draft.uniform(-0.03, 0.03), 0, draft.uniform(-0.03, 0.03)], "yaw_deg": draft.uniform(-90, 90)}
        arm["tool"] = point | {"mass": draft.uniform(0.05, 0.4), "shapes": [camera]}
    return draft.any_goal(draft.loose(3))


def scattered(random):
    """Each run's seed shifts and turns the objects."""
    draft = Draft(random)
    draft.cell["randomize"] = {"xy": 0.02, "yaw_deg": 180}
    return draft.any_goal(draft.loose(2) + draft.pile(2))


KINDS = {
    maker.__name__: maker
    for maker in (
        *(stack, ordered, put_on_fixture, put_on_object, several_goals, twin_stacks, wall, piled, buried, crowded),
        *(hovering, one_way, site_taken, slow, tool, scattered),
    )
} | {
    "relay_by_bench": lambda random: relay(random, random.randint(2, 3), bench=True),
    "relay_by_table": lambda random: relay(random, 2, bench=False),
    "relay_of_three": lambda random: relay(random, 3, bench=False),
}
