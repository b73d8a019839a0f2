"""Builds the tower once for each seed, with the scripted stand-in behind a websocket on loopback.

python -m scripts.policy_tower [--seeds 10] [--latency 0.1]
"""

import argparse
from statistics import median

import duomind_core as dm
from examples.scripted_policy import tower
from validation.policy_server import STAND_IN_PROFILE, PolicyServer


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--latency", type=float, help="in seconds (default: as measured)")
    arguments = parser.parse_args()
    makespans = []
    with PolicyServer(tower().infer, serial=True) as server:
        options = {"policy": server.address, "policy_profile": STAND_IN_PROFILE, "policy_latency": arguments.latency}
        for seed in range(arguments.seeds):
            result = dm.run("tower", seed=seed, **options)
            outcome = result.failure or f"{result.makespan_s:.2f} s"
            print(f"seed {seed}: {outcome}; plans {result.plans}, contacts {result.contacts}", flush=True)
            if result.success and not result.contacts:
                makespans.append(result.makespan_s)
    print(f"{len(makespans)} of {arguments.seeds}; median makespan {median(makespans or [float('nan')]):.1f} s")
    return len(makespans) == arguments.seeds


if __name__ == "__main__":
    raise SystemExit(not main())
