"""What an earlier release stored as a part's `module:name` still means that part."""

import json
from pkgutil import resolve_name

import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.import_paths import MOVED, import_path, with_current_paths
from support.small_cells import cube, small_cell, stack

# Each back end, camera source, policy, model, orchestrator and cell class of version 0.1.0, as it named them.
RELEASED = [
    "agents.agent:RuleOrchestrator",
    "backends.franka:FrankaBackend",
    "backends.mujoco:MujocoBackend",
    "backends.mujoco_tracked:TrackedMujocoBackend",
    "backends.ros2:Ros2Backend",
    "cameras.opencv:OpenCvSource",
    "cameras.realsense:RealSenseSource",
    "cameras.ros2:Ros2Source",
    "cell.cell:Cell",
    "learning.checkpoint:Checkpoint",
    "models.gemini:GeminiModel",
    "models.openai_compatible:OpenAICompatibleModel",
    "policies.vla.client:WebsocketPolicy",
]


class OwnBackend(MujocoBackend):
    pass


@pytest.mark.parametrize("name", RELEASED)
def test_a_stored_path_becomes_the_one_that_its_part_is_stored_by_today(name):
    current = with_current_paths(f"duomind_core.{name}")
    assert import_path(resolve_name(current)) == current


def test_the_table_holds_only_released_paths():
    assert MOVED.keys() <= {f"duomind_core.{name}" for name in RELEASED}


def test_a_users_class_and_its_objects_are_named_by_their_own_module():
    assert import_path(OwnBackend) == import_path(object.__new__(OwnBackend)) == f"{__name__}:OwnBackend"


def test_an_evaluation_with_a_part_that_has_moved_resumes_with_that_part_alone(tmp_path):
    old = "duomind_core.backends.mujoco_tracked:TrackedMujocoBackend"
    cell = small_cell({"a": cube(0.4, 0.2)}, stack("a", xy=(0.5, 0)))
    options = {"episodes": 1, "out": tmp_path, "workers": 0, "time_limit": 0.1, "keep": "none"}
    first = dm.evaluate(cell, backend=MujocoBackend, **options)
    settings = json.loads((tmp_path / "settings.json").read_text())
    settings["options"]["backend"] = old
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    with pytest.raises(dm.InputError, match="holds another evaluation: backend was"):
        dm.evaluate(cell, backend=MujocoBackend, **options)
    assert dm.evaluate(cell, backend=resolve_name(MOVED[old]), **options).episodes == first.episodes
