"""An evaluation counts what the arms did: not a model's own reading of the task, nor trouble with the host."""

import errno
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.evaluation.episode import Episode
from support.evaluated import QUICK, lines
from validation.model_server import ModelServer
from validation.scripted_minds import first_option

PLATE = {"plate": {"box": [0.12, 0.12, 0.01], "xyz": [0.45, -0.15, 0.105]}}
ONTO_PLATE = [{"put": {"objects": ["cube"], "onto": "plate"}}]
CELL = QUICK | {"fixtures": QUICK["fixtures"] | PLATE, "goal": []}


def evaluate_reading(cell, onto, out):
    goals = [{"objects": ["cube"], "onto": onto, "arrangement": "side by side"}] if onto else []

    def script(call):
        return {"goals": goals, "problem": "no idea"} if "goals" in call.schema["properties"] else first_option(call)

    with ModelServer(script) as server:
        minds = dm.Minds(model="cheap", url=server.url, latency=0)
        found = dm.evaluate(cell, episodes=1, out=out, workers=0, minds=minds, instruction="Put the cube on the plate.")
    return found.episodes[0]


@pytest.mark.parametrize("key", ["goal", "success"])
@pytest.mark.parametrize(("onto", "success"), [("plate", True), ("table", False), (None, False)])
def test_a_reading_of_the_instruction_is_judged_by_the_cell(tmp_path, key, onto, success):
    episode = evaluate_reading(CELL | {key: ONTO_PLATE}, onto, tmp_path)
    assert (episode.success, episode.crashed) == (success, False)


def test_a_cell_with_no_test_is_judged_by_the_reading(tmp_path):
    assert evaluate_reading(CELL, "table", tmp_path).success


@pytest.mark.parametrize("trouble", [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), MemoryError()])
def test_an_episode_lost_to_the_host_runs_again(tmp_path, trouble):
    troubles = {0: trouble}

    def backend(spec, *, seed):
        if seed in troubles:
            raise troubles.pop(seed)
        return MujocoBackend(spec, seed=seed)

    options = {"episodes": 2, "out": tmp_path, "workers": 0, "backend": backend, "simulated": True}
    with pytest.raises(dm.DuoMindError, match="seed 0 of quick was lost to trouble with the host"):
        dm.evaluate(QUICK, **options)
    assert [line["seed"] for line in lines(tmp_path)] == [1]
    assert dm.evaluate(QUICK, **options).overall.success_rate == 1


def test_a_record_that_cannot_be_written_is_no_failure(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    cell = Path(__file__).parents[1] / "stored/version_1/cell.yaml"
    command = [sys.executable, "-m", "duomind_core", "eval", cell, "--episodes=1", "--workers=0", f"--out={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files)
    assert (done.returncode, lines(tmp_path)) == (1, [])
    assert "run.mcap" in done.stderr
    assert dm.evaluate(cell, episodes=1, out=tmp_path, workers=0).overall.success_rate == 1


def test_a_stored_line_of_a_lost_episode_is_not_counted(tmp_path):
    dm.evaluate(QUICK, episodes=1, out=tmp_path, workers=0)
    lost = Episode.crash("quick", 1, "cannot write run.mcap: [Errno 28] No space left on device")
    with (tmp_path / "episodes.jsonl").open("a") as file:
        print(lost.model_dump_json(), file=file)
    for _ in range(2):
        assert dm.evaluate(QUICK, episodes=2, out=tmp_path, workers=0).overall.successes == 2
