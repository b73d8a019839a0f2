import json
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from mcap.exceptions import EndOfFile
from mcap.reader import NonSeekingReader, make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from duomind_core import InputError
from duomind_core.backends.protocol import Measurement
from duomind_core.runtime.recorder import Recorder, RunFolder
from duomind_core.transport import cdr

ROS = get_typestore(Stores.ROS2_JAZZY)
TICK = 20_000_000
NAMES = [f"fr3_joint{i}" for i in range(1, 8)] + ["fr3_finger_joint1", "fr3_finger_joint2"]
ENCODER = cdr.TfEncoder([("world", "Würfel")])


def message(kind, *fields):
    return ROS.types[kind.replace("/", "/msg/")](*fields)


def header(stamp, frame):
    return message("std_msgs/Header", message("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def serialized(ros_message):
    return bytes(ROS.serialize_cdr(ros_message, ros_message.__msgtype__))


def tick(recorder, index, arms=2):
    q = np.arange(arms * 7.0).reshape(arms, 7) + index
    tf = ENCODER.encode(index * TICK, [[index, 0, 0, 0, 0, 0, 1]])
    recorder.tick(Measurement(index * TICK, q, -q, np.full(arms, 0.002 * index), (tf,)), q + 0.5, np.full(arms, 0.06))


def streamed_stamps(path):
    stamps = []
    with path.open("rb") as file, suppress(EndOfFile):
        for _, _, found in NonSeekingReader(file, validate_crcs=True).iter_messages(["/tf"], log_time_order=False):
            stamps.append(found.log_time)
    return stamps


@pytest.mark.parametrize("count", [0, 1, 9])
def test_encoders_match_rosbags_byte_for_byte(count):
    rng = np.random.default_rng(count)
    names = ["é" + "x" * length for length in range(count)]  # every alignment
    tf = cdr.TfEncoder(list(zip(reversed(names), names, strict=True)))
    states = cdr.JointStateEncoder(names, arms=3, velocities=True)
    commands = cdr.JointStateEncoder(names)
    for stamp in (1_790_000_000_999_999_999, 0):
        poses, values, none = rng.normal(size=(count, 7)), rng.normal(size=(3, 2, count)), np.empty(0)
        transforms = [
            message(
                "geometry_msgs/TransformStamped",
                header(stamp, parent),
                child,
                message(
                    "geometry_msgs/Transform",
                    message("geometry_msgs/Vector3", *pose[:3]),
                    message("geometry_msgs/Quaternion", *pose[3:]),
                ),
            )
            for parent, child, pose in zip(reversed(names), names, poses, strict=True)
        ]
        assert tf.encode(stamp, poses) == serialized(message("tf2_msgs/TFMessage", transforms))
        expected = [message("sensor_msgs/JointState", header(stamp, ""), names, q, v, none) for q, v in values]
        assert states.encode(stamp, values) == [serialized(state) for state in expected]
        expected[0].velocity = none
        assert commands.encode(stamp, values[:1, 0]) == [serialized(expected[0])]
    for text in ["", *names]:
        assert cdr.encode_string(text) == serialized(message("std_msgs/String", text))


@pytest.mark.parametrize("kind", [cdr.TF_MESSAGE, cdr.JOINT_STATE, cdr.STRING])
def test_schemas_have_the_type_hash_of_ros(kind):
    ours = get_typestore(Stores.EMPTY)
    ours.register(get_types_from_msg(cdr.ros2msg_schema(kind), kind))
    assert ours.hash_rihs01(kind) == ROS.hash_rihs01(kind)


def test_two_outside_readers_get_back_what_was_recorded(tmp_path):
    folder = RunFolder.create(tmp_path / "run")
    with Recorder(folder, ["left", "右 arm"]) as recorder:
        for index in range(120):
            tick(recorder, index)
        recorder.event("locks", 5 * TICK, {"zone": "中", "gap": np.inf, "q": np.arange(2), "held": np.True_})

    with folder.record.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        assert reader.get_header().profile == "ros2"
        first = [(channel.topic, raw.log_time, decoded) for _, channel, raw, decoded in reader.iter_decoded_messages()]
    with AnyReader([folder.record]) as bag:
        second = [(link.topic, stamp, bag.deserialize(raw, link.msgtype)) for link, stamp, raw in bag.messages()]
    for messages in (first, second):
        found = {(topic, stamp): decoded for topic, stamp, decoded in messages}
        assert len(messages) == len(found) == 120 * 5 + 1
        state, command = found["/右 arm/joint_states", 60 * TICK], found["/left/joint_commands", 60 * TICK]
        assert (state.name, state.header.stamp.sec, state.header.stamp.nanosec) == (NAMES, 1, 200_000_000)
        assert list(state.position) == pytest.approx([*range(67, 74), 0.06, 0.06])
        assert list(state.velocity) == pytest.approx([*range(-67, -74, -1), 0.05, 0.05])
        assert list(command.position) == pytest.approx([*np.arange(60.5, 67), 0.03, 0.03])
        (edge,) = found["/tf", 119 * TICK].transforms
        assert (edge.header.frame_id, edge.child_frame_id, edge.transform.translation.x) == ("world", "Würfel", 119)
        event = json.loads(found["/duomind/locks", 5 * TICK].data)
        assert event == {"zone": "中", "gap": None, "q": [0, 1], "held": True}


def test_interrupts_anywhere_leave_every_tick_whole(tmp_path):
    folder = RunFolder.create(tmp_path)
    recorder = Recorder(folder, ["a", "b"])
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    index = 0
    for delay in np.random.default_rng(0).uniform(1e-5, 5e-4, 200):
        with suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            while True:
                tick(recorder, index := index + 1)
    with suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 1e-4)
        recorder.close()
        time.sleep(1)
    signal.signal(signal.SIGALRM, previous)
    recorder.close()
    with folder.record.open("rb") as file:
        counts = make_reader(file).get_summary().statistics.channel_message_counts
    assert list(counts.values()) == [len(streamed_stamps(folder.record))] * 5
    assert counts[1] >= index - 200 > 0


CHILD = """
import sys, time, numpy as np
from duomind_core.backends.protocol import Measurement
from duomind_core.runtime.recorder import Recorder, RunFolder
recorder = Recorder(RunFolder.create(sys.argv[1]), ["a"])
q, width = np.zeros((1, 7)), np.zeros(1)
for stamp in range(70):
    recorder.tick(Measurement(stamp, q, q, width, (b"",)), q, width)
time.sleep(float(sys.argv[2]))
"""


def test_a_process_that_stalls_and_is_killed_leaves_its_ticks(tmp_path):
    with subprocess.Popen([sys.executable, "-c", CHILD, tmp_path, "60"]) as child:
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                if len(streamed_stamps(tmp_path / "run.mcap")) == 70:
                    break
            time.sleep(0.05)
        child.kill()
    assert streamed_stamps(tmp_path / "run.mcap") == list(range(70))


def test_a_recorder_that_nobody_closes_is_finished_at_exit(tmp_path):
    subprocess.run([sys.executable, "-c", CHILD, tmp_path, "0"], check=True)
    with (tmp_path / "run.mcap").open("rb") as file:
        assert make_reader(file).get_summary().statistics.message_count == 70 * 3


def test_memory_holds_the_index_but_not_the_messages(tmp_path):
    recorder = Recorder(RunFolder.create(tmp_path), ["a"])
    tracemalloc.start()
    for index in range(2000):
        tick(recorder, index, arms=1)
    recorder.close()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2000 * 50  # a tick's messages are over 700 bytes


@pytest.mark.parametrize("room", [10, 200])
def test_a_disk_that_fills_is_an_error(tmp_path, room):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    done = subprocess.run(
        [sys.executable, "-Bc", f"{limit}{CHILD}recorder.close()", tmp_path, "0"], capture_output=True
    )
    assert f"cannot write {tmp_path / 'run.mcap'}" in done.stderr.decode().splitlines()[-1]


def test_a_record_is_written_once(tmp_path):
    folder = RunFolder.create(tmp_path)
    with Recorder(folder, ["a", "b"]) as recorder:
        with pytest.raises(InputError, match="never overwritten"):
            Recorder(folder, ["a"])
        with pytest.raises(InputError, match="negative"):
            recorder.event("faults", -1, {})
    with pytest.raises(InputError, match="closed"):
        tick(recorder, 0)


def test_what_exists_is_never_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for path in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt" / "run"):
        with pytest.raises(InputError, match=str(path)):
            RunFolder.create(path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_racing_runs_never_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        assert len({folder.path for folder in pool.map(RunFolder.create, [None] * 16)}) == 16
    RunFolder.create("named")
    monkeypatch.setattr(Path, "iterdir", lambda _: iter(()))  # the loser looked just before the winner's claim
    with pytest.raises(InputError, match="never overwritten"):
        RunFolder.create("named")


def test_the_summary_is_strict_json_and_replaced_whole(tmp_path):
    folder = RunFolder.create(tmp_path)
    folder.write_summary({"success": None})
    folder.write_summary({"success": np.True_, "clearance": np.float64("inf"), "out": Path("é")})
    with pytest.raises(TypeError):
        folder.write_summary({"success": False, "junk": object()})
    assert json.loads(folder.summary.read_bytes()) == {"version": 1, "success": True, "clearance": None, "out": "é"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.mcap", "summary.json"]
