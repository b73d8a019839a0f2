"""A cell with its own copies of the meshes and URDFs that it names, so that it can be loaded on another machine."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from duomind_core.cell.cache import write_atomically
from duomind_core.cell.loading import with_mesh_paths, with_paths_in
from duomind_core.cell.mesh_files import SUFFIXES, read_bytes
from duomind_core.cell.robots.urdf_description import UrdfTree
from duomind_core.cell.robots.urdf_file import read_xml
from duomind_core.cell.solids import ObjectSpec
from duomind_core.cell.urdf_spec import UrdfSpec
from duomind_core.errors import DuoMindError, InputError, os_errors_as

FOLDER = "files"  # in a run's folder
_KEYS = "cell.json"
_DIGITS = 20
_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]")


class Bundle:
    """`keys` are the cell's, and name each file by its entry in `files`, which starts with a hash of its content.

    A URDF is kept with its xacro expanded, and names its meshes in the same way.
    """

    def __init__(self, keys: Mapping[str, Any]) -> None:
        """Raises InputError for a file that cannot be read."""
        self.files: dict[str, bytes] = {}
        self._copied: dict[object, str] = {}
        self.keys: dict[str, Any] = with_mesh_paths(keys, lambda path: self._add_mesh(Path(path)))
        for arm in self.keys["arms"].values():
            if isinstance(arm.get("robot"), dict):
                arm["robot"] = self._with_copies(arm["robot"])

    @property
    def digests(self) -> dict[str, str]:
        """By each file's own name, a hash of its content, or of each of that name."""
        found = defaultdict(list)
        for name in sorted(self.files):
            found[name[_DIGITS + 1 :]].append(name[:_DIGITS])
        return {name: " ".join(digests) for name, digests in found.items()}

    def write(self, run_folder: Path) -> None:
        """Writes nothing for a cell that names no file."""
        if self.files:
            write_files(run_folder, self.files | {_KEYS: (json.dumps(self.keys, indent=2) + "\n").encode()})

    def _add(self, path: Path, content: bytes, suffix: str) -> str:
        name = f"{_digest(content)}-{_UNSAFE.sub('_', path.stem)[:64]}{suffix}"
        self.files[name] = content
        return name

    def _add_mesh(self, path: Path) -> str:
        if path not in self._copied:
            self._copied[path] = self._add(path, read_bytes(path), path.suffix.lower())
        return self._copied[path]

    def _with_copies(self, robot: dict[str, Any]) -> dict[str, Any]:
        spec = UrdfSpec.model_validate(robot)
        robot = _naming(robot, self._add_urdf(spec.path(), spec.xacro_args))
        if spec.srdf:
            robot["srdf"] = self._add(Path(spec.srdf), ElementTree.tostring(read_xml(spec.path(spec.srdf))), ".srdf")
        if spec.gripper and (path := spec.gripper.path()):
            robot["gripper"] = _naming(robot["gripper"], self._add_urdf(path, None))
        return robot

    def _add_urdf(self, path: Path, args: dict[str, str] | None) -> str:
        """Arms from one URDF get one copy, since that is how they are known to share a base."""
        if (source := (path, str(args))) not in self._copied:
            tree = UrdfTree(path, args)
            meshes = tree.mesh_files()
            for element in tree.document.iter("mesh"):
                if (mesh := meshes.get(element.get("filename", ""))) and mesh.suffix.lower() in SUFFIXES:
                    element.set("filename", self._add_mesh(mesh))
            self._copied[source] = self._add(path, ElementTree.tostring(tree.document), ".urdf")
        return self._copied[source]


def bundle_objects(objects: Mapping[str, ObjectSpec]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Their entries by name, and the files that those name, as in a `Bundle`."""
    bundle = Bundle({"arms": {}, "objects": {name: item.model_dump(mode="json") for name, item in objects.items()}})
    return bundle.keys["objects"], bundle.files


def write_files(run_folder: Path, files: Mapping[str, bytes]) -> None:
    folder = run_folder / FOLDER
    with os_errors_as(DuoMindError, f"cannot write {folder}"):
        for name, content in files.items():
            write_atomically(folder / name, content)


def _naming(keys: dict[str, Any], copy: str) -> dict[str, Any]:
    """The keys of a robot or a gripper, with that `copy` in place of its URDF."""
    return {key: value for key, value in keys.items() if key not in ("package", "args")} | {"urdf": copy}


def is_entry(name: str, content: bytes | None = None) -> bool:
    """Whether a bundle could have a file of that name and, if it is given, that content."""
    well_formed = bool(re.match(rf"[0-9a-f]{{{_DIGITS}}}-", name)) and not _UNSAFE.search(name)
    return well_formed and (content is None or name.startswith(_digest(content)))


def stored_keys(run_folder: Path, keys: dict[str, Any]) -> dict[str, Any]:
    """The cell of a run: the one that names the folder's own files, or without any, the `keys` of its summary."""
    path = run_folder / FOLDER / _KEYS
    try:
        own = json.loads(path.read_bytes())
    except FileNotFoundError:
        return keys
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not isinstance(own, dict):
        raise InputError(f"{path} must hold the keys of a cell")
    return with_paths_in(path.parent, own)


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:_DIGITS]
