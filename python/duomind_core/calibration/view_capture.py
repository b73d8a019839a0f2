"""Collects views of the board from a camera and an arm that a person guides. Nothing here commands a motion."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from time import monotonic, monotonic_ns, sleep

import numpy as np

from duomind_core.arrays import Array
from duomind_core.calibration.board import find_corners
from duomind_core.calibration.joint_reading import JointSource, joint_sources
from duomind_core.calibration.views import read_views, save_view, views_path
from duomind_core.cameras.clock import CameraClock
from duomind_core.cameras.feeds import ThreadedFeed
from duomind_core.cameras.frames import Frame
from duomind_core.cameras.sources import open_source
from duomind_core.cell.cell import Cell
from duomind_core.cell.ros2 import Ros2Spec
from duomind_core.errors import BackendError, CameraError, CellError, InputError
from duomind_core.transport.network import Network

_MIN_CHANGE = 0.02  # rad; a view that is nearer to an earlier one adds nothing
_MAX_DRIFT = 0.0005  # rad, between the readings before and after a picture
_SETTLING = 300_000_000  # ns, which outlasts a camera's delay that the cell does not declare
_POLL = 0.01  # s


class _Camera:
    def __init__(self, cell: Cell, name: str, network: Network | None) -> None:
        self._name, self._clock, self._timeout = name, CameraClock(), (cell.spec.ros2 or Ros2Spec()).timeout
        # Without its field of view, a lens is `guessed` unless it has been measured.
        spec = cell.spec.cameras[name].model_copy(update={"fovy_deg": None})
        self._clock.set(monotonic_ns())
        paced = bool(spec.source and spec.source.topic)
        self._feed = ThreadedFeed(name, spec, self._clock, lambda _: open_source(spec, network=network), paced=paced)

    def await_first(self) -> None:
        self._feed.await_first(self._timeout)

    def next_frame(self) -> Frame:
        """One that is taken after this call began."""
        earliest, deadline = monotonic_ns() + _SETTLING, monotonic() + self._timeout
        while monotonic() < deadline:
            self._clock.set(monotonic_ns())
            if (frame := self._feed.newest()) and frame.stamp > earliest:
                return frame
            sleep(_POLL)
        self._feed.check()
        raise CameraError(f"camera {self._name} has sent no new frame in {self._timeout:g} s")

    def close(self) -> None:
        self._feed.close()


def collect_views(
    cell: Cell,
    folder: Path,
    cameras: Sequence[str],
    *,
    holder: str | None,
    views: int,
    network: Network | None,
    wait: Callable[[str], object],
) -> None:
    """Adds to each camera's file until it has `views`. `wait` shows a request, and returns once it has been met.

    `holder` is the arm that holds the board for fixed cameras.
    """
    arms = {camera: _arm_for(cell, folder, camera, holder) for camera in cameras}
    with joint_sources(cell, list(arms.values()), network) as robots:
        if not folder.is_dir() and (folder.exists() or not folder.parent.is_dir()):
            raise InputError(f"cannot keep views in {folder}: it is not a folder, and cannot be made one")
        for camera, arm in arms.items():
            path, spec = views_path(folder, camera), cell.spec.cameras[camera]
            saved = [np.array(view.joints) for view in read_views(path, cell, camera).views] if path.exists() else []
            if len(saved) >= views:
                continue
            task = "until its camera sees the fixed board" if spec.arm else "to show the board in its hand"
            with closing(_Camera(cell, camera, network)) as source:
                source.await_first()
                while len(saved) < views:
                    request = f"{camera}, view {len(saved) + 1} of {views}: guide {arm} {task}"
                    q, frame = _view(request, robots[arm], source, saved, wait)
                    reported = None if frame.intrinsics.guessed or spec.intrinsics else frame.intrinsics
                    save_view(folder, cell, camera, arm, q, frame.image, reported)
                    saved.append(q)


def _arm_for(cell: Cell, folder: Path, camera: str, holder: str | None) -> str:
    spec, path = cell.spec.cameras[camera], views_path(folder, camera)
    if spec.source is None:
        raise CellError(f"cameras.{camera}.source", "is needed to take pictures; --camera chooses among the cameras")
    if not path.exists():
        return spec.arm or holder or cell.arms[0]
    begun = read_views(path, cell, camera).arm
    if spec.arm is None and holder not in (None, begun):
        raise InputError(f"{path} was begun with the board on {begun}; leave out --arm, or begin a new folder")
    return begun


def _view(
    request: str, arm: JointSource, camera: _Camera, saved: Sequence[Array], wait: Callable[[str], object]
) -> tuple[Array, Frame]:
    trouble = ""
    while True:
        wait(f"{trouble}{request}, let go, and press Enter.")
        try:
            q = arm.read()
            if any(np.abs(q - earlier).max() < _MIN_CHANGE for earlier in saved):
                raise InputError("the arm is where it was for an earlier view")
            frame = camera.next_frame()
            if np.abs(arm.read() - q).max() > _MAX_DRIFT:
                raise InputError("the arm moved while the picture was taken")
            find_corners(frame.image)
            return q, frame
        except CameraError:
            raise
        except (BackendError, InputError) as error:
            trouble = f"Not saved: {str(error).rstrip('.!')}. "
