"""Asks one policy for chunks, beside the tick, for the arm or arms that it drives."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from reprlib import Repr
from typing import Any, Protocol, runtime_checkable

from duomind_core.arrays import Image
from duomind_core.errors import DuoMindError, PolicyError
from duomind_core.planning.goals import word_task
from duomind_core.policies.actions import read_chunk
from duomind_core.policies.notice import announced_wait
from duomind_core.policies.observations import Observer
from duomind_core.policies.playback import Playback
from duomind_core.policies.profile import Profile
from duomind_core.runtime.background import Call, check_latency, is_simulated
from duomind_core.runtime.live_cell import TICK, LiveCell
from duomind_core.transport.images import Encoding, encode_image

MAX_FAILURES = 3  # in a row
_LATENCIES_KEPT = 3
_SHORT = Repr()
_SHORT.maxother = 4000


class Policy(Protocol):
    """A learned policy, which proposes chunks of actions. Its profile says what goes in and what the numbers mean."""

    def infer(self, observation: dict[str, Any], /) -> Mapping[str, Any]:
        """The next chunk, as a map whose `actions` are (steps, columns).

        It is called off the tick's thread, and never twice at once.

        Args:
            observation: The prompt, state and images, under the keys that the profile gives them.
        """


@runtime_checkable
class OutOfProcess(Protocol):
    """A policy in another process, which also encodes the frames for the record."""

    def encode_image(self, image: Image, encoding: Encoding) -> bytes: ...


@dataclass(frozen=True, slots=True)
class _Request:
    call: Call[Any]
    number: int
    prompts: Mapping[str, str]
    marks: dict[str, tuple[int, float]]  # each arm's epoch and executed steps when it was observed
    files: dict[str, tuple[bytes, int]]  # the frames that have been encoded elsewhere and their stamps, by topic


class Inference:
    def __init__(self, live: LiveCell, policy: Policy, profile: Profile, arms: Sequence[str]) -> None:
        """Returns once the policy is warm, if its profile has a `warm_up`. Raises PolicyError if that runs out."""
        check_latency(live, profile.latency)
        self.profile = profile
        self.playbacks = {arm: Playback(live, arm, profile) for arm in arms}
        self.requests = self.failures = 0
        self._live, self._policy = live, policy
        self._observer = Observer(live, profile, arms)
        self._robots = {arm: live.cell.robots[arm] for arm in arms}
        self._pending: _Request | None = None
        self._prompts: Mapping[str, str] = {}
        self._latencies: deque[float] = deque([0.0], maxlen=_LATENCIES_KEPT)
        self._failures_in_a_row = 0
        if profile.warm_up:
            self._warm_up(profile.warm_up)

    @property
    def waited(self) -> float | None:
        """Seconds since the request that is still open."""
        return self._pending.call.waited if self._pending else None

    def update(self, prompts: Mapping[str, str]) -> None:
        """Once a tick, with the prompts of the arms that are driven now. Raises PolicyError when it gives up.

        Raises CameraError as soon as a camera that it needs is stale, even in the middle of a chunk.
        """
        if prompts:
            self._observer.check_cameras()
        self._collect(prompts)
        # The estimate says only when to ask. Where a chunk is joined follows from the steps executed meanwhile.
        latency = max(self._latencies) + TICK if self.profile.latency is None else self.profile.latency
        due = prompts != self._prompts or any(self.playbacks[arm].is_due(latency) for arm in prompts)
        if prompts and due and self._pending is None:
            self._ask(prompts)
            self._collect(prompts)
        for arm in prompts:
            self.playbacks[arm].hold_if_starved()

    def _warm_up(self, seconds: float) -> None:
        """Shows the policy one observation and discards the reply, so that it compiles before anything moves."""
        live, arms = self._live, ", ".join(self.playbacks)
        observed = self._observer.observe(dict.fromkeys(self.playbacks, word_task(live.cell.spec)), None)

        def infer() -> None:
            # A policy may know only its own sentences. Any other fault shows again in the requests that count.
            with suppress(Exception):
                self._policy.infer(observed()[0])

        with announced_wait(f"the first reply from the policy of {arms}", seconds):
            call = Call(live, infer, deadline=seconds, latency=0 if is_simulated(live) else None)
            while not call.ready():
                live.tick()
        try:
            call.result()
        except TimeoutError:
            raise PolicyError(
                f"the policy of {arms} gave no first reply within its `warm_up` of {seconds:g} s"
            ) from None

    def _ask(self, prompts: Mapping[str, str]) -> None:
        self.requests += 1
        self._prompts = dict(prompts)
        policy, observed = self._policy, self._observer.observe(prompts, self.requests)
        elsewhere = policy if isinstance(policy, OutOfProcess) else None
        files: dict[str, tuple[bytes, int]] = {}
        for topic, (frame, stamp) in () if elsewhere else observed()[1].items():
            self._live.image(topic, encode_image(frame, "jpeg"), stamp)

        def infer() -> Mapping[str, Any]:
            observation, frames = observed()
            if elsewhere:
                for topic, (frame, stamp) in frames.items():
                    files[topic] = elsewhere.encode_image(frame, "jpeg"), stamp
            return policy.infer(observation)

        call = Call(self._live, infer, deadline=self.profile.deadline, latency=self.profile.latency)
        marks = {arm: (self.playbacks[arm].epoch, self.playbacks[arm].executed) for arm in prompts}
        self._pending = _Request(call, self.requests, self._prompts, marks, files)

    def _collect(self, prompts: Mapping[str, str]) -> None:
        request = self._pending
        if request is None or not request.call.ready():
            return
        self._pending, reply = None, None
        for topic, (file, stamp) in tuple(request.files.items()):
            self._live.image(topic, file, stamp)
        try:
            reply = request.call.result()
            chunks = read_chunk(reply, self.profile, self._robots)
        except Exception as error:  # The user's own policy may raise anything.
            self._fail(request, reply, error)
            return
        self._failures_in_a_row = 0
        self._latencies.append(request.call.waited)
        skipped: dict[str, float | None] = dict.fromkeys(chunks)
        for arm, (epoch, executed) in request.marks.items():
            if arm in prompts and self.playbacks[arm].epoch == epoch:
                skipped[arm] = self.playbacks[arm].adopt(chunks[arm], executed, request.prompts[arm])
        self._tell(request, actions=chunks, skipped=skipped)

    def _fail(self, request: _Request, reply: Any, error: Exception) -> None:
        reason = str(error) if isinstance(error, DuoMindError | TimeoutError) else f"{type(error).__name__}: {error}"
        self._tell(request, refused=reason, **({} if reply is None else {"reply": _SHORT.repr(reply)}))
        self.failures += 1
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= MAX_FAILURES:
            self._failures_in_a_row = 0
            raise PolicyError(f"its policy failed {MAX_FAILURES} times in a row: {reason}") from error

    def _tell(self, request: _Request, **outcome: Any) -> None:
        times = {"latency_s": round(request.call.waited, 6), "wall_s": round(request.call.wall_seconds, 6)}
        self._live.event("chunks", arms=tuple(self.playbacks), request=request.number, **times, **outcome)
