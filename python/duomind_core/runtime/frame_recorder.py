"""Keeps the cameras' frames in the record. On a real clock it drops frames sooner than hold up a tick."""

import logging
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from numbers import Real
from queue import SimpleQueue
from tempfile import TemporaryFile
from threading import Thread

from duomind_core.cameras.frames import Frame
from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError
from duomind_core.runtime.cameras import Rig
from duomind_core.runtime.recorder import Recorder
from duomind_core.transport.images import encode_jpeg_through

_WAITING = 4  # frames of each camera that may wait for the encoder
_MIN_FPS, _MAX_FPS = 0.01, 50  # A tick takes one frame of each camera.


def check_record_fps(cell: Cell, fps: float | None) -> None:
    if fps is None:
        return
    if isinstance(fps, bool) or not isinstance(fps, Real) or not (fps == 0 or _MIN_FPS <= fps <= _MAX_FPS):
        raise InputError(f"the frames to record must be 0, or {_MIN_FPS} to {_MAX_FPS} a second, got {fps!r}")
    if fps and not cell.spec.cameras:
        raise InputError(f"{cell.name} has no `cameras`, so there are no frames to record")


class FrameRecorder:
    """`fps` is the most frames a second to keep of each camera. With None, each new one that a tick finds is kept."""

    def __init__(
        self, rig: Rig, cameras: Sequence[str], recorder: Recorder, *, fps: float | None, simulated: bool
    ) -> None:
        self._rig, self._recorder, self._fps, self._simulated = rig, recorder, fps, simulated
        self._last: dict[str, tuple[int, int] | None] = dict.fromkeys(cameras)  # its slot of time, and its stamp
        self._taken, self._kept = dict.fromkeys(cameras, 0), dict.fromkeys(cameras, 0)
        self._waiting: deque[Frame] = deque(maxlen=_WAITING * len(cameras))
        self._wake: SimpleQueue[bool] = SimpleQueue()  # False ends the thread
        self._cleanup = ExitStack()
        self._scratch = self._cleanup.enter_context(TemporaryFile(buffering=0))  # noqa: SIM115
        if not simulated:
            (thread := Thread(target=self._run, name="frame recorder", daemon=True)).start()
            self._cleanup.callback(thread.join)
            self._cleanup.callback(self._wake.put, False)

    def take(self, now: int) -> None:
        """Call it once a tick."""
        slot = now if self._fps is None else now // round(1e9 / self._fps)
        for camera, last in self._last.items():
            if (last and last[0] == slot) or (frame := self._rig.newest(camera)) is None:
                continue
            if frame.stamp < 0 or (last and last[1] == frame.stamp):
                continue
            self._last[camera] = slot, frame.stamp
            self._taken[camera] += 1
            if self._simulated:
                self._keep(frame)
            else:
                self._waiting.append(frame)
        if self._waiting and self._wake.empty():
            self._wake.put(True)

    def close(self) -> dict[str, dict[str, int]]:
        """Says how many frames of each camera were kept and dropped. It may be called again."""
        was_open = not self._scratch.closed
        self._cleanup.close()
        if was_open and (dropped := sum(self._taken.values()) - sum(self._kept.values())):
            logging.getLogger(__name__).warning(
                f"the record lacks {dropped:,} of {sum(self._taken.values()):,} camera frames: the CPU or the disk was "
                "too slow, or the disk nearly full; `--record-fps` keeps fewer"
            )
        return {name: {"kept": kept, "dropped": self._taken[name] - kept} for name, kept in self._kept.items()}

    def _run(self) -> None:
        going = True
        while going:
            going = self._wake.get()
            while self._waiting:
                self._keep(self._waiting.popleft())

    def _keep(self, frame: Frame) -> None:
        with suppress(OSError):  # It then counts as dropped.
            encoded = encode_jpeg_through(self._scratch, frame.image)
            self._kept[frame.camera] += self._recorder.frame(frame, encoded, wait=self._simulated)
