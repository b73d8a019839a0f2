"""Runs the tower and the MARS planners with SmolLM2, and a camera-guided move with SmolVLM, on llama.cpp's server.

Fails unless each run succeeds, its token counts equal those in the server's log, and the tower keeps to its limits.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from mcap.reader import make_reader

from scripts.llama_server import TEXT_MODEL, VISION_MODEL, logged_tokens, prepare, serve
from scripts.real_mars import METHODS, references, try_methods

ROOT = Path(__file__).resolve().parents[1]
# An image takes a CPU far longer than a text, so this cell needs only one decision.
ONE_MOVE = {
    "version": 1,
    "arms": {"arm": {"xyz": [0, 0, 0]}},
    "fixtures": {
        "bench": {"box": [2, 2, 0.1], "xyz": [0, 0, -0.05]},
        "tray": {"box": [0.2, 0.2, 0.02], "xyz": [0.4, 0.3, 0.01]},
    },
    "objects": {"block": {"box": [0.04, 0.04, 0.04], "xyz": [0.35, 0, 0.02], "color": "red"}},
    "goal": [{"put": {"objects": ["block"], "onto": "tray"}}],
}


@dataclass(frozen=True)
class Trial:
    model: str
    cell: str | dict[str, object]
    options: list[str]
    token_limit: int | None = None


TRIALS = {
    "always": Trial(TEXT_MODEL, "tower", ["--ask", "always"], token_limit=9500),
    "hybrid": Trial(TEXT_MODEL, "tower", ["--strong-model", TEXT_MODEL], token_limit=3800),
    "camera": Trial(VISION_MODEL, ONE_MOVE, ["--observe", "camera"]),
}
MARS_TRIALS = {"mars": (TEXT_MODEL, list(METHODS)), "mars-image": (VISION_MODEL, ["search"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=ROOT / "build/real-models", help="for the tools and the weights")
    parser.add_argument(
        "--only", choices=[*TRIALS, *MARS_TRIALS], action="append", help="a trial to run (default: all)"
    )
    parser.add_argument("--threads", type=int, default=1, help="of the server")
    parser.add_argument("--mars-tasks", type=Path, default=ROOT / "examples/mars/kitchen.json", metavar="FILE")
    parser.add_argument("--mars-count", type=int, default=2, metavar="N", help="of its tasks, from the first")
    arguments = parser.parse_args()
    cache = arguments.cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    prepare(cache)
    faults = []
    for name in arguments.only or [*TRIALS, *MARS_TRIALS]:
        found = attempt(name, cache, arguments.threads) if name in TRIALS else attempt_mars(name, cache, arguments)
        faults += [f"{name}: {fault}" for fault in found]
    if faults:
        sys.exit("\n".join(faults))
    print("Every run succeeded, with the server's own token counts.")


def attempt(name: str, cache: Path, threads: int) -> list[str]:
    """Runs one trial on a server of its own, and returns what is wrong with the result."""
    trial, folder = TRIALS[name], Path(tempfile.mkdtemp(prefix=f"{name}-", dir=cache))
    cell, log, out = trial.cell, folder / "server.log", folder / "run"
    if isinstance(cell, dict):
        (folder / "cell.yaml").write_text(json.dumps(cell))
        cell = str(folder / "cell.yaml")
    print(f"\n{name}: {trial.model}", flush=True)
    with serve(cache, trial.model, log, threads=threads) as url:
        command = [sys.executable, "-m", "duomind_core", "run", cell, "--out", str(out), "--quiet", *trial.options]
        # A fixed latency makes the simulated run the same on any machine.
        command += ["--model", trial.model, "--model-url", url, "--model-latency", "2", "--model-deadline", "600"]
        if status := subprocess.run(command, check=False).returncode:
            return [f"duomind run ended with status {status}; the server's log is {log}"]

    summary, calls = json.loads((out / "summary.json").read_text()), logged_tokens(log)
    ours = tuple(summary["usage"][key] for key in ("calls", "tokens_in", "tokens_out"))
    logged = (len(calls), sum(count for count, _ in calls), sum(count for _, count in calls))
    print("server's log: {} calls, {:,} tokens in, {:,} out".format(*logged))
    tokens, faults = ours[1] + ours[2], []
    if not summary["success"] or summary["contacts"]:
        faults.append("the goal was not reached without contact")
    if not calls or ours != logged:
        faults.append(f"calls, tokens in and tokens out are {ours} in the summary, but {logged} in the server's log")
    if trial.token_limit and tokens > trial.token_limit:
        faults.append(f"{tokens:,} tokens is over the limit of {trial.token_limit:,}")
    if trial.model == VISION_MODEL:
        recorded, processed = recorded_frames(out / "run.mcap"), log.read_text().count("image processed")
        print(f"frames: {recorded} recorded, which the server processed as {processed} tiles")
        if not 2 <= recorded <= processed:
            faults.append("the server did not process the global and wrist frames")
    return faults


def attempt_mars(name: str, cache: Path, arguments: argparse.Namespace) -> list[str]:
    (model, methods), folder = MARS_TRIALS[name], Path(tempfile.mkdtemp(prefix=f"{name}-", dir=cache))
    if model == VISION_MODEL:
        # Any picture shows that an image gets through, and this one is at hand.
        [task] = references(ROOT / "examples/mars/kitchen.json", 1)
        tasks = [replace(task, image=ROOT / "docs/images/tower.png")]
    else:
        tasks = [replace(task, image=None) for task in references(arguments.mars_tasks, arguments.mars_count)]
    print(f"\n{name}: {model}", flush=True)
    faults = try_methods(model, tasks, methods, cache, folder, arguments.threads)
    if model == VISION_MODEL and "image processed" not in (folder / "search.log").read_text():
        faults.append("the server did not process the image")
    return faults


def recorded_frames(record: Path) -> int:
    with record.open("rb") as file:
        messages = make_reader(file).iter_messages()
        return sum(schema.name == "sensor_msgs/msg/CompressedImage" for schema, _, _ in messages)


if __name__ == "__main__":
    main()
