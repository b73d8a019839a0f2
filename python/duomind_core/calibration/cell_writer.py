"""Writes a cell file that extends another with measured values."""

import os
from collections.abc import Callable, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from duomind_core.cell.cell import Cell
from duomind_core.cell.loading import builtin_cells
from duomind_core.cell.schema import FORMAT_VERSION
from duomind_core.errors import InputError, os_errors_as


def yaml_text(data: Any, *, inline: bool = False) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = inline or None
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 1 << 16
    yaml.dump(data, text := StringIO())
    return text.getvalue()


def check_new(path: Path) -> None:
    """Call it before the measuring, so that no work is lost to a mistyped path."""
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and a calibration is never overwritten; choose another name")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: {path.parent} is not a folder")


def write_extension(path: Path, base: str, changes: Mapping[str, Any], *, comments: Sequence[str] = ()) -> None:
    """Creates the cell file `path`: `base`, a built-in name or a file, with `changes`, which must give a valid cell."""
    check_new(path)
    Cell.load({"extends": base, **changes})
    if base not in builtin_cells():
        base = os.path.relpath(Path(base).parent.resolve() / Path(base).name, path.parent.resolve())
        base = f"./{base}" if base in builtin_cells() else base
    header = "".join(f"# {line}\n" for comment in comments for line in comment.splitlines())
    write_new(path, header + yaml_text({"version": FORMAT_VERSION, "extends": base, **changes}))


def write_new(path: Path, text: str) -> None:
    with os_errors_as(InputError, f"cannot write {path}"), path.open("x", encoding="utf-8") as file:
        file.write(text)


def append_entry(path: Path, noun: str, entry: Mapping[str, Any], count: Callable[[Path], int]) -> None:
    """Adds a line to the list that ends the file, whose entries `count` reads, and keeps the user's comments.

    The file is replaced in one step, so an interrupt loses nothing.
    """
    line = "  - " + yaml_text(entry, inline=True)
    expected = count(path) + 1
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_bytes(path.read_bytes().rstrip() + b"\n" + line.encode())
        if count(draft) != expected:
            raise InputError(f"the line was not read as a {noun}")
        draft.replace(path)
    except (OSError, InputError) as error:
        advice = f"It must end with `{noun}s:` and its entries, each starting with `  - `"
        raise InputError(f"cannot add to {path}: {error}. {advice}. The {noun} was: {line.strip()}") from None
    finally:
        draft.unlink(missing_ok=True)
