"""The process that holds the team for an evaluator in another environment. `harnesses.client` starts it."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from socket import socket
from typing import Any

from duomind_core import __version__
from duomind_core.arrays import Array, Image
from duomind_core.cell.loading import load_spec, parse_spec
from duomind_core.cell.urdf_spec import UrdfSpec
from duomind_core.errors import InputError
from duomind_core.harnesses.protocol import Sample, SettingsSource
from duomind_core.harnesses.settings import load_settings
from duomind_core.harnesses.team import LocalTeam
from duomind_core.transport.child_process import Parent


def serve(connection: socket) -> None:
    """Answers each request in turn. When the evaluator has gone, it finishes the episode's record and returns."""
    sys.path.append(str(Path.cwd()))  # for a policy given as module:factory
    parent = Parent(connection)
    with closing(_TeamService(parent)) as service:
        parent.serve(service)


class _TeamService:
    """A `LocalTeam`'s methods, in plain data."""

    def __init__(self, parent: Parent) -> None:
        self._parent = parent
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

    def open(self, packages: Mapping[str, list[str]], **options: Any) -> dict[str, int]:
        """`packages` has the evaluator's folders for those. Their code is for its Python, so they stay empty here."""
        for name, folders in packages.items():
            spec = ModuleSpec(name, loader=None)
            spec.submodule_search_locations = folders
            sys.modules.setdefault(name, module_from_spec(spec))
        self._team = LocalTeam(self._settings, **options)
        return self._team.joint_counts

    def step(
        self,
        joints: Sequence[Array],
        openings: Array,
        images: Sequence[tuple[str | None, Image]],
        late: Sequence[str],
        task: str | None,
    ) -> list[Any]:
        assert self._team
        try:
            chunk = self._team.step(Sample(joints, openings.tolist(), dict(images), late), task)
        finally:
            self._send_news(self._team)
        return [(waypoint.joints, waypoint.openings) for waypoint in chunk]

    def end(self) -> None:
        if self._team:
            try:
                self._team.end()
            finally:
                self._send_news(self._team)

    close = end

    def _send_news(self, team: LocalTeam) -> None:
        """The arms' present sentences, and the runs that have ended since the last time."""
        results = []
        while team.results:
            result = team.results.pop(0)
            results.append({"failure": result.failure, "folder": result.folder and str(result.folder)})
        self._parent.notify({"sentences": dict(team.sentences), "results": results})
