"""Clearance beside Pinocchio and coal, and path search beside VAMP. coal checks the answers on the meshes."""

from functools import partial

import numpy as np
import pinocchio as pin
import pytest

import duomind_core as dm
import motion_bench_maker
from peers import vamp_planner
from peers.capsule_distances import capsule_arms
from support import clutter
from timing import Calls, Timing
from validation.mesh_oracle import MeshOracle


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
    compare(f"clearance of two arms, {postures} postures", ours, peer, peer_name=name, target=4.5, quality=quality)
    per_row = Timing.typical(Calls(cell.clearance, [(Q,)] * 5).measure().mean / len(Q))
    # A batch runs on several threads and the peer on one, so they are not compared.
    compare(f"clearance, {postures} postures, a row of {len(Q)}", per_row)


def test_path_search(compare):
    random = np.random.default_rng(0)
    cells = [clutter.cluttered_cell(random) for _ in range(20)]
    cases = [(cell, clutter.ARM, *pair) for cell in cells for pair in clutter.blocked_pairs(cell, random, 15)]
    ours = Calls(dm.Cell.find_path, cases)
    solved = [(case[0], path) for case, path in zip(cases, ours.answers(), strict=True) if path is not None]
    for cell, path in solved[::10]:
        assert clutter.contact_along(clutter.oracle_of(cell), path) is None
    detour = np.mean([clutter.length(path) / clutter.length(path[[0, -1]]) for _, path in solved])
    quality = f"{len(solved) / len(cases):.1%} solved; {detour:.2f} times the straight line"
    compare("plan and shorten a path among 20 boxes", ours, statistic="median", quality=quality, rounds=3)


def path_or_none(cell, start, goal):
    try:
        return cell.find_path(motion_bench_maker.ARM, start, goal)
    except dm.InputError:  # the goal is not free
        return None


@pytest.mark.skipif(not vamp_planner.LIBRARY.exists(), reason="`make bench` builds VAMP and unpacks its problems")
def test_motion_bench_maker(compare):
    """All 700 problems are counted. The search was tuned on the even-numbered ones, so the odd ones are timed."""
    ours, theirs, lengths = [], [], []
    solved = solved_by_peer = solved_with_margins = 0
    for problem in motion_bench_maker.problems():
        cell, ends = problem.cell(**motion_bench_maker.THIN), (np.array(problem.start), np.array(problem.goal))
        # As in VAMP's own script: a capsule around the can in the box would leave no room to grasp it from above.
        peer = vamp_planner.VampProblem(problem.fixtures, *ends, cylinders_as_boxes=problem.scene == "box")
        path, peer_length = path_or_none(cell, *ends), peer.plan() if peer.has_free_ends() else -1
        assert path is None or not motion_bench_maker.touches(problem, path), problem[:2]
        solved += path is not None
        solved_by_peer += peer_length >= 0
        solved_with_margins += path_or_none(problem.cell(), *ends) is not None
        if problem.number % 2 == 1 and path is not None and peer_length >= 0:
            ours.append((cell, motion_bench_maker.ARM, *ends))
            theirs.append((peer,))
            lengths.append((clutter.length(path), peer_length))

    sides = Calls(dm.Cell.find_path, ours), Calls(vamp_planner.VampProblem.plan, theirs)
    for _ in range(7):
        for side in sides:
            side.time_each()
    length, peer_length = np.mean(lengths, axis=0)
    for name, statistic, quality in (
        (
            "median",
            np.median,
            f"{solved} of 700 solved, {solved_with_margins} at default margins; peer {solved_by_peer}",
        ),
        ("mean", np.mean, f"paths of {length:.2f} rad; peer {peer_length:.2f}"),
        ("95th percentile", partial(np.quantile, q=0.95), ""),
    ):
        timings = (Timing.typical(float(statistic(side.least_of_each()))) for side in sides)
        compare(f"MotionBenchMaker, {name}", *timings, peer_name="VAMP 0.6.4", target=2, quality=quality)
