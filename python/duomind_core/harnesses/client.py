"""The evaluator's side of a team. It runs on Python 3.10 and NumPy 1, with what client/pyproject.toml lists."""

import json
import os
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any
from weakref import finalize

import numpy as np

from duomind_core import __version__
from duomind_core.errors import CellError, InputError
from duomind_core.harnesses.protocol import Sample, SettingsSource, Team, Waypoint
from duomind_core.transport.child_process import Child, ChildEndedError

PYTHON_VARIABLE = "DUOMIND_TEAM_PYTHON"
_SERVER = "duomind_core.harnesses.server:serve"
_CLOSING_SECONDS = 60.0  # in which the last episode's record and report are finished
_ADVICE = (
    f"set {PYTHON_VARIABLE} to a Python that has duomind-core[urdf,cameras], such as .venv/bin/python in its clone"
)


def open_team(settings: SettingsSource, **options: Any) -> Team:
    """In the Python that the environment names, or else in this process. The options are `LocalTeam`'s."""
    if python := os.environ.get(PYTHON_VARIABLE):
        return TeamProcess(python, settings, options)
    if find_spec("duomind_core.harnesses.team") is None:
        raise InputError(f"only the client is installed here: {_ADVICE}")
    from duomind_core.harnesses.team import LocalTeam

    return LocalTeam(settings, **options)


def require_arms(team: Team, harness: str, *, arms: int | None = None, joints: int | None = None) -> None:
    """Raises CellError unless the cell has that many arms, each with that many joints."""
    if arms not in (None, len(team.arms)):
        raise CellError("arms", f"{harness} has {arms} arms here, and the cell {len(team.arms)}")
    for arm, count in team.joint_counts.items():
        if joints not in (None, count):
            raise CellError(f"arms.{arm}.robot", f"{harness}'s arms have {joints} joints, not {count}")


class TeamProcess:
    """A `Team` in a child process, which ends with this object. `harnesses.server` is its other side."""

    def __init__(self, python: str, settings: SettingsSource, options: Mapping[str, Any]) -> None:
        try:
            plain_settings = json.loads(json.dumps(settings, default=_plain))
        except (TypeError, ValueError) as error:
            raise InputError(f"the harness settings: {error}") from None
        self.sentences: dict[str, str] = {}
        self.results: list[Any] = []
        take_news = partial(_take_news, self.sentences, self.results)  # A method would keep this object alive.
        try:
            child = Child(_SERVER, "the team's process", python=python, on_notice=take_news)
        except OSError as error:
            raise InputError(f"cannot start {python}: {error.strerror}; {_ADVICE}") from None
        finalize(self, child.close, _CLOSING_SECONDS)
        self._call = child.call
        try:
            packages = self._call("load", version=__version__, settings=plain_settings)
        except ChildEndedError:
            raise InputError(f"{python} cannot run the team, for the reason printed above: {_ADVICE}") from None
        # A robot's URDF may lie in a package that only the evaluator has.
        found = {name: find_spec(name) for name in packages}
        folders = {name: list(spec.submodule_search_locations or ()) for name, spec in found.items() if spec}
        self.joint_counts: dict[str, int] = self._call("open", packages=folders, **options)
        self.arms = tuple(self.joint_counts)

    def step(self, sample: Sample, task: str | None = None) -> list[Waypoint]:
        chunk = self._call(
            "step",
            joints=[np.asarray(q, float) for q in sample.joints],
            openings=np.asarray(sample.openings, float),
            images=list(sample.images.items()),
            late=list(sample.late),
            task=task,
        )
        return [Waypoint(*waypoint) for waypoint in chunk]

    def end(self) -> None:
        self._call("end")


def _take_news(sentences: dict[str, str], results: list[Any], news: Mapping[str, Any]) -> None:
    sentences.clear()
    sentences.update(news["sentences"])
    results.extend(SimpleNamespace(**result) for result in news["results"])


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent to the team's process: give a path, an address or a name")
