"""Real FR3s. docs/hardware.md is the manual."""

from duomind_core.backends.franka.backend import FrankaBackend

__all__ = ["FrankaBackend"]
