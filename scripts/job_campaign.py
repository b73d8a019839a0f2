"""Runs generated jobs that are plainly feasible, and judges each by the simulator's true poses.

    python -m scripts.job_campaign 500 --seed 0 --workers 2 --out results.jsonl --write failed

The seeds count up from --seed, and take the kinds in turn. To run one again: 1 --seed SEED --kinds KIND.
The exit status is 1 if any job failed.
"""

import argparse
import json
import logging
import multiprocessing
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.connection import wait
from pathlib import Path
from statistics import mean

import duomind_core as dm
from validation.jobs.generator import KINDS, generate, robots_for
from validation.jobs.history import recording
from validation.jobs.judge import Judge
from validation.jobs.robots import ANY


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--backend", default="mujoco", help="mujoco, or a back end that is built on it")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--out", type=Path, help="gets a line of JSON for each job; the jobs in it are not run again")
    parser.add_argument("--write", type=Path, metavar="DIR", help="gets each failing job's files, for `duomind run`")
    parser.add_argument("--time-limit", type=float, default=300, help="for a job, in seconds on the cell's clock")
    parser.add_argument("--cpu-limit", type=int, default=60, help="for a job, in seconds")
    options = parser.parse_args()
    options.robots = ("fr3",) if options.backend == "mujoco-franka" else ANY
    options.kinds = [kind for kind in options.kinds if robots_for(kind, options.robots)]
    if not options.kinds:
        parser.error(f"{options.backend} drives no robot that those kinds need")
    return options


def run_job(job, options):
    with tempfile.TemporaryDirectory() as folder, recording(job.cell) as recorder:
        began = time.process_time()
        try:
            result = dm.run(job.write(folder), backend=options.backend, time_limit=options.time_limit)
        except Exception as error:
            cause = "refused" if isinstance(error, dm.InputError | dm.CellError) else "crashed"
            message = str(error).replace(f"{folder}/", "")
            return {"faults": [f"{cause}: {type(error).__name__}: {message}"], "cpu_s": time.process_time() - began}
        figures = {"makespan_s": result.makespan_s, "plans": result.plans, "cpu_s": time.process_time() - began}
    history = recorder.history()
    faults = Judge(job, history).faults(result) if history else [f"unfinished: {result.failure}"]
    return {"faults": faults, "success": result.success, **figures}


def work(job, options, pipe):
    """A process to each job, so that the kernel can end one that hangs in native code."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (options.cpu_limit, options.cpu_limit + 5))
    signal.alarm(30 * options.cpu_limit)
    logging.disable(logging.WARNING)
    pipe.send(run_job(job, options))


def outcome(process, pipe):
    with pipe:
        try:
            return pipe.recv()
        except EOFError:
            process.join()
            is_late = -process.exitcode in (signal.SIGXCPU, signal.SIGALRM)
            return {"faults": ["time limit: it was ended" if is_late else f"crashed: exit status {process.exitcode}"]}
        finally:
            process.join()


def run_jobs(waiting, options):
    """Yields each job and its row, as they end."""
    context, running = multiprocessing.get_context("fork"), {}
    while waiting or running:
        while waiting and len(running) < options.workers:
            kind, seed = waiting.pop(0)
            job = generate(kind, seed, options.robots)
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=work, args=(job, options, sender))
            process.start()
            sender.close()
            row = {"kind": kind, "seed": seed, "backend": options.backend, "robots": job.robots}
            running[receiver] = process, job, row | dict.fromkeys(("success", "makespan_s", "plans", "cpu_s"))
        for receiver in wait(list(running)):
            process, job, row = running.pop(receiver)
            yield job, row | outcome(process, receiver)


def stored_rows(path):
    """A last line that was cut short is removed, so that its job runs again."""
    if path is None or not path.exists():
        return []
    text = path.read_text()
    whole = text[: text.rfind("\n") + 1]
    if whole != text:
        path.write_text(whole)
    return [json.loads(line) for line in whole.splitlines()]


def print_failure(row):
    if row["faults"]:
        print(f"seed {row['seed']} {row['kind']}: {' '.join('; '.join(row['faults']).split())}", flush=True)


def print_table(rows, kinds):
    print(f"\n{'kind':14} {'right':>9} {'makespan':>9} {'plans':>6} {'CPU s':>6}  causes")
    for kind in (*kinds, "all"):
        own = [row for row in rows if kind in ("all", row["kind"])]
        if not own:
            continue
        right = [row for row in own if not row["faults"]]
        causes = Counter(row["faults"][0].partition(":")[0] for row in own if row["faults"])
        makespan, plans, cpu = average(right, "makespan_s"), average(right, "plans"), average(own, "cpu_s")
        listed = ", ".join(f"{count} {cause}" for cause, count in causes.most_common())
        print(f"{kind:14} {f'{len(right)}/{len(own)}':>9} {makespan:>9} {plans:>6} {cpu:>6}  {listed}".rstrip())
    print("Makespans and plans are means over the jobs that were done rightly.")


def average(rows, key):
    values = [row[key] for row in rows if row[key] is not None]
    return f"{mean(values):.1f}" if values else "-"


def main():
    options = parse_options()
    seeds = range(options.seed, options.seed + options.count)
    wanted = [(options.kinds[seed % len(options.kinds)], seed) for seed in seeds]
    stored = {(row["kind"], row["seed"]): row for row in stored_rows(options.out) if row["backend"] == options.backend}
    rows = [stored[key] for key in wanted if key in stored]
    for row in rows:
        print_failure(row)
    for job, row in run_jobs([key for key in wanted if key not in stored], options):
        rows.append(row)
        print_failure(row)
        if options.write and row["faults"]:
            job.write(options.write / job.cell["name"])
        if options.out:
            with options.out.open("a") as file:
                file.write(json.dumps(row) + "\n")
    print_table(rows, options.kinds)
    return int(any(row["faults"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
