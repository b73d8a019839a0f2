"""Clearance beside Pinocchio and coal, and path search beside VAMP's figure. The vendor's hulls check the answers."""

from functools import partial

import numpy as np
import pinocchio as pin
import pytest

import duomind_core as dm
from peers.capsule_distances import capsule_arms
from support import clutter
from timing import Calls, Timing
from validation.mesh_oracle import MeshOracle

# VAMP's median on MotionBenchMaker, and one mink step on the machine to which that figure is referred.
VAMP_SECONDS, REFERENCE_MINK_SECONDS = 0.5e-3, 237e-6


@pytest.mark.parametrize("postures", ["any", "working"])
def test_clearance(compare, postures):
    """Two of the tower's arms, anywhere in their range, or both leaning over the platform between them."""
    arms = {"a": {"xyz": [0, -0.45, 0], "yaw_deg": 90}, "b": {"xyz": [0.3897, 0.225, 0], "yaw_deg": -150}}
    cell, robot, random = dm.Cell.load({"version": 1, "arms": arms}), dm.Robot.fr3(), np.random.default_rng(0)
    low, high = (robot.lower, robot.upper) if postures == "any" else (robot.ready - 0.5, robot.ready + 0.5)
    Q = random.uniform(low, high, (1000, 2, 7))
    bases = list(cell.bases.values())
    capsules = capsule_arms(bases)
    ours = Calls(cell.clearance, [(row,) for row in Q])
    peer = Calls(partial(pin.computeDistances, *capsules), [(row.ravel(),) for row in Q])

    def by_capsules(row):
        return capsules[3].distanceResults[pin.computeDistances(*capsules, row.ravel())].min_distance

    exact = MeshOracle(bases).arm_distance(Q[:200])
    our_loss = exact - np.maximum(ours.answers()[:200], 0)
    peer_loss = exact - np.maximum([by_capsules(row) for row in Q[:200]], 0)
    assert 0 <= our_loss.min() <= our_loss.max() <= 0.03
    assert abs(np.median(peer_loss)) < 0.1
    assert np.array_equal(cell.clearance(Q), ours.answers())

    name = f"Pinocchio {pin.__version__} and coal"
    quality = f"at most {our_loss.max() * 1e3:.0f} mm under; the capsules {peer_loss.max() * 1e3:.0f} mm"
    compare(f"clearance of two arms, {postures} postures", ours, peer, peer_name=name, target=3, quality=quality)
    per_row = Timing.typical(Calls(cell.clearance, [(Q,)] * 5).measure().mean / len(Q))
    compare(f"clearance, {postures} postures, a row of {len(Q)}", per_row, peer.timing(), peer_name=name, target=10)


def test_path_search(compare, mink_step):
    random = np.random.default_rng(0)
    cells = [clutter.cluttered_cell(random) for _ in range(20)]
    cases = [(cell, clutter.ARM, *pair) for cell in cells for pair in clutter.blocked_pairs(cell, random, 15)]
    ours = Calls(dm.Cell.find_path, cases)
    solved = [(case[0], path) for case, path in zip(cases, ours.answers(), strict=True) if path is not None]
    for cell, path in solved[::10]:
        assert clutter.contact_along(clutter.oracle_of(cell), path) is None
    detour = np.mean([clutter.length(path) / clutter.length(path[[0, -1]]) for _, path in solved])
    compare(
        "plan and shorten a path among 20 boxes",
        ours,
        Timing.typical(VAMP_SECONDS * mink_step.median / REFERENCE_MINK_SECONDS),
        peer_name="VAMP 0.6.4, scaled by mink",
        target=2,
        statistic="median",
        quality=f"{len(solved) / len(cases):.1%} solved; {detour:.2f} times the straight line",
        rounds=3,
    )
