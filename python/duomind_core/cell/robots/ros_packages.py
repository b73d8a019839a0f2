"""Finds the packages and files that a URDF names, without ROS."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

from duomind_core.cell.file_warnings import warn_once

MAX_FOLDERS = 10_000  # that are searched for manifests
HOW_TO_POINT = "add a folder that holds the package, under that name or with its package.xml, to ROS_PACKAGE_PATH"
_IGNORE_MARKERS = {"CATKIN_IGNORE", "COLCON_IGNORE", "AMENT_IGNORE"}


class Packages:
    """As seen from the file `path`. Its own source tree comes before what the environment names."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._above = list(Path(os.path.normpath(path.absolute())).parents)
        self._search_path = _folders_in("ROS_PACKAGE_PATH")

    def folder(self, package: str) -> Path | None:
        return next(self._candidates(package), None)

    def file(self, name: str) -> Path | None:
        """`name` is a path, or a `file`, `package` or `model` URI."""
        scheme, _, rest = name.removeprefix("file://").rpartition("://")
        if scheme not in ("package", "model"):
            return _first_file(folder / rest for folder in (*self._above, *self._search_path))
        package, _, within = rest.lstrip("/").partition("/")
        if found := _first_file(folder / within for folder in self._candidates(package)):
            return found
        if self._own or self.folder(package):
            return None
        # A package that was copied without its manifest, into a folder of another name.
        for folder in self._above:
            if found := _first_file([folder / within]):
                warn_once(f"{self._path}: no package {package!r} is known, so {folder} is taken for it")
                return found
        return None

    def _candidates(self, package: str) -> Iterator[Path]:
        if package in self._own:
            yield self._own[package]
        shares = (prefix / "share" for prefix in _folders_in("AMENT_PREFIX_PATH"))
        for folder in (*self._above, *self._search_path, *shares):
            if (folder / package).is_dir():
                yield folder / package
        if package in self._crawled:
            yield self._crawled[package]

    @cached_property
    def _own(self) -> dict[str, Path]:
        """The package that holds the file."""
        return next(({name: folder} for folder in self._above if (name := _name_of(folder))), {})

    @cached_property
    def _crawled(self) -> dict[str, Path]:
        """To any depth, as ROS searches. The source tree is a workspace's `src`, or else the package's neighbours."""
        sources = [
            next((above for above in own.parents if above.name == "src"), own.parent) for own in self._own.values()
        ]
        found: dict[str, Path] = {}
        for root in (*self._search_path, *sources):
            waiting = deque([root])
            for _ in range(MAX_FOLDERS):
                if not waiting:
                    break
                if name := _name_of(folder := waiting.popleft()):
                    found.setdefault(name, folder)
                else:
                    waiting.extend(_subfolders(folder))
        return found


def _folders_in(variable: str) -> list[Path]:
    return [Path(folder).absolute() for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def _first_file(paths: Iterable[Path]) -> Path | None:
    return next(filter(os.path.isfile, paths), None)


def _subfolders(folder: Path) -> list[Path]:
    try:
        entries = list(os.scandir(folder))
        if any(entry.name in _IGNORE_MARKERS for entry in entries):
            return []
        return sorted(Path(entry) for entry in entries if entry.is_dir() and not entry.name.startswith("."))
    except OSError:
        return []


def _name_of(folder: Path) -> str:
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ElementTree.ParseError):
        return ""
