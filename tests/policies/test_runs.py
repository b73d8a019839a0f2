"""Whole runs in physics with a policy behind a websocket, and what they record."""

import json
import subprocess
import sys
from ctypes.util import find_library
from io import BytesIO

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from PIL import Image
from scripted_policy import tower

import duomind_core as dm
from support.policy_rig import BARE, VELOCITIES, Scripted, steady
from validation.loop import READY
from validation.policy_server import STAND_IN_PROFILE, PolicyServer

needs_gl = pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")
CAMERA_ONLY = BARE | {"instruction": "wipe the bench", "work_surfaces": ["bench"], "load_envelope": {"sphere": 0.05}}


def recorded(folder, topic):
    with (folder / "run.mcap").open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        return [message for *_, message in reader.iter_decoded_messages(topics=[topic])]


def events(folder, kind):
    return [json.loads(message.data) for message in recorded(folder, f"/duomind/{kind}")]


def test_the_tower_is_built_with_every_arm_driven_over_a_websocket(tmp_path):
    with PolicyServer(tower().infer, serial=True) as server:
        result = dm.run(
            "tower", out=tmp_path, policy=server.address, policy_profile=STAND_IN_PROFILE, policy_latency=0.1
        )
    # The stand-in does not know the prompt of the warm-up, so each arm connects twice.
    assert (result.success, result.contacts, len(server.headers)) == (True, [], 6)
    picks = {f"pick up B{number}" for number in range(1, 10)}
    assert {seen["prompt"] for seen in server.observations[3:]} == picks | {"place it at (0.00, 0.00)"}
    assert {chunk["arms"][0] for chunk in events(tmp_path, "chunks")} == {"FR3_1", "FR3_2", "FR3_3"}
    last = {edge.child_frame_id: edge.transform.translation for edge in recorded(tmp_path, "/tf")[-1].transforms}
    centres = sorted((last[f"B{number}"].z, last[f"B{number}"].x, last[f"B{number}"].y) for number in range(1, 10))
    np.testing.assert_allclose(centres, [(0.3225 + 0.045 * level, 0, 0) for level in range(9)], atol=0.005)


def test_a_run_whose_policy_fails_stops_and_does_not_fall_back_on_the_skills():
    result = dm.run("tower", policy=Scripted(steady(columns=7)), policy_profile=VELOCITIES)
    assert (result.success, result.plans, result.makespan_s) == (False, 1, 0)
    assert "its policy failed 3 times in a row: `actions` has shape (15, 7)" in result.failure


@needs_gl
def test_the_command_runs_a_camera_only_cell_and_records_what_the_policy_saw_and_said(tmp_path):
    (cell := tmp_path / "cell.yaml").write_text(json.dumps(CAMERA_ONLY))
    out, chunk = tmp_path / "run", steady(0.1, gripper=1).astype(np.float32)
    with PolicyServer(lambda _: {"actions": chunk}) as server:
        options = ["--policy", f"{server.address}/?key=sesame", "--policy-execute", "6", "--policy-latency", "0"]
        command = [sys.executable, "-m", "duomind_core", "run", cell, "--out", out, "--time-limit", "1", *options]
        refused = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (refused.returncode, "needs a profile" in refused.stderr, server.observations) == (2, True, [])
        subprocess.run([*command, "--policy-profile", "droid"], check=True, timeout=60)
    _, first, *_ = server.observations  # after the warm-up
    assert {key: np.shape(value) for key, value in first.items()} == {
        "observation/exterior_image_1_left": (224, 224, 3),
        "observation/wrist_image_left": (224, 224, 3),
        "observation/joint_position": (7,),
        "observation/gripper_position": (1,),
        "prompt": (),
    }
    assert [seen["observation/gripper_position"][0] for seen in server.observations] == pytest.approx(
        [0, 0, 0.5, 1], abs=0.1
    )
    seen = events(out, "observations")[0]["observation"]
    assert (seen["prompt"], seen["observation/joint_position"]) == ("wipe the bench", pytest.approx(READY, abs=1e-4))
    assert [event["actions"]["left"] for event in events(out, "chunks")] == [chunk.tolist()] * 3
    frame = np.array(Image.open(BytesIO(bytes(recorded(out, "/duomind/policy/left/global")[0].data))), dtype=int)
    assert np.abs(frame - first["observation/exterior_image_1_left"]).mean() < 3 < frame.std()
    assert recorded(out, "/left/joint_commands")[-1].position[0] == pytest.approx(0.3 * 0.45, abs=0.015)
    summary = (out / "summary.json").read_text()
    assert (json.loads(summary)["success"], server.address in summary, "sesame" in summary) == (None, True, False)


@needs_gl
def test_each_profile_lays_out_the_frames_as_its_policies_expect():
    seen = {}
    square = {"extends": "droid", "images": {"view": {"camera": "global", "height": 224, "width": 224}}}
    actions = {"droid": steady(), "square": steady(), "libero": steady(columns=7), "robopoly": [*READY, 1]}
    for name, action in actions.items():
        profile = square if name == "square" else name
        with dm.Workcell(BARE, policy=(policy := Scripted(action)), policy_profile=profile, policy_latency=0) as team:
            team["left"].act("look", seconds=0.02).wait()
        seen[name] = policy.observations[0]
    for camera in ("exterior_image_1", "wrist_image"):  # 16:9, between black rows
        rows = np.flatnonzero(seen["droid"][f"observation/{camera}_left"].any(axis=(1, 2)))
        assert rows.tolist() == list(range(49, 175))
    upright, mirrored = seen["square"]["view"], seen["libero"]["observation/image"]
    assert np.array_equal(upright[:, ::-1], mirrored)
    assert not np.array_equal(upright, mirrored)
    shapes = {key: frame.shape for key, frame in seen["robopoly"]["images"].items()}
    assert shapes == {"head_camera": (3, 384, 512), "wrist_camera": (3, 128, 128)}
    assert seen["robopoly"]["state"].tolist() == pytest.approx([*READY, 0.04], abs=1e-4)
