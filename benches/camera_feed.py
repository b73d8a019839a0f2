"""ROS cameras and a policy server, for a process of their own as they would have."""

import numpy as np

from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from support.camera_rig import image_file, ros_compressed, ros_image
from support.policy_rig import steady
from validation.policy_server import PolicyServer

FPS = 30


def serve(network, names, size, compressed, pipe):
    """Sends the policy's address through the pipe, and ends when anything comes back."""
    shades = np.add.outer(np.arange(size[1]), np.arange(size[0]))[..., None] // 10
    image = (shades + np.random.default_rng(0).integers(12, size=(*size[::-1], 3))).astype(np.uint8)
    message = ros_compressed(0, image_file(image, "jpeg")) if compressed else ros_image(0, image, "bgr8")
    with Participant(network) as participant, PolicyServer(lambda _: {"actions": steady(0.02)}) as server:
        writers = [
            participant.ros_writer(f"/{name}", cdr.COMPRESSED_IMAGE if compressed else cdr.IMAGE, depth=1)
            for name in names
        ]
        pipe.send(server.address)
        while not pipe.poll(1 / FPS):
            for writer in writers:
                writer.write(message)
