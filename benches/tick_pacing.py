"""The tick's period and jitter on a real clock: PYTHONPATH=.:tests chrt -f 20 python benches/tick_pacing.py [MINUTES]

Two arms on `--backend franka` make planned moves across each other, recorded, against franky-sim's servers.
"""

import json
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import duomind_core as dm
from duomind_core.backends.franka import FrankaBackend
from support.franka_rig import NETWORK, Robots
from support.small_cells import pose


def main(minutes):
    random, moves = np.random.default_rng(0), 0
    backend = partial(FrankaBackend, confirm=lambda _: True, realtime=False, network=NETWORK)
    with Robots([dm.Robot.fr3().ready] * 2, lockstep=False) as robots, TemporaryDirectory() as folder:
        with dm.Workcell(robots.cell(), backend=backend, out=Path(folder, "run")) as team:
            middle = np.mean([base[:3, 3] for base in team.cell.bases.values()], axis=0)
            while team.time < 60 * minutes:
                side = (-1) ** (moves // 2)
                for arm, way in zip(team, (side, -side), strict=True):
                    arm.move_to(pose(*middle + [0, 0.25 * way, 0.3] + random.uniform(-0.05, 0.05, 3), roll=180))
                team.wait()
                moves += 2
        print(moves, "moves", json.loads(Path(folder, "run/summary.json").read_text())["pacing"])


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
