"""Runs many seeds of a cell in MuJoCo, with noisy sightings on /tf as the only source of object poses.

python -m scripts.noise_campaign 100 --seed 1000
"""

import sys
from argparse import ArgumentParser
from functools import partial
from statistics import mean

from validation.judge import run_and_judge
from validation.noisy_backend import NoisyBackend


def main() -> int:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--cell", default="tower")
    parser.add_argument("--mm", type=float, default=3.0, help="the standard deviation along each axis")
    parser.add_argument("--deg", type=float, default=1.0, help="the standard deviation about each axis")
    parser.add_argument("--hz", type=float, default=10.0, help="sightings a second")
    parser.add_argument("--delay", type=float, default=0.0, help="of each sighting, in seconds")
    parser.add_argument("--disturb", action="store_true", help="moves an object and knocks the stack over")
    options = parser.parse_args()
    backend = partial(NoisyBackend, mm=options.mm, deg=options.deg, hz=options.hz, delay=options.delay)
    makespans, contacts = [], 0
    for seed in range(options.seed, options.seed + options.runs):
        result, faults = run_and_judge(options.cell, seed=seed, backend=backend, disturb=options.disturb)
        failure = result.failure or "; ".join(faults) or (None if result.success else "not seen at the end")
        makespans += [] if failure else [result.makespan_s]
        contacts += len(result.contacts)
        print(f"seed {seed}: {result.makespan_s:.2f} s, {result.plans} plans, {failure or 'done'}", flush=True)
    print(f"{len(makespans)} of {options.runs} done in {mean(makespans or [0]):.2f} s, with {contacts} contacts")
    return int(len(makespans) < options.runs)


if __name__ == "__main__":
    sys.exit(main())
