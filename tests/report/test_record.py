"""Reading run folders, against the `mcap` package's reader and what a run's listener heard."""

import json
import shutil
import struct
from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest
from mcap.exceptions import EndOfFile
from mcap.reader import NonSeekingReader, make_reader
from mcap_ros2.decoder import DecoderFactory
from zstandard import ZstdError

import duomind_core as dm
from duomind_core.report.record import Record
from support.reported import SHARED
from validation.scripted_minds import Heard


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    heard = Heard()
    return dm.run(SHARED, out=tmp_path_factory.mktemp("run"), on_event=heard).folder, heard


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run[0], tmp_path / "run")


def test_ticks_are_those_that_another_reader_finds(run):
    record, topics = Record.read(run[0]), {}
    with (run[0] / "run.mcap").open("rb") as file:
        for _, channel, raw, message in make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages():
            topics.setdefault(channel.topic, []).append((raw.log_time, message))
    assert record.complete
    assert record.stamps.tolist() == [stamp for stamp, _ in topics["/tf"]]
    ours = {
        "joint_states": (record.joints, record.widths),
        "joint_commands": (record.commands, record.commanded_widths),
    }
    for kind, (joints, widths) in ours.items():
        for column, arm in enumerate(record.cell.arms):
            positions = np.array([message.position for _, message in topics[f"/{arm}/{kind}"]])
            np.testing.assert_array_equal(joints[:, column], positions[:, :7])
            np.testing.assert_array_equal(widths[:, column], positions[:, 7:].sum(axis=1))
    for tick in (0, record.tick_at(2.0), -1):
        place = next(
            edge for edge in topics["/tf"][tick][1].transforms if edge.child_frame_id == "a"
        ).transform.translation
        assert record.state(tick).centres["a"] == pytest.approx((place.x, place.y, place.z))


def test_a_summary_with_its_arms_in_another_order_is_read_by_name(run, copy):
    summary = json.loads((copy / "summary.json").read_bytes())
    summary["cell"]["arms"] = dict(reversed(summary["cell"]["arms"].items()))
    (copy / "summary.json").write_text(json.dumps(summary))
    np.testing.assert_array_equal(Record.read(copy).joints[:, ::-1], Record.read(run[0]).joints)


def test_events_are_what_a_listener_heard(run):
    record, heard = Record.read(run[0]), run[1]
    assert [list(event[:3]) for event in record.events] == json.loads(json.dumps(heard.events))
    assert all(record.times[event.tick] == event.time for event in record.events if event.tick < len(record))


def test_status_events_say_who_waits_for_whom(run):
    record = Record.read(run[0])
    wait = next(event for event in record.events_on("status") if event.content["state"] == "waiting")
    waiter, awaited = wait.content["arm"], wait.content["waiting_for"]
    first_holder = record.events_on("locks")[0].content["holder"]
    assert waiter != first_holder
    assert awaited == {"arm": first_holder, "zone": "middle"}[wait.content["kind"]]
    last = {event.content["arm"]: event.content["state"] for event in record.events_on("status")}
    assert last == {"left": "idle", "right": "idle"}


def test_a_record_cut_anywhere_gives_its_whole_chunks(run, copy):
    whole, data = Record.read(run[0]), (run[0] / "run.mcap").read_bytes()
    lengths = set()
    for size in np.linspace(8, len(data) - 40, 12).astype(int):
        (copy / "run.mcap").write_bytes(data[:size])
        record, ticks = Record.read(copy, cell=whole.cell), 0
        with suppress(EndOfFile, struct.error, ZstdError):
            for _ in NonSeekingReader(BytesIO(data[:size])).iter_messages(["/tf"], log_time_order=False):
                ticks += 1
        assert (record.complete, len(record)) == (False, ticks)
        np.testing.assert_array_equal(record.joints, whole.joints[:ticks])
        lengths.add(ticks)
    assert len(lengths) > 3


def test_damage_never_changes_a_tick(run, copy):
    whole, data, random = Record.read(run[0]), (run[0] / "run.mcap").read_bytes(), np.random.default_rng(0)
    noticed = 0
    for place in random.integers(200, len(data), 40):
        (copy / "run.mcap").write_bytes(data[:place] + random.bytes(4) + data[place + 4 :])
        record = Record.read(copy, cell=whole.cell)
        np.testing.assert_array_equal(record.joints, whole.joints if record.complete else whole.joints[: len(record)])
        noticed += not record.complete
    assert noticed > 20


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.mcap", "", "is not an MCAP file"),
        ("summary.json", "{", "cannot read"),
        ("summary.json", '{"version": 2}', "summaries of version 1, got 2"),
        ("summary.json", '{"version": 1, "options": {}, "cell": {}}', "summary.json: cell: "),
        (
            "summary.json",
            '{"version": 1, "options": {}, "cell": {"version": 1, "arms": {"other": {"xyz": [0, 0, 0]}}}}',
            "not a record of this cell",
        ),
    ],
)
def test_other_files_are_refused(copy, name, content, cause):
    (copy / name).write_text(content)
    with pytest.raises(dm.InputError, match=cause):
        Record.read(copy)
