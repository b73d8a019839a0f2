"""Files that a cell names inside an installed Python package."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from duomind_core.cell.values import Text
from duomind_core.errors import CellError


def _top_level(package: str) -> str:
    if not package.isidentifier():
        raise ValueError(f"expected the name of a top-level Python package, got {package!r}")
    return package


Package = Annotated[Text, AfterValidator(_top_level)]


def path_in(package: str | None, file: str, key: str = "package") -> Path:
    """The package is looked up, and not imported. Raises CellError, with that `key`, if it is not installed."""
    if package is None:
        return Path(file)
    found = find_spec(package)
    if found is None or not found.submodule_search_locations:
        raise CellError(key, f"no Python package {package!r} is installed")
    return Path(next(iter(found.submodule_search_locations)), file)
