"""TFMessage bytes from rosbags, and poses from SciPy: neither shares code with the transform cache."""

import numpy as np
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation, Slerp

SECOND = 10**9
_STORE = get_typestore(Stores.ROS2_JAZZY)


def tf_message(transforms, *, little_endian=True):
    """Each transform is (parent, child, stamp, xyz, xyzw), as `TransformCache.set` takes them."""

    def make(name, *fields):
        return _STORE.types[name.replace("/", "/msg/")](*fields)

    def stamped(parent, child, stamp, xyz, xyzw):
        header = make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp, SECOND)), parent)
        pose = make("geometry_msgs/Vector3", *xyz), make("geometry_msgs/Quaternion", *xyzw)
        return make("geometry_msgs/TransformStamped", header, child, make("geometry_msgs/Transform", *pose))

    message = make("tf2_msgs/TFMessage", [stamped(*transform) for transform in transforms])
    return bytes(_STORE.serialize_cdr(message, message.__msgtype__, little_endian=little_endian))


def matrix(xyz, xyzw):
    X = np.eye(4)
    X[:3, :3], X[:3, 3] = Rotation.from_quat(xyzw).as_matrix(), xyz
    return X


def wander(rng, count, *, turn=0.02):
    """`count` positions and quaternions of a random walk that turns about `turn` rad a sample, with random signs."""
    rotations = Rotation.random(rng=rng) * Rotation.from_rotvec(rng.normal(0, turn, (count, 3)).cumsum(axis=0))
    xyz = rng.uniform(-0.5, 0.5, 3) + rng.normal(0, 0.002, (count, 3)).cumsum(axis=0)
    return xyz, rotations.as_quat() * rng.choice([-1, 1], (count, 1))


def interpolated(stamps, xyz, xyzw, wanted):
    """The (N, 4, 4) poses at the `wanted` stamps."""
    times, wanted = np.subtract(stamps, stamps[0]), np.subtract(wanted, stamps[0])
    X = np.tile(np.eye(4), (len(wanted), 1, 1))
    X[:, :3, :3] = Slerp(times, Rotation.from_quat(xyzw))(wanted).as_matrix()
    X[:, :3, 3] = np.transpose([np.interp(wanted, times, axis) for axis in xyz.T])
    return X
