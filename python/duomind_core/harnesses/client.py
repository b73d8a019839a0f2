"""The evaluator's side of a team. It runs on Python 3.10 and NumPy 1, with what client/pyproject.toml lists."""

import json
import os
from collections.abc import Mapping
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any
from weakref import finalize

import numpy as np

from duomind_core import __version__, errors
from duomind_core.errors import InputError, LinkError
from duomind_core.harnesses.protocol import Sample, SettingsSource, Team, Waypoint
from duomind_core.transport import msgpack_codec
from duomind_core.transport.child_process import Child

PYTHON_VARIABLE = "DUOMIND_TEAM_PYTHON"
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


class TeamProcess:
    """A `Team` in a child process, which ends with this object. `harnesses.server` is its other side."""

    def __init__(self, python: str, settings: SettingsSource, options: Mapping[str, Any]) -> None:
        try:
            plain_settings = json.loads(json.dumps(settings, default=_plain))
        except (TypeError, ValueError) as error:
            raise InputError(f"the harness settings: {error}") from None
        try:
            child = Child("duomind_core.harnesses.server:serve", python=python)
        except OSError as error:
            raise InputError(f"cannot start {python}: {error.strerror}; {_ADVICE}") from None
        self._connection = child.connection
        self._close = finalize(self, child.close, _CLOSING_SECONDS)
        self.sentences: dict[str, str] = {}
        self.results: list[Any] = []
        try:
            packages = self._call("load", version=__version__, settings=plain_settings)
        except LinkError:
            raise InputError(f"{python} cannot run the team, for the reason printed above: {_ADVICE}") from None
        # A robot's URDF may lie in a package that only the evaluator has.
        found = {name: find_spec(name) for name in packages}
        folders = {name: list(spec.submodule_search_locations or ()) for name, spec in found.items() if spec}
        self.arms: tuple[str, ...] = tuple(self._call("open", packages=folders, **options))

    def require_arms(self, harness: str, *, arms: int | None = None, joints: int | None = None) -> None:
        self._call("require_arms", harness=harness, arms=arms, joints=joints)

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

    def _call(self, method: str, /, **arguments: Any) -> Any:
        request = msgpack_codec.encode({"method": method, "arguments": arguments})
        try:
            self._connection.send_bytes(request)
            reply = msgpack_codec.decode(self._connection.recv_bytes())
        except BaseException as error:
            self._close()  # After an interrupt, this call's reply would be taken for the next one's.
            if isinstance(error, EOFError | OSError):
                raise LinkError("the team's process has ended") from None
            raise
        self.sentences = reply["sentences"]
        self.results += [SimpleNamespace(**result) for result in reply["results"]]
        if "error" in reply:
            raise getattr(errors, reply["error"])(reply["cause"])
        return reply["value"]


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent to the team's process: give a path, an address or a name")
