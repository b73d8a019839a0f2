"""Several robot arms in one workcell, moving at once without colliding."""

import ast
from importlib import import_module
from pathlib import Path

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is loaded on first use, so that `duomind --help` and kinematics do not wait
# for pydantic or MuJoCo.
_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
_MODULES = {alias.name: line.module for line in _STUB.body if isinstance(line, ast.ImportFrom) for alias in line.names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(_MODULES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
