"""Measures what the real driver sends two FR3s: crossing moves with the fingers, a stall, and a reflex.

PYTHONPATH=tests python -m support.franka_measure [--speed SHARE] [--rounds N] [--physics KIND] [--at-rest M]
"""

import argparse

import numpy as np

from support.franka_rig import Rig

# Each hand sweeps through the middle of the cell, where there is room for only one.
LEFT, RIGHT = (np.array([side, 0.35, 0, -1.6, 0.4 * side, 1.95, 0.8 + side]) for side in (0.8, -0.8))
STARTS = [LEFT, LEFT]


def cross(rig, rounds=1):
    """The hands start on opposite sides, and change over. Returns the ticks on which one arm gave way."""
    held_up = 0

    def arrived():
        nonlocal held_up
        assert not rig.controller.faulted, rig.controller.status("A")
        held_up += any(rig.controller.status(arm).state in ("waiting", "yielding") for arm in "AB")
        return np.abs(rig.measured.positions - goal).max() < 2e-3

    for turn in range(rounds):
        goal = (RIGHT, LEFT)[turn % 2]
        rig.controller.set_gripper("A", (0.0, 0.08)[turn % 2])
        rig.controller.set_gripper("B", (0.0, 0.05)[turn % 2])
        rig.until(arrived, 60, A=goal, B=goal)
    return held_up


def swing(rig):
    """Leaves the first arm in mid-swing."""
    goal = rig.measured.positions[0].copy()
    goal[0] += np.copysign(1.2, goal[0])
    rig.until(lambda: abs(rig.measured.velocities[0, 0]) > 0.35, A=goal)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--physics", choices=["damping", "impedance"], help="in lockstep; else an ideal arm, live")
    parser.add_argument("--at-rest", type=float, default=0.003, help="the tracking bound [m]")
    options = parser.parse_args()
    physics, tracking = options.physics, {"at_rest": options.at_rest}
    with Rig(STARTS, speed=options.speed, physics=physics, lockstep=bool(physics), tracking=tracking) as rig:
        held_up = cross(rig, options.rounds)
        timing = rig.backend.timing
        swing(rig)
        stalled_at, claimed = rig.clock.now(), rig.resting_pose()
        rig.stall(2)
        rig.run(0.3)
        rig.recover()
        resumed_at = rig.clock.now()
        swing(rig)
        reflex_at = rig.clock.now()
        rig.robots.ask(interrupt="kReflex")
        rig.until(lambda: rig.measured.faults)
        noticed = rig.measured.stamp - reflex_at
        rig.run(0.5)
        cause = rig.measured.faults["A"]
        rig.recover()
        rig.run(0.5)
        rig.backend.close()
        whole = rig.record()
        records = [rig.record(arm, before=stalled_at + 1_900_000_000) for arm in range(2)]

    count = min(len(record.q) for record in records)
    clearance = rig.cell.clearance(np.stack([record.q[:count] for record in records], axis=1)).min()
    print(f"{count * 1e-3:.1f} s; an arm gave way on {held_up} ticks; least clearance {clearance * 1e3:.1f} mm")
    print(timing)
    for arm, record in zip("AB", records, strict=True):
        errors, shares = record.errors()
        accelerations = np.diff(record.velocities(), axis=0) * 1e3
        print(
            f"{arm}: {record.commanded.sum():,} commands, {(~record.commanded).sum()} missed; "
            f"breaches of limits: {record.violations() or 'none'}; "
            f"acceleration {np.abs(accelerations).max():.2f} rad/s^2, "
            f"jerk {np.abs(np.diff(accelerations, axis=0)).max() * 1e3:.0f} rad/s^3; "
            f"tool {errors.max() * 1e3:.2f} mm from the trajectory, {shares.max():.0%} of the bound; "
            f"{len(record.hand_commands)} commands to the hand"
        )
    stall = (whole.stamps > stalled_at) & (whole.stamps < stalled_at + 2e9)
    rested = whole.stamps[stall][np.abs(whole.dq_command[stall]).max(axis=1) > 1e-6].max() - stalled_at
    off = np.abs(whole.q[(whole.stamps > stalled_at + 10**9) & (whole.stamps < resumed_at)] - claimed).max()
    on_arrival = np.abs(whole.q[whole.stamps > stalled_at + rested][0] - claimed).max()
    print(
        f"2 s stall: commanded to rest after {rested * 1e-6:.0f} ms, {on_arrival * 1e3:.2f} mrad from the claim's end; "
        f"at most {off * 1e3:.2f} mrad from it until recovered"
    )
    drift = np.ptp(whole.q[whole.stamps > reflex_at + 4e8], axis=0).max()
    print(f"reflex: reported in {noticed * 1e-6:.0f} ms ({cause}); moved {drift * 1e3:.3f} mrad through recovery")


if __name__ == "__main__":
    main()
