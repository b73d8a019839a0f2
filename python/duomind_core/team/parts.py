"""Finds the part that a name or `module:factory` stands for."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from duomind_core.backends.protocol import Backend
from duomind_core.cell.cell import Cell
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError

BACKENDS = {"mujoco": "duomind_core.backends.mujoco:MujocoBackend"}

# Called with the cell's `spec` and `seed=`.
BackendFactory = Callable[..., Backend]


def load_factory(kind: str, name: str, built_in: dict[str, str]) -> Callable[..., Any]:
    if name not in built_in and ":" not in name:
        raise InputError(f"{unknown(kind, name, built_in)}, or give module:factory")
    try:
        factory: Callable[..., Any] = resolve_name(built_in.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the {kind} {name!r}: {error}") from None
    return factory


def make_backend(backend: str | Backend | BackendFactory, cell: Cell, seed: int) -> Backend:
    if isinstance(backend, str):
        backend = load_factory("back end", backend, BACKENDS)
    return backend(cell.spec, seed=seed) if callable(backend) else backend
