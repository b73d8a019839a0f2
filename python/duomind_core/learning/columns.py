"""What a dataset holds for each frame, and the profile under which a policy is then shown the same."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from tempfile import TemporaryFile
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from duomind_core.arrays import Image
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError
from duomind_core.learning.arm_columns import ArmColumns
from duomind_core.learning.demonstration import SQUEEZE, Demonstration
from duomind_core.planning.goals import word_task
from duomind_core.policies.observations import in_base
from duomind_core.policies.profile import MAX_IMAGE_SIDE
from duomind_core.transport.images import fit_image

STATE, POSES, ACTION = "observation.state", "observation.environment_state", "action"
GLOBAL, WRIST = "observation.images.global", "observation.images.wrist"
_TEXTS = ("high_level_instruction", "low_level_instruction")
_FRAMES_AT_ONCE = 16  # with images
_EXECUTED_SECONDS = 0.2

_Side = Annotated[int, Field(ge=64, le=MAX_IMAGE_SIDE, multiple_of=2)]  # as the video encoder needs


class Columns(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    fps: Literal[10, 25, 50] = 25
    observe: Literal["camera", "symbolic", "both"] = "camera"
    task: Literal["low", "high"] = "low"  # the instruction that LeRobot's trainers read
    views: Literal["both", "global", "wrist"] = "both"
    global_size: tuple[_Side, _Side] = (512, 384)  # width, height
    wrist_size: tuple[_Side, _Side] = (128, 128)

    @property
    def has_images(self) -> bool:
        return self.observe != "symbolic"

    @property
    def has_poses(self) -> bool:
        return self.observe != "camera"

    def features(self, cell: Cell) -> dict[str, dict[str, Any]]:
        """As LeRobot declares them."""
        vectors = {key: [*ArmColumns.of(cell).joints, "gripper"] for key in (STATE, ACTION)}
        if self.has_poses:
            parts = [f"{part}{axis}" for part in ("", "x_axis.", "y_axis.") for axis in "xyz"]
            vectors[POSES] = [f"{thing}.{part}" for thing in ("tool", *cell.objects) for part in parts]
        features = {key: {"dtype": "float32", "shape": [len(names)], "names": names} for key, names in vectors.items()}
        for key, (width, height) in self._sizes().items():
            features[key] = {"dtype": "video", "shape": [height, width, 3], "names": ["height", "width", "channels"]}
        return features | {key: {"dtype": "string", "shape": [1], "names": []} for key in _TEXTS}

    def profile(self, arms: ArmColumns) -> dict[str, Any]:
        poses = {POSES: ["tool_in_base", "objects_in_base"]} if self.has_poses else {}
        return {
            "action": "joint_positions",
            **({"joints": len(arms.joints)} if arms.padded else {}),
            "rate_hz": self.fps,
            "gripper": {"open": arms.stroke, "closed": SQUEEZE, "binary": False},
            "execute": round(_EXECUTED_SECONDS * self.fps),
            "state": {STATE: ["joints", "width"]} | poses,
            "images": {
                key: {"camera": key.rpartition(".")[2], "height": height, "width": width}
                for key, (width, height) in self._sizes().items()
            },
        }

    def cameras_in(self, cell: Cell) -> list[str]:
        """Those of the cell file that the videos come from. Raises InputError if it lacks one."""
        mounts: list[str | None] = [None] if GLOBAL in self._sizes() else []
        if WRIST in self._sizes():
            mounts += cell.arms
        cameras = []
        for arm in mounts if cell.spec.cameras else ():
            if (camera := cell.spec.camera_of(arm)) is None:
                lacking, other = (f"on {arm}", "global") if arm else ("that is fixed", "wrist")
                raise InputError(
                    f"{cell.name} declares cameras, and none {lacking}: add it, give `--views {other}`, or observe "
                    "`symbolic`"
                )
            cameras.append(camera)
        return cameras

    def trajectories(self, demonstration: Demonstration) -> Iterator[Iterator[dict[str, Any]]]:
        """For each arm in turn, its columns, some frames at a time."""
        with ExitStack() as stack:
            simulated = (
                _SimulatedCameras(demonstration, stack) if self.has_images and not demonstration.images else None
            )
            for arm in demonstration.cell.arms:
                videos = {}
                for key, size in self._sizes().items():
                    mount = arm if key == WRIST else None
                    if simulated:
                        videos[key] = simulated.images(mount, *size)
                    else:
                        videos[key] = demonstration.images[str(demonstration.cell.spec.camera_of(mount))](*size)
                yield self._pieces(self._columns(demonstration, arm), videos)

    def _columns(self, demonstration: Demonstration, arm: str) -> dict[str, Any]:
        cell, low = demonstration.cell, demonstration.sentences[arm]
        index, high = cell.index(arm), [word_task(cell.spec)] * len(low)
        vectors = {STATE: demonstration.states[:, index], ACTION: demonstration.actions[:, index]}
        if self.has_poses:
            things = np.concatenate((demonstration.tools[:, index, None], demonstration.objects), axis=1)
            vectors[POSES] = in_base(cell.bases[arm], things)
        texts = dict(zip(_TEXTS, (high, low), strict=True), task=low if self.task == "low" else high)
        return {key: values.astype(np.float32) for key, values in vectors.items()} | texts

    def _pieces(self, columns: dict[str, Any], videos: dict[str, Iterator[Image]]) -> Iterator[dict[str, Any]]:
        frames = range(len(columns[ACTION]))
        size = _FRAMES_AT_ONCE if videos else len(frames)
        for first in frames[::size]:
            some = slice(first, first + size)
            piece = {key: values[some] for key, values in columns.items()}
            yield piece | {key: np.array(list(islice(images, size))) for key, images in videos.items()}

    def _sizes(self) -> dict[str, tuple[int, int]]:
        sizes = {"global": {GLOBAL: self.global_size}, "wrist": {WRIST: self.wrist_size}}
        return sizes.get(self.views, sizes["global"] | sizes["wrist"]) if self.has_images else {}


class _SimulatedCameras:
    """Poses a simulator as in each frame, and draws what a policy would be shown."""

    def __init__(self, demonstration: Demonstration, stack: ExitStack) -> None:
        self._demonstration, self._spec = demonstration, demonstration.cell.spec
        self._simulator = stack.enter_context(closing(MujocoBackend(self._spec)))
        self._scratch = stack.enter_context(TemporaryFile())  # noqa: SIM115
        self._overviews: Image | None = None

    def images(self, arm: str | None, width: int, height: int) -> Iterator[Image]:
        """From an arm's wrist or, for None, the global camera. That is drawn once, for all arms."""
        frames = range(len(self._demonstration.states))
        if arm:
            return (self._draw(frame, arm, width, height) for frame in frames)
        if self._overviews is None:
            self._overviews = np.memmap(self._scratch, np.uint8, "w+", shape=(len(frames), height, width, 3))
            for frame in frames:
                self._overviews[frame] = self._draw(frame, None, width, height)
        return iter(self._overviews)

    def _draw(self, frame: int, arm: str | None, width: int, height: int) -> Image:
        cell, states = self._demonstration.cell, self._demonstration.states[frame]
        self._simulator.set_joints(states[:, :-1], states[:, -1])
        poses = dict(zip(cell.objects, self._demonstration.objects[frame], strict=True))
        for name in sorted(poses, key=lambda name: self._spec.objects[name].joint is not None):
            self._simulator.move_object(name, poses[name])
        if camera := self._spec.camera_of(arm):
            return fit_image(self._simulator.render(camera), width, height)
        return self._simulator.image(arm, width, height)
