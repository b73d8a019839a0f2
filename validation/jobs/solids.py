"""The judge's own geometry: each solid of a cell file as triangles."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

UP = np.array([0.0, 0.0, 1.0])


def pose_of(entry):
    X = np.eye(4)
    X[:3, 3] = entry.get("xyz", 0)
    if "xyzw" in entry:
        X[:3, :3] = Rotation.from_quat(entry["xyzw"]).as_matrix()
    elif "yaw_deg" in entry:
        X[:3, :3] = Rotation.from_euler("z", entry["yaw_deg"], degrees=True).as_matrix()
    return X


def transformed(X, points):
    return points @ X[:3, :3].T + X[:3, 3]


def degrees_between(first, second):
    """Of unit vectors."""
    return np.degrees(np.arccos(np.clip(np.sum(first * second, axis=-1), -1, 1)))


def degrees_apart(R_first, R_second):
    return np.degrees(np.arccos(np.clip((np.sum(R_first * R_second, axis=(-2, -1)) - 1) / 2, -1, 1)))


def _triangles(entry, meshes):
    if "box" in entry:
        return trimesh.creation.box(entry["box"]).triangles
    if "cylinder" in entry:
        return trimesh.creation.cylinder(**entry["cylinder"], sections=48).triangles
    if "sphere" in entry:
        return trimesh.creation.icosphere(2, entry["sphere"]).triangles
    return meshes[entry["mesh"]].triangles * entry.get("scale", 1)


class Solid:
    """Its methods take X_world_solid. Sizes, tops and undersides are those of the main shape."""

    def __init__(self, entry, meshes):
        self.entry = entry
        self.X_world_start = pose_of(entry)
        main = _triangles(entry, meshes)
        self.vertices = np.unique(main.reshape(-1, 3), axis=0)
        low, high = self.vertices.min(axis=0), self.vertices.max(axis=0)
        self.middle, self.size = (low + high) / 2, high - low
        extras = [transformed(pose_of(part), _triangles(part, meshes)) for part in entry.get("parts", [])]
        if "wall" in entry:
            # For rays from above, a container's lid moves down to where its floor is.
            main = np.where(main[..., 2:] > 0, main - UP * (self.size[2] - entry["wall"]), main)
        self.triangles = np.concatenate([main, *extras])

    def centre(self, X):
        return transformed(X, self.middle)

    def underside(self, X):
        return transformed(X, self.vertices)[:, 2].min()

    def top(self, X):
        return transformed(X, self.vertices)[:, 2].max()

    def point(self, X, name):
        return X @ pose_of(self.entry["points"][name])

    def tilt_deg(self, X, X_upright=None):
        """How far the side that is up in `X_upright`, by default in the file, has turned from up."""
        up = (self.X_world_start if X_upright is None else X_upright)[2, :3]
        return degrees_between(X[2, :3], up)

    def hits(self, X, origin, direction):
        """The distances at which a ray in the world meets its surface."""
        origin, direction = (origin - X[:3, 3]) @ X[:3, :3], direction @ X[:3, :3]
        corner = self.triangles[:, 0]
        first, second = self.triangles[:, 1] - corner, self.triangles[:, 2] - corner
        normal, sweep = np.cross(first, second), np.cross(origin - corner, direction)
        facing = -normal @ direction
        facing[np.abs(facing) < 1e-14] = np.nan
        u, v = np.sum(second * sweep, axis=1) / facing, -np.sum(first * sweep, axis=1) / facing
        distance = np.sum((origin - corner) * normal, axis=1) / facing
        return distance[(u >= -1e-9) & (v >= -1e-9) & (u + v <= 1 + 1e-9) & (distance >= 0)]
