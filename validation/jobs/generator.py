"""Draws a job of some kind from a seed, and writes its files."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from validation.jobs import arranging, closures, handling, obstacles, placing, tool_paths
from validation.jobs.bench import Bench, CrowdedError
from validation.jobs.robots import ANY, CUPS, FINGERS, FRANKA_HANDS, SLIM

# Each kind has the robots for which its clearances are plain.
_ROBOTS = {
    placing.stack: ANY,
    placing.put: ANY,
    placing.inside: SLIM,
    placing.deep_bin: ANY,
    placing.unpack: SLIM,
    placing.relay: ANY,
    placing.rail: ("fr3_rail",),
    placing.meshes: FINGERS,
    placing.stages: ANY,
    obstacles.buried: ANY,
    obstacles.restack: ANY,
    obstacles.occupied: ANY,
    obstacles.hemmed_in: FRANKA_HANDS,
    obstacles.clutter: ANY,
    obstacles.shelf: ANY,
    obstacles.under_shelf: ("fr3", "panda"),
    arranging.exact: ANY,
    arranging.exact_meshes: FINGERS,
    arranging.swap: ANY,
    arranging.kit: SLIM,
    arranging.pallet: CUPS,
    arranging.pyramid: SLIM,
    arranging.bridge: ANY,
    arranging.row: SLIM,
    arranging.pegs: FINGERS,
    arranging.quarter_flip: FRANKA_HANDS,
    arranging.half_flip: FRANKA_HANDS,
    tool_paths.visit: SLIM,
    tool_paths.trace: SLIM,
    tool_paths.draw: ("fr3", "fr3_rail"),
    tool_paths.inspect: SLIM,
    closures.drawer: FRANKA_HANDS,
    closures.door: FRANKA_HANDS,
    closures.hinged_lid: FRANKA_HANDS,
    closures.loose_lid: FRANKA_HANDS,
    handling.hang: FRANKA_HANDS,
    handling.hold: ANY,
    handling.hold_together: ("fr3", "panda"),
    handling.strike: FINGERS,
}
KINDS = {furnish.__name__: furnish for furnish in _ROBOTS}


@dataclass(frozen=True)
class Job:
    """`cell` is a cell file's content, and `meshes` holds the files that it names."""

    cell: dict
    meshes: dict
    robots: list

    def write(self, folder):
        """Returns the path of the cell file, which is JSON with a line for each entry."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for file, mesh in self.meshes.items():
            mesh.export(folder / file)
        path = folder / "cell.yaml"
        path.write_text(_as_text(self.cell, levels=2) + "\n", encoding="utf-8")
        return path


def robots_for(kind, allowed=ANY):
    return [model for model in _ROBOTS[KINDS[kind]] if model in allowed]


def generate(kind, seed, allowed=ANY):
    rng = random.Random(f"{kind} {seed}")
    for _ in range(1000):
        bench = Bench(rng, robots_for(kind, allowed))
        try:
            stages = KINDS[kind](bench)
        except CrowdedError:
            continue
        cell = {"name": f"{kind}_{seed}", **bench.finish(stages)}
        return Job(_rounded(cell), bench.meshes, [arm.model for arm in bench.arms])
    raise RuntimeError(f"no job of the kind {kind!r} fits on a bench")


def _rounded(value):
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(float(value), 5) if isinstance(value, float) else value


def _as_text(value, levels, indent=""):
    if not levels or not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    inner = indent + "  "
    if isinstance(value, list):
        brackets, lines = "[]", [_as_text(item, levels - 1, inner) for item in value]
    else:
        brackets = "{}"
        lines = [f"{_as_text(key, 0)}: {_as_text(item, levels - 1, inner)}" for key, item in value.items()]
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"
