"""The `module:name` by which a record or an evaluation stores a class or a function."""

import sys
from typing import Any

# Parts that an earlier release stored under another path.
MOVED = {
    "duomind_core.backends.mujoco_tracked:TrackedMujocoBackend": (
        "duomind_core.backends.mujoco.tracked:TrackedMujocoBackend"
    ),
    "duomind_core.policies.vla.client:WebsocketPolicy": "duomind_core.policies.client:WebsocketPolicy",
}


def import_path(part: Any) -> str:
    """Of a class or function, or else of the object's class.

    One of ours that its package exports is named by the package, so that it can move between that package's files.
    """
    named = part if hasattr(part, "__qualname__") else type(part)
    module, name = named.__module__, named.__qualname__
    package = str(module).rpartition(".")[0]
    if package.startswith("duomind_core.") and vars(sys.modules[package]).get(name) is named:
        module = package
    return f"{module}:{name}"


def with_current_paths(stored: Any) -> Any:
    """Plain data as it was stored, with today's path for each part that has moved."""
    if isinstance(stored, dict):
        return {key: with_current_paths(value) for key, value in stored.items()}
    return MOVED.get(stored, stored) if isinstance(stored, str) else stored
