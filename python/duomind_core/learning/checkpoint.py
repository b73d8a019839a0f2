"""A LeRobot checkpoint, as a policy with `infer`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from duomind_core.errors import InputError
from duomind_core.learning.lerobot_process import LeRobotError, LeRobotProcess


class Checkpoint:
    def __init__(self, runner: LeRobotProcess, source: str, *, device: str | None = None) -> None:
        """`source` is a folder with a config.json, a training run's folder, or a name on the Hugging Face Hub."""
        self._runner = runner
        inner = (Path(source, part) for part in ("checkpoints/last/pretrained_model", "pretrained_model"))
        try:
            self.metadata = runner.call("load", checkpoint=str(next(filter(Path.is_dir, inner), source)), device=device)
        except LeRobotError as error:
            raise InputError(f"cannot load the checkpoint {source}: {error}") from None

    def infer(self, observation: Mapping[str, Any]) -> dict[str, Any]:
        """Takes the dataset's keys and a `prompt`, and ignores others. Images are uint8 (height, width, 3)."""
        inputs: dict[str, list[int]] = self.metadata["inputs"]
        images = [key for key in inputs if "image" in key]
        # A VLA is declared with more cameras than most datasets have, and does without the others.
        spare = images if self.metadata["type"] != "act" and observation.keys() & images else []
        if missing := [key for key in inputs if key not in observation and key not in spare]:
            raise InputError(f"the observation lacks {', '.join(missing)}; use the dataset's profile.yaml")
        if not isinstance(prompt := observation.get("prompt", ""), str):
            raise InputError(f"the prompt must be text, got {type(prompt).__name__}")
        arrays = {key: np.asarray(observation[key]) for key in inputs if key in observation}
        for key, array in arrays.items():
            if key in images:
                if array.dtype != np.uint8 or array.shape[2:] != (3,):
                    raise InputError(f"{key} must be uint8 (height, width, 3), got {array.dtype} {array.shape}")
            elif array.dtype.kind not in "iuf" or array.ndim != 1 or not np.isfinite(array).all():
                raise InputError(f"{key} must be a vector of finite numbers")
            else:
                arrays[key] = array.astype(np.float32)
        return dict(self._runner.call("infer", prompt=prompt, **arrays))
