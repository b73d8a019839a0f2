"""ROS 2 messages as little-endian CDR. Names are laid out once; each message then only fills in its numbers."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

TF_MESSAGE = "tf2_msgs/msg/TFMessage"
JOINT_STATE = "sensor_msgs/msg/JointState"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
IMAGE = "sensor_msgs/msg/Image"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
STRING = "std_msgs/msg/String"
JOINT_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
CLOCK = "rosgraph_msgs/msg/Clock"
VECTOR3_STAMPED = "geometry_msgs/msg/Vector3Stamped"
BOOL = "std_msgs/msg/Bool"
EMPTY = "std_msgs/msg/Empty"

ENCAPSULATION = b"\x00\x01\x00\x00"
FIELDS = {
    "tf2_msgs/TFMessage": ["geometry_msgs/TransformStamped[] transforms"],
    "sensor_msgs/JointState": [
        "std_msgs/Header header",
        "string[] name",
        "float64[] position",
        "float64[] velocity",
        "float64[] effort",
    ],
    "sensor_msgs/CompressedImage": ["std_msgs/Header header", "string format", "uint8[] data"],
    "sensor_msgs/Image": [
        "std_msgs/Header header",
        "uint32 height",
        "uint32 width",
        "string encoding",
        "uint8 is_bigendian",
        "uint32 step",
        "uint8[] data",
    ],
    "sensor_msgs/CameraInfo": [
        "std_msgs/Header header",
        "uint32 height",
        "uint32 width",
        "string distortion_model",
        "float64[] d",
        "float64[9] k",
        "float64[9] r",
        "float64[12] p",
        "uint32 binning_x",
        "uint32 binning_y",
        "sensor_msgs/RegionOfInterest roi",
    ],
    "sensor_msgs/RegionOfInterest": [
        "uint32 x_offset",
        "uint32 y_offset",
        "uint32 height",
        "uint32 width",
        "bool do_rectify",
    ],
    "std_msgs/Bool": ["bool data"],
    "std_msgs/String": ["string data"],
    "trajectory_msgs/JointTrajectory": [
        "std_msgs/Header header",
        "string[] joint_names",
        "trajectory_msgs/JointTrajectoryPoint[] points",
    ],
    "trajectory_msgs/JointTrajectoryPoint": [
        "float64[] positions",
        "float64[] velocities",
        "float64[] accelerations",
        "float64[] effort",
        "builtin_interfaces/Duration time_from_start",
    ],
    "rosgraph_msgs/Clock": ["builtin_interfaces/Time clock"],
    "std_msgs/Empty": ["uint8 structure_needs_at_least_one_member"],
    "builtin_interfaces/Duration": ["int32 sec", "uint32 nanosec"],
    "std_msgs/Header": ["builtin_interfaces/Time stamp", "string frame_id"],
    "builtin_interfaces/Time": ["int32 sec", "uint32 nanosec"],
    "geometry_msgs/TransformStamped": [
        "std_msgs/Header header",
        "string child_frame_id",
        "geometry_msgs/Transform transform",
    ],
    "geometry_msgs/Transform": ["geometry_msgs/Vector3 translation", "geometry_msgs/Quaternion rotation"],
    "geometry_msgs/Vector3": ["float64 x", "float64 y", "float64 z"],
    "geometry_msgs/Vector3Stamped": ["std_msgs/Header header", "geometry_msgs/Vector3 vector"],
    "geometry_msgs/Quaternion": ["float64 x", "float64 y", "float64 z", "float64 w"],
}


def ros2msg_schema(message_type: str) -> str:
    """The definition of a message type, followed by those of the types that it uses."""
    types = [message_type.replace("/msg/", "/")]
    for name in types:  # grows as it is read
        used = (field.split()[0].removesuffix("[]") for field in FIELDS[name])
        types += [kind for kind in used if kind in FIELDS and kind not in types]
    sections = ["\n".join(FIELDS[types[0]])] + ["\n".join([f"MSG: {name}", *FIELDS[name]]) for name in types[1:]]
    return f"\n{'=' * 80}\n".join(sections) + "\n"


class _Layout:
    """Lays out the body of a message, and notes where its stamps and numbers lie."""

    def __init__(self) -> None:
        self.body = bytearray()
        self.stamps: list[int] = []  # in units of 4 bytes
        self.numbers: list[int] = []  # in units of 8 bytes

    def add_count(self, count: int) -> None:
        self.body += bytes(-len(self.body) % 4) + struct.pack("<I", count)

    def add_text(self, text: str) -> None:
        encoded = text.encode() + b"\0"
        self.add_count(len(encoded))
        self.body += encoded

    def add_header(self, frame: str) -> None:
        self.add_count(0)
        self.stamps.append(len(self.body) // 4 - 1)
        self.add_count(0)
        self.add_text(frame)

    def add_names(self, names: Sequence[str]) -> None:
        self.add_count(len(names))
        for name in names:
            self.add_text(name)

    def add_numbers(self, count: int) -> None:
        if count:
            self.body += bytes(-len(self.body) % 8)
            self.numbers += range(len(self.body) // 8, len(self.body) // 8 + count)
            self.body += bytes(8 * count)


class _Template:
    """Copies of one layout, filled in together."""

    def __init__(self, layout: _Layout, copies: int) -> None:
        # CDR aligns from the end of the 4-byte encapsulation, so 4 spare bytes before it align the whole row.
        row = bytes(4) + ENCAPSULATION + layout.body
        stride = len(row) + -len(row) % 8
        storage = bytearray(row.ljust(stride, b"\0") * copies)
        starts = np.arange(copies)[:, None] * stride + 8
        self._words = np.frombuffer(storage, "<i4")
        self._doubles = np.frombuffer(storage, "<f8")
        self._seconds = (starts // 4 + np.array(layout.stamps, np.intp)).ravel()
        self._nanoseconds = self._seconds + 1
        self._numbers = (starts // 8 + np.array(layout.numbers, np.intp)).ravel()
        self._messages = [memoryview(storage)[start + 4 : start + len(row)] for start in range(0, len(storage), stride)]

    def fill(self, stamp: int, numbers: ArrayLike) -> list[bytes]:
        self._words[self._seconds], self._words[self._nanoseconds] = divmod(stamp, 1_000_000_000)
        self._doubles[self._numbers] = np.asarray(numbers).reshape(len(self._numbers))
        return [message.tobytes() for message in self._messages]


class TfEncoder:
    """Encodes tf2_msgs/TFMessage for a fixed list of (parent, child) edges. One thread at a time."""

    def __init__(self, edges: Sequence[tuple[str, str]]) -> None:
        layout = _Layout()
        layout.add_count(len(edges))
        for parent, child in edges:
            layout.add_header(parent)
            layout.add_text(child)
            layout.add_numbers(7)
        self._template = _Template(layout, 1)

    def encode(self, stamp: int, poses: ArrayLike) -> bytes:
        """`poses` is (edges, 7): xyz, then xyzw."""
        return self._template.fill(stamp, poses)[0]


class JointStateEncoder:
    """Encodes sensor_msgs/JointState for several arms with the same joint names. One thread at a time."""

    def __init__(self, names: Sequence[str], *, arms: int = 1, velocities: bool = False) -> None:
        layout = _Layout()
        layout.add_header("")
        layout.add_names(names)
        for count in (len(names), len(names) if velocities else 0, 0):
            layout.add_count(count)
            layout.add_numbers(count)
        self._template = _Template(layout, arms)

    def encode(self, stamp: int, values: ArrayLike) -> list[bytes]:
        """One message per row of `values`: an arm's positions, then its velocities if those were asked for."""
        return self._template.fill(stamp, values)


class VectorEncoder:
    """Encodes `count` geometry_msgs/Vector3Stamped in one frame. One thread at a time."""

    def __init__(self, frame: str, count: int) -> None:
        layout = _Layout()
        layout.add_header(frame)
        layout.add_numbers(3)
        self._template = _Template(layout, count)

    def encode(self, stamp: int, vectors: ArrayLike) -> list[bytes]:
        """One message per row of `vectors`."""
        return self._template.fill(stamp, vectors)


class JointTrajectoryEncoder:
    """Encodes trajectory_msgs/JointTrajectory, with point i at i * `period` ns. One thread at a time."""

    def __init__(self, names: Sequence[str], *, period: int) -> None:
        self._names, self._period = names, period
        self._templates: dict[int, _Template] = {}

    def encode(self, stamp: int, points: NDArray[np.float64]) -> bytes:
        """`points` is (points, 3, joints): positions, velocities and accelerations."""
        if len(points) not in self._templates:
            layout = _Layout()
            layout.add_header("")
            layout.add_names(self._names)
            layout.add_count(len(points))
            for index in range(len(points)):
                for count in (*[len(self._names)] * 3, 0):
                    layout.add_count(count)
                    layout.add_numbers(count)
                for part in divmod(index * self._period, 1_000_000_000):
                    layout.add_count(part)
            self._templates[len(points)] = _Template(layout, 1)
        return self._templates[len(points)].fill(stamp, points)[0]


def encode_clock(stamp: int) -> bytes:
    """One rosgraph_msgs/Clock."""
    return ENCAPSULATION + struct.pack("<iI", *divmod(stamp, 1_000_000_000))


def encode_bool(value: bool) -> bytes:
    """One std_msgs/Bool."""
    return ENCAPSULATION + bytes([bool(value)])


def encode_empty() -> bytes:
    """One std_msgs/Empty."""
    return ENCAPSULATION + bytes(1)


def encode_compressed_image(stamp: int, encoding: str, encoded: bytes, frame: str = "") -> bytes:
    """One sensor_msgs/CompressedImage."""
    layout = _Layout()
    layout.add_header(frame)
    layout.add_text(encoding)
    layout.add_count(len(encoded))
    return _Template(layout, 1).fill(stamp, ())[0] + encoded


def encode_camera_info(
    stamp: int,
    frame: str,
    size: tuple[int, int],
    matrix: NDArray[np.float64],
    distortion: NDArray[np.float64],
    *,
    fisheye: bool = False,
) -> bytes:
    """One sensor_msgs/CameraInfo, of a whole image that is not rectified. A `matrix` of zeros means not calibrated."""
    # ROS's two pinhole models have 5 and 8 coefficients; its tools hand longer lists on to OpenCV.
    model = "equidistant" if fisheye else "plumb_bob" if len(distortion) <= 5 else "rational_polynomial"
    distortion = np.pad(distortion, (0, max(0, (4 if fisheye else 5) - len(distortion))))
    numbers = np.concatenate((distortion, matrix, np.eye(3), np.pad(matrix, ((0, 0), (0, 1)))), axis=None)
    layout = _Layout()
    layout.add_header(frame)
    for side in reversed(size):
        layout.add_count(side)
    layout.add_text(model)
    layout.add_count(len(distortion))
    layout.add_numbers(len(numbers))
    layout.body += bytes(6 * 4 + 1)  # no binning, and no region of interest
    return _Template(layout, 1).fill(stamp, numbers)[0]


def encode_string(text: str) -> bytes:
    """One std_msgs/String."""
    layout = _Layout()
    layout.add_text(text)
    return ENCAPSULATION + layout.body
