"""The MuJoCo simulator as a back end. docs/simulation.md is the manual."""

from duomind_core.backends.mujoco.backend import MujocoBackend

__all__ = ["MujocoBackend"]
