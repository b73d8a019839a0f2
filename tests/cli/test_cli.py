"""The command, run as a process from an empty folder."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from mcap.reader import make_reader

import duomind_core as dm

COMMAND = [sys.executable, "-m", "duomind_core"]
CELL = """\
version: 1
arms:
  left: {xyz: [0, 0, 0]}
fixtures:
  table: {box: [0.5, 0.8, 0.1], xyz: [0.5, 0, 0.05]}
objects:
  cube: {box: [0.04, 0.04, 0.04], xyz: [0.45, 0.15, 0.12]}
randomize: {xy: 0.01}
goal:
  - stack: {objects: [cube], xy: [0.45, -0.1]}
"""
PARTS = """\
import os, signal, time
from duomind_core.backends.mujoco import MujocoBackend

class Idle:
    def __init__(self, arm): pass
    def decide(self, observation): return None

class Broken(Idle):
    def decide(self, observation): return 1 / 0

class Killed(Idle):
    def decide(self, observation): os.kill(os.getpid(), signal.SIGKILL)

class Hung(MujocoBackend):
    ticks = 0
    def advance(self, trajectories):
        self.ticks += 1
        if self.ticks == 5:
            signal.raise_signal(signal.SIGINT)
            time.sleep(1.1)
            signal.raise_signal(signal.SIGINT)
            time.sleep(600)
        super().advance(trajectories)

class Impatient(MujocoBackend):
    '''Presses Ctrl-C inside every tick from the 20th on, those that brake the arm too.'''
    def advance(self, trajectories):
        if self.measure().stamp >= 400_000_000:
            signal.raise_signal(signal.SIGINT)
        super().advance(trajectories)
"""


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cell.yaml").write_text(CELL)
    Path("parts.py").write_text(PARTS)


def duomind(*arguments, **environment):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, env=os.environ | environment)
    assert "Traceback" not in done.stderr
    return done


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_bytes())


def messages(folder, topic=None):
    with Path(folder, "run.mcap").open("rb") as file:
        reader = make_reader(file)
        assert reader.get_summary() is not None
        return [(raw.log_time, raw.data) for _, _, raw in reader.iter_messages(topic and [topic])]


@pytest.mark.parametrize(("option", "text"), [("--help", "check"), ("--version", f"duomind {dm.__version__}")])
def test_help_and_version_load_nothing_heavy(option, text):
    done = duomind(option, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    assert text in done.stdout
    assert "argparse" in done.stderr
    assert not re.search("numpy|pydantic|mujoco", done.stderr)


def test_check_shows_who_does_what_and_writes_nothing():
    done = duomind("check", "tower")
    assert done.returncode == 0
    shares = [sorted(re.findall(r"B(\d) to", share)) for share in re.split(r"FR3_\d", done.stdout)[1:]]
    assert shares == [list("123"), list("456"), list("789")]
    assert "18 steps in 10 turns (lower bound 10)" in done.stdout
    assert sorted(path.name for path in Path().iterdir()) == ["cell.yaml", "parts.py"]


def test_a_run_reports_and_can_be_repeated_from_its_summary_alone():
    first = duomind("run", "cell.yaml", "--seed", "7", "--schedule", "waves")
    (folder,) = Path("runs").iterdir()
    assert (first.returncode, first.stderr) == (0, "")
    assert "left: place cube at (0.45, -0.10)" in first.stdout
    assert "\x1b" not in first.stdout
    closing = dict(line.split(maxsplit=1) for line in first.stdout.splitlines()[-6:])
    assert closing["plan"] == f"{summary(folder)['steps']} steps in 2 turns (lower bound 2)"
    assert closing["report"] == str(folder / "report.html")
    assert (closing["outcome"], closing["contacts"], closing["folder"]) == ("success", "none", str(folder))
    assert closing["makespan"].startswith(f"{summary(folder)['makespan_s']:.2f} s")
    assert summary(folder)["options"] == {
        "seed": 7,
        "schedule": "waves",
        "backend": "mujoco",
        "orchestrator": "rules",
        "disturb": False,
    }

    Path("cell.yaml").unlink()
    again = duomind("run", folder / "summary.json", "--out", "again", "--quiet")
    assert (again.returncode, len(again.stdout.splitlines())) == (0, 6)
    assert summary("again") | {"wall_s": 0} == summary(folder) | {"wall_s": 0}
    assert messages("again") == messages(folder)

    duomind("run", folder, "--out", "tower", "--seed", "0")
    assert summary("tower")["options"]["schedule"] == "waves"
    assert messages("tower", "/tf")[0] != messages(folder, "/tf")[0]
    assert duomind("check", "tower").stdout.startswith("tower: 3 arms")


def test_a_summary_never_chooses_the_code_that_runs():
    cell = {"version": 1, "arms": {"left": {"xyz": [0, 0, 0]}}}
    Path("summary.json").write_text(json.dumps({"version": 1, "cell": cell, "options": {"backend": "parts:Hung"}}))
    done = duomind("run", "summary.json", "--out", "out")
    assert done.returncode == 0
    assert "--backend parts:Hung" in done.stderr
    assert re.search(r"^plan +none$", done.stdout, re.MULTILINE)
    assert (summary("out")["options"]["backend"], summary("out")["success"]) == ("mujoco", None)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("left: {xyz: [0, 0, 0]}", "left: {xyz: [-3, 0, 0]}", r"cube.*reach"),
        ("arms:", "arms:\n  right: {xyz: [0.05, 0, 0]}", r"arms\.left\.xyz: .*overlaps"),
        ("randomize", "randomise", r"randomise: .*randomize"),
        ("objects:\n", "objects:\n  cube: {}\n", r"objects\.cube: duplicate"),
        ("[cube]", "[cueb]", r"goal\.0\.stack\.objects\.0: .*'cube'"),
        ("0.15", ".nan", r"objects\.cube\.xyz\.1: .*finite"),
        ("randomize", '"\\e[2J\\u009b"', r"\\x1b\[2J\\x9b"),
    ],
)
def test_a_bad_cell_is_refused_by_file_and_key(old, new, cause):
    Path("cell.yaml").write_text(CELL.replace(old, new))
    done = duomind("run", "cell.yaml")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.match(f"duomind: error: cell.yaml: .*{cause}", done.stderr)
    assert done.stderr.removesuffix("\n").isprintable()
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["towr"], "towr is neither a file nor a built-in cell"),
        (["cell.yaml", "--seed", "-1"], "seed must be"),
        (["cell.yaml", "--\x1b[2J"], r"unrecognized arguments: --\x1b[2J"),
        (["cell.yaml", "--peer", "localhost"], "--peer has no effect without --distributed"),
        (["cell.yaml", "--backend", "parts:Hung", "--domain", "0"], "--domain has no effect"),
        (["cell.yaml", "--backend", "mujoko"], "did you mean 'mujoco'"),
        (["cell.yaml", "--backend", "parts:Idle"], "parts:Idle cannot make the back end"),
        (["cell.yaml", "--orchestrator", "parts:Absent"], "cannot load the orchestrator"),
        (["cell.yaml", "--orchestrator", "pathlib:Path"], "has no method `decide`"),
    ],
)
def test_a_bad_option_is_refused_before_a_folder_is_made(arguments, cause):
    done = duomind("run", *arguments, "--out", "out")
    assert done.returncode == 2
    assert cause in done.stderr
    assert not Path("out").exists()


def test_an_earlier_run_is_never_overwritten():
    Path("out").mkdir()
    Path("out/summary.json").write_text("mine")
    done = duomind("run", "cell.yaml", "--out", "out")
    assert done.returncode == 2
    assert "never overwritten" in done.stderr
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]


@pytest.mark.parametrize(("part", "cause"), [("Idle", "no arm has moved"), ("Broken", "ZeroDivisionError")])
def test_a_failed_task_exits_with_1_and_its_cause(part, cause):
    done = duomind("run", "cell.yaml", "--out", "out", "--orchestrator", f"parts:{part}")
    assert done.returncode == 1
    assert cause in done.stderr
    assert summary("out")["success"] is False
    assert cause in summary("out")["failure"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_readable_record(ending):
    command = [*COMMAND, "run", "tower", "--out", "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "pick up" in line)
        process.send_signal(ending)
        _, errors = process.communicate()
    assert process.returncode == 128 + ending
    assert errors == "duomind: interrupted\nduomind: the record so far is in out\n"
    assert (summary("out")["success"], summary("out")["failure"]) == (False, "interrupted")
    assert len(messages("out", "/FR3_1/joint_states")) > 25


def test_repeated_ctrl_c_cuts_no_tick_short_and_the_arm_still_brakes():
    assert duomind("run", "cell.yaml", "--out", "out", "--backend", "parts:Impatient").returncode == 130
    stamps = [stamp for stamp, _ in messages("out", "/left/joint_commands")]
    assert stamps == list(range(0, stamps[-1] + 1, 20_000_000))
    assert 0.44 < summary("out")["makespan_s"] < 1


def test_a_later_ctrl_c_frees_a_back_end_that_hangs():
    assert duomind("run", "cell.yaml", "--out", "out", "--backend", "parts:Hung").returncode == 130
    assert summary("out")["failure"] == "interrupted"


def test_a_killed_run_still_has_a_summary():
    assert duomind("run", "cell.yaml", "--out", "out", "--orchestrator", "parts:Killed").returncode == -signal.SIGKILL
    assert summary("out")["failure"] == "interrupted"


@pytest.mark.parametrize("arguments", [["--help"], ["run", "cell.yaml"]])
def test_a_closed_pipe_does_no_harm(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_an_ascii_locale_copes_with_other_letters():
    Path("cell.yaml").unlink()
    Path("größe.yaml").write_text(CELL.replace("cube", "Würfel").replace("left", "左"), encoding="utf-8")
    done = duomind("run", "größe.yaml", "--out", "läufe", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert (done.returncode, done.stderr) == (0, "")
    assert r"\u5de6: pick up W\xfcrfel" in done.stdout
    assert list(summary("läufe")["cell"]["objects"]) == ["Würfel"]


def test_a_terminal_gets_a_bar_that_is_gone_at_the_end():
    screen, device = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, "run", "cell.yaml"], stdout=device, env=os.environ | {"TERM": "xterm"}):
        os.close(device)
        with suppress(OSError):  # Linux's way of saying that the other end has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b"] 1 of 2" in shown
    left_on_screen = [line.rpartition("\r\x1b[K")[2] for line in shown.decode().split("\r\n")]
    assert not any("#" in line for line in left_on_screen)
    assert "outcome   success" in left_on_screen
