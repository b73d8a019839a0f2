"""A bring-your-own loop around dm.Controller, and small cells to run it in."""

import numpy as np

import duomind_core as dm
from validation.fr3_limits import violations
from validation.mesh_oracle import MeshOracle

TICK = 20_000_000
READY = np.array([0, -np.pi / 4, 0, -3 * np.pi / 4, 0, np.pi / 2, np.pi / 4])


def down(x, y, z, yaw=0.0):
    """A tool pose that points at the floor."""
    c, s = np.cos(yaw), np.sin(yaw)
    return np.array([[c, s, 0, x], [s, -c, 0, y], [0, 0, -1, z], [0, 0, 0, 1.0]])


def ring(count, radius=0.6, **more):
    """A cell file's content: arms A, B, ... that face the origin."""
    angles = np.pi + 2 * np.pi * np.arange(count) / count
    arms = {
        chr(ord("A") + index): {
            "xyz": [radius * np.cos(angle), radius * np.sin(angle), 0],
            "yaw_deg": np.degrees(angle) - 180,
        }
        for index, angle in enumerate(angles.tolist())
    }
    return {"version": 1, "arms": arms, **more}


def solve(cell, arm, X_world, seed=READY):
    solution = cell.robots[arm].ik(np.linalg.inv(cell.bases[arm]) @ X_world, seed)
    assert solution.solved
    return solution.q


def oracle(cell, loads=None, without=()):
    """`loads` maps an arm to the box that it holds: its sides, and its pose in the tool frame."""
    sizes = {
        "box": lambda s: s.box,
        "cylinder": lambda s: (s.cylinder.radius, s.cylinder.height),
        "sphere": lambda s: s.sphere,
    }
    obstacles = [(s.kind, sizes[s.kind](s), s.pose) for name, s in cell.solids.items() if name not in without]
    return MeshOracle(list(cell.bases.values()), obstacles, [(loads or {}).get(arm) for arm in cell.arms])


class Loop:
    """Arms that do exactly as told. It keeps their motion, sampled `samples` times a tick."""

    def __init__(self, cell, start=None, *, samples=4, stamp=0):
        self.cell = dm.Cell.load(cell)
        self.ctl = dm.Controller(self.cell)
        self.stamp = stamp
        self.Q = np.array(self.cell.start if start is None else start)
        self._offsets = np.arange(samples) * (TICK // samples)
        self._motion, self._widths = [], []
        self.tick()

    def tick(self, measured=None, **options):
        self.Q = self.ctl.tick(self.stamp, self.Q if measured is None else measured, **options)
        self._keep()
        return self.Q

    def skip(self, ticks):
        """Time passes without a tick, and the arms follow what they were last handed."""
        for _ in range(ticks):
            self._keep()
        self.Q = np.array([self.ctl.trajectory(arm).sample(self.stamp)[0] for arm in self.cell.arms])

    def _keep(self):
        trajectories = [self.ctl.trajectory(arm) for arm in self.cell.arms]
        stamps = self.stamp + self._offsets
        self._motion.append([trajectory.sample(stamps) for trajectory in trajectories])
        self._widths.append([trajectory.widths(stamps) for trajectory in trajectories])
        self.stamp += TICK

    def stream(self, seconds, *, until=None, **targets):
        """Holds joint or pose targets. Returns the seconds until `until` held, or None."""
        for tick in range(round(seconds * 50)):
            for arm, target in targets.items():
                (self.ctl.set_pose_target if np.ndim(target) == 2 else self.ctl.set_joint_target)(arm, target)
            self.tick()
            if until and until():
                return (tick + 1) / 50
        return None

    def reach(self, seconds, **targets):
        rows = [self.cell.index(arm) for arm in targets]
        goal = np.array(list(targets.values()))
        return self.stream(seconds, until=lambda: np.abs(self.Q[rows] - goal).max() < 1e-4, **targets)

    def state(self, arm):
        return self.ctl.status(arm).state

    @property
    def motion(self):
        """Positions, velocities and accelerations, each (samples, arms, 7)."""
        return np.array(self._motion).transpose(2, 0, 3, 1, 4).reshape(3, -1, len(self.cell.arms), 7)

    @property
    def widths(self):
        return np.array(self._widths).transpose(0, 2, 1).reshape(-1, len(self.cell.arms))

    def breaches(self):
        return violations(*self.motion, 0.02 / len(self._offsets))

    def assert_safe(self, judge=None):
        assert not self.breaches()
        assert (judge or oracle(self.cell)).first_contact(self.motion[0], self.widths, between_rows=True) is None
