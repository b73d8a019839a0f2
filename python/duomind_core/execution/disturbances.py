"""Failures on purpose, to show that the arms recover from them."""

from collections.abc import Mapping
from math import ceil, cos, pi, sin
from random import Random
from typing import Any

import numpy as np

from duomind_core.backends.protocol import DisturbableBackend
from duomind_core.errors import InputError
from duomind_core.planning.goals import failing
from duomind_core.planning.goals.stacking import stacked
from duomind_core.planning.grips import can_pick
from duomind_core.runtime.live_cell import LiveCell

_SHIFT = (0.04, 0.1)  # m
_ROOM = 0.04  # that a moved object keeps from other things [m]
_DRAWS = 50
_KNOCK = (0.35, 0.6)  # the speed given to the top of the stack [m/s]
# Nothing is moved with fingertips this near, where it might appear inside them, or knocked while between them [m].
_MOVING_CLEARANCE, _KNOCKING_CLEARANCE = 0.2, 0.06


class Disturber:
    """Moves one waiting object, and later knocks a part-built stack over. Call `update` between ticks."""

    def __init__(self, live: LiveCell, seed: int) -> None:
        if not isinstance(live.backend, DisturbableBackend):
            raise InputError("`disturb` needs a back end that can move and push objects, such as mujoco")
        self._live, self._backend, self._random = live, live.backend, Random(seed)
        live.expect_disturbances()
        self._move_at: float | None = self._random.uniform(0.3, 1.5)
        stacks = [goal.stack for goal in live.cell.spec.goal if goal.stack and len(goal.objects) > 1]
        self._stack = max(stacks, key=lambda stack: len(stack.objects), default=None)
        size = len(self._stack.objects) if self._stack else 0
        self._knock_at = max(2, self._random.randint(ceil(0.4 * size), ceil(0.7 * size)))

    def update(self) -> None:
        if self._move_at is not None and self._live.time >= self._move_at:
            self._move_at = None if self._move() else self._move_at + 0.5
        if self._stack:
            state = self._live.state
            column = stacked(state.scene(), self._stack, state.held.values())
            if len(column) >= self._knock_at and self._is_unattended(column[-1], _KNOCKING_CLEARANCE):
                self._knock(column)
                self._stack = None

    def _move(self) -> bool:
        """To another place on the same surface, where an arm still reaches it."""
        state, random = self._live.state, self._random
        scene = state.scene()
        goals = (goal for goal in scene.cell.spec.goal if goal.stack or goal.put or goal.inside or goal.at)
        unmet = (name for goal in goals for name in failing(scene, goal, {}))
        waiting = [name for name in unmet if self._is_unattended(name, _MOVING_CLEARANCE) and not scene.lying_on(name)]
        for _ in range(_DRAWS if waiting else 0):
            name, shift, heading = random.choice(waiting), random.uniform(*_SHIFT), random.uniform(-pi, pi)
            support, moved, X_world = scene.support(name), scene.copy(), scene.pose(name).copy()
            X_world[:2, :3] = np.array([[cos(heading), -sin(heading)], [sin(heading), cos(heading)]]) @ X_world[:2, :3]
            X_world[:3, 3] += scene.centre(name) - scene.solids[name].centre_at(X_world)
            X_world[:2, 3] += shift * cos(heading), shift * sin(heading)
            moved.move(name, X_world)
            distances, radius = moved.distances(moved.xy(name)), moved.radius(name)
            crowding = moved.select((distances < radius + _ROOM) & (moved.tops > moved.centre(name)[2]), without=[name])
            supported = support is not None and distances[moved.index[support]] < -radius
            if supported and not crowding and any(can_pick(moved, arm, name) for arm in self._live.cell.arms):
                self._backend.move_object(name, X_world)
                self._announce({"moved": [name]})
                return True
        return False

    def _knock(self, column: list[str]) -> None:
        """As a blow to the top would: the higher an object, the faster it goes."""
        heading, speed = self._random.uniform(-pi, pi), self._random.uniform(*_KNOCK)
        for level, name in enumerate(column, start=1):
            self._backend.push_object(name, np.array([cos(heading), sin(heading), 0]) * speed * level / len(column))
        self._announce({"knocked": column})

    def _is_unattended(self, name: str, clearance: float) -> bool:
        state = self._live.state
        return all(np.linalg.norm(tool[:3, 3] - state.centres[name]) > clearance for tool in state.tools.values())

    def _announce(self, what: Mapping[str, Any]) -> None:
        self._live.event("disturbances", **what)
