"""Evaluations in worker processes and on Dask, with real crashes and kills."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import duomind_core as dm
from support.evaluated import QUICK, Aimless, Gated, Troubled, has_ended, lines, results, wait_until
from validation.model_server import ModelServer
from validation.policy_server import PolicyServer
from validation.scripted_minds import first_option


@pytest.fixture
def gate(tmp_path, monkeypatch):
    monkeypatch.setenv("GATE", str(tmp_path / "gate"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    return tmp_path / "gate"


def held_at(gate):
    """The ids of the process that waits there, and of its parent."""
    wait_until(gate.exists)
    return map(int, gate.read_text().split())


def command(tmp_path, *options):
    (tmp_path / "quick.yaml").write_text(json.dumps(QUICK))
    return [sys.executable, "-m", "duomind_core", "eval", tmp_path / "quick.yaml", "--out", tmp_path / "out", *options]


def test_crashes_are_failures_and_the_rest_go_on(tmp_path, gate):
    options = ["--episodes=4", "--seed=1", "--workers=1", "--no-messages", "--backend=support.evaluated:Troubled"]
    done = subprocess.run(command(tmp_path, *options), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "\x1b" not in done.stdout
    assert "bad \\x1b[2J luck 1" in done.stdout
    overall = json.loads((tmp_path / "out/summary.json").read_text())["overall"]
    assert list(overall["causes"].values()) == [2, 1]
    found = lines(tmp_path / "out")
    assert "in advance" in found[0]["traceback"]
    assert found[2]["failure"] == "its process was killed: Segmentation fault"
    assert [bool(line["record"]) for line in found] == [True, True, True, False]
    alone = dm.run(QUICK, seed=4)
    assert (found[3]["success"], found[3]["makespan_s"], found[3]["messages"]) == (True, alone.makespan_s, 0)


def test_a_hang_is_a_failure(tmp_path):
    found = dm.evaluate(QUICK, episodes=1, seed=9, out=tmp_path, backend=Troubled, timeout=0.3)
    assert found.overall.causes == {"it hung: no result after N s of wall time": 1}


def test_a_subclass_of_cell_reaches_the_worker(tmp_path):
    found = dm.evaluate(Aimless.load(QUICK), episodes=1, out=tmp_path)
    assert found.episodes[0].failure == "RuntimeError: from the subclass"


def test_a_second_writer_is_refused_and_a_killed_evaluation_resumes(tmp_path, gate):
    out, options = tmp_path / "out", {"episodes": 3, "backend": "support.evaluated:Gated", "workers": 0}
    arguments = command(tmp_path, "--episodes=3", "--workers=1", "--backend=support.evaluated:Gated")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        try:
            worker, _ = held_at(gate)
            assert b"seed 0" in process.stdout.readline()
            with pytest.raises(dm.InputError, match="another evaluation is writing"):
                dm.evaluate(QUICK, out=out, **options)
        finally:
            process.kill()
    wait_until(lambda: has_ended(worker))
    (first,) = lines(out)
    assert dm.evaluate(QUICK, out=out, **options).overall.successes == 3
    assert lines(out)[0] == first
    assert [line["seed"] for line in lines(out)] == [0, 1, 2]


@pytest.mark.slow
def test_a_worker_that_is_killed_from_outside_costs_no_episode(tmp_path, gate):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(dm.evaluate, QUICK, episodes=1, seed=1, out=tmp_path / "out", backend=Gated)
        worker, _ = held_at(gate)
        os.kill(worker, signal.SIGKILL)
    assert running.result().overall.successes == 1


@pytest.fixture
def cluster(tmp_path, gate):
    """The scheduler's address, and the processes: the scheduler, then two workers."""
    contact = tmp_path / "scheduler.json"
    quiet = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={contact}"]
    worker = ["worker", "--nthreads=1", "--no-nanny", f"--local-directory={tmp_path}"]
    with ExitStack() as stack:
        processes = []
        for role in (["scheduler", "--port=0"], worker, worker):
            processes.append(stack.enter_context(subprocess.Popen([sys.executable, "-m", "dask", *role, *quiet])))
            stack.callback(processes[-1].kill)
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        yield json.loads(contact.read_text())["address"], processes


@pytest.mark.slow
def test_dask_gives_the_local_results_though_a_worker_is_killed(tmp_path, gate, cluster):
    address, (_, *workers) = cluster
    cells, options = [QUICK, QUICK | {"name": "slow", "speed": 0.1}], {"episodes": 4, "backend": Gated, "time_limit": 3}
    with ThreadPoolExecutor() as threads:
        running = threads.submit(dm.evaluate, cells, out=tmp_path / "dask", dask=address, **options)
        child, parent = held_at(gate)
        (victim,) = (worker for worker in workers if worker.pid == parent)
        victim.kill()
    wait_until(lambda: has_ended(child))
    there, here = running.result(), dm.evaluate(cells, out=tmp_path / "local", workers=1, **options)
    assert (there.overall.successes, len(lines(there.folder))) == (4, 8)
    assert (results(there.episodes), there.cells) == (results(here.episodes), here.cells)
    records = [(found.folder / "runs/slow_1/run.mcap").read_bytes() for found in (there, here)]
    assert len(records[0]) == pytest.approx(len(records[1]), rel=0.05)


@pytest.mark.slow
def test_a_lost_scheduler_fails_no_episode(tmp_path, gate, cluster):
    address, (scheduler, *_) = cluster
    with ThreadPoolExecutor() as threads:
        options = {"episodes": 1, "seed": 1, "out": tmp_path / "out", "backend": Gated}
        running = threads.submit(dm.evaluate, QUICK, dask=address, **options)
        held_at(gate)
        scheduler.kill()
    with pytest.raises(dm.LinkError, match="has gone"):
        running.result()
    assert lines(tmp_path / "out") == []


@pytest.mark.slow
def test_a_model_is_asked_from_the_workers(tmp_path):
    with ModelServer(first_option) as server:
        minds = dm.Minds(model="cheap", url=server.url, latency=0.1)
        (episode,) = dm.evaluate(QUICK, episodes=1, out=tmp_path, minds=minds).episodes
    assert episode.success
    assert episode.model_calls > 0
    assert server.url not in (tmp_path / "settings.json").read_text()


@pytest.mark.slow
def test_a_policy_that_dives_is_held_by_the_guard(tmp_path):
    with PolicyServer(lambda _: {"actions": np.tile([0.0, 0, -1, 0, 0, 0, -1], (20, 1))}) as server:
        options = {"policy": server.address, "policy_profile": "libero", "policy_latency": 0.1, "time_limit": 6}
        (episode,) = dm.evaluate(QUICK, episodes=1, out=tmp_path, **options).episodes
    assert (episode.success, episode.crashed, episode.contacts) == (False, False, [])
    assert episode.guard_interventions > 0
