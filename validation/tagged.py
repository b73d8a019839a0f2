"""Small cells with tags, and a simulator whose cameras are not quite where the file says."""

import numpy as np
from scipy.spatial.transform import Rotation

from duomind_core.backends.mujoco.tracked import TrackedMujocoBackend

CUBE = (0.45, 0.0, 0.025)
FRONT = {"xyz": [0.95, 0.1, 0.6], "look_at": [0.45, 0.05, 0.03], "size": [320, 240], "fovy_deg": 30}
ABOVE = {"xyz": [0.45, 0.0, 1.2], "look_at": [0.45, 0.0, 0.0], "up": [1, 0, 0], "size": [320, 240], "fovy_deg": 20}
WRIST = {"arm": "left", "xyz": [0.07, 0.0, -0.06], "look_at": [0.07, 0.0, 1.0], "size": [320, 240], "fovy_deg": 50}
TURNED_AWAY = [1.4, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785]
OVER_THE_CUBE = [0.0, -0.3, 0.0, -2.2, 0.0, 1.9, 0.785]


def small_cell(cameras, *, joints=TURNED_AWAY, dictionary="DICT_4X4_50", **more):
    return {
        "version": 1,
        "arms": {"left": {"xyz": [0, 0, 0], "joints": joints}},
        "fixtures": {"table": {"box": [2, 2, 0.1], "xyz": [0, 0, -0.05]}},
        "objects": {"a": {"box": [0.05] * 3, "xyz": CUBE, "tag": {"dictionary": dictionary, "id": 3}}},
        "cameras": cameras,
        **more,
    }


def pose(xyz, rotation_vector=(0, 0, 0)):
    X = np.eye(4)
    X[:3, :3], X[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), xyz
    return X


class Miscalibrated(TrackedMujocoBackend):
    """Each camera is shifted and turned by just so much, in a direction that the seed draws."""

    def __init__(self, spec, *, seed=0, mm, deg, **options):
        random, cameras = np.random.default_rng(seed), {}
        for name, camera in spec.cameras.items():
            shift, turn = (way / np.linalg.norm(way) for way in random.normal(size=(2, 3)))
            X = camera.pose @ pose(shift * mm * 1e-3, turn * np.radians(deg))
            moved = {"xyz": tuple(X[:3, 3]), "xyzw": tuple(Rotation.from_matrix(X[:3, :3]).as_quat())}
            cameras[name] = camera.model_copy(update=moved | {"look_at": None, "yaw_deg": None})
        super().__init__(spec.model_copy(update={"cameras": cameras}), seed=seed, **options)
