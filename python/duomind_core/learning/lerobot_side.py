"""All that calls LeRobot. It runs in LeRobot's own Python, which has none of our dependencies but NumPy."""

import os
import re
from contextlib import redirect_stdout
from copy import deepcopy
from io import StringIO
from pathlib import Path
from socket import socket
from typing import Any

from duomind_core.transport.child_process import Parent


class DatasetWriter:
    def import_lerobot(self) -> None:
        os.environ["HF_HUB_OFFLINE"] = "1"
        from lerobot.datasets import LeRobotDataset

        self._class = LeRobotDataset

    def begin(self, root: str, fps: int, features: dict[str, dict[str, Any]], robot_type: str) -> None:
        """Makes the dataset, or appends to it in new files."""
        # By default the encoder drops the frames that it cannot keep up with.
        options = {"repo_id": "local/demos", "root": root, "streaming_encoding": True, "encoder_drop_on_full": False}
        if Path(root).exists():
            self._dataset = self._class.resume(**options)
        else:
            features = {key: feature | {"shape": tuple(feature["shape"])} for key, feature in features.items()}
            self._dataset = self._class.create(fps=fps, features=features, robot_type=robot_type, **options)

    def add(self, **columns: Any) -> None:
        for row in zip(*deepcopy(columns).values(), strict=True):  # Arrays arrive read-only.
            self._dataset.add_frame(dict(zip(columns, row, strict=True)))

    def end_episode(self) -> None:
        self._dataset.save_episode()

    def finish(self) -> None:
        self._dataset.finalize()


class CheckpointRunner:
    def import_lerobot(self) -> None:
        import lerobot.policies

        self._lerobot = lerobot.policies

    def load(self, checkpoint: str, device: str | None) -> dict[str, Any]:
        from lerobot.configs import PreTrainedConfig

        config = PreTrainedConfig.from_pretrained(checkpoint, cli_overrides=[f"--device={device}"] if device else [])
        if device and config.device != device:
            raise ValueError(f"the device {device} is not available")
        if config.n_obs_steps > 1 or len(getattr(config, "image_observation_delta_indices", None) or ()) > 1:
            raise ValueError("it needs a history of observations, and a request holds one")
        with redirect_stdout(StringIO()) as printed:
            self._policy = self._with_weights(checkpoint, config)
        # pi0 and pi0.5 only print this, and go on with random weights.
        if failure := re.search("Could not load state dict.*", printed.getvalue()):
            raise ValueError(failure[0])
        self._before, self._after = self._lerobot.make_pre_post_processors(
            config, checkpoint, preprocessor_overrides={"device_processor": {"device": config.device}}
        )
        self._config = config
        renamed = {new: old for step in self._before.steps for old, new in getattr(step, "rename_map", {}).items()}
        inputs = {renamed.get(key, key): feature.shape for key, feature in config.input_features.items()}
        return {"type": config.type, "device": config.device, "inputs": inputs}

    def _with_weights(self, checkpoint: str, config: Any) -> Any:
        kind = self._lerobot.get_policy_class(config.type)
        if not config.use_peft:
            return kind.from_pretrained(checkpoint, config=config, strict=True)
        from peft import PeftConfig, PeftModel

        adapter = PeftConfig.from_pretrained(checkpoint)
        base = kind.from_pretrained(adapter.base_model_name_or_path, config=config, revision=adapter.revision)
        return PeftModel.from_pretrained(base, checkpoint, config=adapter).to(config.device).eval()

    def infer(self, prompt: str, **arrays: Any) -> dict[str, Any]:
        import torch
        from lerobot.policies.utils import prepare_observation_for_inference

        for part in (self._policy, self._before, self._after):
            part.reset()  # Arms share the weights, and must share nothing else.
        with torch.inference_mode():
            batch = prepare_observation_for_inference(deepcopy(arrays), torch.device(self._config.device), prompt)
            chunk = self._after(self._policy.predict_action_chunk(self._before(batch)))
        return {"actions": chunk[0, : self._config.n_action_steps].float().numpy()}


def serve_writer(connection: socket) -> None:
    Parent(connection).serve(DatasetWriter())


def serve_runner(connection: socket) -> None:
    Parent(connection).serve(CheckpointRunner())
