"""Runs many seeds of a tagged cell in MuJoCo, with noisy rendered images as the only source of object poses.

python -m scripts.tracking_campaign 20 --seed 1000
"""

import sys
from argparse import ArgumentParser
from functools import partial

from duomind_core.backends.mujoco.tracked import TrackedMujocoBackend
from validation.judge import run_and_judge
from validation.tagged import Miscalibrated


def main() -> int:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--cell", default="tower-tagged")
    parser.add_argument("--noise", type=float, default=6.0, help="of each pixel, in levels out of 255")
    parser.add_argument("--off", type=float, nargs=2, metavar=("MM", "DEG"), help="each camera's error")
    parser.add_argument("--disturb", action="store_true", help="moves an object and knocks the stack over")
    options = parser.parse_args()
    simulator = partial(Miscalibrated, mm=options.off[0], deg=options.off[1]) if options.off else TrackedMujocoBackend
    successes = contacts = 0
    for seed in range(options.seed, options.seed + options.runs):
        backend = partial(simulator, noise=options.noise)
        result, faults = run_and_judge(options.cell, seed=seed, backend=backend, disturb=options.disturb)
        failure = result.failure or "; ".join(faults) or (None if result.success else "not seen at the end")
        successes += not failure
        contacts += len(result.contacts)
        print(f"seed {seed}: {result.makespan_s:.2f} s, {result.plans} plans, {failure or 'done'}", flush=True)
    print(f"{successes} of {options.runs} done, with {contacts} contacts")
    return int(successes < options.runs)


if __name__ == "__main__":
    sys.exit(main())
