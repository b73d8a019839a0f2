"""What thinking adds to the tower's makespan, with a scripted model that always takes the scheduled step.

python -m scripts.thinking_cost --seeds 20 --latency 2
"""

import argparse
from statistics import fmean

import duomind_core as dm
from validation.scripted_minds import first_option, run_scripted

MODES: dict[str, dict[str, str]] = {"always": {}, "hybrid": {"strong_model": "strong"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--latency", type=float, default=2.0, help="simulated seconds for each call")
    arguments = parser.parse_args()
    seeds, latency = range(arguments.seeds), arguments.latency
    by_rules = [dm.run("tower", seed=seed).makespan_s for seed in seeds]
    print(f"rules: {fmean(by_rules):.2f} s")
    for mode, options in MODES.items():
        results = [
            run_scripted("tower", first_option, latency=latency, run={"seed": seed}, **options)[0] for seed in seeds
        ]
        growth = [(result.makespan_s - latency) / rules - 1 for result, rules in zip(results, by_rules, strict=True)]
        print(
            f"{mode}: {sum(bool(result.success) for result in results)} of {len(results)} succeed, "
            f"{fmean(result.makespan_s for result in results):.2f} s; beyond the first call {fmean(growth):+.1%} "
            f"on average and {max(growth):+.1%} at most; up to {max(result.usage.calls for result in results)} calls "
            f"and {max(result.usage.tokens for result in results):,} tokens"
        )


if __name__ == "__main__":
    main()
