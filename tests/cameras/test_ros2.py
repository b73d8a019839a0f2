"""ROS 2 cameras over real DDS on loopback. rosbags writes every message."""

import time
from contextlib import closing, contextmanager
from threading import Event, Thread

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.protocol import Traits
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cameras.ros2 import Ros2Source
from duomind_core.errors import CameraError
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from duomind_core.transport.image_messages import decode_camera_info, decode_compressed_image, decode_image
from support.camera_rig import (
    FIXED,
    PICTURE,
    SIZE,
    Unhurried,
    cell_with,
    image_file,
    problem,
    ros_compressed,
    ros_image,
    ros_info,
)
from support.ros_wire import PATIENCE, SECOND, eventually, own_network

ALPHA = np.full((*PICTURE.shape[:2], 1), 7, np.uint8)
GREY = PICTURE[..., :1]
LAYOUTS = {
    "rgb8": PICTURE,
    "bgr8": PICTURE[..., ::-1],
    "rgba8": np.dstack((PICTURE, ALPHA)),
    "bgra8": np.dstack((PICTURE[..., ::-1], ALPHA)),
    "mono8": GREY,
}


@pytest.fixture(scope="module")
def participant():
    with own_network() as network, Participant(network) as participant:
        yield participant


@pytest.fixture
def topic(request):
    return "/" + "".join(c if c.isalnum() else "_" for c in request.node.name)


def receive(participant, topic, message, *, compressed=False, info=None, reliable=True):
    kind, info_topic = cdr.COMPRESSED_IMAGE if compressed else cdr.IMAGE, info and f"{topic}/info"
    writer = participant.ros_writer(topic, kind, reliable=reliable)
    if info:
        participant.ros_writer(info_topic, cdr.CAMERA_INFO, latched=True).write(info)
    options = {"compressed": compressed, "info_topic": info_topic, "same_clock": True, "network": participant.network}
    with closing(Ros2Source(topic, **options)) as source:
        return eventually(lambda: writer.write(message) or source.read())


@pytest.mark.parametrize("encoding", LAYOUTS)
@pytest.mark.parametrize(("padding", "little_endian"), [(0, True), (5, False)])
def test_raw_images(participant, topic, encoding, padding, little_endian):
    message = ros_image(5 * SECOND + 7, LAYOUTS[encoding], encoding, padding=padding, little_endian=little_endian)
    capture = receive(participant, topic, message, reliable=little_endian)
    assert capture.stamp == 5 * SECOND + 7
    assert np.array_equal(capture.image, GREY.repeat(3, axis=2) if encoding == "mono8" else PICTURE)


@pytest.mark.parametrize(("kind", "error"), [("png", 0), ("jpeg", 3)])
def test_compressed_images(participant, topic, kind, error):
    message = ros_compressed(9, image_file(PICTURE, kind), f"rgb8; {kind} compressed bgr8")
    assert np.abs(receive(participant, topic, message, compressed=True).image.astype(int) - PICTURE).mean() <= error


D = (0.1, -0.2, 0.001, 0.002, 0.05)


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        (ros_info(SIZE, (60, 61, 30, 21), D), Intrinsics(*SIZE, 60, 61, 30, 21, D)),
        (ros_info(SIZE, (60, 61, 30, 21), little_endian=False, model=""), Intrinsics(*SIZE, 60, 61, 30, 21)),
        (ros_info(SIZE, (0, 0, 0, 0)), None),
        # Sensor pixels 100 and 101 become pixel 0, so 160.5 becomes 30.
        (
            ros_info((640, 480), (120, 122, 160.5, 92.5), binning=(2, 2), roi=(100, 50, 80, 124)),
            Intrinsics(*SIZE, 60, 61, 30, 21),
        ),
        *(
            (
                ros_info(SIZE, (60, 61, 30, 21), sent, model="equidistant"),
                Intrinsics(*SIZE, 60, 61, 30, 21, kept, fisheye=True),
            )
            for sent, kept in ((D[:4], D[:4]), ((*D[:4], 0), D[:4]), ((0,) * 4, ()))
        ),
    ],
    ids=["plumb_bob", "big_endian", "uncalibrated", "binned", "fisheye", "padded_fisheye", "ideal_fisheye"],
)
def test_camera_info(participant, topic, info, expected):
    assert receive(participant, topic, ros_image(1, PICTURE, "rgb8"), info=info).intrinsics == expected


def test_an_unknown_model_of_distortion_is_refused(participant, topic):
    with pytest.raises(CameraError, match="'double_sphere'; expected one of plumb_bob"):
        receive(
            participant, topic, ros_image(1, PICTURE, "rgb8"), info=ros_info(SIZE, (9,) * 4, D, model="double_sphere")
        )


@pytest.mark.parametrize(
    ("decode", "message", "cause"),
    [
        (decode_image, ros_image(1, PICTURE, "16UC1"), "'16UC1'; expected one of rgb8, bgr8"),
        (decode_image, ros_image(1, PICTURE, "rgb8", step=100), "rows of 100 cannot be 62 x 40"),
        (decode_image, ros_image(1, PICTURE, "rgb8", height=41), "cannot be 62 x 41"),
        (decode_image, ros_image(1, PICTURE, "rgb8", width=0), "1 to 4096 pixels"),
        (decode_compressed_image, ros_compressed(1, image_file(PICTURE, "bmp")), "not a whole JPEG or PNG"),
        (decode_compressed_image, ros_compressed(1, image_file(PICTURE, "jpeg")[:-200]), "not a whole JPEG or PNG"),
        (decode_compressed_image, ros_compressed(1, image_file(np.zeros((2, 5000), np.uint8), "png")), "5000 x 2"),
        (decode_compressed_image, ros_compressed(1, image_file(np.zeros((2, 2), np.uint16), "png")), "depth image"),
    ],
    ids=range(8),
)
def test_what_is_no_picture_is_refused_with_its_cause(decode, message, cause):
    with pytest.raises(dm.InputError, match=cause):
        decode(message)


def test_damaged_messages_raise_only_our_error():
    random, refused = np.random.default_rng(0), 0
    for decode, message in [
        (decode_image, ros_image(1, PICTURE[:4, :4], "bgr8", padding=2)),
        (decode_compressed_image, ros_compressed(1, image_file(PICTURE[:4, :4], "png"))),
        (decode_compressed_image, ros_compressed(1, image_file(PICTURE[:4, :4], "jpeg"))),
        (decode_camera_info, ros_info(SIZE, (60, 61, 30, 21), D)),
    ]:
        for _ in range(300):
            damaged = np.frombuffer(message, np.uint8).copy()
            damaged[random.integers(len(damaged), size=3)] = random.integers(256, size=3)
            try:
                decode(damaged[: random.choice([len(damaged), random.integers(len(damaged))])].tobytes())
            except dm.InputError:
                refused += 1
    assert 600 < refused < 1200


@contextmanager
def cell_on(participant, topic, make_message, *, timeout=PATIENCE, ros_clock=True, source=()):
    """A running cell whose camera publishes `make_message(the cell's stamp)`, and an event that pauses that."""
    camera = FIXED | {"source": {"image_topic": topic, **dict(source)}}
    cell = dm.Cell.load(cell_with({"front": camera}, ros2={"timeout": timeout}))
    backend, paused, over = Unhurried(cell), Event(), Event()
    backend.network, backend.stamp = participant.network, 100 * SECOND
    backend.traits = Traits(shows_everything=True, ros_clock=ros_clock)
    writer = participant.ros_writer(topic, cdr.IMAGE)

    def publish():
        while not over.wait(0.005):
            if not paused.is_set():
                writer.write(make_message(backend.stamp))

    (publisher := Thread(target=publish)).start()
    try:
        with dm.Workcell(cell, backend=backend) as team:
            yield team, paused
    finally:
        over.set()
        publisher.join()


def test_a_topic_that_stops_goes_stale_and_comes_back_by_itself(participant, topic):
    with cell_on(participant, topic, lambda now: ros_image(now - 3, PICTURE, "rgb8")) as (team, paused):
        assert eventually(lambda: team.live.cameras.newest("front")).stamp % 20_000_000 == 20_000_000 - 3
        paused.set()
        eventually(lambda: "camera front is stale: its last frame is" in problem(team))
        paused.clear()
        eventually(lambda: not problem(team))


@pytest.mark.parametrize(("shift", "way"), [(-50, "after"), (10**9, "before")])
def test_stamps_from_another_clock_are_never_taken_for_fresh(participant, topic, shift, way):
    with cell_on(participant, topic, lambda now: ros_image(now + shift * SECOND, PICTURE, "rgb8")) as (team, _):
        assert problem(team)
        eventually(lambda: f"s {way} their stamps; is it on the back end's clock?" in problem(team))


def test_wall_stamps_are_carried_over_to_another_clock(participant, topic):
    def late(_):
        return ros_image(time.time_ns() - 30 * SECOND, PICTURE, "rgb8")

    with cell_on(participant, topic, late, ros_clock=False) as (team, _):
        assert eventually(lambda: team.live.cameras.newest("front")).stamp / SECOND == pytest.approx(70, abs=10)


@pytest.mark.parametrize(
    ("encoding", "source", "cause"),
    [
        ("32FC1", {}, "the encoding is '32FC1'"),
        ("rgb8", {"info_topic": "/nothing"}, "no message on /nothing"),
        ("rgb8", {"image_topic": "/nothing_at_all"}, "nothing publishes sensor_msgs/msg/Image on /nothing_at_all"),
    ],
    ids=["encoding", "info", "topic"],
)
def test_a_cell_does_not_start_without_its_pictures(participant, topic, encoding, source, cause):
    cell = cell_on(participant, topic, lambda now: ros_image(now, PICTURE, encoding), timeout=0.7, source=source)
    with pytest.raises(CameraError, match=f"camera front has sent no frame in 0.7 s: .*{cause}"), cell:
        pass
