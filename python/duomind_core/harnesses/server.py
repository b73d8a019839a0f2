"""The process that holds the team for an evaluator in another environment. `harnesses.client` starts it."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from duomind_core import __version__
from duomind_core.arrays import Array, Image
from duomind_core.cell.loading import load_spec, parse_spec
from duomind_core.cell.robots.urdf_spec import UrdfSpec
from duomind_core.errors import InputError
from duomind_core.harnesses.protocol import Sample, SettingsSource
from duomind_core.harnesses.settings import load_settings
from duomind_core.harnesses.team import LocalTeam
from duomind_core.transport import msgpack_codec
from duomind_core.transport.wire import Failure

_MAX_REQUEST_BYTES = 256 << 20


def serve(connection: Connection) -> None:
    """Answers each request in turn. When the evaluator has gone, it finishes the episode's record and returns."""
    sys.path.append(str(Path.cwd()))  # for a policy given as module:factory
    with closing(_Services()) as services, suppress(EOFError, ConnectionError):
        while True:
            request = msgpack_codec.decode(connection.recv_bytes(), limit=_MAX_REQUEST_BYTES)
            try:
                reply = {"value": getattr(services, request["method"])(**request["arguments"])}
            except Exception as error:  # The user's own policy may raise anything.
                failure = Failure.of(error)
                reply = {"error": "DuoMindError" if failure.kind else failure.name, "cause": failure.cause}
            connection.send_bytes(msgpack_codec.encode(reply | services.news()))


class _Services:
    def __init__(self) -> None:
        self._settings: SettingsSource = {}
        self._team: LocalTeam | None = None

    def load(self, version: str, settings: SettingsSource) -> list[str]:
        """Returns the packages in which the cell's URDFs lie."""
        if version != __version__:
            raise InputError(
                f"the client is version {version}, and the team {__version__}: install both from one clone"
            )
        self._settings, cell = settings, load_settings(settings).cell
        spec = parse_spec(cell) if isinstance(cell, Mapping) else load_spec(cell)
        robots = (arm.robot for arm in spec.arms.values())
        return [robot.package for robot in robots if isinstance(robot, UrdfSpec) and robot.package]

    def open(self, packages: Mapping[str, list[str]], **options: Any) -> tuple[str, ...]:
        """`packages` has the evaluator's folders for those. Their code is for its Python, so they stay empty here."""
        for name, folders in packages.items():
            spec = ModuleSpec(name, loader=None)
            spec.submodule_search_locations = folders
            sys.modules.setdefault(name, module_from_spec(spec))
        self._team = LocalTeam(self._settings, **options)
        return self._team.arms

    def require_arms(self, harness: str, **counts: int | None) -> None:
        assert self._team
        self._team.require_arms(harness, **counts)

    def step(
        self,
        joints: Sequence[Array],
        openings: Array,
        images: Sequence[tuple[str | None, Image]],
        late: Sequence[str],
        task: str | None,
    ) -> list[Any]:
        assert self._team
        chunk = self._team.step(Sample(joints, openings.tolist(), dict(images), late), task)
        return [(waypoint.joints, waypoint.openings) for waypoint in chunk]

    def end(self) -> None:
        if self._team:
            self._team.end()

    close = end

    def news(self) -> dict[str, Any]:
        """The arms' present sentences, and the runs that have ended since the last reply."""
        results = []
        while self._team and self._team.results:
            result = self._team.results.pop(0)
            results.append({"failure": result.failure, "folder": result.folder and str(result.folder)})
        return {"sentences": dict(self._team.sentences) if self._team else {}, "results": results}
