"""The real LeRobot reads our dataset and trains on it, and we serve its checkpoint. `make test-lerobot` runs these."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from openpi_client.websocket_client_policy import WebsocketClientPolicy

import duomind_core as dm
from duomind_core.learning.columns import ACTION, GLOBAL, POSES, STATE, WRIST, Columns
from duomind_core.learning.demos import demonstrate, make_demos
from duomind_core.learning.lerobot_process import PYTHON_VARIABLE
from duomind_core.learning.replay import replay
from support.evaluated import wait_until

LEROBOT = os.environ.get(PYTHON_VARIABLE)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not LEROBOT, reason=f"{PYTHON_VARIABLE} is not set")]

RELAY = Path(__file__).parents[2] / "examples/relay.yaml"
COLUMNS = {"observe": "both", "fps": 10, "global_size": (96, 64), "wrist_size": (64, 64)}
DUOMIND = [sys.executable, "-m", "duomind_core"]

LOAD = """
import sys, numpy as np
from lerobot.datasets import LeRobotDataset
dataset = LeRobotDataset("local/relay", root=sys.argv[1])
assert dataset.meta.info.codebase_version == "v3.0"
frames = [dataset[index] for index in range(len(dataset))]
np.savez(sys.argv[2], **{key: np.array([np.asarray(frame[key]) for frame in frames]) for key in frames[0]})
"""
# By way of `select_action` and the loader's own tensors, neither of which the server uses.
PREDICT = """
import sys, numpy as np
from lerobot.datasets import LeRobotDataset
from lerobot.policies import get_policy_class, make_pre_post_processors
policy = get_policy_class("act").from_pretrained(sys.argv[1])
before, after = make_pre_post_processors(policy.config, sys.argv[1])
frame = LeRobotDataset("local/relay", root=sys.argv[2])[12]
batch = before({key: frame[key] for key in policy.config.input_features})
np.save(sys.argv[3], [after(policy.select_action(batch))[0].numpy() for _ in range(policy.config.n_action_steps)])
"""


def in_lerobot(*arguments):
    environment = os.environ | {"PYTHONPATH": "", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    subprocess.run([LEROBOT, *arguments], env=environment, check=True)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Written in three calls, the second of which is killed while LeRobot is writing."""
    root = tmp_path_factory.mktemp("lerobot") / "data"
    make_demos(RELAY, episodes=1, noise=0.02, out=root, **COLUMNS)
    sizes = ["--global-size", "96", "64", "--wrist-size", "64", "64"]
    options = ["--episodes=9", "--noise=0.02", "--observe=both", "--fps=10", f"--out={root}", *sizes]
    with subprocess.Popen([*DUOMIND, "demos", RELAY, *options]) as killed:
        wait_until(lambda: len(list(root.glob("data/*/*.parquet"))) == 2)
        killed.kill()
    subprocess.run(["flock", root, "true"], check=True)
    make_demos(RELAY, episodes=2, noise=0.02, out=root, **COLUMNS)
    return root


@pytest.fixture(scope="module")
def frames(root):
    in_lerobot("-c", LOAD, root, root.parent / "frames.npz")
    return dict(np.load(root.parent / "frames.npz"))


def test_lerobots_loader_gives_back_what_was_written(frames):
    assert np.unique(frames["episode_index"]).tolist() == [0, 1, 2, 3]
    demonstration, _ = demonstrate(dm.Cell.load(RELAY), 1, fps=10, noise=0.02, schedule="turns")
    for episode, pieces in enumerate(Columns(**COLUMNS).trajectories(demonstration), 2):
        own, pieces = frames["episode_index"] == episode, list(pieces)
        for key in pieces[0]:
            written, read = np.concatenate([piece[key] for piece in pieces]), frames[key][own]
            if key in (GLOBAL, WRIST):
                read = 255 * read.transpose(0, 2, 3, 1)
                assert np.abs(read - written).mean() < min(5, np.abs(read[3:] - written[:-3]).mean())
            else:
                assert np.array_equal(read, written), key


def test_replaying_the_loaded_actions_repeats_each_success(root, frames):
    sources = json.loads((root / "meta/duomind.json").read_text())["sources"]
    assert len(sources) == 2
    for source in sources:
        actions = np.stack([frames[ACTION][frames["episode_index"] == i] for i in source["episodes"].values()], axis=1)
        assert replay(RELAY, actions, seed=source["seed"], fps=10).failure is None
    assert replay(RELAY, actions, seed=0, fps=10).failure  # where the block lies elsewhere


def test_a_checkpoint_from_lerobots_trainer_is_served(root, frames, tmp_path):
    tiny = {"dim_model": 32, "dim_feedforward": 32, "n_heads": 2, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
    policy = tiny | {"type": "act", "chunk_size": 6, "n_action_steps": 4, "pretrained_backbone_weights": "null"}
    options = [f"--policy.{key}={value}" for key, value in (policy | {"device": "cpu", "push_to_hub": "false"}).items()]
    options += ["--dataset.repo_id=local/relay", f"--dataset.root={root}", f"--output_dir={tmp_path / 'act'}"]
    options += ["--steps=2", "--batch_size=2", "--num_workers=0", "--trackio.enable=false"]
    in_lerobot("-m", "lerobot.scripts.lerobot_train", *options)
    in_lerobot("-c", PREDICT, tmp_path / "act/checkpoints/last/pretrained_model", root, tmp_path / "expected.npy")

    observation = {key: frames[key][12] for key in (STATE, POSES)} | {"prompt": "pick up block"}
    observation |= {key: np.rint(255 * frames[key][12]).astype(np.uint8).transpose(1, 2, 0) for key in (GLOBAL, WRIST)}
    with subprocess.Popen([*DUOMIND, "serve-policy", tmp_path / "act", "--port=0"], stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().decode().split()[-1]
            with pytest.raises(RuntimeError, match=f"lacks {WRIST}"):
                WebsocketClientPolicy(address).infer({key: observation[key] for key in observation.keys() - {WRIST}})
            actions = WebsocketClientPolicy(address).infer(observation)["actions"]
            assert actions == pytest.approx(np.load(tmp_path / "expected.npy"), abs=1e-4)
            with dm.Workcell(RELAY, policy=address, policy_profile=root / "profile.yaml", policy_latency=0) as team:
                team.wait(*(arm.act("pick up block", seconds=0.5) for arm in team))
                assert all(arm.state.policy.requests and not arm.state.policy.failures for arm in team)
        finally:
            server.terminate()
