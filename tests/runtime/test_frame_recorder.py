"""Camera frames in the record, as other readers see them, and from there in a dataset."""

import json
import shutil
import time
from io import BytesIO
from threading import Event
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.highlevel import AnyReader

import duomind_core as dm
from duomind_core.cameras.protocol import Capture
from duomind_core.learning.columns import GLOBAL, STATE, WRIST
from duomind_core.learning.demos import export_runs
from duomind_core.report.record import Record
from duomind_core.runtime import frame_recorder, recorder
from support import camera_rig, lerobot_stand_in
from support.camera_rig import FIXED, Plain, Unhurried, cell_with
from support.lerobot_stand_in import episodes
from support.small_cells import TWO_ARMS
from validation.ideal_backend import IdealBackend

LENS = {"fx": 50, "fy": 51, "cx": 30, "cy": 19, "distortion": [0.1, 0.2, 0.01, 0.02]}
CAMERAS = {
    "top": FIXED | {"intrinsics": LENS, "fps": 1000},
    "left_hand": camera_rig.WRIST | {"arm": "left", "fps": 1000},
    "right_hand": camera_rig.WRIST | {"arm": "right", "fps": 1000},
}
CELL = cell_with(CAMERAS, arms=TWO_ARMS)
BLUES = {"top": 20, "left_hand": 120, "right_hand": 220}


class Witness:
    """Its red shows the left arm's first joint as it was two ticks ago, and its blue which camera it is."""

    def __init__(self, history, blue):
        self.history, self.blue = history, blue

    def read(self):
        stamp, joint = self.history[-3:][0]
        return Capture(np.full((40, 62, 3), (round(joint * 400), 0, self.blue), np.uint8), stamp=stamp)


def filmed(folder, backend=Unhurried, cell=CELL, *, waits=True, at_the_end=lambda: None, **options):
    """Turns both arms, and waits at each tick for the cameras' threads."""
    cell = dm.Cell.load(cell)
    history = [(0, 0.0)]

    class Watched(backend):
        def advance(self, trajectories):
            super().advance(trajectories)
            history.append((self.measure().stamp, self.measure().positions[0, 0]))
            while backend is Unhurried and not is_caught_up():
                time.sleep(0.001)

    def is_caught_up():
        if not teams:
            return True
        live = teams[0].live
        arrived = all(live.cameras.newest(name).stamp == history[-3:][0][0] for name in cell.spec.cameras)
        return arrived and not (live.frame_recorder and live.frame_recorder._waiting and waits)

    teams = []
    sources = {name: Witness(history, BLUES[name]) for name in cell.spec.cameras}
    with dm.Workcell(cell, backend=Watched(cell), cameras=sources, out=folder, report=False, **options) as team:
        teams.append(team)
        team.wait(*(arm.move_joints([0.5, *cell.start[0, 1:]]) for arm in team))
        team.sleep(0.4)
        at_the_end()
    return folder


def messages(folder, topic):
    with AnyReader([folder / "run.mcap"]) as reader:
        chosen = [connection for connection in reader.connections if connection.topic == topic]
        found = reader.messages(chosen) if chosen else ()
        return [(stamp, reader.deserialize(raw, connection.msgtype)) for connection, stamp, raw in found]


def counts(folder):
    return json.loads((folder / "summary.json").read_text()).get("frames")


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return filmed(tmp_path_factory.mktemp("real"))


@pytest.fixture
def options(tmp_path):
    sizes = {"global_size": (124, 80), "wrist_size": (64, 64)}
    return {"out": tmp_path / "data", "lerobot": lerobot_stand_in.install(tmp_path), "unjudged": True, **sizes}


def test_a_real_run_keeps_each_frame_and_its_lens_at_the_stamp_of_its_exposure(real):
    record, images = Record.read(real), messages(real, "/cameras/top/image_raw/compressed")
    assert counts(real)["top"] == {"kept": len(images), "dropped": 0}
    assert len(images) > 40
    for stamp, image in images:
        assert stamp == image.header.stamp.sec * 10**9 + image.header.stamp.nanosec
        assert (image.header.frame_id, image.format) == ("top", "jpeg")
        pixel = np.asarray(PIL.Image.open(BytesIO(image.data)), int)[20, 30]
        assert pixel == pytest.approx([record.joints[record.stamps == stamp][0, 0, 0] * 400, 0, 20], abs=3)
    infos = messages(real, "/cameras/top/camera_info")
    assert [stamp for stamp, _ in infos] == [stamp for stamp, _ in images]
    info = infos[0][1]
    assert (info.width, info.height, info.distortion_model, info.roi.width) == (62, 40, "plumb_bob", 0)
    assert (list(info.d), list(info.k)) == ([0.1, 0.2, 0.01, 0.02, 0], [50, 0, 30, 0, 51, 19, 0, 0, 1])
    assert list(info.p) == [50, 0, 30, 0, 0, 51, 19, 0, 0, 0, 1, 0]
    assert not messages(real, "/cameras/left_hand/camera_info")[0][1].k.any()  # ROS's way to say not calibrated


def test_a_dataset_gets_the_global_and_each_arms_own_camera_in_step_with_the_joints(real, options):
    export_runs([real], **options)
    left, right = episodes(options["out"])
    assert (left[GLOBAL].shape[1:], left[WRIST].shape[1:]) == ((80, 124, 3), (64, 64, 3))
    assert np.diff(left[STATE][:, 0]).max() * 400 > 16  # so that being one tick off would show
    for episode, key, camera in [(left, WRIST, "left_hand"), (right, WRIST, "right_hand"), (right, GLOBAL, "top")]:
        assert episode[key][:, 32, 32, 0].tolist() == pytest.approx(left[STATE][:, 0] * 400, abs=3)
        assert np.abs(episode[key][:, 32, 32, 2].astype(int) - BLUES[camera]).max() <= 3
    assert not left[WRIST][:, :10].any()


def test_a_cell_with_one_camera_gives_one_video(tmp_path, options):
    run = filmed(tmp_path / "run", IdealBackend, CELL | {"cameras": {"top": CAMERAS["top"]}}, record_fps=10)
    with pytest.raises(dm.InputError, match="none on left: add it, give `--views global`"):
        export_runs([run], **options)
    export_runs([run], **options, views="global")
    assert [(GLOBAL in episode, WRIST in episode) for episode in episodes(options["out"])] == [(True, False)] * 2
    assert WRIST not in (options["out"] / "profile.yaml").read_text()
    assert set(np.diff([stamp for stamp, _ in messages(run, "/cameras/top/camera_info")][1:])) == {100_000_000}


def test_runs_with_gaps_or_damage_in_their_frames_are_left_out(real, tmp_path, options):
    sparse, damaged, heard = filmed(tmp_path / "sparse", IdealBackend, record_fps=1), tmp_path / "damaged", []
    data = bytearray((shutil.copytree(real, damaged) / "run.mcap").read_bytes())
    with (real / "run.mcap").open("rb") as file:
        summary = make_reader(file).get_summary()
    cameras = {key for key, channel in summary.channels.items() if channel.topic.startswith("/cameras/")}
    chunk = [one for one in summary.chunk_indexes if cameras & set(one.message_index_offsets)][-1]
    assert set(chunk.message_index_offsets) <= cameras
    data[chunk.chunk_start_offset + chunk.chunk_length // 2] ^= 0xFF
    (damaged / "run.mcap").write_bytes(data)
    export_runs([sparse, damaged], on_run=lambda source, *_: heard.append(source.left_out), **options)
    assert heard[0] == "at 0.5 s, its frame of camera top is past its `max_age` of 0.5 s"
    assert "damaged" in heard[1]


@pytest.mark.parametrize(("backend", "fps"), [(IdealBackend, None), (Unhurried, 0)])
def test_a_simulation_keeps_no_frames_unless_asked_and_a_real_run_can_refuse(tmp_path, backend, fps):
    sources = {name: Plain() for name in CAMERAS}
    with dm.Workcell(CELL, backend=backend, cameras=sources, out=tmp_path, report=False, record_fps=fps) as team:
        team.sleep(0.2)
    assert (counts(tmp_path), messages(tmp_path, "/cameras/top/camera_info")) == (None, [])
    assert bool(sources["top"].reads) == (backend is Unhurried)


@pytest.mark.parametrize("slow", ["encoder", "disk"])
def test_frames_are_dropped_sooner_than_hold_up_a_tick_or_pile_up(tmp_path, monkeypatch, caplog, slow):
    owner, name = (frame_recorder, "encode_jpeg_through") if slow == "encoder" else (Writer, "add_message")
    freed, original = Event(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: freed.wait(60) and original(*arguments))
    monkeypatch.setattr(recorder, "_MAX_FRAME_BYTES", 10_000)
    monkeypatch.setattr(recorder, "_FRAME_BYTES_AT_ONCE", 1000)
    filmed(tmp_path, waits=slow == "disk", at_the_end=freed.set)
    assert Record.read(tmp_path).complete
    kept, dropped = (sum(count[key] for count in counts(tmp_path).values()) for key in ("kept", "dropped"))
    assert 0 < kept < 25 < 100 < dropped
    assert f"the record lacks {dropped} of {kept + dropped} camera frames" in caplog.text


def test_frames_leave_the_last_of_the_disk_to_the_ticks(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    filmed(tmp_path, IdealBackend, record_fps=10)
    assert counts(tmp_path)["top"]["kept"] == 0 < counts(tmp_path)["top"]["dropped"]
    assert Record.read(tmp_path).complete


@pytest.mark.parametrize("fps", [-1, np.nan, np.inf, 1e-300, 51, "all", True])
def test_a_bad_rate_is_refused(fps):
    with pytest.raises(dm.InputError, match=r"must be 0, or 0\.01 to 50 a second"):
        dm.Workcell(CELL, record_fps=fps)


def test_a_cell_without_cameras_has_no_frames_to_record():
    with pytest.raises(dm.InputError, match="tower has no `cameras`"):
        dm.run("tower", record_fps=10)
