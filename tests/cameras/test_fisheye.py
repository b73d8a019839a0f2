"""Fisheye lenses, wherever a lens is used, against OpenCV's fisheye model."""

from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from mcap.reader import make_reader
from numpy.testing import assert_allclose
from rosbags.typesys import Stores, get_typestore

import duomind_core as dm
from duomind_core.backends.mujoco.tracked import TrackedMujocoBackend
from duomind_core.calibration.board import Corners, find_corners, page
from duomind_core.calibration.hand_eye import fit_camera
from duomind_core.calibration.views import lens_keys
from duomind_core.cameras.frames import Frame, Intrinsics
from duomind_core.cameras.projection import project, unproject
from duomind_core.runtime.recorder import Recorder, RunFolder
from duomind_core.tracking.detecting import Detector, pattern, rays
from duomind_core.transport import cdr
from support.board_scene import pose
from support.camera_rig import FIXED, cell_with, needs_gl
from validation.tagged import CUBE, small_cell

LENS = Intrinsics(640, 480, 230.0, 228.0, 324.0, 236.0, (-0.02, 0.04, -0.03, 0.005), fisheye=True)


def opencv_pixels(points, lens=LENS):
    zero, points = np.zeros(3), np.ascontiguousarray(points).reshape(-1, 1, 3)
    return cv2.fisheye.projectPoints(points, zero, zero, lens.matrix, lens.coefficients)[0].reshape(-1, 2)


def off_axis(angle, around):
    return np.column_stack((np.sin(angle) * np.cos(around), np.sin(angle) * np.sin(around), np.cos(angle)))


@pytest.mark.parametrize("lens", [LENS, replace(LENS, distortion=())])
def test_pixels_and_directions_agree_with_opencv(lens):
    directions = off_axis(np.linspace(0, 1.5, 200), np.arange(200.0))
    pixels = opencv_pixels(directions, lens)
    assert_allclose(project(3 * directions, lens), pixels, atol=1e-9)
    assert_allclose(unproject(pixels, lens), directions, atol=1e-6)
    assert_allclose(rays(pixels, lens), directions[:, :2] / directions[:, 2:], rtol=1e-5, atol=1e-6)


def test_a_lens_may_see_behind_itself_but_not_past_its_image_circle():
    ideal, beside = replace(LENS, distortion=()), np.array([[LENS.cx + 2 * LENS.fx, LENS.cy]])
    assert_allclose(unproject(beside, ideal), [[np.sin(2), 0, np.cos(2)]], atol=1e-9)
    assert_allclose(project(unproject(beside, ideal), ideal), beside)
    assert np.isnan(rays(beside, ideal)).all()
    assert np.isnan(unproject(beside, replace(LENS, distortion=(-0.1, 0, 0, 0)))).all()


def test_the_cell_file_says_fisheye_only_of_a_fisheye():
    def load(lens):
        return dm.Cell.load(cell_with({"eye": FIXED | {"size": [640, 480], "intrinsics": lens}})).spec.cameras["eye"]

    assert Intrinsics.declared(load(lens_keys(LENS))) == LENS
    assert "fisheye" not in load(lens_keys(replace(LENS, fisheye=False))).model_dump_json()
    with pytest.raises(dm.InputError, match="distortion: expected 4 coefficients for a fisheye, got 5"):
        load(lens_keys(LENS) | {"distortion": [0.1] * 5})


def test_it_is_recorded_as_equidistant(tmp_path):
    folder = RunFolder(tmp_path)
    with Recorder(folder, ["A"]) as recorder:
        assert recorder.frame(Frame("eye", 1, np.zeros((480, 640, 3), np.uint8), LENS), b"", wait=True)
    with folder.record.open("rb") as file:
        [(_, _, message)] = make_reader(file).iter_messages(["/cameras/eye/camera_info"])
    info = get_typestore(Stores.ROS2_JAZZY).deserialize_cdr(message.data, cdr.CAMERA_INFO)
    assert (info.distortion_model, tuple(info.d)) == ("equidistant", LENS.distortion)


@pytest.mark.parametrize("angle", [0.0, 0.5, 0.9])
def test_a_near_tag_has_its_corners_found_though_its_edges_bow(angle):
    X_camera_tag = pose([0, 0, 0], [0, angle, 0]) @ pose([0, 0, 0.4], [0.2, 0.1, 0.5])
    printed = np.pad(pattern("DICT_4X4_50", 3, 60), 20, constant_values=255)  # 0.12 m, at 2 mm a pixel
    pixels = np.mgrid[: LENS.height, : LENS.width][::-1].reshape(2, -1).T.astype(float)
    directions, eye = unproject(pixels, LENS) @ X_camera_tag[:3, :3], np.linalg.inv(X_camera_tag)[:3, 3]
    on_paper = eye[:2] - directions[:, :2] * eye[2] / np.maximum(directions[:, 2:], 1e-3)
    where = (on_paper / 0.002 + 49.5).reshape(LENS.height, LENS.width, 2).astype(np.float32)
    image = cv2.GaussianBlur(cv2.remap(printed, where, None, cv2.INTER_LINEAR, borderValue=255), (0, 0), 0.7)
    corners = 0.06 * np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) @ X_camera_tag[:3, :3].T
    found = Detector("DICT_4X4_50", [3]).find(np.dstack([image] * 3), LENS)[3]
    assert_allclose(found, opencv_pixels(corners + X_camera_tag[:3, 3]), atol=0.2)


@pytest.mark.parametrize("known", [True, False])
def test_a_wrist_camera_is_calibrated(known):
    rng, X_hand_camera, X_world_board = (
        np.random.default_rng(0),
        pose([0.06, 0, -0.06], [0, 0.1, 1.5]),
        pose([0.5, 0, 0]),
    )
    p_board, views, hands = find_corners(np.asarray(page(1000).convert("RGB"))).p_board, [], []
    for around in range(14):
        aside = pose([0, 0, 0], (0.7 + 0.3 * abs(np.sin(around))) * np.array([np.cos(around), np.sin(around), 0]))
        X_camera_board = aside @ pose([0, 0, rng.uniform(0.25, 0.4)], rng.uniform(-0.5, 0.5, 3))
        pixels = opencv_pixels(p_board @ X_camera_board[:3, :3].T + X_camera_board[:3, 3])
        views.append(Corners(p_board=p_board, pixels=rng.normal(pixels, 0.1)))
        hands.append(X_world_board @ np.linalg.inv(X_hand_camera @ X_camera_board))
    unknown = Intrinsics(640, 480, 1.0, 1.0, 319.5, 239.5, guessed=True, fisheye=True)
    fit = fit_camera(views, hands, LENS if known else unknown, on_wrist=True)
    assert_allclose(fit.X_mount_camera, X_hand_camera, atol=2e-3)
    assert_allclose(astuple(fit.intrinsics)[2:6], astuple(LENS)[2:6], atol=1.5)
    assert (fit.intrinsics.fisheye, fit.intrinsics.guessed, fit.reprojection < 0.2) == (True, False, True)
    assert (fit.residual < [0.001, 0.5]).all()


@needs_gl
def test_mujoco_draws_where_opencv_projects():
    """The ball is seen ahead, on the seam of two views, and far to the side."""
    ball, eye = np.array([0.35, 0.17, 0.012]), [0.35, 0.17, 0.3]
    lens = {"size": [320, 240], "intrinsics": lens_keys(LENS.resized(320, 240))}
    aims = {"ahead": [0.01, 0, -1], "seam": [0, 1, -1], "side": [0.2, 1, -0.4]}
    cameras = {
        name: lens | {"xyz": eye, "look_at": np.add(eye, aim).tolist(), "up": [1, 0, 0]} for name, aim in aims.items()
    }
    with dm.Workcell(
        cell_with(cameras, objects={"ball": {"sphere": 0.012, "xyz": ball.tolist(), "color": "red"}})
    ) as team:
        for name in cameras:
            frame = team.live.cameras.fresh(name)
            centre = np.linalg.solve(team.live.cameras.X_world_camera(frame), team.state.objects["ball"][:, 3])[:3]
            red = np.argwhere(frame.image[..., 0].astype(int) - frame.image[..., 1] > 40)
            assert red.mean(axis=0)[::-1] == pytest.approx(opencv_pixels(centre, frame.intrinsics)[0], abs=0.4), name


@needs_gl
def test_a_cube_far_from_the_axis_is_tracked():
    eye, truth = np.add(CUBE, [0.12, 0, 0.2]), pose((CUBE[0] + 0.01, CUBE[1] - 0.01, 0.025), (0, 0, 0.4))
    camera = {"xyz": eye.tolist(), "look_at": (eye + [-0.12, 0.4, -0.2]).tolist(), "up": [-1, 0, 0.6]}
    camera |= {"size": [640, 480], "intrinsics": lens_keys(LENS)}
    with dm.Workcell(small_cell({"front": camera}), backend=TrackedMujocoBackend) as team:
        team.backend.move_object("a", truth)
        team.sleep(0.32)
        assert_allclose(team.state.objects["a"][:, 3], truth[:, 3], atol=1e-3)
        assert_allclose(team.state.objects["a"], truth, atol=0.02)
