"""From a source's pictures to stamped frames, of which only the last few are kept."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Event, Thread
from time import monotonic, monotonic_ns

import numpy as np

from duomind_core.arrays import Image
from duomind_core.cameras.clock import CameraClock
from duomind_core.cameras.depth import checked_depth
from duomind_core.cameras.frames import Frame, Intrinsics
from duomind_core.cameras.protocol import CameraSource, Capture, DiagnosticSource, close_source
from duomind_core.cell.cameras import CameraSpec
from duomind_core.errors import CameraError, DuoMindError
from duomind_core.transport.images import check_image

_KEPT = 4  # pictures that are newer than the last measurement, beside one that is not
_CLOSING = 2.0  # s
_POLL = 0.005  # s


class Feed:
    """With `depth`, its pictures are depth images."""

    def __init__(self, name: str, spec: CameraSpec, clock: CameraClock, *, depth: bool) -> None:
        self._name, self._spec, self._clock, self._depth = name, spec, clock, depth
        self._declared = Intrinsics.declared(spec)
        self._failure: str | None = None

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def newest(self) -> Frame | None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def recover(self) -> None:
        """Gives a source that has failed another try."""
        self._failure = None

    def check(self) -> None:
        """As `fresh`, but it never has a simulation draw."""
        if self._failure:
            raise self._error(f"has failed: {self._failure}")

    def fresh(self) -> Frame:
        frame = self.newest()
        Feed.check(self)
        if frame is not None and self._clock.stamp - frame.stamp <= self._spec.max_age * 1e9:
            return frame
        raise self._error(self._lack(frame))

    def _lack(self, frame: Frame | None) -> str:
        if frame is None:
            return "has sent no frame"
        age = (self._clock.stamp - frame.stamp) * 1e-9
        return f"is stale: its last frame is {age:.2f} s old, and its `max_age` is {self._spec.max_age:g} s"

    def _error(self, cause: str) -> CameraError:
        return CameraError(f"{'the depth of ' if self._depth else ''}camera {self._name} {cause}")

    def _fail(self, error: Exception) -> None:
        self._failure = str(error) if isinstance(error, DuoMindError) else f"{type(error).__name__}: {error}"
        logging.getLogger(__name__).warning("camera %s has failed: %s", self._name, self._failure)

    def _accept(self, picture: Capture | Image) -> tuple[Capture, Intrinsics]:
        """With an image that is ours, since a source may use its buffer again."""
        capture = picture if isinstance(picture, Capture) else Capture(picture)
        (checked_depth if self._depth else check_image)(capture.image)
        if (size := capture.image.shape[1::-1]) != self._spec.size:
            raise CameraError(f"its frames are {list(size)}, but its `size` is {list(self._spec.size)}")
        lens = self._declared
        if not self._spec.intrinsics:
            lens = capture.intrinsics or replace(lens, guessed=self._spec.fovy_deg is None)
        if (lens.width, lens.height) != size:
            raise CameraError(f"its frames are {list(size)}, but its intrinsics are for {[lens.width, lens.height]}")
        image = np.array(capture.image, order="C")
        image.flags.writeable = False
        return replace(capture, image=image), lens


class OnDemandFeed(Feed):
    """For a simulation, whose time stands still while the source is read."""

    def __init__(
        self, name: str, spec: CameraSpec, clock: CameraClock, source: CameraSource, *, depth: bool = False
    ) -> None:
        super().__init__(name, spec, clock, depth=depth)
        self._source = source
        self._frame: Frame | None = None
        self._read_at: int | None = None

    def newest(self) -> Frame | None:
        now = self._clock.stamp
        if self._read_at is not None and now < self._read_at:
            self._frame = self._read_at = None
        if not self._failure and (self._read_at is None or now - self._read_at >= 1e9 / self._spec.fps):
            self._read_at = now
            try:
                if (picture := self._source.read()) is not None:
                    capture, lens = self._accept(picture)
                    stamp = now - round(capture.age * 1e9) if capture.stamp is None else capture.stamp
                    self._frame = Frame(self._name, stamp, capture.image, lens)
            except Exception as error:  # A user's source may raise anything.
                self._fail(error)
        return self._frame

    def close(self) -> None:
        close_source(self._source)


@dataclass(slots=True)
class _Arrival:
    capture: Capture
    lens: Intrinsics
    at: int  # on the monotonic clock
    frame: Frame | None = None


class ThreadedFeed(Feed):
    """The source is read on a thread of its own. The tick only ever takes a reference.

    `open_source` is given the source that has failed, if any, and returns the one to read.
    `paced` is for a source that may return faster than the camera's `fps`. A device must be read as fast as it sends,
    or its pictures would queue up.
    """

    def __init__(
        self,
        name: str,
        spec: CameraSpec,
        clock: CameraClock,
        open_source: Callable[[CameraSource | None], CameraSource],
        *,
        paced: bool,
        depth: bool = False,
    ) -> None:
        super().__init__(name, spec, clock, depth=depth)
        self._open_source, self._period = open_source, paced * 0.9 / spec.fps
        self._latency = round(spec.source.latency * 1e9) if spec.source else 0
        self._closing = Event()
        self._start(None)

    def newest(self) -> Frame | None:
        """Of those no later than the last measurement, so that /tf has the hand's pose for it."""
        for arrival in reversed(self._arrivals):
            if arrival.at < self._clock.restarted_at:
                break
            if arrival.frame is None and (stamp := self._stamp(arrival)) <= self._clock.stamp:
                arrival.frame = Frame(self._name, stamp, arrival.capture.image, arrival.lens)
            if arrival.frame is not None:
                return arrival.frame
        return None

    def check(self) -> None:
        self.fresh()

    def await_first(self, timeout: float) -> None:
        deadline = monotonic() + timeout
        while not self._arrivals:
            Feed.check(self)
            if monotonic() > deadline:
                hint = self._hint()
                raise self._error(f"has sent no frame in {timeout:g} s{f': {hint}' if hint else ''}")
            self._closing.wait(_POLL)

    def recover(self) -> None:
        if self._failure:
            self._start(self._source)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSING)
        if not self._thread.is_alive():  # A driver may crash if it is closed in the middle of a read.
            close_source(self._source)

    def _start(self, failed: CameraSource | None) -> None:
        try:
            self._source = self._open_source(failed)
        except CameraError as error:
            raise self._error(f"cannot be opened: {error}") from None
        self._arrivals: tuple[_Arrival, ...] = ()
        self._failure = None
        self._thread = Thread(target=self._run, args=(self._source,), name=f"camera {self._name}", daemon=True)
        self._thread.start()

    def _stamp(self, arrival: _Arrival) -> int:
        capture = arrival.capture
        if capture.stamp is not None:
            return capture.stamp - self._latency
        return self._clock.stamp_of(arrival.at - round(capture.age * 1e9)) - self._latency

    def _lack(self, frame: Frame | None) -> str:
        if (arrivals := self._arrivals) and arrivals[-1].at >= self._clock.restarted_at:
            came, limit = self._clock.stamp_of(arrivals[-1].at), self._spec.max_age * 1e9
            if self._clock.stamp - came <= limit and (frame is None or came - self._stamp(arrivals[-1]) > limit):
                late = (came - self._stamp(arrivals[-1])) * 1e-9
                when = f"{abs(late):,.2f} s {'after' if late > 0 else 'before'} their stamps"
                return f"is stale: its frames arrive {when}; is it on the back end's clock?"
        hint = self._hint()
        return super()._lack(frame) + (f" ({hint})" if hint else "")

    def _hint(self) -> str | None:
        return self._source.silence if isinstance(self._source, DiagnosticSource) else None

    def _run(self, source: CameraSource) -> None:
        try:
            due = monotonic()
            while not self._closing.wait(due - monotonic()):
                due = monotonic() + self._period
                if (picture := source.read()) is not None:
                    at = monotonic_ns()
                    self._keep(_Arrival(*self._accept(picture), at))
        except Exception as error:  # A driver or a user's source may raise anything.
            self._fail(error)

    def _keep(self, arrival: _Arrival) -> None:
        """While no tick comes, the last picture from before the last measurement must not be pushed out."""
        arrivals = (*self._arrivals, arrival)
        measured = [index for index, one in enumerate(arrivals) if self._stamp(one) <= self._clock.stamp]
        last = measured[-1] if measured else -1
        self._arrivals = (*arrivals[last : last + 1], *arrivals[last + 1 :][-_KEPT:])
