"""Depth images as obstacles: given by a script, or from a simulator, a source of one's own or a ROS 2 topic."""

from functools import partial
from threading import Event, Thread

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.backends.protocol import Traits
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from duomind_core.transport.image_messages import decode_depth_image
from support.camera_rig import Plain, Unhurried, cell_with, needs_gl, ros_image, ros_info
from support.clouds import box_depths, box_gaps, box_points
from support.ros_wire import SECOND, eventually, own_network
from support.small_cells import cube, pose
from validation.ideal_backend import IdealBackend

BENCH, CRATE = ((0.5, 0, -0.05), (4, 2, 0.1)), ((0.55, 0, 0.1), (0.2, 0.2, 0.2))
SIZE = (160, 120)
FRONT = {"xyz": [1.2, 0.3, 0.8], "look_at": [0.5, 0, 0.1], "size": SIZE, "fovy_deg": 50}
WRIST = {"arm": "left", "xyz": [0.07, 0, -0.07], "look_at": [0.15, 0, 0.3], "size": SIZE, "fovy_deg": 70}
LENS = {"fx": 110, "fy": 112, "cx": 84, "cy": 57}


def watched(camera=FRONT, **options):
    return dm.Workcell(cell_with({"eye": camera}), **{"backend": IdealBackend} | options)


def view(team, *boxes, X_world_camera=None):
    return box_depths(team.cell.spec.cameras["eye"], [BENCH, *boxes], X_world_camera)


def assert_sees_only(team, box):
    """Every voxel lies on the box, and its top is covered."""
    voxels, ((x, y, z), (long, wide, high)) = team.live.clouds.voxels(), box
    assert box_gaps(voxels, *box).max() < 0.015
    top = box_points((x, y, z + high / 2), (long - 0.02, wide - 0.02, 0), spacing=0.02)
    assert np.linalg.norm(top[:, None] - voxels, axis=2).min(axis=1).max() < 0.02


@pytest.mark.parametrize(
    "lens",
    [
        LENS,
        LENS | {"distortion": [-0.25, 0.06, 0.002, -0.001]},
        LENS | {"distortion": [0.05, 0, 0, 0], "fisheye": True},
    ],
)
def test_depths_land_on_what_was_seen_through_any_lens(lens):
    with watched(FRONT | {"fovy_deg": None, "intrinsics": lens}) as team:
        team.set_obstacle_depth("eye", view(team, CRATE))
        assert_sees_only(team, CRATE)


def test_millimetres_and_a_scaled_image_give_the_same():
    with watched() as team:
        larger = team.cell.spec.cameras["eye"].model_copy(update={"size": (320, 240)})
        millimetres = np.nan_to_num(box_depths(larger, [BENCH, CRATE]) * 1000, posinf=0).round().astype(np.uint16)
        team.set_obstacle_depth("eye", millimetres[..., None])
        assert_sees_only(team, CRATE)


def test_a_wrist_camera_is_placed_where_it_was_and_remembers_what_it_has_left_behind():
    with watched(WRIST) as team:
        spec = team.cell.spec.cameras["eye"]
        team["left"].move_to(pose(0.1, 0.5, 0.4, roll=180, yaw=90))
        team.sleep(0.1)
        image = view(team, CRATE, X_world_camera=team.state.tools["left"] @ spec.pose)
        team.sleep(0.3)
        seen = team.set_obstacle_depth("eye", image, age=0.3).voxels
        assert_sees_only(team, CRATE)
        team.wait()
        elsewhere = view(team, X_world_camera=team.state.tools["left"] @ spec.pose)
        assert team.set_obstacle_depth("eye", elsewhere).voxels == seen


def test_what_is_hidden_or_unknown_stays_until_the_camera_sees_through_it():
    with watched() as team:
        screen = (0.9, 0.17, 0.5), (0.02, 0.4, 0.4)
        seen = team.set_obstacle_depth("eye", view(team, CRATE)).voxels
        assert team.set_obstacle_depth("eye", np.zeros(SIZE[::-1])).voxels == seen
        assert team.set_obstacle_depth("eye", np.full(SIZE[::-1], np.nan)).voxels == seen
        team.set_obstacle_depth("eye", view(team, screen))
        assert np.count_nonzero(box_gaps(team.live.clouds.voxels(), *CRATE) < 0.015) == seen
        assert team.set_obstacle_depth("eye", view(team)).voxels == 0
        team.set_obstacle_depth("eye", view(team, CRATE))
        assert team.set_obstacle_depth("eye", np.full(SIZE[::-1], np.inf)).voxels == 0


def test_points_that_float_behind_an_edge_are_dropped_and_a_thin_rod_is_not():
    with watched({"xyz": [0.6, 0, 1.2], "look_at": [0.6, 0, 0], "size": SIZE, "fovy_deg": 20}) as team:
        image = np.full(SIZE[::-1], 1.2)
        image[:, :40], image[:, 40], image[:, 100] = 0.795, 1.0, 0.895
        team.set_obstacle_depth("eye", image)
        assert set(team.live.clouds.voxels()[:, 2].round(3)) == {0.405, 0.305}


@pytest.mark.parametrize(
    ("camera", "image", "message"),
    [
        ("side", np.ones((120, 160)), "unknown camera 'side'"),
        ("eye", np.ones((160, 120)), r"is \[120, 160\], but the camera's `size` is \[160, 120\]"),
        ("eye", np.ones((120, 160), np.uint8), "floats in metres or of uint16 in millimetres; got uint8"),
        ("eye", np.ones((120, 160, 3)), r"must be \(height, width\)"),
    ],
)
def test_bad_images_are_refused(camera, image, message):
    with watched() as team, pytest.raises(dm.InputError, match=message):
        team.set_obstacle_depth(camera, image)


def test_a_camera_that_cannot_give_its_obstacles_is_refused_at_the_start():
    with pytest.raises(dm.CameraError, match="has `obstacles`, but no depth images: the back end draws none"):
        watched(FRONT | {"obstacles": True})
    with pytest.raises(dm.CameraError, match="camera eye has no `intrinsics`"):
        watched(FRONT | {"obstacles": True, "fovy_deg": None}, cameras={"eye": Ranging()})


class Ranging(Plain):
    def __init__(self):
        super().__init__(size=SIZE)
        self.depths = box_depths(dm.Cell.load(cell_with({"eye": FRONT})).spec.cameras["eye"], [BENCH, CRATE])

    def read_depth(self):
        return None if self.silent else self.depths


@pytest.mark.parametrize("backend", [IdealBackend, Unhurried])
@pytest.mark.parametrize("cause", ["is stale", "is blind"])
def test_a_camera_feeds_the_guard_from_the_start_and_stops_the_cell_if_it_fails(backend, cause):
    source = Ranging()
    with watched(FRONT | {"obstacles": True}, backend=backend, cameras={"eye": source}) as team:
        assert_sees_only(team, CRATE)
        sound = source.depths
        source.silent, source.depths = cause == "is stale", np.zeros_like(sound)
        assert team.run_until(lambda: team.live.controller.faulted, 20)
        fault = team["left"].state.status.fault
        assert fault.kind == "camera"
        assert str(fault).startswith("obstacles cannot be seen: ")
        assert f"camera eye {cause}" in str(fault)
        assert_sees_only(team, CRATE)
        source.silent, source.depths = False, sound
        team.recover()


@pytest.mark.parametrize(
    ("encoding", "kind"), [("16UC1", "<u2"), ("mono16", ">u2"), ("32FC1", "<f4"), ("32FC1", ">f4")]
)
def test_ros_depth_encodings(encoding, kind):
    depths = np.arange(12).reshape(3, 4).astype(kind)
    message = ros_image(7, depths.view(np.uint8), encoding, padding=3, width=4, big=int(kind[0] == ">"))
    stamp, decoded = decode_depth_image(message)
    assert (stamp, decoded.tolist()) == (7, depths.tolist())
    with pytest.raises(dm.InputError, match="cannot be 5 x 3 pixels"):
        decode_depth_image(ros_image(7, depths.view(np.uint8), encoding, width=5))


def test_a_ros_depth_topic_alone_feeds_the_guard():
    source = {"depth_topic": "/eye/depth", "info_topic": "/eye/info"}
    cell = dm.Cell.load(cell_with({"eye": FRONT | {"fovy_deg": None, "source": source, "max_age": 0.9}}))
    true = dm.Cell.load(cell_with({"eye": FRONT | {"fovy_deg": None, "intrinsics": LENS}})).spec.cameras["eye"]
    boxes, over = [BENCH, CRATE], Event()
    with own_network() as network, Participant(network) as participant:
        backend = Unhurried(cell)
        backend.network, backend.stamp = network, 100 * SECOND
        backend.traits = Traits(shows_everything=True, ros_clock=True)
        participant.ros_writer("/eye/info", cdr.CAMERA_INFO, latched=True).write(ros_info(SIZE, LENS.values()))
        writer = participant.ros_writer("/eye/depth", cdr.IMAGE)

        def publish():
            while not over.wait(0.02):
                rows = box_depths(true, tuple(boxes)).view(np.uint8)
                writer.write(ros_image(backend.stamp, rows, "32FC1", width=SIZE[0]))

        (publisher := Thread(target=publish)).start()
        try:
            with dm.Workcell(cell, backend=backend) as team:
                assert_sees_only(team, CRATE)
                boxes.pop()
                eventually(lambda: not len(team.live.clouds.voxels()))
        finally:
            over.set()
            publisher.join()


@needs_gl
@pytest.mark.parametrize("seen", [True, False])
def test_a_crate_that_only_a_simulated_camera_sees_is_avoided(seen):
    crate = {"crate": {"box": [0.25, 0.15, 0.3], "xyz": [0.52, 0, 0.15]}}
    camera = {"xyz": [1.0, 0.5, 1.3], "look_at": [0.45, 0, 0.1], "size": SIZE, "fovy_deg": 50, "obstacles": seen}
    cell = cell_with({"eye": camera}, objects={"a": cube(0.45, 0.35)})
    with dm.Workcell(cell, backend=partial(MujocoBackend, unlisted=crate)) as team:
        actions = [team["left"].pick("a"), team["left"].place((0.45, -0.35))]
        assert team.run_until(lambda: all(action.done for action in actions), 20)
        assert any("crate" in pair for pair in team.backend.contacts) != seen
        if seen:
            team.wait()
            assert team.state.centres["a"][:2] == pytest.approx((0.45, -0.35), abs=0.005)
            assert box_gaps(team.live.clouds.voxels(), (0.52, 0, 0.15), (0.25, 0.15, 0.3)).max() < 0.015
