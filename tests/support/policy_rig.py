"""Small cells and scripted policies, and a log of what a Workcell did with them."""

import time
from collections import defaultdict

import numpy as np

from support.small_cells import BENCH, ONE_ARM
from validation.fr3_limits import violations

BARE = {"version": 1, "arms": ONE_ARM, "fixtures": BENCH}
# DROID's actions, covered in full, without its cameras.
VELOCITIES = {"extends": "droid", "images": {}, "response": 1}
POSITIONS = {
    "action": "joint_positions",
    "rate_hz": 20,
    "gripper": {"open": 1, "closed": -1},
    "state": {"q": ["joints"]},
}
TOOL = {"extends": "libero", "images": {}, "response": 1}


class Scripted:
    """Answers with `reply(observation)`, or always with `reply`, after the next of `delays` [s]."""

    def __init__(self, reply, delays=()):
        self.reply, self.observations, self._delays = reply, [], iter(delays)

    def infer(self, observation):
        self.observations.append(observation)
        time.sleep(next(self._delays, 0))
        return {"actions": self.reply(observation) if callable(self.reply) else self.reply}


def steady(*action, columns=8, gripper=0.0, steps=15):
    chunk = np.zeros((steps, columns))
    chunk[:, : len(action)], chunk[:, -1] = action, gripper
    return chunk


def toward(goal, speed=1.0, steps=10):
    """For POSITIONS: along a straight line in joint space, at this speed [rad/s]."""

    def reply(observation):
        way = goal - observation["q"]
        shares = np.minimum(np.arange(1, steps + 1) * 0.05 * speed / max(np.abs(way).max(), 1e-9), 1)
        return np.column_stack((observation["q"] + shares[:, None] * way, np.ones(steps)))

    return Scripted(reply)


class Log:
    """Keeps the events, and what the back end is told, four times a tick."""

    def __init__(self, team):
        self.events, self.widths, self._samples = defaultdict(list), [], []
        team.live.listeners.append(lambda topic, time, event: self.events[topic].append({"time": time, **event}))
        advance = team.backend.advance

        def keeping(trajectories):
            stamps = team.live.measurement.stamp + np.arange(4) * 5_000_000
            self._samples.append([trajectory.sample(stamps) for trajectory in trajectories])
            self.widths.append(team.live.measurement.widths)
            advance(trajectories)

        team.backend.advance = keeping

    @property
    def motion(self):
        """Positions, velocities and accelerations, each (samples, arms, 7)."""
        samples = np.array(self._samples)
        return samples.transpose(2, 0, 3, 1, 4).reshape(3, -1, samples.shape[1], 7)

    def speeds(self, start, end, arm=0, joint=0):
        return self.motion[1, round(start * 200) : round(end * 200), arm, joint]

    def breaches(self):
        return violations(*self.motion, 0.005)
