"""Several robot arms in one workcell, moving at once without colliding."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from duomind_core.errors import (
    BackendError,
    CameraError,
    CancelledError,
    CellError,
    DuoMindError,
    FaultError,
    InputError,
    LinkError,
    ModelError,
    MotionError,
    PolicyError,
    StaleTransformError,
    StepRefusedError,
    TransformError,
)

if TYPE_CHECKING:
    from duomind_core._core import Step, TransformCache, schedule
    from duomind_core.agents.minds import Minds
    from duomind_core.cell.cell import Cell
    from duomind_core.cell.robots.robot import Robot
    from duomind_core.evaluation.evaluate import evaluate
    from duomind_core.runtime.controller import Controller
    from duomind_core.workcell.local import Workcell
    from duomind_core.workcell.locate import locate
    from duomind_core.workcell.remote.agent import run_agent
    from duomind_core.workcell.run import run
    from duomind_core.workcell.watch import Watch

__version__ = "0.1.0"

# Loaded on first use, so that `duomind --help` and kinematics do not wait for pydantic or MuJoCo.
_HOMES = {
    "Cell": "cell.cell",
    "Controller": "runtime.controller",
    "Minds": "agents.minds",
    "Robot": "cell.robots.robot",
    "Step": "_core",
    "TransformCache": "_core",
    "Watch": "workcell.watch",
    "Workcell": "workcell.local",
    "evaluate": "evaluation.evaluate",
    "run": "workcell.run",
    "locate": "workcell.locate",
    "run_agent": "workcell.remote.agent",
    "schedule": "_core",
}

__all__ = [
    "BackendError",
    "CameraError",
    "CancelledError",
    "Cell",
    "CellError",
    "Controller",
    "DuoMindError",
    "FaultError",
    "InputError",
    "LinkError",
    "Minds",
    "ModelError",
    "MotionError",
    "PolicyError",
    "Robot",
    "StaleTransformError",
    "Step",
    "StepRefusedError",
    "TransformCache",
    "TransformError",
    "Watch",
    "Workcell",
    "evaluate",
    "locate",
    "run",
    "run_agent",
    "schedule",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
