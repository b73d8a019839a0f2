"""A run's folder, and the record of every tick in it. docs/run-folder.md describes the files."""

import atexit
import json
import math
import shutil
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from itertools import count
from operator import itemgetter
from os import PathLike
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, BinaryIO, Self

import numpy as np
from mcap.writer import Writer

from duomind_core.arrays import Array
from duomind_core.backends.protocol import Measurement
from duomind_core.cameras.frames import Frame
from duomind_core.cell.bundle import write_files
from duomind_core.cell.robots.fr3_shapes import fr3_robot_model
from duomind_core.cell.robots.robot_model import RobotModel
from duomind_core.errors import DuoMindError, InputError
from duomind_core.transport import cdr
from duomind_core.transport.images import encoding_of

SUMMARY_VERSION = 1
REPORT = "report.html"
CAMERA_TOPICS = "/cameras/"

_FLUSH_TICKS = 50
_FLUSH_SECONDS = 1.0
_MAX_BACKLOG = 500  # ticks and events; past it the caller waits for the disk
_FRAME_BYTES_AT_ONCE = 1 << 20  # that are written before the ticks get their turn again
_MAX_FRAME_BYTES = 16 << 20  # that may wait for the disk
_RESERVE_BYTES = 1 << 30  # of the disk, which frames leave for the ticks

_Channel = tuple[str, str]  # topic, message type
_Batch = tuple[int, Sequence[_Channel], Sequence[bytes]]


def image_topic(camera: str) -> str:
    return f"{CAMERA_TOPICS}{camera}/image_raw/compressed"


class RunFolder:
    """A folder that this run alone writes to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.mcap"
        self.summary = path / "summary.json"

    @classmethod
    def create(cls, path: str | PathLike[str] | None = None) -> Self:
        """Takes a new or empty folder; by default a new one under `runs/`, named after the time."""
        if path is not None:
            folder = cls(Path(path))
            if not folder._claim():
                raise InputError(f"{path} already exists and is not an empty folder; a run is never overwritten")
            return folder
        name = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
        candidates = (cls(Path("runs", name if number == 1 else f"{name}_{number}")) for number in count(1))
        return next(folder for folder in candidates if folder._claim())

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        """Writes or replaces `summary.json`. A reader sees the old file or the new, never a part."""
        text = _json({"version": SUMMARY_VERSION, **summary}, indent=2)
        draft = self.summary.with_suffix(".json.part")
        try:
            draft.write_text(text + "\n", encoding="utf-8")
            draft.replace(self.summary)
        except OSError as error:
            raise DuoMindError(f"cannot write {self.summary}: {error.strerror}") from None

    def _claim(self) -> bool:
        """Of several processes that find the folder empty, only one can create the record."""
        try:
            if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
                return False
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self.record.touch(exist_ok=False)
            except FileExistsError:
                return False
        except OSError as error:
            raise InputError(f"cannot make the run folder {self.path}: {error.strerror}") from None
        return True


class Recorder:
    """Writes `run.mcap`. Arguments are encoded before a call returns, so the caller may reuse its arrays."""

    def __init__(
        self, folder: RunFolder, arm_names: Sequence[str], robot_models: Mapping[str, RobotModel] | None = None
    ) -> None:
        """Without `robot_models`, every arm is an FR3."""
        kinds: defaultdict[RobotModel, list[int]] = defaultdict(list)
        for row, arm in enumerate(arm_names):
            kinds[robot_models[arm] if robot_models else fr3_robot_model()].append(row)
        self._kinds = [_JointMessages(robot_model, rows) for robot_model, rows in kinds.items()]
        topics = ("joint_states", "joint_commands")
        self._channels = [(f"/{arm}/{topic}", cdr.JOINT_STATE) for topic in topics for arm in arm_names]
        self._force_channels = [(f"/{arm}/external_force", cdr.VECTOR3_STAMPED) for arm in arm_names]
        self._force_encoder = cdr.VectorEncoder("world", len(arm_names))
        # Messages are encoded kind by kind, and written in the order of the channels.
        places = [row + offset for rows in kinds.values() for offset in (0, len(arm_names)) for row in rows]
        self._in_order = itemgetter(*np.argsort(places).tolist())
        self._last_stamp: int | None = None
        self._ticks = 0
        self._folder = folder.path
        self._writer = _WriterThread(folder.record)
        atexit.register(self._writer.finish)

    def tick(self, measurement: Measurement, commands: Array, commanded_widths: Array) -> None:
        """Records a measurement and the commands, (arms, joints) and (arms,), all at the measurement's stamp."""
        stamp, messages = measurement.stamp, []
        elapsed = 0 if self._last_stamp is None else stamp - self._last_stamp
        self._last_stamp = stamp
        for kind in self._kinds:
            messages += kind.encode(measurement, np.asarray(commands), np.asarray(commanded_widths), elapsed)
        channels = self._channels + [("/tf", cdr.TF_MESSAGE)] * len(measurement.tf)
        messages = [*self._in_order(messages), *measurement.tf]
        if measurement.forces is not None:  # They go first, since /tf ends a tick.
            channels = self._force_channels + channels
            messages = self._force_encoder.encode(stamp, measurement.forces) + messages
        self._writer.add((stamp, channels, messages))
        self._ticks += 1
        if self._ticks % _FLUSH_TICKS == 0:
            self._writer.flush_soon()

    def event(self, topic: str, stamp: int, payload: Mapping[str, Any]) -> None:
        """Records `payload` as JSON on `/duomind/<topic>`. Any thread may call this."""
        self._writer.add((stamp, [(f"/duomind/{topic}", cdr.STRING)], [cdr.encode_string(_json(payload))]))

    def files(self, files: Mapping[str, bytes]) -> None:
        """Keeps the meshes of an object that is added, as `bundle_objects` gives them."""
        write_files(self._folder, files)

    def image(self, topic: str, stamp: int, encoded: bytes, *, taken_at: int | None = None) -> None:
        """Records a PNG or JPEG file, from `encode_image`, on `/duomind/<topic>`. Any thread may call this.

        `taken_at` is for its header, if the exposure was before `stamp`.
        """
        message = cdr.encode_compressed_image(stamp if taken_at is None else taken_at, encoding_of(encoded), encoded)
        self._writer.add((stamp, [(f"/duomind/{topic}", cdr.COMPRESSED_IMAGE)], [message]))

    def frame(self, frame: Frame, jpeg: bytes, *, wait: bool = False) -> bool:
        """Records a camera's frame and lens at its stamp, unless the disk is nearly full or, without `wait`, behind.

        Returns whether it did. One thread at a time may call this.
        """
        if shutil.disk_usage(self._folder).free < _RESERVE_BYTES:
            return False
        camera, stamp, lens = frame.camera, frame.stamp, frame.intrinsics
        channels = (
            (image_topic(camera), cdr.COMPRESSED_IMAGE),
            (f"{CAMERA_TOPICS}{camera}/camera_info", cdr.CAMERA_INFO),
        )
        size, matrix = (lens.width, lens.height), np.zeros((3, 3)) if lens.guessed else lens.matrix
        image = cdr.encode_compressed_image(stamp, "jpeg", jpeg, camera)
        info = cdr.encode_camera_info(stamp, camera, size, matrix, lens.coefficients, fisheye=lens.fisheye)
        return self._writer.offer((stamp, channels, [image, info]), wait=wait)

    def close(self) -> None:
        """Writes what is left and the index. Closing again does nothing."""
        self._writer.finish()
        atexit.unregister(self._writer.finish)
        self._writer.raise_failure()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _JointMessages:
    """Encodes the states and commands of all arms of one kind together."""

    def __init__(self, robot_model: RobotModel, rows: Sequence[int]) -> None:
        names, arms = robot_model.joint_names, len(rows)
        self._rows = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < arms else np.array(rows)  # A slice is faster.
        self._joints = len(robot_model.robot.joints)
        self._state_encoder = cdr.JointStateEncoder(names, arms=arms, velocities=True)
        self._command_encoder = cdr.JointStateEncoder(names, arms=arms)
        self._states = np.zeros((arms, 2, len(names)))
        self._commands = np.zeros((arms, len(names)))

    def encode(self, measured: Measurement, commands: Array, commanded_widths: Array, elapsed: int) -> list[bytes]:
        rows, count, states, stamp = self._rows, self._joints, self._states, measured.stamp
        fingers = measured.widths[rows, None] / 2
        if elapsed > 0:  # back ends do not measure the fingers' speed
            states[:, 1, count:] = (fingers - states[:, 0, count:]) * (1e9 / elapsed)
        states[:, 0, :count], states[:, 0, count:] = measured.positions[rows, :count], fingers
        states[:, 1, :count] = measured.velocities[rows, :count]
        self._commands[:, :count], self._commands[:, count:] = commands[rows, :count], commanded_widths[rows, None] / 2
        return self._state_encoder.encode(stamp, states) + self._command_encoder.encode(stamp, self._commands)


class _WriterThread:
    """Owns the file. Python raises KeyboardInterrupt in the main thread only, so none can land in a write."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._backlog: deque[_Batch] = deque()
        self._frames: deque[_Batch] = deque()
        self._offered_bytes = self._written_bytes = 0  # of frames; each has one thread that writes it
        self._wake: SimpleQueue[None] = SimpleQueue()  # unlike Event, it has no lock that an interrupt could leave held
        self._done: SimpleQueue[None] = SimpleQueue()
        self._closing = False
        self._finished = False
        self._failure: Exception | None = None
        try:
            with ExitStack() as on_failure:
                file = on_failure.enter_context(path.open("ab"))
                if file.tell():
                    raise InputError(f"{path} already holds a record; a run is never overwritten")
                self._mcap = Writer(file)
                self._mcap.start(profile="ros2")
                file.flush()
                on_failure.pop_all()
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        self._schema_ids: dict[str, int] = {}
        self._channel_ids: dict[_Channel, int] = {}
        Thread(target=self._run, args=(file,), name="recorder", daemon=True).start()

    def add(self, batch: _Batch) -> None:
        while len(self._backlog) >= _MAX_BACKLOG and not self._finished:
            self.flush_soon()
            time.sleep(0.005)
        self.raise_failure()
        if self._closing:
            raise InputError(f"the record {self._path} is closed")
        if batch[0] < 0:
            raise InputError(f"a recorded stamp cannot be negative, got {batch[0]}")
        self._backlog.append(batch)

    def offer(self, batch: _Batch, *, wait: bool) -> bool:
        """For frames. They have a backlog of their own, so that no tick waits because of them."""
        while self._offered_bytes - self._written_bytes > _MAX_FRAME_BYTES and not self._finished:
            if not wait:
                return False
            time.sleep(0.005)
        if self._closing or self._finished:
            return False
        self._offered_bytes += sum(map(len, batch[2]))
        self._frames.append(batch)
        if self._offered_bytes - self._written_bytes >= _FRAME_BYTES_AT_ONCE:
            self.flush_soon()
        return True

    def flush_soon(self) -> None:
        if self._wake.empty():
            self._wake.put(None)

    def finish(self) -> None:
        """Waits until the file is complete. It may be interrupted and called again."""
        self._closing = True
        self._wake.put(None)
        if not self._finished:
            self._done.get()
            self._done.put(None)

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise DuoMindError(f"cannot write {self._path}: {self._failure}") from self._failure

    def _run(self, file: BinaryIO) -> None:
        try:
            with file:
                while not self._closing:
                    with suppress(Empty):
                        self._wake.get(timeout=_FLUSH_SECONDS)
                    self._write_backlog()
                    self._write_frames()
                self._write_backlog()
                while self._frames:
                    self._write_frames()
                self._mcap.finish()  # type: ignore[no-untyped-call]
        except Exception as error:  # raised in the caller's thread, on its next call
            self._failure = error
        self._finished = True
        self._done.put(None)

    def _write_backlog(self) -> None:
        for _ in range(len(self._backlog)):
            self._write(*self._backlog.popleft())
        self._mcap.flush()  # type: ignore[no-untyped-call]

    def _write_frames(self) -> None:
        """They get chunks of their own, which a reader of the ticks can skip."""
        enough = self._written_bytes + _FRAME_BYTES_AT_ONCE
        while self._frames and self._written_bytes < enough:
            self._write(*(batch := self._frames.popleft()))
            self._written_bytes += sum(map(len, batch[2]))
        self._mcap.flush()  # type: ignore[no-untyped-call]
        if self._offered_bytes - self._written_bytes >= _FRAME_BYTES_AT_ONCE:
            self.flush_soon()

    def _write(self, stamp: int, channels: Sequence[_Channel], messages: Sequence[bytes]) -> None:
        for channel, message in zip(channels, messages, strict=True):
            self._mcap.add_message(self._channel_ids.get(channel) or self._register(channel), stamp, message, stamp)

    def _register(self, channel: _Channel) -> int:
        topic, kind = channel
        if kind not in self._schema_ids:
            self._schema_ids[kind] = self._mcap.register_schema(kind, "ros2msg", cdr.ros2msg_schema(kind).encode())
        metadata = {"offered_qos_profiles": ""}  # the ROS 2 profile requires the key
        self._channel_ids[channel] = self._mcap.register_channel(topic, "cdr", self._schema_ids[kind], metadata)
        return self._channel_ids[channel]


def _json(payload: Mapping[str, Any], *, indent: int | None = None) -> str:
    return json.dumps(_plain(payload), ensure_ascii=False, indent=indent)


def _plain(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, such as the clearance of a lone arm: they become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return str(value) if isinstance(value, Path) else value
