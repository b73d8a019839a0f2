"""How long one arm takes over one planned move, beside TOPP-RA on the same curve."""

import numpy as np
import pytest

from peers.toppra_duration import least_seconds
from support.lone_moves import KINDS, played_moves
from timing import Timing

MOVES = 40
MEAN_TARGET, WORST_TARGET = 1.03, 1.1


@pytest.mark.parametrize("kind", KINDS)
def test_duration_of_one_move(compare, kind):
    moves = played_moves(kind, MOVES, seed=10)
    assert not any(move.loop.breaches() for move in moves)
    ours = np.array([move.seconds for move in moves])
    for name, all_limits in (("TOPP-RA", True), ("TOPP-RA, without torques or envelope", False)):
        peer = np.array([least_seconds(move.loop.motion[0][:, 0], all_limits=all_limits) for move in moves])
        ratios = ours / peer
        quality = f"{ratios.mean():.3f} times its duration on average, at worst {ratios.max():.2f}"
        if all_limits:
            quality += f" (target {WORST_TARGET:g}, {'met' if ratios.max() <= WORST_TARGET else 'SHORT'})"
        job = f"one move, simulated, {kind.__name__.replace('_', ' ')}"
        target = round(1 / MEAN_TARGET, 3) if all_limits else None
        compare(job, Timing.of(ours), Timing.of(peer), peer_name=name, target=target, quality=quality)
