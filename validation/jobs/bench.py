"""A cell while it is being furnished: it hands out free sites within an arm's reach."""

import itertools
import math
from dataclasses import dataclass

from validation.jobs import layouts, parts
from validation.jobs.robots import FURTHEST, NEAREST, WIDEST_BEARING_DEG, robot
from validation.jobs.site import Site

# With a small part's own radius, this clears half of the Franka Hand's 0.2 m at any heading.
GAP = 0.09
BASE_RADIUS = 0.2
NAME_STYLES = ("{noun}_{n}", "{noun}_{n}", "{Noun} {n}", "{noun}-{n:02}", "{n:03}", "Teil {n} ({noun}) ü")
ARM_NAMES = (("left", "right", "far", "near"), ("A", "B", "C", "D"), ("robot_4", "robot_3", "robot_2", "robot_1"))
COLORS = ("red", "green", "blue", "orange", "gray", "#8844cc")


class CrowdedError(Exception):
    """No site is free, so the job is drawn again."""


@dataclass(frozen=True)
class Arm:
    name: str
    model: str
    base: Site
    travel: float

    def offset_to(self, site):
        """From the base, or from the nearest place on the rail."""
        x, y = self.base.offset_to(site)
        return x, y - min(max(y, 0), self.travel)

    def reaches(self, site, spare=0.0):
        x, y = self.offset_to(site)
        in_ring = NEAREST + spare <= math.hypot(x, y) <= FURTHEST - spare
        return in_ring and abs(math.degrees(math.atan2(y, x))) <= WIDEST_BEARING_DEG


class Bench:
    def __init__(self, rng, models):
        self.rng, self.models = rng, models
        self.origin = Site(0, 0, rng.choice([0, 0, 0.4, 0.75, 0.92]), 0)
        if rng.random() < 0.6:
            self.origin = self.origin.moved(rng.uniform(-2, 2), rng.uniform(-2, 2), 0, rng.uniform(-180, 180))
        self.arms, self.meshes = [], {}
        self.cell = {"version": 1, "arms": {}, "fixtures": {}, "objects": {}}
        self._taken = []
        self._style = rng.choice(NAME_STYLES)
        self._numbers = itertools.count(1)

    def mount(self, counts=(1, 1, 2, 2, 2, 3, 4), bases=None):
        """Mounts the arms, and returns one. Unless `bases` are given, a spot between each two stays free for relays."""
        rng = self.rng
        is_linked = bases is None
        count = len(bases) if bases else rng.choice(counts)
        choices = [model for model in self.models if model != "fr3_rail" or count <= 2]
        models = rng.choices(choices, [4 if model == "fr3" else 1 for model in choices], k=count)
        bases = bases or layouts.layout(rng, count, "fr3_rail" in models)
        for name, model, place in zip(rng.choice(ARM_NAMES), models, bases, strict=False):
            base = self.origin.moved(place.x, place.y, 0, place.yaw_deg)
            made = robot(model, rng)
            if not made.travel and rng.random() < 0.15:
                pedestal = parts.cylinder(0.12, rng.uniform(0.02, 0.08), "pedestal")
                self.fixture(pedestal, base)
                base = base.moved(z=pedestal.height)
            self.cell["arms"][name] = {**base.pose, **made.keys}
            self.arms.append(Arm(name, model, base, made.travel))
        for first, second in itertools.pairwise(self.arms) if is_linked else ():
            self.site(first, 0.04, accept=lambda site, second=second: second.reaches(site, 0.02), spare=0.02)
        return rng.choice(self.arms)

    def site(self, arm, radius, *, spare=0.0, discs=(), work=(), radial=False, accept=None):
        """Takes a free disc whose middle the arm reaches, with `spare` left on every side.

        A long thing has further `discs` (x, y, radius), and points of `work` (x, y) that must be in reach too.
        The site has any heading, or with `radial`, its x axis points away from the arm.
        """
        rng = self.rng
        for _ in range(400):
            ray = arm.base.moved(y=rng.uniform(0, arm.travel), yaw_deg=rng.uniform(-1, 1) * WIDEST_BEARING_DEG)
            site = Site(*ray.moved(x=rng.uniform(NEAREST, FURTHEST)).xy, self.origin.z, arm.base.yaw_deg)
            x, y = arm.offset_to(site)
            site = site.moved(yaw_deg=math.degrees(math.atan2(y, x)) if radial else rng.uniform(-180, 180))
            covered = [(site, radius)] + [(site.moved(x, y), r) for x, y, r in discs]
            if (
                arm.reaches(site, spare)
                and all(arm.reaches(site.moved(x, y)) for x, y in work)
                and all(self._is_free(*disc) for disc in covered)
                and (accept is None or accept(site))
            ):
                self._taken += covered
                return site
        raise CrowdedError

    def _is_free(self, site, radius):
        return all(site.distance_to(other) >= radius + size + GAP for other, size in self._taken) and all(
            math.hypot(*arm.offset_to(site)) >= radius + BASE_RADIUS for arm in self.arms
        )

    def fixture(self, part, site):
        return self._add("fixtures", part, site, {})

    def object(self, part, site):
        mass = math.exp(self.rng.uniform(math.log(0.03), math.log(0.4)))
        return self._add("objects", part, site, {"mass": mass, "color": self.rng.choice(COLORS)})

    def either(self, part, site):
        """A tray or a bin, which a lab may bolt down or just stand on the table."""
        if self.rng.random() < 0.65:
            return self.fixture(part, site)
        return self.object(part.having(mass=self.rng.uniform(0.4, 1)), site)

    def supply(self, part, arm, relays=0.25):
        """Lays a part on the table near that arm, or sometimes near another."""
        source = self.rng.choice(self.arms) if self.rng.random() < relays else arm
        return self.object(part, self.site(source, part.radius))

    def pad(self, arm, side):
        """A low square fixture; returns its name and the middle of its top."""
        part = parts.box(side, side, self.rng.uniform(0.005, 0.03), "pad")
        site = self.site(arm, part.radius, spare=side / 3)
        return self.fixture(part, site), site.moved(z=part.height)

    def _add(self, group, part, site, defaults):
        name = self._style.format(noun=part.noun, Noun=part.noun.title(), n=next(self._numbers))
        self.cell[group][name] = {**defaults, **part.keys, **site.moved(z=part.origin_height).pose}
        self.meshes.update(part.meshes)
        return name

    def finish(self, stages):
        """Adds the table and the goals. The order of writing must not matter, so it is shuffled."""
        ends = [arm.base.moved(y=along) for arm in self.arms for along in (0, arm.travel)]
        xs, ys = zip(*(self.origin.offset_to(end) for end in ends), strict=True)
        middle = self.origin.moved((min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, -0.025)
        self.cell["fixtures"]["table"] = {"box": [max(xs) - min(xs) + 2, max(ys) - min(ys) + 2, 0.05], **middle.pose}
        for group in ("arms", "fixtures", "objects"):
            self.cell[group] = dict(self._shuffled(list(self.cell[group].items())))
        goal = [entry for stage in stages for entry in ("then", *self._shuffled(stage))]
        return {**self.cell, "goal": goal[1:]}

    def _shuffled(self, items):
        return self.rng.sample(items, len(items))
