"""Hostile streams and planned moves, with links cut at random moments. A robot that is cut off stops by itself."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from duomind_core.planning.move_request import MoveRequest
from duomind_core.runtime.backend_limits import fit_cell
from validation.fr3_limits import LOWER, MAX_SPEED, UPPER, violations
from validation.hostile import Attacker, arena, controller
from validation.loop import TICK, down

# The stop that docs/safety.md states for an FR3, typed apart from the back end's traits [s].
REACTION, EXTRAPOLATION, BRAKING = 0.04, 0.02, 0.263
OUTAGE = 42  # ticks; the longest stop has ended by then
SPEEDS = (1, 1, 0.6, 1, 0.25)


class Outcome(NamedTuple):
    ticks: int
    contact: object
    breaches: list
    faults: list  # other than those that a cut explains
    cuts: int  # of a moving arm
    planned_cuts: int  # of those, in a planned move
    furthest: float  # that a joint turned after a cut [rad]


class OwnStop:
    """One stop that the model allows, from that moment of the trajectory. Most are as long as it allows."""

    def __init__(self, trajectory, stamp, random):
        self._trajectory, self.stamp = trajectory, stamp
        self._q, self._v, self._a = (values[0] for values in trajectory.sample([stamp]))
        self._reaction = REACTION * min(random.uniform(0, 4), 1)
        self._extrapolation = min(EXTRAPOLATION * random.integers(2), self._reaction)
        self.velocity = self._v + self._a * self._extrapolation
        shares = np.abs(self.velocity) / MAX_SPEED
        together, alone, any_harder = shares.max(), shares, shares.max() * random.uniform(-0.5, 1.5, 7).clip(0, 1)
        self._braking = np.maximum(2 * BRAKING * (together, alone, any_harder)[random.integers(3)], 1e-9)

    def positions(self, stamps):
        times = (np.asarray(stamps)[:, None] - self.stamp) * 1e-9
        reacted = times.clip(0, self._reaction)
        extrapolated = np.minimum(reacted, self._extrapolation)
        braked = (times - self._reaction).clip(0, self._braking)
        q = self._q + self._v * reacted + self._a * extrapolated * (reacted - extrapolated / 2)
        q = (q + self.velocity * (braked - braked**2 / (2 * self._braking))).clip(LOWER, UPPER)
        return np.where(times < 0, self._trajectory.sample(stamps)[0], q)


class Planner:
    """Books a move for each of its arms that stands idle: to a fixture's side, low over the bench, or anywhere."""

    def __init__(self, cell, arms, seed):
        self._cell, self._random = cell, np.random.default_rng([seed, 3])
        self.tickets = dict.fromkeys(arms)

    def is_moving(self, arm):
        return self.tickets.get(arm) is not None and self.tickets[arm].state == "open"

    def command(self, ctl):
        random = self._random
        for arm in self.tickets:
            if self.is_moving(arm) or ctl.faulted or random.random() > 0.2:
                continue
            request = MoveRequest(joints=random.uniform(LOWER, UPPER)[None])
            if random.random() < 0.7:
                point = self._cell.bases[arm] @ [random.uniform(0.3, 0.7), random.uniform(-0.5, 0.5), 0, 1]
                request = MoveRequest(
                    poses=down(*point[:2], 0.03 + random.exponential(0.1), random.uniform(-3, 3))[None]
                )
            if move := ctl.planning_scene().plan(arm, request)[0]:
                (self.tickets[arm],) = ctl.submit([move])


def attack_with_cuts(seed, ticks, *, covered=True):
    """Unless `covered`, the controller is not told that robots stop by themselves."""
    cell, loads, judge = arena(seed)
    real = FrankaBackend.traits
    traits = dm.Traits(speed=SPEEDS[seed % len(SPEEDS)])
    if covered:
        stop = {name: getattr(real, name) for name in ("stop_reaction", "stop_braking", "stop_extrapolation")}
        traits = replace(traits, **stop)
    cell = fit_cell(cell, traits)
    ctl, count, random = controller(cell, loads), len(cell.arms), np.random.default_rng([seed, 2])
    # A third of the cells are all streamed, a third all planned, and a third mixed.
    planned = (cell.arms[:0], cell.arms, cell.arms[::2])[seed % 3]
    planner, attacker = Planner(cell, planned, seed), Attacker(cell, seed, grippers=(), spared=planned)

    offsets = np.arange(3) * (TICK // 2)
    commanded, actual = np.empty((3, ticks, 2, count, 7)), np.empty((ticks, 2, count, 7))
    Q, measured, measured_at = cell.start.copy(), cell.start.copy(), np.zeros(count, np.int64)
    stops, cut_at, mended_at, silent = {}, {}, None, False
    faults, cuts, planned_cuts, furthest = set(), 0, 0, 0.0
    for tick in range(ticks):
        stamp = tick * TICK
        # Either a robot falls silent and the others go on, or it is still heard and reports its stop.
        outage = mended_at is not None and tick < mended_at
        heard = [index for index in range(count) if not (outage and silent and index in stops)]
        measured[heard], measured_at[heard] = Q[heard], stamp
        stopped = [index for index, stop in stops.items() if stamp >= stop.stamp + REACTION * 1e9]
        ctl.report_faults({cell.arms[index]: "cut off" for index in stopped if outage and not silent})
        if mended_at is not None and not outage:
            ctl.recover()
        attacker.command(tick, measured, [ctl] * count)
        ctl.tick(stamp, measured, measured_at=measured_at)
        if mended_at is not None and not outage and not ctl.faulted:
            stops, cut_at, mended_at = {}, {}, None
        if mended_at is None and ctl.faulted:
            faults |= {str(fault) for arm in cell.arms if (fault := ctl.status(arm).fault)}
        planner.command(ctl)

        for index, arm in enumerate(cell.arms):
            trajectory = ctl.trajectory(arm)
            motion = np.array(trajectory.sample(stamp + offsets))
            commanded[:, tick, :, index] = motion[:, :2]
            if mended_at is None and _is_a_bad_moment(ctl, arm, motion, random):
                cut_at = {other: tick + 1 + random.integers(4) for other in range(count) if random.random() < 0.4}
                cut_at[index], mended_at, silent = tick, tick + OUTAGE, random.random() < 0.5
            if cut_at.get(index) == tick:
                stop = stops[index] = OwnStop(trajectory, stamp + int(random.integers(TICK)), random)
                if np.abs(stop.velocity).max() > 0.05:
                    cuts, planned_cuts = cuts + 1, planned_cuts + planner.is_moving(arm)
                    furthest = max(furthest, np.ptp(stop.positions([stop.stamp, stop.stamp + 10**9]), axis=0).max())
            positions = stops[index].positions(stamp + offsets) if index in stops else motion[0]
            actual[tick, :, index], Q[index] = positions[:2], positions[2]

    contact = judge.first_contact(actual.reshape(-1, count, 7), ctl.commanded_widths, between_rows=True)
    breaches = violations(*commanded.reshape(3, -1, count, 7), 0.01)
    return Outcome(ticks, contact, breaches, sorted(faults), cuts, planned_cuts, float(furthest))


def _is_a_bad_moment(ctl, arm, motion, random):
    """Any moment may be chosen, but most often one at which a fast arm brakes, or is held up by something."""
    draw, velocity, acceleration = random.random(), motion[1, 0], motion[2, 0]
    if draw > 0.04 or np.abs(velocity).max() < 0.3:
        return draw < 0.001
    return draw < 0.003 or (draw < 0.01 and velocity @ acceleration < 0) or ctl.status(arm).blocker is not None
