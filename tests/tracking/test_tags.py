"""The estimator on corners that OpenCV projects, and the printed sheet."""

import re
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.cell.scene_state import SceneState
from duomind_core.poses import facing
from duomind_core.tracking.detecting import Detector, pattern
from duomind_core.tracking.faces import faces_of
from duomind_core.tracking.pose_choice import locate
from duomind_core.tracking.pose_fit import TagView
from duomind_core.tracking.tag_sheets import DOTS_PER_METRE, pages
from validation.tagged import FRONT, pose, small_cell

CELL = dm.Cell.load(small_cell({"front": FRONT}))
FACES = faces_of(CELL.spec.objects["a"])
SCENE = SceneState.of_file(CELL)
FOCAL = 900.0


def views(X_world, eye, random, *, most=3, noise=0.15):
    """Of the faces that are turned most towards the eye."""
    X_world_camera = facing(np.array(eye, float), X_world[:3, 3] + random.normal(0, 0.05, 3), np.array([1.0, 0, 0]))
    X = np.linalg.solve(X_world_camera, X_world)
    turn, found = Rotation.from_matrix(X[:3, :3]).as_rotvec(), []
    for face in FACES:
        rays = cv2.projectPoints(face.corners, turn, X[:3, 3], np.eye(3), None)[0].reshape(4, 2)
        if cv2.contourArea(np.float32(rays * FOCAL), oriented=True) > 300:
            found.append(TagView(face.corners, rays + random.normal(0, noise / FOCAL, (4, 2)), X_world_camera, FOCAL))
    return sorted(found, key=lambda view: -view.area)[:most]


def errors(X, truth):
    return np.linalg.norm(X[:3, 3] - truth[:3, 3]), Rotation.from_matrix(X[:3, :3] @ truth[:3, :3].T).magnitude()


def test_one_small_tag_places_a_resting_cube_even_square_on():
    random = np.random.default_rng(0)
    for trial in range(120):
        yaw = np.pi / 2 * trial if trial % 3 else random.uniform(-np.pi, np.pi)
        truth = pose((0.4, 0, 0.025), (0, 0, yaw))
        truth[:3, :3] = truth[:3, :3] @ Rotation.create_group("O")[trial % 24].as_matrix()
        eye = (0.4, 0, 1.2) if trial % 2 else (*random.uniform(-0.5, 1, 2), 0.8)
        shift, turn = errors(locate(views(truth, eye, random, most=1), SCENE, "a"), truth)
        assert shift < 0.001
        assert turn < 0.04


def test_a_cube_in_the_air_is_placed_by_two_cameras_and_withheld_on_one_small_tag():
    random = np.random.default_rng(1)
    for _ in range(60):
        truth = pose((0.4, 0, 0.2), Rotation.random(rng=random).as_rotvec())
        first, second = views(truth, (1.4, 0, 1), random), views(truth, (0.4, 1, 1), random)
        shift, turn = errors(locate(first + second, SCENE, "a"), truth)
        assert shift < 0.001
        assert turn < 0.03
        assert locate(first[:1], SCENE, "a") is None


def test_a_leaning_cube_is_not_laid_flat():
    random = np.random.default_rng(2)
    truth = pose((0.4, 0, 0.031), (0.3, 0, 0))
    seen = views(truth, (1, 0.3, 0.6), random) + views(truth, (0.4, 0.8, 0.6), random)
    assert errors(locate(seen, SCENE, "a"), truth)[1] < 0.03


def test_a_lone_tag_with_a_hidden_edge_does_not_drop_a_cube_to_the_surface_below():
    cell = small_cell({"front": FRONT})
    cell["fixtures"]["plinth"] = {"box": [0.05] * 3, "xyz": [0.4, 0.3, 0.025]}
    scene, truth = SceneState.of_file(dm.Cell.load(cell)), pose((0.4, 0.3, 0.075))
    (view,) = views(truth, (1.25, 0.3, 0.85), np.random.default_rng(3), most=1, noise=0)
    assert errors(locate([view], scene, "a", truth), truth)[0] < 0.001
    rays = view.rays + 0.04 * (view.rays.mean(axis=0) - view.rays)
    rays[0] += 0.1 * (rays[3] - rays[0])
    assert locate([replace(view, rays=rays)], scene, "a", truth) is None


def test_a_rough_pose_replaces_only_one_that_the_cube_has_plainly_left():
    truth = pose((0.4, 0, 0.2), (0.3, 0.2, 0.7))
    seen = views(truth, (1.4, 0, 1), np.random.default_rng(4), most=2)
    assert locate(seen, SCENE, "a", truth) is None
    assert errors(locate(seen, SCENE, "a", pose((0.4, 0.06, 0.2))), truth)[0] < 0.008


def test_a_tag_that_shows_twice_is_left_out():
    once = np.pad(pattern("DICT_4X4_50", 3, 60), 20, constant_values=255)
    detector = Detector("DICT_4X4_50", [3])
    corners = detector.find(np.dstack([once] * 3))[3]
    np.testing.assert_allclose(corners, [[19.5, 19.5], [79.5, 19.5], [79.5, 79.5], [19.5, 79.5]], atol=0.05)
    assert detector.find(np.dstack([np.tile(once, 2)] * 3)) == {}


def test_printed_tags_have_their_true_size(tmp_path):
    (page,) = pages(CELL.spec)
    shrunk = cv2.resize(np.array(page.convert("L")), None, fx=0.2, fy=0.2, interpolation=cv2.INTER_AREA)
    parameters = cv2.aruco.DetectorParameters()
    parameters.minMarkerDistanceRate = 0.02
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), parameters)
    outlines, ids, _ = detector.detectMarkers(shrunk)
    assert sorted(ids.ravel()) == [3, 4, 5, 6, 7, 8]
    np.testing.assert_allclose((np.ptp(outlines, axis=2) + 1) * 5 / DOTS_PER_METRE, 0.04, atol=3e-4)

    command = [sys.executable, "-m", "duomind_core", "tags", "tower-tagged", "--out", tmp_path / "tags.pdf"]
    assert subprocess.run(command, check=False).returncode == 0
    sizes = re.findall(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", (tmp_path / "tags.pdf").read_bytes())
    np.testing.assert_allclose(np.array(sizes, float) / 72 * 25.4, [[210, 297]] * 3, atol=0.01)
    assert "File exists" in subprocess.run(command, capture_output=True, text=True, check=False).stderr


def test_what_cannot_be_printed_is_refused():
    large = small_cell({})
    large["objects"]["a"]["box"] = [0.3] * 3
    for cell, cause in ((large, "a page takes 0.186 m"), ("tower", "none has a `tag`")):
        with pytest.raises(dm.CellError, match=cause):
            pages(dm.Cell.load(cell).spec)
