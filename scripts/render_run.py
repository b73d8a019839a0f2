"""Draws one moment of a recorded run. Needs the `test` extra, for decoding the record, and Pillow."""

import argparse
import json
from pathlib import Path

import numpy as np
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from PIL import Image
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.backends.mujoco_render import MujocoRenderer, look_at

TICK_NS = 20_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder")
    parser.add_argument("time", type=float, help="seconds from the start")
    parser.add_argument("image", type=Path, help="the file to write, such as a .png or .jpg")
    parser.add_argument("--size", type=int, nargs=2, default=(1400, 700), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--eye", type=float, nargs=3, help="the camera's position; by default it sees the whole cell")
    parser.add_argument("--target", type=float, nargs=3, default=(0, 0, 0.5), help="the point that --eye faces")
    arguments = parser.parse_args()

    cell = dm.Cell.load(json.loads((arguments.run / "summary.json").read_bytes())["cell"])
    messages = read_tick(arguments.run / "run.mcap", arguments.time)
    if "/tf" not in messages:
        parser.error(f"the record has no tick at {arguments.time:g} s")
    joints = np.array([messages[f"/{arm}/joint_states"].position for arm in cell.arms])
    frames = {edge.child_frame_id: edge.transform for edge in messages["/tf"].transforms}
    objects = {name: matrix(frames[name]) for name in cell.objects}
    camera = arguments.eye and look_at(arguments.eye, arguments.target)
    with MujocoRenderer(cell.spec, width=arguments.size[0], height=arguments.size[1]) as renderer:
        pixels = renderer.render(joints[:, :7], joints[:, 7:].sum(axis=1), objects, X_world_camera=camera)
    Image.fromarray(pixels).save(arguments.image, optimize=True, quality=88)


def read_tick(record: Path, time: float) -> dict:
    with record.open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        start = next(reader.iter_messages())[2].log_time + round(time * 1e9)
        decoded = reader.iter_decoded_messages(starting_at=start, ending_before=start + TICK_NS)
        return {channel.topic: message for _, channel, _, message in decoded}


def matrix(transform) -> np.ndarray:
    position, rotation = transform.translation, transform.rotation
    X_world = np.eye(4)
    X_world[:3, :3] = Rotation.from_quat([rotation.x, rotation.y, rotation.z, rotation.w]).as_matrix()
    X_world[:3, 3] = position.x, position.y, position.z
    return X_world


if __name__ == "__main__":
    main()
