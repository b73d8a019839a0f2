"""Camera poses from MuJoCo's pictures of the board, through the command, against the poses that drew them."""

import re
import shutil
import subprocess
import sys
import time
from dataclasses import astuple, replace
from itertools import product
from threading import Event, Thread

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import duomind_core as dm
from duomind_core.calibration.board import Corners, find_corners, page
from duomind_core.calibration.cell_writer import yaml_text
from duomind_core.calibration.hand_eye import fit_camera
from duomind_core.calibration.views import fit_views, read_views, save_view
from duomind_core.cli import main
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from support.board_scene import BARREL, CELL, PINHOLE, ROUGH, guided, photograph
from support.camera_rig import image_file, needs_gl, ros_compressed, ros_info
from support.franka_rig import Robots
from support.ros_wire import own_network

pytestmark = needs_gl
GOAL = 0.003, 0.5  # m and degrees


def subject(*arguments):
    """In this process, which saves loading OpenCV for each run."""
    parsed = main._parser().parse_args(["calibrate", *arguments])
    try:
        return parsed.execute(parsed)
    except dm.InputError as error:
        print(error)
        return 2


def off_by(X, X_true):
    turn = Rotation.from_matrix(X[:3, :3].T @ X_true[:3, :3])
    return np.array([np.linalg.norm(X[:3, 3] - X_true[:3, 3]), np.degrees(turn.magnitude())])


def lay_out(folder, camera, lens, seed, *, count=15, printed_at=1.0):
    """The source reports a pinhole's intrinsics, and keeps a barrel's to itself."""
    rng = np.random.default_rng(seed)
    setup = guided(camera, rng, count)
    images = photograph(setup.X_board_cameras, lens, rng, printed_at=printed_at)
    for q, image in zip(setup.joints, images, strict=True):
        save_view(folder, CELL, camera, "A", q, image, lens if lens is PINHOLE else None)
    return setup


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    front = lay_out(folder, "front", PINHOLE, 1, count=10, printed_at=0.94)
    return folder, {"front": front, "wrist": lay_out(folder, "wrist", BARREL, 1, count=10)}


@pytest.fixture
def calibrate(taken, tmp_path, monkeypatch, capsys):
    shutil.copytree(taken[0], tmp_path / "views")
    (tmp_path / "rough.yaml").write_text(yaml_text(ROUGH))
    monkeypatch.chdir(tmp_path)

    def run(*options):
        status = subject("cameras", "rough.yaml", "views", "--out", "new.yaml", *options)
        assert (tmp_path / "new.yaml").exists() == (status == 0)
        return status, "".join(capsys.readouterr())

    return run


def test_poses_a_lens_and_a_shrunken_print_are_recovered(calibrate, taken):
    status, report = calibrate()
    assert status == 0, report
    cameras = dm.Cell.load({"extends": "new.yaml"}).spec.cameras
    for name, setup in taken[1].items():
        assert (off_by(cameras[name].pose, setup.X_mount_camera) < GOAL).all()
    lens = cameras["wrist"].intrinsics
    np.testing.assert_allclose([lens.fx, lens.fy, lens.cx, lens.cy], astuple(BARREL)[2:6], atol=2)
    assert (lens.distortion[0], cameras["front"].intrinsics) == (pytest.approx(-0.15, abs=0.01), None)
    squares = [float(side) for side in re.findall(r"squares +([\d.]+) mm", report)]
    assert squares == pytest.approx([35 * 0.94, 35], abs=0.1)
    assert len(re.findall(r"residual +0\.\d mm and 0\.\d\d deg RMS", report)) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("camera", "lens"), list(product(("front", "wrist"), (PINHOLE, BARREL))))
def test_accuracy_over_seeds(tmp_path, camera, lens):
    """`-s` prints the figures in docs/calibration.md."""
    errors = {0.0: [], 0.0005: []}
    for seed in range(100, 108):
        folder, rng = tmp_path / str(seed), np.random.default_rng(seed)
        setup = lay_out(folder, camera, lens, seed)
        exact = read_views(folder / f"{camera}.yaml", CELL, camera)
        for noise, found in errors.items():
            views = [view.model_copy(update={"joints": rng.normal(view.joints, noise)}) for view in exact.views]
            fit = fit_views(folder, exact.model_copy(update={"views": views}), CELL, camera)
            found.append([error := off_by(fit.X_mount_camera, setup.X_mount_camera), error / fit.error])
    for noise, found in errors.items():
        worst, share = np.max(found, axis=0)
        print(f"{camera}, fitted={lens is BARREL}, {noise=}: {worst * [1e3, 1]} mm and deg, {share} of the bound")
        assert (share < 1).all()
    assert (np.max(errors[0.0], axis=0)[0] < GOAL).all()


def test_the_page_is_printed_at_true_size(tmp_path):
    pdf = tmp_path / "board.pdf"
    assert subject("board", str(pdf)) == 0
    points = re.search(rb"/MediaBox \[ 0 0 ([\d.]+) ([\d.]+) \]", pdf.read_bytes()).groups()
    assert [float(side) * 25.4 / 72 for side in points] == pytest.approx([279, 210])
    corners = find_corners(np.asarray(page(4000).convert("RGB")))
    np.testing.assert_allclose((corners.pixels + 0.5) / 4 - [139.5, 105], corners.p_board[:, :2] * 1e3, atol=0.05)
    assert np.ptp(corners.p_board, axis=0) == pytest.approx([0.175, 0.105, 0])
    before = pdf.read_bytes()
    assert (subject("board", str(pdf)), pdf.read_bytes()) == (2, before)


def edit(path, change):
    head, *views = path.read_text().split("\n  - ")
    path.write_text("\n  - ".join([head, *change(views)]))


def test_too_few_views(calibrate, tmp_path):
    edit(tmp_path / "views/front.yaml", lambda views: views[:7])
    status, report = calibrate()
    assert (status, "front: too few views: 7" in report) == (2, True)


def test_rotations_about_one_axis(calibrate, tmp_path):
    def turn_the_last_joint(views):
        return [re.sub(r"\[.*\]", f"[0, 0, 0, -2, 0, 2, {turn / 5}]", view) for turn, view in enumerate(views)]

    for camera in ("front", "wrist"):
        edit(tmp_path / f"views/{camera}.yaml", turn_the_last_joint)
        status, report = calibrate("--camera", camera)
        assert (status, f"{camera}: rotations about one axis" in report) == (2, True)


@pytest.mark.parametrize(("size", "cause"), [((640, 480), "board not found"), ((320, 240), "the picture's size")])
def test_a_picture_that_is_of_no_use_is_named(calibrate, tmp_path, size, cause):
    Image.new("RGB", size, "gray").save(tmp_path / "views/front-003.png")
    status, report = calibrate()
    assert (status, f"front-003.png: {cause}" in report) == (2, True)


def test_a_view_in_which_the_board_slipped_is_named(calibrate, tmp_path):
    path = tmp_path / "views/front-004.png"
    Image.fromarray(np.roll(Image.open(path), -25, axis=1)).save(path)
    status, report = calibrate()
    assert (status, "front: residual too large" in report, "remove front-004.png" in report) == (1, True, True)
    edit(tmp_path / "views/front.yaml", lambda views: views[:4] + views[5:])
    assert calibrate()[0] == 0


@pytest.mark.parametrize("camera", ["front", "wrist"])
def test_pictures_that_do_not_belong_to_the_joints(calibrate, tmp_path, camera):
    def shuffle(views):
        return [re.sub(r"-\d{3}\.png", f"-{(index + 1) % 10:03}.png", view) for index, view in enumerate(views)]

    edit(tmp_path / f"views/{camera}.yaml", shuffle)
    status, report = calibrate("--camera", camera)
    assert status != 0
    assert re.search("residual too large|no fit", report)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 1", "version: 2", "views of version 1"),
        ('arm: "A"', "arm: B", "unknown arm 'B'"),
        ("front-000", "../front-000", "in the same folder"),
        ("front-000", "gone", "gone.png: No such file"),
        (r"joints: \[[^,]*", "joints: [90", "angles are in radians"),
    ],
)
def test_mistakes_in_the_file(calibrate, tmp_path, old, new, cause):
    path = tmp_path / "views/front.yaml"
    path.write_text(re.sub(old, new, path.read_text()))
    status, report = calibrate()
    assert (status, cause in report) == (2, True), report


def test_a_lens_is_not_fitted_to_the_middle_of_the_image(taken):
    corners = find_corners(np.asarray(Image.open(taken[0] / "wrist-000.png")))
    hands = [CELL.tool_pose("A", q) for q in taken[1]["wrist"].joints]
    unknown = replace(PINHOLE, guessed=True)
    with pytest.raises(dm.InputError, match="image not covered"):
        fit_camera([corners] * len(hands), hands, unknown, on_wrist=True)


@pytest.mark.parametrize("camera", ["front", "wrist"])
def test_the_reported_error_covers_an_inexact_arm_without_being_idle(camera):
    shares, p_board = [], find_corners(np.asarray(page(2000).convert("RGB"))).p_board
    for rng in map(np.random.default_rng, range(10)):
        setup, views = guided(camera, rng), []
        for X in np.linalg.inv(setup.X_board_cameras):
            pixels, _ = cv2.projectPoints(p_board, cv2.Rodrigues(X[:3, :3])[0], X[:3, 3].copy(), PINHOLE.matrix, None)
            views.append(Corners(p_board, rng.normal(pixels.reshape(-1, 2), 0.3)))
        hands = [CELL.tool_pose("A", rng.normal(q, 0.001)) for q in setup.joints]
        fit = fit_camera(views, hands, PINHOLE, on_wrist=camera == "wrist")
        shares.append(off_by(fit.X_mount_camera, setup.X_mount_camera) / fit.error)
    assert np.max(shares) < 1
    assert np.mean(shares) > 0.15


@pytest.mark.slow
def test_views_are_read_from_a_robot_and_a_ros_camera_saved_as_they_come_and_resumed(taken, tmp_path):
    setup, stop = taken[1]["front"], Event()
    pictures = [image_file(np.asarray(Image.open(file)), "jpeg") for file in sorted(taken[0].glob("front-*.png"))]
    scene = {"q": CELL.start[0], "picture": image_file(np.zeros((480, 640, 3), np.uint8), "jpeg")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def film():
        while not stop.wait(0.05):
            writer.write(ros_compressed(time.time_ns(), scene["picture"]))

    def guide(process, number, after=""):
        assert re.match(f"{after}.*front, view {number + 1} of 8: guide A", process.stdout.readline())
        robots.ask(push=(setup.joints[number] - scene["q"]).tolist(), arm=0)
        scene.update(q=setup.joints[number], picture=pictures[number])
        print(file=process.stdin, flush=True)

    with Robots(CELL.start) as robots, own_network() as network, Participant(network) as participant:
        writer = participant.ros_writer("/eye", cdr.COMPRESSED_IMAGE)
        info = participant.ros_writer("/eye/info", cdr.CAMERA_INFO, latched=True)
        info.write(ros_info((640, 480), astuple(PINHOLE)[2:6]))
        source = {"compressed_topic": "/eye", "info_topic": "/eye/info"}
        arms = {"A": ROUGH["arms"]["A"] | {"address": robots.addresses[0]}}
        cameras = {"front": {"xyz": [1, 0, 1], "fovy_deg": 70, "source": source}}
        (tmp_path / "rough.yaml").write_text(yaml_text(ROUGH | {"arms": arms, "cameras": cameras}))
        collect = [sys.executable, "-m", "duomind_core", "calibrate", "cameras", "rough.yaml", "views", "--collect"]
        collect += ["--views", "8", "--out", "new.yaml", "--domain", str(network.domain)]
        (camera := Thread(target=film)).start()
        try:
            with subprocess.Popen(collect, cwd=tmp_path, **pipes) as process:
                assert "view 1 of 8" in process.stdout.readline(), process.stderr.read()
                print(file=process.stdin, flush=True)
                guide(process, 0, "Not saved: board not found")
                assert "view 2 of 8" in process.stdout.readline()
                print(file=process.stdin, flush=True)
                assert "Not saved: the arm is where it was" in process.stdout.readline()
                process.kill()
            with subprocess.Popen(collect, cwd=tmp_path, **pipes) as process:
                for number in range(1, 8):
                    guide(process, number)
                assert process.wait() == 0, process.stderr.read()
                assert "(given)" in process.stdout.read()
        finally:
            stop.set()
            camera.join()
    assert (off_by(dm.Cell.load(tmp_path / "new.yaml").spec.cameras["front"].pose, setup.X_mount_camera) < GOAL).all()
