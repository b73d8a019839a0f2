"""Turns a trajectory into a motion that franky's 1 kHz thread plays by itself, through to rest.

The motion is a list of velocities, 20 ms apart. franky's position waypoints carry no acceleration, and one that comes
a millisecond early is reached by turning back; a velocity is always within reach. The position is kept by choosing the
velocities so that they add up to the way from the robot's own command to the trajectory's end.
"""

from typing import Any

import numpy as np

from duomind_core.arrays import Array
from duomind_core.backends.franka.preflight import franky
from duomind_core.backends.protocol import MILLISECOND, TICK, Trajectory

_STEP = TICK * 1e-9
# How a position error is shared out over the next steps, and the most by which that adds to a speed [rad/s]: in all,
# and from one step to the next.
_SHARES = np.array([5, 4, 3, 2, 1])[:, None] / 15
_MAX_CORRECTION, _MAX_CHANGE = 0.2, 0.05
_SETTLED = 1e-5  # rad; robots report in single precision
_TOO_FAR = 0.1  # rad between the robot's command and the trajectory
# Most brakes take under a second. A longer one is looked at further.
_STEPS = (64, 512)
# franky ends each waypoint with no acceleration. Aiming past it, and moving on before arriving, keeps that notch out.
_AIM_MS, _STEP_MS = 25, TICK // MILLISECOND
_FOR_EVER = 2**40  # ms


def velocities_to_rest(trajectory: Trajectory, start: int, q_start: Array, dq_start: Array) -> Array | None:
    """A row every 20 ms from `start`: first `dq_start`, last zeros. Two rows mean that there is nothing to do.

    None if the trajectory does not lead from there to rest, as when it was made for another time.
    """
    for steps in _STEPS:
        q, dq, _ = trajectory.sample(start + TICK * np.arange(steps, dtype=np.int64))
        if not dq[-2:].any():
            break
    correcting = np.abs(dq_start - dq[0]).max()
    dq[0] = dq_start
    count = int(np.flatnonzero(dq.any(axis=1)).max(initial=0)) + 2
    missing = q[-1] - q_start - _STEP * (dq.sum(axis=0) - dq_start / 2)
    if count > steps or not np.abs(missing).max() < _TOO_FAR:
        return None
    if np.abs(missing).max() > _SETTLED:
        correction = _SHARES * missing / _STEP
        # All joints are scaled alike, so an arm that a late tick has left behind catches up along its path.
        correction *= min(1.0, min(_MAX_CORRECTION, correcting + _MAX_CHANGE) / np.abs(correction).max())
        dq[1 : len(_SHARES) + 1] += correction
        count = max(count, len(_SHARES) + 2)
    return dq[:count]


def aims(velocities: Array) -> Array:
    """The target of each waypoint but the last, which is rest."""
    targets: Array = velocities[:-2] + np.diff(velocities[:-1], axis=0) * (_AIM_MS / _STEP_MS)
    return targets


def motion(targets: Array, *, expires: float) -> Any:
    """If it would start after `expires` [s on franky's clock], the arm brakes instead: played late, it overshoots."""
    aim, step = franky.Duration(_AIM_MS), franky.Duration(_STEP_MS)
    waypoints = [franky.JointVelocityWaypoint(target, minimum_time=aim, max_total_duration=step) for target in targets]
    played = franky.JointVelocityWaypointMotion([*waypoints, _rest(_STEP_MS, _FOR_EVER)])
    too_late = (franky.Measure.REL_TIME <= 0.0) & (expires < franky.Measure.ABS_TIME)
    played.add_reaction(franky.JointVelocityReaction(too_late, standstill()))
    return played


def standstill(*, then_release: bool = False) -> Any:
    """Brakes at the limits, and stays in control unless told otherwise."""
    return franky.JointVelocityWaypointMotion([_rest(0, 0 if then_release else _FOR_EVER)])


def _rest(within_ms: int, hold_ms: int) -> Any:
    return franky.JointVelocityWaypoint(
        np.zeros(7), minimum_time=franky.Duration(within_ms), hold_target_duration=franky.Duration(hold_ms)
    )
