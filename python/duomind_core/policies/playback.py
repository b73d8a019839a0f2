"""Plays one arm's chunks through the controller, and counts the steps that were really executed."""

from math import ceil

import numpy as np

from duomind_core.arrays import Array
from duomind_core.policies.actions import joint_path, openings
from duomind_core.policies.profile import Profile
from duomind_core.policies.surfaces import above_surfaces
from duomind_core.runtime.live_cell import TICK, LiveCell
from duomind_core.runtime.status import Blocker

# After waiting this long for another arm [s], what the policy saw no longer counts.
_STALE_SECONDS = 0.2
_RENEWAL_SECONDS = 0.2  # a chunk that is held up would lapse after 0.3
_ASK_AGAIN_SECONDS = 0.5  # while held up, since the policy may want something else by now
# The controller has settled the motion this far past the newest measurement.
_SETTLED_NS = round(TICK * 1e9)
_ROUNDING = 1e-6


class Playback:
    def __init__(self, live: LiveCell, arm: str, profile: Profile) -> None:
        self.arm = arm
        self.executed = 0.0  # steps, over all chunks
        self.epoch = 0  # rises whenever what was observed before must not be acted on
        self.playing = False
        self.prompt: str | None = None  # that the newest chunk answers
        self.blocker: Blocker | None = None
        self._held_up = False  # It has a blocker, and its chunk's clock stands.
        self._live, self._controller, self._profile = live, live.controller, profile
        self._robot = live.cell.robots[arm]
        self._path, self._widths = np.empty((0, 0)), np.empty(0)
        self._first = 0.0  # how much of the path's first step was already past
        self._adopted_at = self._allowed = self._progress = 0.0  # in steps
        self._horizon = self._handed = 0
        self._adopted_time = self._handed_time = self._waited = 0.0

    @property
    def remaining(self) -> Array:
        """The joint positions still to come."""
        return self._path[min(int(self._place), len(self._path) - 1) :]

    @property
    def least_opening(self) -> float:
        """Of the steps still to come."""
        return float(self._widths[-len(self.remaining) :].min())

    def update(self) -> None:
        """Takes in the last tick."""
        if not self.playing:
            return
        progress = self._controller.chunk_progress(self.arm)
        if not self._held_up:
            self.executed += progress - self._progress
        if progress >= self._handed - _ROUNDING:  # Its clock can gain a tick on our count while the arm is held up.
            self.executed += max(len(self._path) - self._place, 0)
        self.blocker = self._controller.status(self.arm).blocker
        slides = self.blocker is not None and self.blocker.kind in ("obstacle", "cloud") and progress > self._progress
        self._progress, self._held_up = progress, self.blocker is not None and not slides
        if self.blocker and not slides:
            if self.blocker.kind in ("arm", "zone"):
                self._waited += TICK
            if self._live.time - self._handed_time >= _RENEWAL_SECONDS:
                self._hand_over()
        elif self._waited >= _STALE_SECONDS:
            self.discard()
        else:
            self._waited = 0.0

    def is_due(self, latency: float) -> bool:
        """Whether to ask now, for a reply that takes this long [s]."""
        if not self.playing:
            return True
        if self._held_up:
            return self._live.time - self._adopted_time >= _ASK_AGAIN_SECONDS
        # Asking any earlier would spend over half of the next chunk before it came.
        return self._left <= min(latency / self._profile.period, self._horizon / 2) + _ROUNDING

    def adopt(self, chunk: Array, executed_then: float, prompt: str) -> float | None:
        """Plays a chunk that was asked for after so many steps. Returns how many it skips, or None if that is all."""
        skipped = round(self.executed - executed_then, 6)
        if skipped >= len(chunk):
            return None
        q_now = self._controller.trajectory(self.arm).sample(self._live.measurement.stamp + _SETTLED_NS)[0]
        self._path = joint_path(chunk, self._profile, self._robot, q_now, skipped)
        self._widths = openings(chunk[int(skipped) :], self._profile, self._live.cell.builds[self.arm].max_width)
        if self._live.cell.spec.work_surfaces:
            widest = max(self._widths.max(), self._live.state.widths[self.arm])
            self._path = above_surfaces(self._live.cell, self.arm, self._path, widest, q_now)
        self._first, self._horizon = skipped % 1, len(chunk)
        self._adopted_at, self._adopted_time = self.executed, self._live.time
        self._allowed = min(self._profile.execute or len(chunk), len(chunk) - skipped)
        self.playing, self.prompt = True, prompt
        self._hand_over()
        return skipped

    def hold_if_starved(self) -> None:
        if self.playing and self._left <= _ROUNDING:
            # At the path's own end the controller comes to rest by itself.
            self._stop(brake=self._place < len(self._path) - _ROUNDING)

    def discard(self, *, brake: bool = True) -> None:
        """Forgets the chunk and any reply on its way. Without `brake`, something else has taken the arm over."""
        self.epoch += 1
        self._stop(brake=brake and self.playing)

    @property
    def _left(self) -> float:
        return self._allowed - (self.executed - self._adopted_at)

    @property
    def _place(self) -> float:
        """In steps along the path."""
        return self._first + self.executed - self._adopted_at

    def _stop(self, *, brake: bool) -> None:
        self.playing, self.blocker, self._held_up, self._waited = False, None, False, 0.0
        if brake:
            trajectory = self._controller.trajectory(self.arm)
            self._controller.set_joint_target(self.arm, trajectory.sample(trajectory.end)[0])

    def _hand_over(self) -> None:
        """The controller gets steps past those to be executed too, or it would brake before every join."""
        last = len(self._path) - 1
        places = np.minimum(self._place + np.arange(max(ceil(last + 1 - self._place - _ROUNDING), 1)), last)
        before = places.astype(int)
        after, share = np.minimum(before + 1, last), (places - before)[:, None]
        Q = self._path[before] * (1 - share) + self._path[after] * share
        self._controller.set_joint_chunk(self.arm, Q, period=self._profile.period, widths=self._widths[before])
        self._progress, self._handed, self._handed_time = 0.0, len(Q), self._live.time
