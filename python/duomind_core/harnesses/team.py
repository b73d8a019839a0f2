"""The team as a harness meets it: a sample goes in, and waypoints come out. Each episode is one `run`."""

import atexit
import logging
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np

from duomind_core.cell.cell import Cell
from duomind_core.errors import CellError, InputError
from duomind_core.harnesses.backend import HarnessBackend
from duomind_core.harnesses.protocol import Sample, SettingsSource, Waypoint
from duomind_core.harnesses.settings import load_settings
from duomind_core.policies.profile import load_profile
from duomind_core.workcell.run import RunResult, run

_TIME_LIMIT = 86_400.0  # s; it is the harness that ends an episode


class LocalTeam:
    """A `Team` in this process."""

    def __init__(self, source: SettingsSource, *, profile: str, chunked: bool = False, drive_lag: float = 0.0) -> None:
        """`profile` is the default. Unless `chunked`, each step gives one waypoint. `drive_lag` is the back end's."""
        settings = load_settings(source)
        self.cell = Cell.load(settings.cell)
        self.arms = self.cell.arms
        self.joint_counts = {arm: len(robot.joints) for arm, robot in self.cell.robots.items()}
        self.results: list[RunResult] = []  # of the runs that have ended
        self.sentences: dict[str, str] = {}  # that each arm's policy was last given
        for key in ("objects", "cameras"):
            if getattr(self.cell.spec, key):
                raise CellError(key, "leave this out: a harness shows its own pictures, and no object's pose")
        policy = settings.policy
        if policy is None or (isinstance(policy, Mapping) and set(policy) != set(self.cell.arms)):
            raise InputError(f"the harness settings: policy: give one for each of {', '.join(self.cell.arms)}")
        self._settings, self._minds = settings, settings.minds()
        declared = load_profile(settings.profile or profile, execute=settings.execute, latency=0)
        # A harness's cameras have shapes of their own.
        pictures = {key: picture.model_copy(update={"aspect": None}) for key, picture in declared.images.items()}
        self._profile = declared.model_copy(update={"images": pictures})
        self._chunk, self._drive_lag = settings.chunk if chunked else (1, 1), drive_lag
        self._backend: HarnessBackend | None = None
        self._thread: Thread | None = None
        self._error: BaseException | None = None

    def step(self, sample: Sample, task: str | None = None) -> list[Waypoint]:
        for (arm, robot), q in zip(self.cell.robots.items(), sample.joints, strict=True):
            if np.shape(q) != robot.lower.shape:
                raise InputError(f"the harness shows {np.size(q)} joints for {arm}, which has {len(robot.joints)}")
        starting = self._backend is None
        if self._backend is None:
            cell = self._starting_at(sample)
            self._backend = HarnessBackend(cell, self._profile, sample, chunk=self._chunk, drive_lag=self._drive_lag)
            self._thread = Thread(target=self._run, args=(cell, self._backend, task), name="harness run", daemon=True)
            self._thread.start()
        elif self._thread:
            self._backend.samples.put(sample)
        chunk = self._backend.chunks.get() if self._thread else None
        if starting:
            atexit.register(self.end)  # after the recorder has, so that this runs first
        if chunk is None:
            self._join()
        return chunk or [self._backend.resting()]

    def end(self) -> None:
        backend, self._backend = self._backend, None
        atexit.unregister(self.end)
        if backend:
            backend.samples.put(None)
            self._join()
        self.sentences.clear()

    def _starting_at(self, sample: Sample) -> Cell:
        spec, arms = self.cell.spec, {}
        for (arm, robot), q, opening in zip(self.cell.robots.items(), sample.joints, sample.openings, strict=True):
            if not np.isfinite(q).all():
                raise InputError(f"the harness shows joints of {arm} that are not finite")
            if not np.isfinite(opening):
                raise InputError(f"the harness shows fingers of {arm} whose opening is not finite")
            joints = tuple(np.clip(q, robot.lower, robot.upper).tolist())
            arms[arm] = spec.arms[arm].model_copy(update={"joints": joints})
        return Cell(spec.model_copy(update={"arms": arms}))

    def _join(self) -> None:
        if self._thread:
            self._thread.join()
        error, self._thread, self._error = self._error, None, None
        if error:
            raise error

    def _run(self, cell: Cell, backend: HarnessBackend, task: str | None) -> None:
        settings = self._settings
        try:
            result = run(
                cell,
                backend=backend,
                out=settings.out and Path(settings.out, datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")),
                minds=self._minds,
                instruction=settings.task or task,
                time_limit=_TIME_LIMIT,
                policy=settings.policy,
                policy_profile=self._profile,
                on_event=self._hear,
            )
            self.results.append(result)
            if result.failure:
                logging.getLogger(__name__).warning(
                    f"the arms stand still for the rest of the episode: {result.failure}"
                )
        except BaseException as error:  # raised again in the harness's thread
            self._error = error
        finally:
            backend.chunks.put(None)

    def _hear(self, topic: str, _: float, content: Mapping[str, Any]) -> None:
        if topic == "decisions" and "refused" not in content:
            self.sentences[content["arm"]] = content["instruction"]
