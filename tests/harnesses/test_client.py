"""The adapters with their team in another process. `make maniskill` runs them on Python 3.10 and NumPy 1."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import msgpack
import numpy as np
import pytest

import duomind_core as dm
from duomind_core.harnesses import robotwin
from duomind_core.harnesses.client import PYTHON_VARIABLE
from support.evaluators import Heading, Pandas, pair, ring, robopoly
from support.urdf_arms import BENT, facing, write_six
from validation.loop import READY
from validation.policy_server import PolicyServer

pytestmark = pytest.mark.xdist_group("urdf")

CLIENT = Path(__file__).parents[2] / "client"
WHEEL = tomllib.loads((CLIENT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
EVALUATOR = f"""
import json
from types import SimpleNamespace
import numpy as np
from duomind_core.harnesses import robofactory, robopoly, robotwin

taken = [[*{list(map(float, BENT))}, 1] * 2]
task = SimpleNamespace(
    robot=SimpleNamespace(
        get_left_arm_real_jointState=lambda: taken[-1][:7], get_right_arm_real_jointState=lambda: taken[-1][7:]
    ),
    get_instruction=lambda: np.str_("turn"),
    take_action=lambda action, action_type: taken.append(action.tolist()),
)
cameras = dict.fromkeys(["head_camera", "left_camera", "right_camera"], dict(rgb=np.full((240, 320, 3), 7, np.uint8)))
team = robotwin.get_model(dict(duomind="team.json"))
for _ in range(15):
    robotwin.eval(task, team, dict(observation=cameras))
print(json.dumps(taken[-1]))
"""


@pytest.fixture
def site(tmp_path):
    """What the client's wheel and its dependencies install, and nothing else."""
    site = tmp_path / "site"
    for source, installed in WHEEL["force-include"].items():
        (site / installed).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CLIENT / source, site / installed)
    for package in (np, msgpack):
        (site / package.__name__).symlink_to(Path(package.__file__).parent)
    return site


def evaluate(site, **variables):
    command, environment = [sys.executable, "-S", "-c", EVALUATOR], os.environ | {"PYTHONPATH": str(site)} | variables
    return subprocess.run(command, cwd=site.parent, env=environment, capture_output=True, text=True, timeout=120)


def test_the_client_is_written_in_python_3_10(site):
    for installed in WHEEL["force-include"].values():
        source = (site / installed).read_text()
        assert ast.parse(source, feature_version=(3, 10)).body
        assert "Self" not in source


def test_the_client_alone_runs_an_episode_whose_record_is_finished_at_exit(site, tmp_path):
    """The arms' URDF lies in a package that only the evaluator has, and the policy in the working directory."""
    (assets := site / "assets").mkdir()
    (assets / "__init__.py").write_text("raise ImportError('for the evaluator alone')")
    six = write_six(assets)
    six |= {"package": "assets", "urdf": Path(six["urdf"]).relative_to(assets).as_posix()}
    (tmp_path / "own.py").write_text(
        "class Turning:\n"
        "    def infer(self, seen):\n"
        "        assert (seen['prompt'], seen['images']['head_camera'].max()) == ('turn', 7)\n"
        "        return {'actions': [[0.1, *seen['state'][1:]]] * 8}\n"
    )
    settings = {"version": 1, "cell": facing(six, six, 1.45), "policy": "own:Turning", "out": "runs"}
    (tmp_path / "team.json").write_text(json.dumps(settings))
    done = evaluate(site, **{PYTHON_VARIABLE: sys.executable})
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == pytest.approx([0.1, *BENT[1:], 1] * 2, abs=0.01)
    assert json.loads(next(tmp_path.glob("runs/*/summary.json")).read_text())["failure"] is None
    assert next(tmp_path.glob("runs/*/report.html")).stat().st_size


def test_the_client_alone_says_where_the_team_is_to_run(site):
    assert f"only the client is installed here: set {PYTHON_VARIABLE}" in evaluate(site).stderr


def test_another_process_gives_the_same_actions_sentences_and_faults(monkeypatch):
    def episode(address):
        world, policies = Pandas(), pair(policy=address)
        replies = robopoly(policies, world, 8)
        for _ in range(10):
            world.states[1, 0] = 0
            robopoly(policies, world, 1)
        policies[0].close()
        failures = [result.failure for result in policies[0].team.results]
        return np.array(world.history).tolist(), [reply["instruction"] for reply in replies], failures

    with PolicyServer(Heading({"go": [1.5, *READY[1:], -1]}).infer) as server:
        history, sentences, failures = episode(server.address)
        monkeypatch.setenv(PYTHON_VARIABLE, sys.executable)
        assert episode(server.address) == (history, sentences, failures)
    assert history[-1][0][0] > 0.05
    assert sentences == ["go", "go"]
    assert "tracking error: B" in failures[0]


@pytest.mark.parametrize(
    ("python", "settings", "cause"),
    [
        (sys.executable, {"modle": "x"}, "did you mean 'model'"),
        (sys.executable, {"cell": ring(3)}, "RoboTwin has 2 arms here, and the cell 3"),
        (sys.executable, {"policy": Heading({})}, "a Heading cannot be sent to the team's process"),
        ("absent/python", {}, "cannot start absent/python"),
        (shutil.which("false"), {}, "cannot run the team"),
    ],
)
def test_mistakes_are_raised_in_the_evaluator(monkeypatch, python, settings, cause):
    monkeypatch.setenv(PYTHON_VARIABLE, python)
    with pytest.raises(dm.InputError, match=cause):
        robotwin.get_model({"duomind": {"version": 1, "cell": ring(2), "policy": "own:make"} | settings})


def test_a_team_that_dies_is_an_error_and_no_hang(monkeypatch, tmp_path):
    (tmp_path / "own.py").write_text("import os\nos._exit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(PYTHON_VARIABLE, sys.executable)
    with pytest.raises(dm.LinkError, match="the team's process has ended"):
        robopoly(pair(policy="own:make"), Pandas(), 2)
