"""Resolves a cell for the Isaac Sim script, which has neither our parser nor our defaults."""

import json
import shutil
from pathlib import Path
from typing import Any

from duomind_core._core import TransformCache
from duomind_core.arrays import Array
from duomind_core.backends.isaac import run_cell
from duomind_core.backends.isaac.bodies import arm_keys, mass_keys, mesh_keys
from duomind_core.backends.mjcf.inertia import spread_evenly
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.cell.cell import Cell
from duomind_core.cell.solids import MESH_OPTIONS, Solid
from duomind_core.errors import CellError, InputError
from duomind_core.poses import pose_keys
from duomind_core.transport.network import Network

_NAMES = ("clock_topic", "tf_topic", "reset_topic", "world_frame", "frames", "arms")
# The script's floor is solid for arms too, so one that is not guarded lies beyond their reach [m].
_CATCH_DEPTH = 3.0


def resolve(cell: Cell, *, seed: int, network: Network) -> dict[str, Any]:
    """Keys left at their defaults are dropped. The rest are passed on, so the script sees what it cannot build."""
    spec = cell.spec
    keys: dict[str, Any] = {"fixtures": {}, "objects": {}} | spec.model_dump(mode="json", exclude_defaults=True)
    names = (settings := spec.ros2_settings(cell.builds)).model_dump(mode="json", exclude_none=True)
    keys["ros2"] = keys.get("ros2", {}) | {key: names[key] for key in _NAMES}
    arms = {}
    for name, arm in spec.arms.items():
        _set_pose(own := keys["arms"][name], arm.pose)
        arms[name], X_hand_tip = arm_keys(cell, name, settings.arms[name])
        shapes = zip(arm.tool.shapes if arm.tool else (), own.get("tool", {}).get("shapes", ()), strict=True)
        for shape, shape_keys in shapes:
            _set_solid(shape_keys, shape, X_hand_tip @ shape.pose)  # The hand is a body, and the tip need not be.
    for name, fixture in spec.fixtures.items():
        _set_solid(keys["fixtures"][name], fixture, fixture.pose)
    for name, item in spec.objects.items():
        _set_solid(keys["objects"][name], item, item.pose)
        inertial = mass_keys(spread_evenly(item.mass, item.pieces))
        keys["objects"][name] |= {"inertial": inertial, "color": item.rgb}
    if refused := list(run_cell.unbuildable(keys)):
        others = f"; nor can it build {', '.join(refused[1:20])}" if refused[1:] else ""
        raise CellError(refused[0], f"the Isaac Sim script cannot build this key as it is set{others}")
    for name, X_world_object in _scattered(cell, seed).items():
        _set_pose(keys["objects"][name], X_world_object)
    return {
        "version": run_cell.VERSION,
        "cell": keys,
        "floor": cell.floor.height - (0.0 if cell.floor.guarded else _CATCH_DEPTH),
        "arms": arms,
        "environment": _ros_environment(network),
    }


def export(cell: Cell, folder: Path, *, seed: int, network: Network) -> Path:
    """Writes the script and its cell.json into a new or empty folder, and returns the script's path."""
    plan = resolve(cell, seed=seed, network=network)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; choose another folder")
        (folder / "cell.json").write_text(json.dumps(plan), encoding="utf-8")
        return Path(shutil.copy(run_cell.__file__, folder))
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def _set_pose(keys: dict[str, Any], X_parent_frame: Array) -> None:
    keys.pop("yaw_deg", None)
    keys |= pose_keys(X_parent_frame)


def _set_solid(keys: dict[str, Any], solid: Solid, X_parent_solid: Array) -> None:
    """A mesh goes in with its triangles, so the folder needs no other file."""
    _set_pose(keys, X_parent_solid)
    if solid.geometry:
        keys["mesh"] = mesh_keys(solid.geometry)
        for option in MESH_OPTIONS:
            keys.pop(option, None)


def _scattered(cell: Cell, seed: int) -> dict[str, Array]:
    """Where MuJoCo starts the objects with this seed."""
    simulation, cache = MujocoBackend(cell.spec, seed=seed), TransformCache()
    for message in simulation.measure().tf:
        cache.ingest(message)
    simulation.close()
    return {name: cache.lookup("world", name) for name in cell.objects}


def _ros_environment(network: Network) -> dict[str, str]:
    """Jazzy reads the range and the peers. Humble has only the last switch, which would override them."""
    return {
        "ROS_DOMAIN_ID": str(network.domain),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": ";".join(network.peers),
        "ROS_LOCALHOST_ONLY": "0" if network.peers else "1",
    }
