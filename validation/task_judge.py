"""Runs a task while watching the simulator's own contacts. It shares no code with the product's goals."""

import numpy as np

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend

ROBOPOLY = [
    "clean_table",
    "cook_pot",
    "exchange_bread",
    "food_serve",
    "hang_bag",
    "prepare_snack",
    "put_object_cabinet",
]
MARS = ["four_robots_stack_cube", "place_cube_in_cup", "strike_cube", "three_robots_place_shoes"]
TASKS = ROBOPOLY + MARS

PARTS = {"fr3_hand": "hand", "fr3_leftfinger": "left_finger", "fr3_rightfinger": "right_finger"}


class Witness(MujocoBackend):
    """Its `contacts` also has each one of an arm with an object, but those of fingers that go on to grip it."""

    def __init__(self, spec, *, seed=0):
        super().__init__(spec, seed=seed)
        self.gripped, self.shared_in_air = set(), set()
        self.bodies = {name: self.model.body(f"object{index}").id for index, name in enumerate(spec.objects)}
        self.bodies |= {name: self.model.body(f"fixture{index}").id for index, name in enumerate(spec.fixtures)}
        self._names = {body: name for name, body in self.bodies.items()}
        for body in range(self.model.nbody):
            prefix, slash, part = self.model.body(body).name.partition("/")
            if slash:
                self._names[body] = list(spec.arms)[int(prefix.removeprefix("arm"))], PARTS.get(part, part)
        self._spec, self._met = spec, []
        drive = self._servo.drive

        def watched_drive(*arguments):  # At each step of physics, since a blow can be over within a tick.
            self._met.append(self.data.contact.geom.copy())
            drive(*arguments)

        self._servo.drive = watched_drive

    def touching(self, geoms=None):
        """For each object, the objects, fixtures and (arm, part) pairs that touch it, by default now."""
        found = {name: set() for name in self._spec.objects}
        geoms = self.data.contact.geom if geoms is None else geoms
        for pair in {tuple(pair) for pair in self.model.geom_bodyid[geoms].tolist()}:
            for one, other in (pair, pair[::-1]):
                if self._names.get(one) in found:
                    found[self._names[one]].add(self._names.get(other, "the floor"))
        return found

    def advance(self, trajectories):
        self._met.clear()
        super().advance(trajectories)
        met = self.touching(np.concatenate([*self._met, self.data.contact.geom]))
        squeezing = [arm for arm, trajectory in zip(self._spec.arms, trajectories, strict=True) if trajectory.squeezing]
        for name, others in self.touching().items():
            parts = {other for other in others if isinstance(other, tuple)}
            gripping = {arm for arm in squeezing if {(arm, "left_finger"), (arm, "right_finger")} <= parts}
            self.gripped |= {(arm, name) for arm in gripping}
            if len(gripping) == 2 and others.isdisjoint(self._spec.fixtures):
                self.shared_in_air.add(name)
            for arm, part in (other for other in met[name] if isinstance(other, tuple)):
                pair = (f"the {'fingers' if part.endswith('_finger') else part} of {arm}", name)
                self.contacts.setdefault(pair, round(self.data.time * 1e9))
                if part.endswith("_finger") and (arm, name) in self.gripped:
                    del self.contacts[pair]


def witnessed_run(source, *, seed=0, **options):
    cell = dm.Cell.load(source)
    witness = Witness(cell.spec, seed=seed)
    return dm.run(cell, seed=seed, backend=witness, time_limit=60, **options), witness
