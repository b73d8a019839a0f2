"""Hostile streams on compliant arms in physics, whose hands are pushed at one another and dive onto the bench."""

from typing import NamedTuple

import numpy as np

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from validation.hostile import Attacker, arena
from validation.loop import oracle

HARDEST_PUSH = 30.0  # N, at which a real FR3 stops itself
YIELDED = 0.005  # m


class Outcome(NamedTuple):
    ticks: int
    contact: object  # the first between two arms
    faults: list  # other than those of an arm that was pushed further than it could claim
    stops: int  # how often that has stopped the cell
    yielded: float  # the share of the time for which an arm was off its trajectory
    furthest: float  # m


def attack_compliant(seed, ticks):
    """Judged by coal on the measured joints. A pushed arm may meet fixtures and itself, so only other arms count."""
    cell, _, _ = arena(seed, loads=False)
    count, random = len(cell.arms), np.random.default_rng([seed, 3])
    ctl, backend = dm.Controller(cell), MujocoBackend(cell.spec)
    ctl.force_limit = backend.traits.force_limit
    for arm in cell.arms:
        ctl.allow_contact(arm, gripper=cell.spec.fixtures, max_force=random.uniform(3, 15))
    attacker = Attacker(cell, seed, grippers=cell.arms)
    tools = [backend.model.body(f"arm{index}/tool").id for index in range(count)]
    hands = [backend.model.body(f"arm{index}/fr3_hand").id for index in range(count)]
    Q, widths, shifts = np.empty((ticks, count, 7)), np.empty((ticks, count)), np.empty((ticks, count))
    pushes, faults, stops = np.zeros(count), set(), 0
    for tick in range(ticks):
        state, points = backend.measure(), backend.data.xpos[tools]
        Q[tick], widths[tick] = state.positions, state.widths
        was_faulted = ctl.faulted
        if was_faulted:
            ctl.recover()
        attacker.command(tick, state.positions, [ctl] * count)
        ctl.tick(state.stamp, state.positions, forces=state.forces)
        if ctl.faulted and not was_faulted:
            stops += 1
            faults |= {fault.kind for arm in cell.arms if (fault := ctl.status(arm).fault)} - {"tracking"}
        trajectories = [ctl.trajectory(arm) for arm in cell.arms]
        planned = [
            cell.tool_pose(arm, one.sample(state.stamp)[0]) for arm, one in zip(cell.arms, trajectories, strict=True)
        ]
        shifts[tick] = np.linalg.norm(np.array(planned)[:, :3, 3] - points, axis=1)

        if tick % 100 == 0:
            pushes = random.uniform(0, HARDEST_PUSH, count) * (random.random(count) < 0.7)
        ways = points[None] - points[:, None]
        distances = np.linalg.norm(ways, axis=2) + np.diag(np.full(count, np.inf))
        nearest = np.arange(count), distances.argmin(axis=1)
        backend.data.xfrc_applied[hands, :3] = ways[nearest] * (pushes / distances[nearest])[:, None]
        backend.advance(trajectories)

    judge = oracle(cell, without=cell.solids)
    judge.pairs, judge.pair_levers = judge.pairs[judge.arm_pairs], judge.pair_levers[judge.arm_pairs]
    contact = judge.first_contact(Q, widths, between_rows=True)
    # The simulator looks between ticks too, where a blow can bend the motion.
    between_arms = [pair for pair in backend.contacts if len(set(pair) & set(cell.arms)) == 2]
    contact = contact or next(iter(between_arms), None)
    return Outcome(ticks, contact, sorted(faults), stops, float((shifts > YIELDED).mean()), float(shifts.max()))
