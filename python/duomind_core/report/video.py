"""Draws a recorded run as a clip, which ffmpeg encodes."""

import shutil
import subprocess
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from duomind_core.arrays import Image
from duomind_core.backends.mujoco_render import MujocoRenderer, open_gl
from duomind_core.errors import BackendError, DuoMindError, InputError
from duomind_core.report.page import replacing
from duomind_core.report.record import Record
from duomind_core.transport.images import check_size

VIDEO = "run.mp4"
MAX_FPS = 50
# By suffix: ffmpeg's encoder, and its options.
_FORMATS = {
    ".mp4": ("libx264", "-pix_fmt yuv420p -crf 20 -movflags +faststart -f mp4"),
    ".webp": ("libwebp_anim", "-pix_fmt bgra -quality 60 -loop 0 -f webp"),
}


@dataclass(frozen=True, slots=True)
class Video:
    """How to draw a clip. Without `detailed`, arms are drawn from their collision meshes, which is much quicker."""

    size: tuple[int, int] = (960, 540)  # width and height, in pixels
    fps: float = 25.0
    detailed: bool = False
    X_world_camera: ArrayLike | None = None  # by default it takes in the whole cell

    def check(self, path: str | PathLike[str] = VIDEO) -> None:
        """Checks that this machine can make such a clip at `path`, or raises InputError."""
        if (suffix := Path(path).suffix) not in _FORMATS:
            raise InputError(f"a video's name must end in {' or '.join(_FORMATS)}, got {path}")
        check_size(*self.size)
        if self.size[0] % 2 or self.size[1] % 2:
            raise InputError(f"a video's width and height must be even, got {self.size[0]} and {self.size[1]}")
        if not 1 <= self.fps <= MAX_FPS:
            raise InputError(f"a video has from 1 to {MAX_FPS} frames a second, got {self.fps:g}")
        if not shutil.which("ffmpeg"):
            raise InputError("a video needs ffmpeg on the PATH; on Debian or Ubuntu: apt install ffmpeg")
        encoders = subprocess.run(["ffmpeg", "-encoders"], capture_output=True, stdin=subprocess.DEVNULL).stdout
        if (encoder := _FORMATS[suffix][0]).encode() not in encoders.split():
            raise InputError(f"a {suffix} video needs an ffmpeg with the encoder {encoder}, and this one lacks it")
        try:
            open_gl(*self.size).free()
        except BackendError as error:
            raise InputError(f"a video needs OpenGL: {error}") from None

    def render(
        self, record: Record, path: str | PathLike[str], *, on_frame: Callable[[int, int], None] | None = None
    ) -> None:
        """Draws `record` at its own speed, and writes or replaces `path`, which ends in .mp4 or .webp.

        `on_frame` is given how many frames are done, and of how many. Raises InputError as `check` does, and
        DuoMindError if ffmpeg fails.
        """
        self.check(path)
        if not len(record):
            raise InputError(f"the record in {record.folder} has no tick to draw")
        ticks = [record.tick_at(time) for time in np.arange(0, record.duration, 1 / self.fps)]
        (width, height), (encoder, options) = self.size, _FORMATS[Path(path).suffix]
        source = f"ffmpeg -loglevel error -y -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {self.fps} -i pipe:"
        with (
            replacing(Path(path)) as draft,
            TemporaryFile() as complaints,
            closing(self._frames(record, ticks)) as frames,
        ):
            draft.touch()  # A folder that cannot be written shows before the drawing.
            command = [*source.split(), "-c:v", encoder, *options.split(), f"file:{draft}"]
            with (
                suppress(BrokenPipeError),
                subprocess.Popen(command, stdin=subprocess.PIPE, stderr=complaints) as coder,
            ):
                assert coder.stdin
                for done, frame in enumerate(frames, 1):
                    coder.stdin.write(frame.tobytes())
                    if on_frame:
                        on_frame(done, len(ticks))
            if coder.returncode:
                complaints.seek(0)
                raise DuoMindError(f"ffmpeg failed on {path}: {complaints.read(500).decode(errors='replace').strip()}")

    def _frames(self, record: Record, ticks: Iterable[int]) -> Generator[Image, None, None]:
        """A state that is not finite, as in a fault, leaves the last frame standing."""
        width, height = self.size
        frame, X_world_camera = np.zeros((height, width, 3), np.uint8), self.X_world_camera
        for cell, run in groupby(ticks, record.cell_at):
            options: dict[str, Any] = {"detailed": self.detailed, "smooth": True, "floor": cell.floor}
            with MujocoRenderer(cell.spec, width=width, height=height, **options) as drawer:
                if X_world_camera is None:  # It stays there, whatever objects come later.
                    X_world_camera = drawer.default_view()
                for tick in run:
                    joints, widths = record.joints[tick], record.widths[tick]
                    if np.isfinite(joints).all() and np.isfinite(widths).all():
                        frame = drawer.render(joints, widths, record.state(tick).objects, X_world_camera=X_world_camera)
                    yield frame
