"""`duomind doctor` against real DDS, real builds and franky-sim's servers, and the package without its extras."""

import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.cell import fr3
from duomind_core.cell.loading import parse_spec
from duomind_core.doctor.install import check_driver
from duomind_core.doctor.real_time import check_scheduling
from duomind_core.doctor.robots import check_fitness, check_robots
from duomind_core.doctor.topics import check_topics
from duomind_core.transport.cdr import CLOCK, JOINT_STATE, TF_MESSAGE, JointStateEncoder, TfEncoder, encode_clock
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import Network
from support.franka_rig import Robots

NETWORK = Network(domain=215 + os.getpid() % 10)
EXTRAS = [
    "cyclonedds",
    "google.genai",
    "httpx2",
    "openai",
    "cv2",
    "pyrealsense2",
    "distributed",
    "scipy",
    "viser",
]
CUBE = {"box": [0.04] * 3, "xyz": [0.5, 0, 0]}
SPEC = dm.Cell.load({"version": 1, "arms": {"A": {"xyz": [0, 0, 0]}}, "objects": {"cube": CUBE}}).spec
SECOND = 10**9


def duomind(folder, *arguments, without=EXTRAS, first="pass", **environment):
    """None in sys.modules makes an import fail as it does where the package is not installed."""
    code = f"import sys; sys.modules |= dict.fromkeys({without}); {first}; from duomind_core.cli import main"
    environment = os.environ | {"ROS_DOMAIN_ID": str(NETWORK.domain)} | environment
    command = [sys.executable, "-c", f"{code}; sys.exit(main.main())", *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, input="")


def lines_of(done, status):
    return "\n".join(line for line in done.stdout.splitlines() if line.startswith(status))


def test_the_demo_needs_no_extra(tmp_path):
    done = duomind(tmp_path, "run", "tower", "--quiet")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("run tower --backend ros2", "dds"),
        ("sim tower", "dds"),
        ("run tower --model some-model --model-url http://127.0.0.1:9/v1", "models"),
        ("calibrate board board.pdf", "cameras"),
        ("calibrate cameras tower-tagged views", "cameras"),
    ],
)
def test_what_needs_an_extra_names_it(tmp_path, arguments, extra):
    done = duomind(tmp_path, *arguments.split())
    assert (done.returncode, f"pip install 'duomind-core[{extra}]'" in done.stderr) == (2, True), done.stderr


def test_a_missing_extra_is_a_problem_only_for_the_back_end_that_needs_it(tmp_path):
    done = duomind(tmp_path, "doctor")
    assert (done.returncode, lines_of(done, "note").count(" extra ")) == (0, 7), done.stdout + done.stderr
    done = duomind(tmp_path, "doctor", "tower", "--backend", "ros2")
    assert (done.returncode, lines_of(done, "problem").split()[:3]) == (1, ["problem", "extra", "dds"])
    assert "fix: pip install 'duomind-core[dds]'" in done.stdout


def test_a_missing_driver_is_a_problem_only_for_real_arms(tmp_path, monkeypatch):
    monkeypatch.setattr("duomind_core.backends.franka.driver.PROGRAM", tmp_path / "driver")
    assert [check_driver(needed=needed).status for needed in (False, True)] == ["note", "problem"]
    assert "install_franka_driver.py" in check_driver(needed=True).fix


def test_a_core_that_does_not_load_is_reported(tmp_path):
    done = duomind(tmp_path, "doctor", "tower", DUOMIND_VARIANT="missing")
    assert (done.returncode, "the core does not load" in lines_of(done, "problem")) == (1, True), done.stderr


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a compiler")
@pytest.mark.parametrize(
    ("flags", "text"), [("-O0", "without optimisation"), ("-O2", "with assertions"), ("-O2 -DNDEBUG", None)]
)
def test_a_slow_build_is_flagged(tmp_path, flags, text):
    source, include = Path(__file__).parents[2] / "bindings/cpu/cpu.cpp", sysconfig.get_paths()["include"]
    subprocess.run(
        ["c++", *flags.split(), "-shared", "-fPIC", "-I", include, source, "-o", tmp_path / "_cpu.so"], check=True
    )
    swap = "import _cpu; sys.modules['duomind_core._core._cpu'] = _cpu"
    done = duomind(tmp_path, "doctor", "--backend", "franka", first=swap)
    builds = [line for line in lines_of(done, "problem").splitlines() if " build " in line]
    assert [text in line for line in builds] == ([True] if text else []), done.stdout + done.stderr


def test_the_kernel_and_governor_are_read_and_our_priority_is_left_alone(tmp_path):
    def statuses():
        return {finding.subject: finding.status for finding in check_scheduling(real_arms=True, sysfs=tmp_path)}

    assert statuses()["kernel"] == "problem"
    for name, text in {
        "kernel/realtime": "1\n",
        "devices/system/cpu/cpu3/cpufreq/scaling_governor": "powersave\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    may = subprocess.run(["chrt", "--fifo", "99", "true"], capture_output=True).returncode == 0
    assert statuses() == {"kernel": "ok", "priority": "ok" if may else "problem", "processor": "note"}
    assert os.sched_getscheduler(0) == os.SCHED_OTHER


def test_discovery_between_processes_and_no_robot_contacted_unasked(tmp_path):
    with Robots([fr3.READY]) as robots:
        robots.set("arm", version=9)
        arms = f"{{A: {{xyz: [0, 0, 0], address: {robots.addresses[0]}}}}}"
        (tmp_path / "cell.yaml").write_text(f"version: 1\narms: {arms}\n")
        unasked = duomind(tmp_path, "doctor", "cell.yaml", "--backend", "franka", without=EXTRAS[1:])
        asked = duomind(tmp_path, "doctor", "cell.yaml", "--robots", without=EXTRAS[1:])
    assert "two local processes find each other" in lines_of(unasked, "ok"), unasked.stdout + unasked.stderr
    assert "protocol" not in unasked.stdout
    assert asked.returncode == 1
    assert "it speaks protocol 9" in lines_of(asked, "problem")
    assert "--libfranka" in asked.stdout


@pytest.mark.parametrize(("speed", "domain", "words"), [(1, 0, "suit"), (0.4, 150, "domain 150")])
def test_a_cell_that_a_run_would_refuse_is_a_problem(speed, domain, words):
    spec = parse_spec({"version": 1, "speed": speed, "arms": {"A": {"xyz": [0, 0, 0], "address": "127.0.0.1"}}})
    finding = check_fitness(spec, Network(domain))
    assert (finding.status, words in finding.text) == ("ok" if words == "suit" else "problem", True)


def test_each_robot_is_reported():
    with Robots([fr3.READY] * 2) as robots:
        robots.ask(interrupt="kUserStopped", arm=1)
        cell = robots.cell()
        cell["arms"] |= {"C": {"xyz": [0, 3, 0]}, "D": {"xyz": [0, -3, 0], "address": robots.addresses[0]}}
        findings = list(check_robots(dm.Cell.load(cell).spec))
    assert [finding.status for finding in findings] == ["ok", "problem", "problem", "problem"]
    for finding, words in zip(findings, ["Idle", "user stop", "no address", "the address of A"], strict=True):
        assert words in finding.text


@contextmanager
def publishing(messages):
    """Sends what `messages()` gives, by topic and type, until the block ends."""
    with Participant(NETWORK) as participant:
        writers, done = {key: participant.ros_writer(*key) for key in messages()}, threading.Event()

        def repeat():
            while not done.wait(0.005):
                for key, message in messages().items():
                    writers[key].write(message)

        (thread := threading.Thread(target=repeat)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def tf(stamp, frame="cube"):
    return {("/tf", TF_MESSAGE): TfEncoder([("world", frame)]).encode(stamp, np.array([[0.5, 0, 0, 0, 0, 0, 1]]))}


def heard(*, ros2, expecting):
    """Listens briefly, and for longer only if a busy machine has delivered nothing yet."""
    for seconds in (0.1, 1.0, 5.0):
        findings = check_topics(SPEC, NETWORK, ros2=ros2, seconds=seconds)
        if expecting in (text := "\n".join(f"{finding.status} {finding.text} {finding.fix}" for finding in findings)):
            break
    return text


@pytest.mark.parametrize(
    ("age", "frame", "expected"),
    [
        (0, "cube", "ok every object has a pose"),
        (2, "cube", "note cube: up to 2."),
        (3600, "cube", "problem a run would ignore cube: stamped 3,600.0 s ago"),
        (-3600, "cube", "problem a run would ignore cube: stamped 3,600.0 s ahead"),
        (0, "Cube", "would be used publish those frames; it has Cube, world"),
    ],
)
def test_the_age_of_poses_is_judged_on_the_wall_clock(age, frame, expected):
    with publishing(lambda: tf(time.time_ns() - age * SECOND, frame)):
        assert expected in heard(ros2=False, expecting=expected)


@pytest.mark.parametrize("ros2", [False, True])
def test_silence_comes_with_what_a_ros_node_needs_to_be_found(ros2):
    *_, advice = check_topics(SPEC, NETWORK, ros2=ros2, seconds=0.05)
    assert (advice.status, "ParticipantIndex" in advice.fix, "rmw_zenoh" in advice.fix) == ("note", True, True)


@pytest.mark.parametrize(
    ("step", "prefix", "expected"),
    [
        (1000, "fr3", "ok fresh on /A/joint_states \nok every object has a pose"),
        (0, "fr3", "problem the time stands still"),
        (1000, "panda", "problem /A/joint_states gives no position for fr3_joint1"),
    ],
)
def test_a_simulator_is_judged_on_its_own_clock(step, prefix, expected):
    names = [name.replace("fr3", prefix) for name in [*(joint.name for joint in fr3.JOINTS), *fr3.FINGER_NAMES]]
    stamps = [SECOND]

    def messages():
        stamps[0] += step
        joints = JointStateEncoder(names).encode(stamps[0], np.zeros(9))[0]
        return {("/clock", CLOCK): encode_clock(stamps[0]), ("/A/joint_states", JOINT_STATE): joints} | tf(stamps[0])

    assert "problem no message in DDS domain" in heard(ros2=True, expecting="no message")
    with publishing(messages):
        assert expected in heard(ros2=True, expecting=expected)
