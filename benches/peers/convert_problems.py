"""Turns MotionBenchMaker's MoveIt files into JSON, with fixtures as in a cell file. It runs in VAMP's environment.

Usage: python convert_problems.py problems.tar.bz2 > problems.json
"""

import json
import sys
import tarfile

import yaml


def fixture(thing):
    (shape,), (pose,) = thing["primitives"], thing["primitive_poses"]
    assert "pose" not in thing
    sizes = shape["dimensions"]
    size = {"height": sizes[0], "radius": sizes[1]} if shape["type"] == "cylinder" else sizes
    return {shape["type"]: size, "xyz": pose["position"], "xyzw": pose["orientation"]}


def problems(archive):
    with tarfile.open(archive) as tar:
        files = {file.name: yaml.load(tar.extractfile(file), yaml.CSafeLoader) for file in tar if file.isfile()}
    for name in sorted(name for name in files if "/scene" in name):
        _, folder, file = name.split("/")
        request = files[name.replace("/scene", "/request")]
        goal = {at["joint_name"]: at["position"] for at in request["goal_constraints"][0]["joint_constraints"]}
        state = request["start_state"]["joint_state"]
        yield {
            "scene": folder.rpartition("_")[0],
            "number": int(file.removeprefix("scene").removesuffix(".yaml")),
            "start": [at for joint, at in zip(state["name"], state["position"], strict=True) if joint in goal],
            "goal": [goal[joint] for joint in state["name"] if joint in goal],
            "fixtures": {thing["id"]: fixture(thing) for thing in files[name]["world"]["collision_objects"]},
        }


if __name__ == "__main__":
    json.dump(list(problems(sys.argv[1])), sys.stdout)
