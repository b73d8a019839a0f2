"""Drives the FR3 back end against `franka_server`, and judges what reached the robots."""

import base64
import ctypes
import json
import os
import select
import struct
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import duomind_core as dm
from duomind_core._core import FRANKA_PLAYBACK_DELAY
from duomind_core.backends.franka import FrankaBackend, driver
from duomind_core.backends.franka.clock import RobotClock
from duomind_core.backends.protocol import MILLISECOND, TICK
from duomind_core.runtime.backend_limits import fit_cell
from duomind_core.transport.network import Network
from support.small_cells import BENCH
from validation import fr3_limits

PLACES = [{"xyz": [0, 0, 0]}, {"xyz": [1.1, 0, 0], "yaw_deg": 180}, {"xyz": [0, 2.5, 0]}, {"xyz": [0, -2.5, 0]}]
NETWORK = Network(domain=90 + os.getpid() % 10)
WITH_THE_GIL = ctypes.PyDLL(None)  # the C library


class Robots:
    """The server's process."""

    def __init__(self, starts, *, physics=False, lockstep=True):
        if not driver.PROGRAM.exists():
            pytest.skip("the FR3 driver is not installed: run `make franka-driver`")
        options = json.dumps({"starts": np.asarray(starts).tolist(), "physics": physics, "lockstep": lockstep})
        command = [sys.executable, Path(__file__).with_name("franka_server.py"), options]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        greeting = json.loads(self._process.stdout.readline())
        self.addresses, self.origin = greeting["addresses"], greeting["origin"]

    def ask(self, *, holding_the_gil=False, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if holding_the_gil:
            answer = struct.pack("ihh", self._process.stdout.fileno(), select.POLLIN, 0)
            WITH_THE_GIL.poll(ctypes.create_string_buffer(answer), 1, -1)
        return json.loads(self._process.stdout.readline())

    def set(self, part, arm=0, **values):
        self.ask(set=values, of=part, arm=arm)

    def cell(self, **more):
        arms = {name: place | {"address": at} for name, place, at in zip("ABCD", PLACES, self.addresses, strict=False)}
        return {"version": 1, "arms": arms, "fixtures": BENCH} | more

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()


class LockstepClock(RobotClock):
    """Passes only while the back end sleeps, and the robots' time with it, so a busy machine changes nothing."""

    def __init__(self, robots):
        super().__init__()
        self._robots, self._elapsed, self.wall_step = robots, MILLISECOND, 0
        self.origin = super().now()

    def now(self):
        return self.origin + self._elapsed

    def sleep_until(self, stamp, **how):
        if (milliseconds := -((self.now() - stamp) // MILLISECOND)) > 0:
            self._robots.ask(step=milliseconds, **how)
            self._elapsed += milliseconds * MILLISECOND

    def skew(self):
        return self.wall_step

    def shift(self, nanoseconds):
        self.origin += nanoseconds
        self.wall_step -= nanoseconds


class Rig(ExitStack):
    """A bare controller over the back end. It keeps every trajectory that it hands over."""

    def __init__(self, starts, *, speed=0.25, physics=False, lockstep=True, robots=None, **more):
        super().__init__()
        with ExitStack() as opened:
            self.robots = robots or opened.enter_context(Robots(starts, physics=physics, lockstep=lockstep))
            self.clock = LockstepClock(self.robots) if lockstep else RobotClock()
            self._origin = self.clock.origin if lockstep else self.robots.origin + self.clock.epoch
            self.cell = fit_cell(dm.Cell.load(self.robots.cell(speed=speed, **more)), FrankaBackend.traits)
            self.backend = FrankaBackend(
                self.cell.spec, confirm=lambda _: True, realtime=False, network=NETWORK, clock=self.clock
            )
            opened.callback(self.backend.close)
            self.controller = dm.Controller(self.cell)
            self.controller.force_limit = self.backend.traits.force_limit
            self.handed = []
            self.tick()
            self.push(opened.pop_all())

    def tick(self, **targets):
        self.backend.advance(self.decide(**targets))

    def decide(self, **targets):
        self.measured = measured = self.backend.measure()
        self.controller.report_faults(measured.faults)
        for arm, q in targets.items():
            self.controller.set_joint_target(arm, q)
        self.controller.tick(measured.stamp, measured.positions, widths=measured.widths, forces=measured.forces)
        self.handed.append([self.controller.trajectory(arm) for arm in self.cell.arms])
        return self.handed[-1]

    def run(self, seconds, **targets):
        for _ in range(round(seconds / 0.02)):
            self.tick(**targets)

    def until(self, done, seconds=20, **targets):
        for _ in range(round(seconds / 0.02)):
            self.tick(**targets)
            if done():
                return
        statuses = [str(self.controller.status(arm)) for arm in self.cell.arms]
        raise AssertionError(f"not within {seconds} s: {statuses}, {self.measured.faults}")

    def reach(self, **targets):
        rows = [self.cell.index(arm) for arm in targets]
        self.until(lambda: np.abs(self.measured.positions[rows] - list(targets.values())).max() < 2e-3, **targets)

    def resting_pose(self, arm=0):
        """Where the last trajectory ends."""
        trajectory = self.handed[-1][arm]
        return trajectory.sample(trajectory.end)[0]

    def stall(self, seconds):
        """No Python runs in this process meanwhile."""
        if isinstance(self.clock, LockstepClock):
            self.clock.sleep_until(self.clock.now() + round(seconds * 1e9), holding_the_gil=True)
        else:
            WITH_THE_GIL.usleep(round(seconds * 1e6))

    def recover(self):
        self.backend.recover()
        self.tick()
        self.controller.recover()
        self.until(lambda: not self.controller.faulted)

    def record(self, arm=0, *, before=2**63 - 1):
        trajectories = [each[arm] for each in self.handed]
        return Record(self.robots.ask(log=True, arm=arm), self._origin, trajectories, before, self.cell.spec.tracking)


class Record:
    """One robot's every millisecond, beside the trajectory that was to be played then."""

    def __init__(self, log, origin, trajectories, before, bound):
        self._bound = bound
        rows = np.frombuffer(base64.b64decode(log["rows"])).reshape(-1, 17)
        stamps = origin + rows[:, 0].astype(np.int64) * MILLISECOND
        kept = (stamps >= trajectories[0].start + FRANKA_PLAYBACK_DELAY) & (stamps < before)
        rows, self.stamps = rows[kept], stamps[kept]
        self.commanded, self.widths, self.q, self.dq_command = rows[:, 1] > 0, rows[:, 2], rows[:, 3:10], rows[:, 10:]
        self.hand_commands = [(origin + when * MILLISECOND, kind, width) for when, kind, width in log["hand"]]
        self.planned, self.claimed_widths = np.empty_like(self.q), np.empty_like(self.widths)
        played = self.stamps - FRANKA_PLAYBACK_DELAY
        firsts = np.searchsorted(played, [trajectory.start for trajectory in trajectories])
        for trajectory, first, last in zip(trajectories, firsts, [*firsts[1:], len(rows)], strict=True):
            if last > first:
                self.planned[first:last] = trajectory.sample(played[first:last])[0]
                self.claimed_widths[first:last] = trajectory.widths(trajectory.end + TICK)

    def velocities(self):
        """Those on the wire and, where one was missed, the robot's guess at it."""
        dq = np.diff(self.q, axis=0, prepend=self.q[:1]) * 1e3
        dq[self.commanded] = self.dq_command[self.commanded]
        return dq

    def violations(self):
        dq = self.velocities()
        return fr3_limits.violations(self.q, dq, np.diff(dq, axis=0, prepend=dq[:1]) * 1e3, 1e-3)

    def errors(self):
        """Of the tool point [m], and as shares of the declared bound."""
        robot, bound = dm.Robot.fr3(), self._bound
        actual, planned = robot.fk(self.q)[:, :3, 3], robot.fk(self.planned)[:, :3, 3]
        errors = np.linalg.norm(actual - planned, axis=1)
        speeds = np.linalg.norm(np.gradient(planned, 1e-3, axis=0), axis=1)
        return errors, errors / (bound.at_rest + bound.per_speed * speeds)
