"""Opens what a camera's `source` names. Each kind's library is loaded only here."""

from duomind_core.cameras.protocol import CameraSource
from duomind_core.cell.cameras import CameraSpec
from duomind_core.errors import CameraError
from duomind_core.transport.network import Network


def open_source(camera: CameraSpec, *, network: Network | None = None, ros_clock: bool = False) -> CameraSource:
    """`ros_clock` says that the back end is on the clock that ROS messages are stamped with."""
    source = camera.source
    assert source is not None
    if source.realsense is not None:
        from duomind_core.cameras.realsense import RealSenseSource

        return RealSenseSource(source.realsense, size=camera.size, fps=camera.fps, depth=camera.sees_obstacles)
    if source.opencv is not None:
        from duomind_core.cameras.opencv import OpenCvSource

        return OpenCvSource(source.opencv, size=camera.size, fps=camera.fps)
    if source.topic is None:
        raise CameraError("its `source` has only a `depth_topic`, and so no colour images")
    return open_topic(camera, source.topic, network=network, ros_clock=ros_clock)


def open_topic(camera: CameraSpec, topic: str, *, network: Network | None, ros_clock: bool) -> CameraSource:
    """For one of the topics in the `source` of `camera`."""
    from duomind_core.cameras.ros2 import Ros2Source

    source = camera.source
    assert source is not None
    return Ros2Source(
        topic,
        compressed=topic == source.compressed_topic,
        depth=topic == source.depth_topic,
        info_topic=None if camera.intrinsics else source.info_topic,
        same_clock=ros_clock,
        network=network,
    )
