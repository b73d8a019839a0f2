"""From a built-in name, a file or a mapping to a checked `CellSpec`."""

from collections.abc import Callable, Mapping
from functools import cache
from os import PathLike, fsencode, fspath
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from duomind_core.cell.cameras import LENS_KEYS, SOURCE_KEYS
from duomind_core.cell.document import join_key, read_document
from duomind_core.cell.schema import ROTATION_KEYS, CellSpec
from duomind_core.cell.section import Section
from duomind_core.cell.solids import MESH_OPTIONS, SHAPE_KEYS
from duomind_core.cell.values import describe
from duomind_core.errors import CellError

MAX_EXTENDS = 8

_BUILTIN = Path(__file__).with_name("builtin")
_NAMED_SECTIONS = ("arms", "fixtures", "zones", "objects", "cameras")
_Model = TypeVar("_Model", bound=Section)


def builtin_cells() -> list[str]:
    return list(_builtin_paths())


def suite_of(builtin: str) -> str:
    """The benchmark that a built-in cell belongs to, or nothing."""
    return "".join(_builtin_paths()[builtin].relative_to(_BUILTIN).parts[:-1])


@cache
def _builtin_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUILTIN.rglob("*.yaml"), key=lambda path: (len(path.parts), path.stem))}


def load_spec(name_or_path: str | PathLike[str]) -> CellSpec:
    """Reads the built-in cell or file `name_or_path`, with the files that it extends. Any mistake raises CellError."""
    path = _locate(name_or_path, Path(), key="")
    name = fsencode(path.stem).decode(errors="replace")  # a file's name need not be valid text
    return validate(CellSpec, {"name": name} | _resolve(read_document(path), path.parent, [path.resolve()]))


def parse_spec(mapping: Mapping[str, Any]) -> CellSpec:
    """Checks what a cell file would hold. Paths in it are relative to the working directory."""
    if not isinstance(mapping, Mapping):
        raise CellError("", f"expected a mapping with the keys `version` and `arms`, got {describe(mapping)}")
    return validate(CellSpec, _resolve(mapping, Path(), []))


def _locate(name_or_path: str | PathLike[str], folder: Path, *, key: str) -> Path:
    if name_or_path in builtin_cells():
        return _builtin_paths()[str(name_or_path)]
    path = folder / name_or_path
    try:
        if path.is_file():
            return path
    except OSError as error:
        raise CellError(key, f"cannot read {path}: {error.strerror}") from None
    raise CellError(key, f"{path} is neither a file nor a built-in cell ({', '.join(builtin_cells())})")


def _resolve(data: Mapping[str, Any], folder: Path, chain: list[Path]) -> dict[str, Any]:
    """Applies `data` over what it extends. `chain` holds the files that led here."""
    own = with_paths_in(folder, data)
    inherited: dict[str, Any] = {}
    if (parent := own.pop("extends", None)) is not None:
        if not isinstance(parent, str | PathLike):
            raise CellError("extends", f"expected one path or built-in name, got {describe(parent)}")
        path = _locate(parent, folder, key="extends")
        if path.resolve() in chain:
            raise CellError("extends", f"a cycle: {' extends '.join(file.name for file in [*chain, path])}")
        if len(chain) > MAX_EXTENDS:
            raise CellError("extends", f"the chain is longer than the limit of {MAX_EXTENDS} files")
        inherited = _resolve(read_document(path), path.parent, [*chain, path.resolve()])
        inherited.pop("name", None)
    # An empty section is the same as none. A misspelt one stays, to be reported.
    merged = _merge(inherited, own, names=False)
    return {key: value for key, value in merged.items() if value is not None or key not in CellSpec.model_fields}


def with_paths_in(folder: Path, keys: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a cell's keys, in which the relative paths of meshes and URDFs start from that folder."""
    return dict(_with_urdfs_in(folder, with_mesh_paths(keys, lambda path: str(folder.resolve() / path))))


def _with_urdfs_in(folder: Path, data: Any, keys: tuple[str, ...] = ("arms", "*", "robot")) -> Any:
    """A URDF's path becomes absolute, so that it holds in a file that extends this one, and in a run's summary."""
    if not isinstance(data, Mapping):
        return data
    if keys:
        return {k: _with_urdfs_in(folder, v, keys[1:]) if keys[0] in ("*", k) else v for k, v in data.items()}
    if "gripper" in data:
        data = {**data, "gripper": _with_urdfs_in(folder, data["gripper"], ())}
    files = {key: fspath(data[key]) for key in ("urdf", "srdf") if isinstance(data.get(key), str | PathLike)}
    if data.get("package"):
        return {**data, **files}
    absolute = {key: str(folder.resolve() / file) for key, file in files.items()}
    return {**data, **absolute, **({"package": None} if "urdf" in files else {})}


def with_mesh_paths(data: Any, replace: Callable[[str], str], depth: int = 6) -> Any:
    """A copy of a cell's keys, with the path of each mesh replaced. The deepest lies in an arm's tool's shapes."""
    if not depth:
        return data
    if isinstance(data, list | tuple):
        return [with_mesh_paths(entry, replace, depth - 1) for entry in data]
    if not isinstance(data, Mapping):
        return data
    return {
        key: replace(fspath(value))
        if key == "mesh" and isinstance(value, str | PathLike)
        else with_mesh_paths(value, replace, depth - 1)
        for key, value in data.items()
    }


def _merge(inherited: Mapping[str, Any], own: Mapping[str, Any], *, names: bool) -> dict[str, Any]:
    """`names` says that the keys are the user's names, where a fixture called `box` displaces no `sphere`."""
    merged = dict(inherited)
    for alternatives in () if names else (SHAPE_KEYS, ROTATION_KEYS, LENS_KEYS, SOURCE_KEYS):
        if any(own.get(key) is not None for key in alternatives):
            merged = {key: value for key, value in merged.items() if key in own or key not in alternatives}
    if not names and "mesh" in inherited and "mesh" not in merged:
        merged = {key: value for key, value in merged.items() if key not in MESH_OPTIONS}
    for key, value in own.items():
        if value is None and key in merged:
            del merged[key]
        elif isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = _merge(merged[key], value, names=not names and key in _NAMED_SECTIONS)
        else:
            merged[key] = value
    return merged


def validate(model: type[_Model], data: Mapping[str, Any]) -> _Model:
    """Raises CellError, naming the first key at fault."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        error = failure.errors(include_url=False)[0]
    key = ".".join(str(part) for part in error["loc"] if part != "[key]")
    context = error.get("ctx", {})
    match error["type"], context.get("error"):
        case "value_error", CellError() as inner:
            key, cause = join_key(key, inner.key), inner.cause
        case "value_error", inner:
            cause = str(inner)
        case "missing", _:
            cause = "this key is required"
        case "too_short", _:
            cause = "needs at least one entry"
        case "too_long", _:
            cause = f"{len(error['input']):,} entries; the limit is {context['max_length']:,}"
        case "tuple_type", _:
            cause = f"expected a list, got {describe(error['input'])}"
        case "dict_type", _:
            cause = f"expected a mapping from names to entries, got {describe(error['input'])}"
        case _:
            cause = error["msg"]
    raise CellError(key, cause)
